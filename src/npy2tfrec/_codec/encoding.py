"""Columns to records. Python says where each key's values are, and the library writes the records row by row."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native as native
from .._columns.buffers import allocate, offsets_of, string_parts
from .._columns.column import Column
from .._format.schema import MAX_RECORD_BYTES, Feature
from .._native import address
from .fields import Field, fields_of, varint_width
from .framing import FRAME_BYTES, Records

_RAW, _INTEGER, _BYTES, _LENGTHS, _STRINGS = range(5)


class RecordTooLarge(Exception):
    def __init__(self, row: int, size_bytes: int) -> None:
        super().__init__(row, size_bytes)
        self.row, self.size_bytes = row, size_bytes


def _values(field: Field, column: Column) -> dict[str, Any]:
    """The members of an `Input` that say what and where the values are."""
    if field.level is not None:
        lengths = column.lengths[field.level].astype(np.int64, copy=False)
        return {"form": _LENGTHS, "values": lengths, "bounds": column.bounds()[field.level]}
    if column.is_text:
        data, offsets = string_parts(column.values)
        if field.feature.shape == ():
            return {"form": _BYTES, "values": data, "item_bytes": 1, "bounds": offsets}
        width, bounds = varint_width(int(np.diff(offsets).max(initial=0))), column.bounds()[-1]
        return {"form": _STRINGS, "values": data, "value_bytes": width, "bounds": bounds, "offsets": offsets}
    values = column.values
    assert values.dtype == field.feature.dtype and values.shape[1:] == field.feature.item_shape
    members = {"values": values, "item_bytes": values.itemsize * math.prod(values.shape[1:])}
    if field.value_bytes is None:
        return members | {"form": _BYTES, "bounds": column.bounds()[-1]}
    form = _INTEGER if field.kind == native.INT64_LIST else _RAW
    return members | {"form": form, "value_bytes": field.value_bytes, "is_signed": values.dtype.kind == "i"}


class Encoder:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._fields = fields_of(features)
        self._prefixes = np.frombuffer(b"".join(field.prefix for field in self._fields), np.uint8)

    def encode(self, columns: dict[str, Column], rows: int) -> Records:
        alive, described, prefix = [], [], address(self._prefixes)
        for field in self._fields:
            column = columns[field.feature.name]
            assert len(column) == rows
            members = _values(field, column) | {"prefix": prefix, "prefix_bytes": len(field.prefix)}
            members |= {"list_tag": field.kind << 3 | 2, "valid": 0 if column.valid is None else column.valid}
            for name, value in members.items():
                if isinstance(value, np.ndarray):
                    alive.append(np.ascontiguousarray(value))
                    members[name] = address(alive[-1])
            described.append(tuple(members.get(name, 0) for name in native.INPUT.names or ()))
            prefix += len(field.prefix)
        inputs, sizes = np.array(described, native.INPUT), np.empty(rows, np.int64)
        native.measure_records(address(inputs), len(inputs), rows, address(sizes))
        if (largest := int(sizes.max()) - FRAME_BYTES) > MAX_RECORD_BYTES:
            raise RecordTooLarge(int(sizes.argmax()), largest)
        offsets = offsets_of(sizes)
        data = allocate((int(offsets[-1]),))
        native.encode_records(address(inputs), len(inputs), rows, address(offsets), address(data))
        return Records(data, offsets)
