"""A stored feature in the Arrow types that Parquet, pandas and other tools all know."""

import math

import numpy as np
import pyarrow as pa

from .._errors import DatasetError, quoted
from .._format.schema import Feature
from .._integers import arange
from .buffers import TEXT, bitmap_of, offsets_of, to_arrow
from .column import Column

NOT_A_TIME = np.iinfo(np.int64).min
# Units that only NumPy has, and Arrow's that counts them exactly. The others stay int64.
_UNITS = {"s": "s", "ms": "ms", "us": "us", "ns": "ns", "W": "s", "D": "s", "h": "s", "m": "s"}


def numpy_time(feature: Feature) -> np.dtype:
    return np.dtype(f"{'M' if feature.time in ('date', 'datetime') else 'm'}8[{feature.unit}]")


def _times(feature: Feature, counts: np.ndarray) -> pa.Array:
    if feature.time == "date":
        unit, kind = "D", pa.date32()
    elif not (unit := _UNITS.get(feature.unit or "", "")):
        return to_arrow(counts)
    elif feature.time == "time":
        kind = (pa.time32 if unit in ("s", "ms") else pa.time64)(unit)
    else:
        kind = pa.timestamp(unit, feature.zone) if feature.time == "datetime" else pa.duration(unit)
    times, is_time = counts.view(numpy_time(feature)), counts != NOT_A_TIME
    values = times.astype(f"{times.dtype.char}8[{unit}]").view(np.int64).astype(f"int{kind.bit_width}")
    if (values.astype(f"{times.dtype.char}8[{unit}]").astype(times.dtype) != times)[is_time].any():
        raise DatasetError(f"{quoted(feature.name)} has a time that Arrow's {kind} cannot hold.")
    return pa.Array.from_buffers(
        kind, len(values), [None if is_time.all() else bitmap_of(is_time), pa.py_buffer(values)]
    )


def _elements(feature: Feature, column: Column) -> pa.Array:
    if column.is_text:
        return (
            column.values.view(TEXT).cast(pa.string()) if feature.dtype == "string" else column.values.cast(pa.binary())
        )
    flat = np.ascontiguousarray(column.values).reshape(-1)
    if flat.dtype.kind == "c":
        return pa.StructArray.from_arrays([to_arrow(flat.real), to_arrow(flat.imag)], ["real", "imag"])
    return _times(feature, flat) if feature.time else to_arrow(flat)


def as_plain_arrow(feature: Feature, column: Column) -> pa.Array:
    """Each axis is a list, and gaps are nulls. The column's text must be under 2 GiB."""
    rows = arange(len(column)) if column.valid is None else np.flatnonzero(column.valid)
    present = column if column.valid is None else column.take(rows)
    array, fixed = _elements(feature, present), feature.item_shape
    items = int(present.lengths[-1].sum()) if present.lengths else len(rows)
    for axis, size in reversed(list(enumerate(fixed))):
        # Parquet cannot hold a list of fixed size that is null or empty.
        if size and not feature.gaps:
            array = pa.FixedSizeListArray.from_arrays(array, size)
        else:
            array = _lists(array, np.full(items * math.prod(fixed[:axis]), size, np.int64))
    for lengths in reversed(present.lengths):
        array = _lists(array, lengths)
    if column.valid is None:
        return array
    places = np.cumsum(column.valid, dtype=np.int64) - 1
    return array.take(pa.Array.from_buffers(pa.int64(), len(places), [bitmap_of(column.valid), pa.py_buffer(places)]))


def _lists(values: pa.Array, lengths: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(to_arrow(offsets_of(lengths)).cast(pa.int32()), values)
