"""`null=` for the values that arrive with a type. The cells of a CSV file are matched while they are parsed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._columns.batch import Batch
from .._columns.buffers import TEXT, strings_from, to_numpy, valid_of
from .._columns.nesting import LISTS, STRINGS, list_lengths, lists_of, with_gaps
from .._format.names import SPLIT_COLUMN
from .base import Columns, Part, Scan, Source
from .concat import CompositeSource, WrappingPart
from .formats.csv.numbers import null_values


def _with_nulls(array: pa.Array, tokens: tuple[str, ...]) -> pa.Array:
    """Return the array with a null for each value that equals a token, at any depth."""
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        storage = array.storage
        items = _with_nulls(storage.values, tokens)
        return kind.wrap_array(
            pa.Array.from_buffers(storage.type, len(storage), storage.buffers()[:1], -1, storage.offset, [items])
        )
    if isinstance(kind, LISTS) and not pa.types.is_map(kind):
        return lists_of(_with_nulls(array.flatten(), tokens), list_lengths(array), valid_of(array))
    if kind in STRINGS:
        texts = pc.ascii_trim(array.cast(TEXT), " \t")
        is_null = to_numpy(pc.is_in(texts, value_set=strings_from(map(str.encode, tokens), TEXT)), bool)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        dtype = np.dtype(kind.to_pandas_dtype())
        is_null = np.isin(to_numpy(array, dtype), null_values(tokens, "dot", dtype))
    else:
        return array
    return with_gaps(array, ~is_null, is_dense=True) if is_null.any() else array


@dataclass(kw_only=True)
class _NulledPart(WrappingPart):
    typed_columns: frozenset[str]
    tokens: tuple[str, ...]

    def read(self, columns: Columns) -> Batch:
        return self._nulled(self.part.read(columns))

    def infer(self, columns: Columns) -> Batch:
        """Only a column's values show whether it has gaps, so its type alone will not do."""
        batch = self.part.infer(columns)
        unread = {name for name, inferred in batch.types.items() if not inferred.evidence} & columns.keys()
        if unread:
            values = self.part.read({name: columns[name] for name in unread}).columns
            types = {name: inferred for name, inferred in batch.types.items() if name not in unread}
            batch = replace(batch, columns=batch.columns | values, types=types)
        return self._nulled(batch)

    def _nulled(self, batch: Batch) -> Batch:
        typed = self.typed_columns & batch.columns.keys()
        nulled = {name: _with_nulls(batch.columns[name], self.tokens) for name in typed}
        return replace(batch, columns=batch.columns | nulled)


class _NulledSource(CompositeSource):
    def __init__(self, source: Source, typed_columns: frozenset[str], tokens: tuple[str, ...]) -> None:
        super().__init__([source])
        self.types = source.types
        self.is_array = source.is_array
        self._typed_columns = typed_columns
        self._tokens = tokens

    def parts(self, scan: Scan) -> Iterator[Part]:
        for part in self.members[0].parts(scan):
            yield _NulledPart.around(part, typed_columns=self._typed_columns, tokens=self._tokens)


def with_null_tokens(source: Source, tokens: tuple[str, ...]) -> Source:
    """Return a source in which the values that equal one of `tokens` are missing."""
    typed = {name for name, inferred in source.types.items() if inferred.feature or not inferred.evidence}
    typed.discard(SPLIT_COLUMN)
    return _NulledSource(source, frozenset(typed), tokens) if typed else source
