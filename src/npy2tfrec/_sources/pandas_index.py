"""The index that pandas saves with a table, in Parquet and in Arrow files."""

import re
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from .._columns.buffers import to_arrow
from .._columns.from_arrow import infer_schema
from .._integers import arange
from .._notes import Note
from .source import Source

_UNNAMED_INDEX = re.compile(r"__index_level_(\d+)__")


class RangeIndex(NamedTuple):
    """A named RangeIndex is data, but is kept only in the schema's metadata."""

    name: str
    start: int
    step: int

    def added_to(self, table: pa.Table, first_row: int) -> pa.Table:
        numbers = self.start + self.step * arange(first_row, first_row + len(table))
        return table.append_column(self.name, pa.chunked_array([to_arrow(numbers)]))


def _named_range(schema: pa.Schema, rows: int) -> RangeIndex | None:
    """Metadata outlives filtering and partitioning, so a range counts only if it still fits the rows."""
    with suppress(ValueError, TypeError, LookupError, OverflowError):  # No metadata, or not pandas' own.
        (index,) = schema.pandas_metadata["index_columns"]
        if index["name"] is not None and len(range(index["start"], index["stop"], index["step"])) == rows:
            return RangeIndex(str(index["name"]), index["start"], index["step"])
    return None


def read_pandas_index(source: Source, schema: pa.Schema, rows: int) -> RangeIndex | None:
    """Adds a named range to the source's columns. An unnamed index becomes an id, unless it only numbers the rows."""
    index = found if (found := _named_range(schema, rows)) and found.name not in source.types else None
    if index:
        source.types |= infer_schema(pa.schema([(index.name, pa.int64())]))
    for name in list(filter(_UNNAMED_INDEX.fullmatch, source.types)):
        feature = source.types[name].feature
        if feature and feature.is_integer and not feature.time:
            del source.types[name]
            source.notes = [*source.notes, Note("Left out the row numbers that pandas saved as an unnamed index.")]
        else:
            source.ids = [*source.ids, name]
    return index
