"""Polars and DuckDB as Arrow. Each has a few types that it hands over as other values, or that Arrow cannot take."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..._errors import SourceError, quoted

# DuckDB's own default is up to a million rows, however wide they are.
_DUCKDB_BATCH_ROWS = 8192
# A large UHUGEINT comes as a negative number, a time without its zone, and the others as DuckDB's own bytes.
_DUCKDB_MISREAD = {"uhugeint", "time with time zone", "bit", "bignum", "varint"}
# An Object comes as its address in memory.
_POLARS_MISREAD = {"Object", "Int128", "UInt128"}


def _is(value: Any, package: str, class_name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(package), class_name, ()))


def is_query(value: Any) -> bool:
    """Its rows are computed as they are read."""
    return _is(value, "duckdb", "DuckDBPyRelation") or _is(value, "polars", "LazyFrame")


def _polars_refusal(dtype: Any) -> str:
    if (name := str(dtype)) in _POLARS_MISREAD:
        return f"Arrow has no type for Polars' {name}; cast it first"
    inner = [field.dtype for field in getattr(dtype, "fields", ())] or [getattr(dtype, "inner", None)]
    return next((why for child in inner if child is not None and (why := _polars_refusal(child))), "")


def _duckdb_refusal(kind: Any) -> str:
    if kind.id in _DUCKDB_MISREAD:
        return f"Arrow has no type for DuckDB's {kind}; cast it to VARCHAR in the query"
    children = (child for _, child in kind.children) if kind.id in ("list", "array", "struct") else ()
    return next((why for child in children if hasattr(child, "id") and (why := _duckdb_refusal(child))), "")


def exportable(table: Any) -> tuple[Any, dict[str, str]]:
    """The table with nulls in place of such columns, and why each is refused."""
    if _is(table, "duckdb", "DuckDBPyRelation"):
        kinds = zip(table.columns, table.types, strict=True)
        refusals = {name: why for name, kind in kinds if (why := _duckdb_refusal(kind))}
        blanks = ", ".join('NULL AS "{}"'.format(name.replace('"', '""')) for name in refusals)
        return table.project(f"* REPLACE ({blanks})") if blanks else table, refusals
    if _is(table, "polars", "DataFrame") or _is(table, "polars", "LazyFrame"):
        refusals = {name: why for name, dtype in table.collect_schema().items() if (why := _polars_refusal(dtype))}
        nulls = [sys.modules["polars"].lit(None).alias(name) for name in refusals]
        return table.with_columns(nulls) if nulls else table, refusals
    return table, {}


def chunked_array(column: Any, name: str) -> pa.ChunkedArray:
    """Of anything with an Arrow stream. A table gives structs."""
    if _is(column, "polars", "Series") and (why := _polars_refusal(column.dtype)):
        raise SourceError(f"Column {quoted(name)} cannot be stored: {why}.")
    return pa.chunked_array(column)


def record_batches(table: Any) -> Iterator[pa.RecordBatch]:
    if _is(table, "polars", "LazyFrame"):
        # Before Polars 1.34 its rows can be had only all at once.
        frames = table.collect_batches() if hasattr(table, "collect_batches") else [table.collect()]
        return (batch for frame in frames for batch in record_batches(frame))
    if _is(table, "duckdb", "DuckDBPyRelation"):
        read = table.to_arrow_reader if hasattr(table, "to_arrow_reader") else table.fetch_arrow_reader
        return iter(read(_DUCKDB_BATCH_ROWS))
    if isinstance(table, pa.RecordBatch):
        return iter([table])
    return iter(table if isinstance(table, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(table))
