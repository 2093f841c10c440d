"""A source with its columns renamed, or with constant ones added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch
from ..._columns.buffers import TEXT, strings_from, to_arrow
from ..._format.names import SPLIT_COLUMN
from ..scan import Scan
from ..source import Piece, Request, SizedSource, Step
from .composite import WrappingSource
from .concat import ConcatSource

Value = TypeVar("Value")


def _renamed(by_name: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
    """Return the items whose keys are among `names`, each under the name that is given there."""
    return {names[name]: value for name, value in by_name.items() if name in names}


@dataclass(frozen=True)
class _Adaptation:
    """The step that renames a batch's columns, and adds the constant ones."""

    #: The new name of each old column, and the other way round.
    new_names: Mapping[str, str]
    old_names: Mapping[str, str]
    constants: Mapping[str, pa.Array]

    def __call__(self, request: Request) -> Batch:
        batch = request._replace(columns=_renamed(request.columns, self.old_names)).read()
        first_for_each_row = to_arrow(np.zeros(batch.rows, np.int8))
        added = {
            name: value.take(first_for_each_row) for name, value in self.constants.items() if name in request.columns
        }
        return replace(
            batch,
            columns=_renamed(batch.columns, self.new_names) | added,
            types=_renamed(batch.types, self.new_names),
            locate=lambda name, row: batch.locate(self.old_names.get(name, ""), row),
        )


class AdaptedSource(WrappingSource):
    """A source with some columns renamed, and with `constants` added: columns that have the same value in every row.

    A split's name and a Hive key are such columns. Each is given as an array of one value.
    """

    def __init__(
        self,
        source: SizedSource,
        renames: Mapping[str, str] | None = None,
        constants: Mapping[str, pa.Array] | None = None,
    ) -> None:
        super().__init__(source)
        renames = renames or {}
        new_names = {name: renames.get(name, name) for name in source.types}
        old_names = {new: old for old, new in new_names.items()}
        self._adaptation = _Adaptation(new_names, old_names, dict(constants or {}))
        one_row = Batch(dict(constants or {}), 1, lambda name, row: self.label)
        self.types = _renamed(source.types, new_names) | {name: one_row.infer(name) for name in one_row.columns}
        self.ids = [new_names[name] for name in source.ids]
        self.labels = [new_names[name] for name in source.labels]
        self.is_array = False

    def step(self) -> Step:
        return self._adaptation

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        """Pass the scan on to the wrapped source, which knows the columns by their old names."""
        old_names = self._adaptation.old_names
        columns = [old_names[name] for name in scan.columns if name in old_names]
        if not columns:  # Even if only constants are wanted, some column must be read for the number of rows.
            columns = list(self.source.types)[:1]
        overrides = _renamed(scan.type_overrides, old_names)
        return super().parts_for(replace(scan, columns=frozenset(columns), type_overrides=overrides))


class SplitsSource(ConcatSource):
    """Sources one after another, each with the name of the split that its rows belong to."""

    def __init__(self, members: Sequence[tuple[str, SizedSource]]) -> None:
        #: The sources of each split, without the column that names it.
        self.by_split: dict[str, list[SizedSource]] = {}
        for split, member in members:
            self.by_split.setdefault(split, []).append(member)
        constants = {split: {SPLIT_COLUMN: strings_from([split.encode()], TEXT)} for split in self.by_split}
        super().__init__([AdaptedSource(member, constants=constants[split]) for split, member in members])
        self.splits = list(self.by_split)
        _, first_member = members[0]
        self.is_array = first_member.is_array
