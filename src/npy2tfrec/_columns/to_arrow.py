"""Stored features as Arrow arrays again: the way back from `columns.py`."""

import math

import numpy as np
import pyarrow as pa

from .._format.schema import Feature
from .buffers import TEXT, to_arrow
from .column import Column
from .from_numpy import from_numpy, tensors_of
from .nesting import lists_of, with_gaps

_ARROW_UNITS = ("s", "ms", "us", "ns")


def _time_type(feature: Feature, counts: np.ndarray) -> pa.DataType | None:
    """None for the units and ranges that only NumPy has."""
    if feature.time == "date":
        return pa.date32() if feature.unit == "D" and (counts.astype(np.int32) == counts).all() else None
    if feature.unit not in _ARROW_UNITS:
        return None
    if feature.time == "time":
        return (pa.time32 if feature.unit in _ARROW_UNITS[:2] else pa.time64)(feature.unit)
    return pa.timestamp(feature.unit, feature.zone) if feature.time == "datetime" else pa.duration(feature.unit)


def _items(feature: Feature, column: Column) -> pa.Array:
    values, shape = column.values, feature.item_shape
    if column.is_text:
        return tensors_of(
            values.view(TEXT) if feature.dtype == "string" else values, len(values) // math.prod(shape), shape
        )
    if feature.time and math.prod(shape) and (kind := _time_type(feature, values)):
        return tensors_of(to_arrow(values.astype(f"int{kind.bit_width}").ravel()).view(kind), len(values), shape)
    if feature.time:
        values = values.view(f"{'M' if feature.time in ('date', 'datetime') else 'm'}8[{feature.unit}]")
    return from_numpy(values)


def as_arrow(feature: Feature, column: Column) -> pa.Array:
    """Ragged axes are lists, the fixed ones after them a tensor, and gaps nulls."""
    array = _items(feature, column)
    if not column.lengths:
        return with_gaps(array, column.valid, is_dense=True)
    for lengths in reversed(column.lengths[1:]):
        array = lists_of(array, lengths)
    return lists_of(array, column.lengths[0], column.valid)
