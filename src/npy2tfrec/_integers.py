"""Counts, offsets and row numbers have 64 bits. Left to itself, NumPy 1 may give them only 32."""

from typing import Any, TypeVar

import numpy as np

Number = TypeVar("Number", int, np.ndarray)

#: Every whole number up to this size is exact in a float64.
EXACT_IN_FLOAT64 = 2**53


def arange(*bounds: Any) -> np.ndarray:
    return np.arange(*bounds, dtype=np.int64)  # noqa: TID251


def int64s(values: Any) -> np.ndarray:
    """Return values as a contiguous int64 array, without a copy if they are one already."""
    return np.ascontiguousarray(values, np.int64)


def ceil_div(dividend: Number, divisor: Any) -> Number:
    """Divide whole numbers, or arrays of them, and round up."""
    return -(-dividend // divisor)
