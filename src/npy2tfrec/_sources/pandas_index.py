"""The index that pandas saves with a table, in Parquet and in Arrow files."""

import re
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from .._columns.batch import Batch
from .._columns.buffers import to_arrow
from .._columns.from_arrow import infer_schema
from .._integers import arange
from .._notes import Note
from .source import Piece, SizedSource

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


class RangeIndex(NamedTuple):
    """A pandas RangeIndex that has a name. It is data like a column, but is kept only in the schema's metadata."""

    name: str
    start: int
    step: int


def batch_with_index(piece: Piece, index: RangeIndex | None) -> Batch:
    """Return the table that was fetched for a piece as a batch. If the file has an index, that is the last column."""
    table = piece.data
    if index:
        row_numbers = arange(piece.first_row, piece.first_row + len(table))
        index_values = to_arrow(index.start + index.step * row_numbers)
        table = table.append_column(index.name, pa.chunked_array([index_values]))
    return Batch.from_arrow(table, piece.locate)


def read_pandas_index(source: SizedSource, schema: pa.Schema, rows: int) -> RangeIndex | None:
    """Change a source's `types`, `ids` and `notes` to suit the index that pandas saved.

    Return the named RangeIndex to give to `batch_with_index`, or None if there is no index to add.
    """
    index = _named_range(schema, rows)
    if index and index.name in source.types:
        index = None
    if index:
        source.types |= infer_schema(pa.schema([(index.name, pa.int64())]))
    _settle_unnamed_indexes(source)
    return index


def _named_range(schema: pa.Schema, rows: int) -> RangeIndex | None:
    """Return the index that the schema's metadata describes, if that is a range with a name."""
    with suppress(ValueError, TypeError, LookupError, OverflowError):  # There may be no metadata, or not pandas' own.
        (index,) = schema.pandas_metadata["index_columns"]
        numbers = range(index["start"], index["stop"], index["step"])
        # Metadata outlives filtering and partitioning, so a range counts only if it still fits the rows.
        if index["name"] is not None and len(numbers) == rows:
            return RangeIndex(str(index["name"]), index["start"], index["step"])
    return None


def _settle_unnamed_indexes(source: SizedSource) -> None:
    """Leave out each unnamed index of plain integers, which only numbers the rows. Make any other an id column."""
    names = [name for name in source.types if _UNNAMED_INDEX.fullmatch(name)]
    for name in names:
        feature = source.types[name].feature
        if feature and feature.is_integer and not feature.time:
            del source.types[name]
            source.notes = [*source.notes, Note("Left out the row numbers that pandas saved as an unnamed index.")]
        else:
            source.ids = [*source.ids, name]
