"""A column of times or numbers that puts rows in order, as int64 or float64 with a value that means missing."""

import numpy as np

from .._format.schema import Feature
from .column import Column

_NOT_A_TIME = np.iinfo(np.int64).min
_SIGN_BIT = np.uint64(1 << 63)


def time_dtype(feature: Feature) -> np.dtype:
    return np.dtype(np.float64 if feature.is_float else np.int64)


def times_of(column: Column) -> np.ndarray:
    """Return each row's time. `are_known` tells which rows have one."""
    is_float = column.values.dtype.kind == "f"
    times = column.values.astype(np.float64 if is_float else np.int64)
    if column.valid is not None:
        times[~column.valid] = np.nan if is_float else _NOT_A_TIME
    return times


def are_known(times: np.ndarray) -> np.ndarray:
    if times.dtype.kind == "f":
        return np.isfinite(times)
    return times != _NOT_A_TIME


def sort_keys(times: np.ndarray) -> np.ndarray:
    """Return a uint64 for each time, in the same order as the times."""
    if times.dtype.kind != "f":
        return times.astype(np.uint64) ^ _SIGN_BIT
    bits = (times + 0.0).view(np.uint64)
    return np.where(bits >= _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def series_sort_keys(series: np.ndarray | None, times: np.ndarray) -> np.ndarray:
    """Return values that sort by the number of the series, and then by time. They take at most 12 bytes each."""
    if series is None:
        return times
    keys = np.empty(len(times), [("series", ">u4"), ("time", ">u8")])
    keys["series"] = series
    keys["time"] = sort_keys(times)
    return keys.view("S12")


def time_text(value: float, feature: Feature) -> str:
    """Return a time as a message shows it."""
    if feature.time in ("date", "datetime"):
        return str(np.int64(value).view(f"M8[{feature.unit}]"))
    if feature.time:
        return str(np.int64(value).view(f"m8[{feature.unit}]"))
    return str(value)
