"""Encodes columns as records. Python says where each key's values are, and the C library writes the records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import _native as native
from .._columns.buffers import offsets_of, string_parts
from .._columns.column import Column
from .._format.schema import MAX_RECORD_BYTES, Feature
from .._integers import int64s
from .._memory import allocate
from .._native import address
from .fields import Field, delimited_tag, fields_of, varint_width
from .framing import FRAME_BYTES, Records

# These are the forms that a key's values can have, as encode.c numbers them.
_RAW = 0  # Each row has equally many bytes, which are copied.
_INTEGER = 1  # Each row has one integer, which becomes a padded varint.
_BYTES = 2  # Each row has one run of bytes, of any size.
_LENGTHS = 3  # Each row has any number of ragged lengths.
_STRINGS = 4  # Each row has any number of strings.


class RecordTooLarge(Exception):
    """A row whose record would be larger than the format allows."""

    def __init__(self, row: int, size_bytes: int) -> None:
        super().__init__(row, size_bytes)
        self.row = row
        self.size_bytes = size_bytes


@dataclass
class _FieldValues:
    """One key's values in all rows. The fields are members of encode.c's `Input`, and the arrays are contiguous."""

    form: int
    values: np.ndarray
    valid: np.ndarray | None
    #: The size of one item in `values`. An item is what lies inside all ragged axes, or one byte of a string.
    item_bytes: int = 0
    is_signed: bool = False
    #: The size of a fixed value in the record, or for `_STRINGS` the bytes of the varint before each string.
    value_bytes: int = 0
    #: Where each row starts among the items, unless the values have a fixed size.
    bounds: np.ndarray | None = None
    #: Where each string starts in `values`, for `_STRINGS`.
    offsets: np.ndarray | None = None


class Encoder:
    """An encoder of rows that have the given features. Any number of threads may use one."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = fields_of(features)
        self._prefixes = np.frombuffer(b"".join(field.prefix for field in self._fields), np.uint8)
        self._prefix_bytes = int64s([len(field.prefix) for field in self._fields])
        self._list_tags = int64s([delimited_tag(field.kind) for field in self._fields])

    def encode(self, columns: dict[str, Column], rows: int) -> Records:
        """Return a framed record for each row, or raise RecordTooLarge."""
        # The library gets only the addresses of the arrays, so this list must keep them alive until it has finished.
        field_values = []
        for field in self._fields:
            column = columns[field.feature.name]
            assert len(column) == rows
            field_values.append(_values_of(field, column))
        inputs = self._input_structs(field_values)

        sizes = np.empty(rows, np.int64)
        native.measure_records(address(inputs), len(inputs), rows, address(sizes))
        largest_bytes = int(sizes.max()) - FRAME_BYTES
        if largest_bytes > MAX_RECORD_BYTES:
            raise RecordTooLarge(int(sizes.argmax()), largest_bytes)

        offsets = offsets_of(sizes)
        data = allocate((int(offsets[-1]),))
        native.encode_records(address(inputs), len(inputs), rows, address(offsets), address(data))
        return Records(data, offsets)

    def _input_structs(self, field_values: list[_FieldValues]) -> np.ndarray:
        """Return encode.c's `Input` for each field."""
        inputs = np.zeros(len(self._fields), native.INPUT)
        inputs["prefix"] = address(self._prefixes) + offsets_of(self._prefix_bytes)[:-1]
        inputs["prefix_bytes"] = self._prefix_bytes
        inputs["list_tag"] = self._list_tags
        for member in ("form", "item_bytes", "is_signed", "value_bytes"):
            inputs[member] = [getattr(values, member) for values in field_values]
        for member in ("values", "valid", "bounds", "offsets"):
            inputs[member] = [address(getattr(values, member)) for values in field_values]
        return inputs


def _values_of(field: Field, column: Column) -> _FieldValues:
    valid = None if column.valid is None else np.ascontiguousarray(column.valid)
    if field.level is not None:
        lengths = int64s(column.lengths[field.level])
        return _FieldValues(_LENGTHS, lengths, valid, bounds=column.bounds()[field.level])
    if column.is_text:
        return _text_values(field, column, valid)
    return _number_values(field, column, valid)


def _text_values(field: Field, column: Column, valid: np.ndarray | None) -> _FieldValues:
    data, offsets = string_parts(column.values)
    if field.feature.shape == ():
        return _FieldValues(_BYTES, data, valid, item_bytes=1, bounds=offsets)
    longest_bytes = int(np.diff(offsets).max(initial=0))
    length_width = varint_width(longest_bytes)
    return _FieldValues(_STRINGS, data, valid, value_bytes=length_width, bounds=column.bounds()[-1], offsets=offsets)


def _number_values(field: Field, column: Column, valid: np.ndarray | None) -> _FieldValues:
    values = np.ascontiguousarray(column.values)
    item_shape = values.shape[1:]
    assert values.dtype == field.feature.dtype
    assert item_shape == field.feature.item_shape
    item_bytes = values.itemsize * math.prod(item_shape)
    if field.value_bytes is None:
        return _FieldValues(_BYTES, values, valid, item_bytes, bounds=column.bounds()[-1])
    form = _INTEGER if field.kind == native.INT64_LIST else _RAW
    is_signed = values.dtype.kind == "i"
    return _FieldValues(form, values, valid, item_bytes, is_signed=is_signed, value_bytes=field.value_bytes)
