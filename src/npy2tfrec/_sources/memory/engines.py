"""Polars and DuckDB as Arrow. Each has a few types whose values change on export, or that Arrow cannot take."""

import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..._errors import SourceError
from ..._wording import quoted
from .libraries import is_instance_of

# DuckDB's own default is up to a million rows, however wide they are.
_DUCKDB_BATCH_ROWS = 8192
# A large UHUGEINT comes as a negative number, a time without its zone, and the others as DuckDB's own bytes.
_DUCKDB_MISREAD = {"uhugeint", "time with time zone", "bit", "bignum", "varint"}
# An Object comes as its address in memory.
_POLARS_MISREAD = {"Object", "Int128", "UInt128"}


def is_query(value: Any) -> bool:
    """Return whether a value is a table whose rows are computed as they are read."""
    return _is_duckdb_relation(value) or is_instance_of(value, "polars", "LazyFrame")


def _is_duckdb_relation(value: Any) -> bool:
    return is_instance_of(value, "duckdb", "DuckDBPyRelation")


def exportable(table: Any) -> tuple[Any, dict[str, str]]:
    """Return a table with nulls in place of the columns that Arrow would misread, and why each of those is refused."""
    if _is_duckdb_relation(table):
        return _exportable_duckdb(table)
    if is_instance_of(table, "polars", "DataFrame", "LazyFrame"):
        return _exportable_polars(table)
    return table, {}


def _exportable_duckdb(relation: Any) -> tuple[Any, dict[str, str]]:
    refusals = {}
    for name, sql_type in zip(relation.columns, relation.types, strict=True):
        refusal = _duckdb_refusal(sql_type)
        if refusal:
            refusals[name] = refusal
    if refusals:
        nulls = ", ".join(f"NULL AS {_sql_identifier(name)}" for name in refusals)
        relation = relation.project(f"* REPLACE ({nulls})")
    return relation, refusals


def _sql_identifier(name: str) -> str:
    escaped = name.replace('"', '""')
    return f'"{escaped}"'


def _duckdb_refusal(sql_type: Any) -> str:
    """Return why Arrow would misread a DuckDB type or one nested in it, or "" if it would not."""
    if sql_type.id in _DUCKDB_MISREAD:
        return f"Arrow has no type for DuckDB's {sql_type}; cast it to VARCHAR in the query"
    if sql_type.id not in ("list", "array", "struct"):
        return ""
    # An array's size is among its children too, and is no type.
    child_types = [child for _, child in sql_type.children if hasattr(child, "id")]
    for child_type in child_types:
        refusal = _duckdb_refusal(child_type)
        if refusal:
            return refusal
    return ""


def _exportable_polars(frame: Any) -> tuple[Any, dict[str, str]]:
    refusals = {}
    for name, dtype in frame.collect_schema().items():
        refusal = _polars_refusal(dtype)
        if refusal:
            refusals[name] = refusal
    if refusals:
        polars = sys.modules["polars"]
        frame = frame.with_columns([polars.lit(None).alias(name) for name in refusals])
    return frame, refusals


def _polars_refusal(dtype: Any) -> str:
    """Return why Arrow would misread a Polars type or one nested in it, or "" if it would not."""
    if str(dtype) in _POLARS_MISREAD:
        return f"Arrow has no type for Polars' {dtype}; cast it first"
    item_dtype = getattr(dtype, "inner", None)
    if item_dtype is not None:
        return _polars_refusal(item_dtype)
    for field in getattr(dtype, "fields", ()):
        refusal = _polars_refusal(field.dtype)
        if refusal:
            return refusal
    return ""


def chunked_array(column: Any, name: str) -> pa.ChunkedArray:
    """Return the values of anything that exports an Arrow stream. Those of a table are structs."""
    if is_instance_of(column, "polars", "Series"):
        refusal = _polars_refusal(column.dtype)
        if refusal:
            raise SourceError(f"Column {quoted(name)} cannot be stored: {refusal}.")
    return pa.chunked_array(column)


def record_batches(table: Any) -> Iterator[pa.RecordBatch]:
    """Return the batches of a query, or of any table that exports an Arrow stream."""
    if is_instance_of(table, "polars", "LazyFrame"):
        # Before Polars 1.34 its rows can be had only all at once.
        frames = table.collect_batches() if hasattr(table, "collect_batches") else [table.collect()]
        return (batch for frame in frames for batch in record_batches(frame))
    if _is_duckdb_relation(table):
        # Older versions have only the second name.
        open_reader = table.to_arrow_reader if hasattr(table, "to_arrow_reader") else table.fetch_arrow_reader
        return iter(open_reader(_DUCKDB_BATCH_ROWS))
    if isinstance(table, pa.RecordBatch):
        return iter([table])
    if isinstance(table, pa.RecordBatchReader):
        return iter(table)
    return iter(pa.RecordBatchReader.from_stream(table))
