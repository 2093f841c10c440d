"""`null=` for the values that arrive with a type, as in Parquet. A token is one of its texts, such as "NA" or "-999".

The cells of a CSV file are matched while they are parsed instead. Their columns are those whose types have `evidence`.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch
from ..._columns.buffers import TEXT, strings_from, to_numpy, valid_of
from ..._columns.nesting import LISTS, STRINGS, list_lengths, lists_of, with_nulls
from ..._format.names import SPLIT_COLUMN
from ..combine.composite import WrappingSource
from ..source import Request, SizedSource, Step


def with_null_tokens(source: SizedSource, tokens: tuple[str, ...]) -> SizedSource:
    """Return a source in which the values that equal one of `tokens` are missing."""
    if not tokens:
        return source
    typed_columns = {name for name, inferred in source.types.items() if inferred.feature or not inferred.evidence}
    typed_columns.discard(SPLIT_COLUMN)
    if not typed_columns:
        return source
    return _SourceWithNullTokens(source, _NullTokens(frozenset(typed_columns), tokens))


@dataclass(frozen=True)
class _NullTokens:
    """The step that makes a null of each value in some columns that equals a token."""

    columns: frozenset[str]
    tokens: tuple[str, ...]

    def __call__(self, request: Request) -> Batch:
        batch = request.read()
        if request.types_only:
            batch = _with_values_read(batch, request, self.columns)
        nulled = {
            name: with_tokens_missing(batch.columns[name], self.tokens) for name in self.columns & batch.columns.keys()
        }
        return replace(batch, columns=batch.columns | nulled)


class _SourceWithNullTokens(WrappingSource):
    """A source whose batches pass through `_NullTokens`."""

    def __init__(self, source: SizedSource, null_tokens: _NullTokens) -> None:
        super().__init__(source)
        self._null_tokens = null_tokens

    def step(self) -> Step:
        return self._null_tokens


def _with_values_read(batch: Batch, request: Request, typed_columns: frozenset[str]) -> Batch:
    """Read the typed columns of which a batch has only the type. Only their values show whether any are missing."""
    unread = {name for name, inferred in batch.types.items() if not inferred.evidence}
    unread &= typed_columns & request.columns.keys()
    if not unread:
        return batch
    values = request.piece.read({name: request.columns[name] for name in unread}).columns
    types = {name: inferred for name, inferred in batch.types.items() if name not in unread}
    return replace(batch, columns=batch.columns | values, types=types)


def with_tokens_missing(array: pa.Array, tokens: tuple[str, ...]) -> pa.Array:
    """Return the array with a null for each value that equals a token, at any depth."""
    # These take a while to import, and most conversions have no tokens.
    import pyarrow.compute as pc

    from ..formats.csv.values.null_numbers import null_values

    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        storage = array.storage
        validity = storage.buffers()[:1]
        items = with_tokens_missing(storage.values, tokens)
        unknown_null_count = -1
        lists = pa.Array.from_buffers(storage.type, len(storage), validity, unknown_null_count, storage.offset, [items])
        return kind.wrap_array(lists)
    if isinstance(kind, LISTS) and not pa.types.is_map(kind):
        return lists_of(with_tokens_missing(array.flatten(), tokens), list_lengths(array), valid_of(array))
    if kind in STRINGS:
        texts = pc.ascii_trim(array.cast(TEXT), " \t")
        is_null = to_numpy(pc.is_in(texts, value_set=strings_from(map(str.encode, tokens), TEXT)), bool)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        dtype = np.dtype(kind.to_pandas_dtype())
        is_null = np.isin(to_numpy(array, dtype), null_values(tokens, "dot", dtype))
    else:
        return array
    return with_nulls(array, ~is_null, is_dense=True) if is_null.any() else array
