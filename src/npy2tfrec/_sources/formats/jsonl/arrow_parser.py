"""Parsing JSON Lines with Arrow. It is fast, but it misreads some lines, and its errors do not say which."""

import re

import pyarrow as pa
from pyarrow import json as arrow_json

from .sparse_keys import slices_of_few_cells

# This finds an integer of 16 digits or more. Arrow silently rounds it if it is past 64 bits or beside floats.
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,\]}]")
# Older versions of Arrow take a line that is just `null` for a row of missing values.
_NULL_LINE = re.compile(rb"\n[ \t]*null")


def survey_with_arrow(data: bytes) -> tuple[pa.Schema, int] | None:
    """Return the schema of some lines and their number of rows, or None if Arrow cannot be trusted with them."""
    schemas: list[pa.Schema] = []
    rows = 0
    try:
        for lines in slices_of_few_cells(memoryview(data)):
            table = _parse(lines, arrow_json.ParseOptions(unexpected_field_behavior="infer"))
            table.validate(full=True)
            rows += len(table)
            if not schemas or table.schema != schemas[-1]:
                schemas.append(table.schema)
            del table
        schemas = [pa.schema(map(_dates_as_text, schema)) for schema in schemas]
        # This widens types as the parser does within a slice: null to any type, and integers to floats.
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException:
        return None
    may_be_rounded = any(map(_has_floats, schema)) and _LONG_INTEGER.search(data)
    if may_be_rounded or _NULL_LINE.search(b"\n" + data):
        return None
    return schema, rows


def read_with_arrow(data: bytes, fields: list[pa.Field]) -> pa.Table:
    """Return these fields of some lines, and pass over their other keys."""
    if not fields:
        return pa.table({})
    return _parse(data, arrow_json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"))


def _parse(data: bytes | memoryview, parse_options: arrow_json.ParseOptions) -> pa.Table:
    as_one_block = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    return arrow_json.read_json(pa.BufferReader(data), as_one_block, parse_options)


def _dates_as_text(field: pa.Field) -> pa.Field:
    """Return a field with text in place of its timestamps. JSON has no dates, but Arrow takes some strings for them."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_dates_as_text, field.type)))
    if pa.types.is_list(field.type):
        return field.with_type(pa.list_(_dates_as_text(field.type.value_field)))
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.string())
    return field


def _has_floats(field: pa.Field) -> bool:
    if pa.types.is_struct(field.type):
        return any(map(_has_floats, field.type))
    if pa.types.is_list(field.type):
        return _has_floats(field.type.value_field)
    return pa.types.is_floating(field.type)
