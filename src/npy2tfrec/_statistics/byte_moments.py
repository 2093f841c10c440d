"""The moments of 8-bit numbers, from exact sums that the C library takes in one pass."""

import numpy as np

from .. import _native as native
from .._integers import int64s
from .._native import address
from .moments import Moments

# The library is fastest on long rows, so short ones are laid side by side, up to this many values.
_WIDE_ROW_VALUES = 2048
_SIGN_BIT = 128


def measure_bytes(values: np.ndarray) -> Moments:
    """Return the moments of an int8 or uint8 array that has one row or more, and a column for each channel."""
    rows, channels = values.shape
    values = np.ascontiguousarray(values)
    # The library sums unsigned bytes, so signed ones are taken as 128 more than they are.
    shift = _SIGN_BIT if values.dtype.kind == "i" else 0
    side_by_side = max(1, min(rows, _WIDE_ROW_VALUES // channels))
    least = np.full((side_by_side, channels), 255, np.uint8)
    most = np.zeros_like(least)
    totals, squares = np.zeros((2, side_by_side, channels), np.int64)
    sums = int64s([address(array) for array in (least, most, totals, squares)])
    wide_rows, rows_left = divmod(rows, side_by_side)
    native.sum_bytes(address(values), wide_rows, least.size, shift, address(sums))
    native.sum_bytes(address(values[rows - rows_left :]), 1, rows_left * channels, shift, address(sums))

    # Squares are taken around a whole number near the mean, so that the variance loses no digits.
    total = totals.sum(axis=0)
    centre, rest = np.divmod(total, rows)
    centred_squares = squares.sum(axis=0) - centre * (total + rest)
    variance = centred_squares / rows - (rest / rows) ** 2
    return Moments(
        count=np.full(channels, rows, np.int64),
        min=(least.min(axis=0) ^ np.uint8(shift)).view(values.dtype),
        max=(most.max(axis=0) ^ np.uint8(shift)).view(values.dtype),
        mean=(total - shift * rows) / rows,
        std=np.sqrt(variance),
    )
