"""Computes a 128-bit hash of each row. Rows with equal values have equal fingerprints, and others almost never do."""

from collections.abc import Iterable

import numpy as np

from .. import _native as native
from .._columns.buffers import as_bytes, string_parts
from .._columns.column import Column
from .._integers import int64s
from .._native import address


def fingerprints(columns: Iterable[Column], rows: int) -> np.ndarray:
    """Return two uint64 for each row. As in pandas, 0.0 equals -0.0, and a missing number equals any NaN."""
    hashes = np.zeros((rows, 2), np.uint64)
    for column in columns:
        _add_column(hashes, column)
    return hashes


def _add_column(hashes: np.ndarray, column: Column) -> None:
    """Mix each row's value into its hash."""
    is_varying = column.is_text or bool(column.lengths)
    if column.missing and not is_varying and column.values.dtype.kind == "f":
        column = _with_nan_for_missing(column)
    if is_varying:
        _add_varying(hashes, column)
    else:
        _add_bytes(hashes, as_bytes(_canonical(column.values)))
    if column.missing:
        assert column.valid is not None
        # A missing value must differ from the zeros or the empty string that stand in its place.
        is_missing = ~column.valid
        hashes[is_missing] = ~hashes[is_missing]


def _with_nan_for_missing(column: Column) -> Column:
    assert column.valid is not None
    values = column.values.copy()
    values[~column.valid] = np.nan
    return Column(values)


def _add_varying(hashes: np.ndarray, column: Column) -> None:
    """Mix in text or ragged rows. Their lengths count too, so that ["ab", "c"] differs from ["a", "bc"]."""
    *level_bounds, value_bounds = column.bounds()
    for lengths, bounds in zip(column.lengths, level_bounds, strict=True):
        _add_items(hashes, int64s(lengths), bounds)
    if not column.is_text:
        _add_items(hashes, _canonical(column.values), value_bounds)
        return
    data, offsets = string_parts(column.values)
    if column.lengths or column.text_shape:
        _add_items(hashes, np.diff(offsets), value_bounds)
    _add_bytes(hashes, data, offsets[value_bounds])


def _add_items(hashes: np.ndarray, items: np.ndarray, bounds: np.ndarray) -> None:
    """Mix into each row's hash the items between its `bounds` on the first axis."""
    item_bytes = items.nbytes // max(1, len(items))
    _add_bytes(hashes, as_bytes(items), bounds * item_bytes)


def _add_bytes(hashes: np.ndarray, data: np.ndarray, bounds: np.ndarray | None = None) -> None:
    """Mix into each row's hash the bytes between its `bounds`. Without those, the rows have equal shares."""
    if bounds is not None:
        bounds = int64s(bounds)
    row_bytes = len(data) // max(1, len(hashes))
    native.fingerprint_rows(address(data), address(bounds), row_bytes, len(hashes), address(hashes))


def _canonical(values: np.ndarray) -> np.ndarray:
    """Return numbers with one bit pattern for zero and one for NaN. Most arrays need no copy."""
    if values.dtype.kind not in "fc" or not values.size:
        return values
    floats = np.ascontiguousarray(values).view(values.real.dtype)
    bits = floats.view(f"i{floats.itemsize}")
    has_negative_zero = bits.min() == np.iinfo(bits.dtype).min  # -0.0 is the sign bit alone.
    if not has_negative_zero and not np.isnan(floats.min()):
        return values
    with np.errstate(invalid="ignore"):
        floats = floats + floats.dtype.type(0)  # Adding zero turns -0.0 into 0.0.
    floats[np.isnan(floats)] = np.nan
    return floats.view(values.dtype)
