"""Parsing JSON Lines with Arrow. It is fast, but it misreads some lines, and its errors do not say which."""

import re

import pyarrow as pa
from pyarrow import json as arrow_json

# This finds an integer of 16 digits or more. Arrow silently rounds it if it is past 64 bits or beside floats.
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,\]}]")
# Older versions of Arrow take a line that is just `null` for a row of missing values.
_NULL_LINE = re.compile(rb"\n[ \t]*null")


def survey_with_arrow(data: bytes) -> tuple[pa.Schema, int] | None:
    """Return the schema of some lines and their number of rows, or None if Arrow cannot be trusted with them."""
    try:
        table = _parse(data, arrow_json.ParseOptions(unexpected_field_behavior="infer"))
        table.validate(full=True)
        schema = pa.schema(map(_dates_as_text, table.schema))
    except pa.ArrowException:
        return None
    may_be_rounded = any(map(_has_floats, schema)) and _LONG_INTEGER.search(data)
    if may_be_rounded or _NULL_LINE.search(b"\n" + data):
        return None
    return schema, len(table)


def read_with_arrow(data: bytes, fields: list[pa.Field]) -> pa.Table:
    """Return these fields of some lines, and pass over their other keys."""
    if not fields:
        return pa.table({})
    return _parse(data, arrow_json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"))


def _parse(data: bytes, parse_options: arrow_json.ParseOptions) -> pa.Table:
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
