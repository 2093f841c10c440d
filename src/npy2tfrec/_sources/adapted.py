"""A source with its columns renamed, or with constant ones added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from .._columns.batch import Batch
from .._columns.buffers import TEXT, strings_from, to_arrow
from .._format.names import SPLIT_COLUMN
from .base import Columns, Part, Scan, Source
from .concat import CompositeSource, ConcatSource, WrappingPart

Value = TypeVar("Value")


def _inner(by_name: Mapping[str, Value], originals: Mapping[str, str]) -> dict[str, Value]:
    return {originals[name]: value for name, value in by_name.items() if name in originals}


@dataclass(kw_only=True)
class _AdaptedPart(WrappingPart):
    #: The name that each column has in `part`.
    originals: Mapping[str, str]
    constants: Mapping[str, pa.Array]

    def read(self, columns: Columns) -> Batch:
        return self._adapted(self.part.read(_inner(columns, self.originals)), columns)

    def infer(self, columns: Columns) -> Batch:
        return self._adapted(self.part.infer(_inner(columns, self.originals)), columns)

    def _adapted(self, batch: Batch, columns: Columns) -> Batch:
        names = {old: new for new, old in self.originals.items()}
        first = to_arrow(np.zeros(batch.rows, np.int8))
        added = {name: value.take(first) for name, value in self.constants.items() if name in columns}
        return replace(
            batch,
            columns=_inner(batch.columns, names) | added,
            types=_inner(batch.types, names),
            locate=lambda name, row: batch.locate(self.originals.get(name, ""), row),
        )


class AdaptedSource(CompositeSource):
    """Each of `constants` is an array of one value."""

    def __init__(
        self, source: Source, renames: Mapping[str, str] | None = None, constants: Mapping[str, pa.Array] | None = None
    ) -> None:
        super().__init__([source])
        names = {old: (renames or {}).get(old, old) for old in source.types}
        self._originals, self._constants = {new: old for old, new in names.items()}, dict(constants or {})
        added = Batch(self._constants, 1, lambda name, row: self.label)
        self.types = _inner(source.types, names) | {name: added.infer(name) for name in self._constants}
        self.ids, self.labels = ([names[name] for name in role] for role in (source.ids, source.labels))
        self.is_array = False

    def parts(self, scan: Scan) -> Iterator[Part]:
        source, originals = self.members[0], self._originals
        # If only constants are wanted, they still need rows to stand in.
        columns = frozenset(_inner(dict.fromkeys(scan.columns), originals) or list(source.types)[:1])
        for part in source.parts(replace(scan, columns=columns, type_overrides=_inner(scan.type_overrides, originals))):
            yield _AdaptedPart.around(part, originals=originals, constants=self._constants)


class SplitsSource(ConcatSource):
    """Sources one after another, each with the name of the split that its rows belong to."""

    def __init__(self, members: Sequence[tuple[str, Source]]) -> None:
        names = {split: {SPLIT_COLUMN: strings_from([split.encode()], TEXT)} for split, _ in members}
        super().__init__([AdaptedSource(member, constants=names[split]) for split, member in members])
        self.by_split = {name: [member for split, member in members if split == name] for name in names}
        self.splits = list(names)
        self.is_array = members[0][1].is_array
