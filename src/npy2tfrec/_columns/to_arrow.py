"""Converts stored features back to Arrow arrays. This is the inverse of `from_arrow.py`."""

import math

import numpy as np
import pyarrow as pa

from .._errors import DatasetError
from .._format.schema import Feature
from .._wording import quoted
from .buffers import TEXT, bitmap_of, to_arrow
from .column import Column
from .from_numpy import from_numpy, tensors_of
from .nesting import lists_of, with_nulls
from .times import NOT_A_TIME, numpy_time

_ARROW_UNITS = ("s", "ms", "us", "ns")
# Only NumPy has these units, but Arrow's seconds count them exactly.
_MULTIPLES_OF_SECONDS = ("W", "D", "h", "m")


def as_arrow(feature: Feature, column: Column, *, portable: bool = False) -> pa.Array:
    """Return a column as an Arrow array, in which ragged axes are lists and missing values are nulls.

    By default the array keeps the feature's exact type, so that it can be converted again. That takes extension types.
    A `portable` array has only types that Parquet, pandas and other tools all know. Its text must be under 2 GiB.
    """
    items = _portable_items(feature, column) if portable else _exact_items(feature, column)
    if not column.lengths:
        return with_nulls(items, column.valid, is_dense=True)
    row_lengths, *inner_lengths = column.lengths
    for lengths in reversed(inner_lengths):
        items = lists_of(items, lengths, large=not portable)
    return lists_of(items, row_lengths, column.valid, large=not portable)


def _exact_items(feature: Feature, column: Column) -> pa.Array:
    """Return the items that lie inside all ragged axes, with their fixed axes as tensors."""
    values = column.values
    shape = feature.item_shape
    if column.is_text:
        strings = values.view(TEXT) if feature.dtype == "string" else values
        return tensors_of(strings, len(strings) // math.prod(shape), shape)
    if not feature.time:
        return from_numpy(values)
    if math.prod(shape) and _arrow_holds_unchanged(feature, values):
        time_type = _time_type(feature, feature.unit)
        counts = values.astype(f"int{time_type.bit_width}").ravel()
        return tensors_of(to_arrow(counts).view(time_type), len(values), shape)
    return from_numpy(values.view(numpy_time(feature)))


def _portable_items(feature: Feature, column: Column) -> pa.Array:
    """Return the items that lie inside all ragged axes, with their fixed axes as lists."""
    item_count = int(column.lengths[-1].sum()) if column.lengths else len(column)
    shape = feature.item_shape
    array = _portable_scalars(feature, column)
    for axis in reversed(range(len(shape))):
        size = shape[axis]
        # Parquet cannot hold a list of fixed size that is null or empty.
        if size and not feature.gaps:
            array = pa.FixedSizeListArray.from_arrays(array, size)
        else:
            list_count = item_count * math.prod(shape[:axis])
            array = lists_of(array, np.full(list_count, size, np.int64), large=False)
    return array


def _portable_scalars(feature: Feature, column: Column) -> pa.Array:
    """Return all the values of a column as a flat array."""
    if column.is_text:
        if feature.dtype == "string":
            return column.values.view(TEXT).cast(pa.string())
        return column.values.cast(pa.binary())
    values = np.ascontiguousarray(column.values).reshape(-1)
    if values.dtype.kind == "c":
        return pa.StructArray.from_arrays([to_arrow(values.real), to_arrow(values.imag)], ["real", "imag"])
    if feature.time:
        return _portable_times(feature, values)
    return to_arrow(values)


def _portable_times(feature: Feature, counts: np.ndarray) -> pa.Array:
    """Return times in a unit that Arrow has, with NaT as null. If no such unit counts them exactly, they stay int64."""
    if feature.time == "date":
        unit = "D"
    elif feature.unit in _ARROW_UNITS:
        unit = feature.unit
    elif feature.unit in _MULTIPLES_OF_SECONDS:
        unit = "s"
    else:
        return to_arrow(counts)
    time_type = _time_type(feature, unit)
    times = counts.view(numpy_time(feature))
    is_time = counts != NOT_A_TIME

    new_dtype = f"{times.dtype.char}8[{unit}]"  # "M8[s]" is datetime64[s], and "m8[s]" is timedelta64[s].
    new_counts = times.astype(new_dtype).view(np.int64).astype(f"int{time_type.bit_width}")
    is_changed = new_counts.astype(new_dtype).astype(times.dtype) != times
    if is_changed[is_time].any():
        raise DatasetError(f"{quoted(feature.name)} has a time that Arrow's {time_type} cannot hold.")

    validity = None if is_time.all() else bitmap_of(is_time)
    return pa.Array.from_buffers(time_type, len(new_counts), [validity, pa.py_buffer(new_counts)])


def _arrow_holds_unchanged(feature: Feature, counts: np.ndarray) -> bool:
    """Return whether Arrow has a type with the unit and the range of these times."""
    if feature.time == "date":
        return feature.unit == "D" and bool((counts.astype(np.int32) == counts).all())
    return feature.unit in _ARROW_UNITS


def _time_type(feature: Feature, unit: str | None) -> pa.DataType:
    """Return Arrow's type for a feature's kind of time. Dates are in days, and the other kinds are in `unit`."""
    if feature.time == "date":
        return pa.date32()
    if feature.time == "datetime":
        return pa.timestamp(unit, feature.zone)
    if feature.time == "time":
        return pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
    return pa.duration(unit)
