"""The index that pandas saves with a table, in Parquet and in Arrow files."""

import re
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from .._columns.buffers import to_arrow
from .._columns.from_arrow import infer_schema
from .._integers import arange
from .._notes import Note
from .source import SizedSource

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


class RangeIndex(NamedTuple):
    """A pandas RangeIndex that has a name. It is data like a column, but is kept only in the schema's metadata."""

    name: str
    start: int
    step: int

    def added_to(self, table: pa.Table, first_row: int) -> pa.Table:
        """Return some rows of the file with the index as their last column."""
        numbers = self.start + self.step * arange(first_row, first_row + len(table))
        return table.append_column(self.name, pa.chunked_array([to_arrow(numbers)]))


def read_pandas_index(source: SizedSource, schema: pa.Schema, rows: int) -> RangeIndex | None:
    """Change a source's `types`, `ids` and `notes` to suit the index that pandas saved.

    Return the named RangeIndex that the caller must add to each batch, or None if there is no index to add.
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
