"""A 128-bit hash of each row. Rows with equal values have equal fingerprints, and others all but never do."""

from collections.abc import Iterable

import numpy as np

from .. import _native as native
from .._columns.buffers import as_bytes, string_parts
from .._columns.column import Column
from .._integers import int64s
from .._native import address


def fingerprints(columns: Iterable[Column], rows: int) -> np.ndarray:
    """Return two uint64 for each row. As in pandas, 0.0 equals -0.0, and a missing number equals any NaN."""
    result = np.zeros((rows, 2), np.uint64)
    for column in columns:
        _add_column(result, column)
    return result


def _add_column(result: np.ndarray, column: Column) -> None:
    is_plain_float = not column.is_text and not column.lengths and column.values.dtype.kind == "f"
    if column.missing and is_plain_float:
        assert column.valid is not None
        values = column.values.copy()
        values[~column.valid] = np.nan
        column = Column(values)
    if column.is_text or column.lengths:
        _add_varying(result, column)
    else:
        _add_bytes(result, as_bytes(_canonical(column.values)))
    if column.missing:
        assert column.valid is not None
        result[~column.valid] = ~result[~column.valid]


def _add_varying(result: np.ndarray, column: Column) -> None:
    """The lengths count too, so that ["ab", "c"] differs from ["a", "bc"]."""
    *level_bounds, value_bounds = column.bounds()
    for lengths, bounds in zip(column.lengths, level_bounds, strict=True):
        _add_items(result, int64s(lengths), bounds)
    if not column.is_text:
        _add_items(result, _canonical(column.values), value_bounds)
        return
    data, offsets = string_parts(column.values)
    if column.lengths or column.text_shape:
        _add_items(result, np.diff(offsets), value_bounds)
    _add_bytes(result, data, offsets[value_bounds])


def _add_items(result: np.ndarray, items: np.ndarray, bounds: np.ndarray) -> None:
    """Add to each row the items between its `bounds` on the first axis."""
    _add_bytes(result, as_bytes(items), bounds * (items.nbytes // max(1, len(items))))


def _add_bytes(result: np.ndarray, data: np.ndarray, bounds: np.ndarray | None = None) -> None:
    """Without `bounds`, every row has an equal share of the bytes."""
    if bounds is not None:
        bounds = int64s(bounds)
    row_bytes = len(data) // max(1, len(result))
    native.fingerprint_rows(address(data), address(bounds), row_bytes, len(result), address(result))


def _canonical(values: np.ndarray) -> np.ndarray:
    """Return numbers with one bit pattern for zero and one for NaN. Most arrays need no copy."""
    if values.dtype.kind not in "fc" or not values.size:
        return values
    floats = np.ascontiguousarray(values).view(values.real.dtype)
    bits = floats.view(f"i{floats.itemsize}")
    has_negative_zero = bits.min() == np.iinfo(bits.dtype).min
    if not has_negative_zero and not np.isnan(floats.min()):
        return values
    with np.errstate(invalid="ignore"):
        floats = floats + floats.dtype.type(0)
    floats[np.isnan(floats)] = np.nan
    return floats.view(values.dtype)
