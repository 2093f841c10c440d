"""Columns of times, and of numbers that put rows in order as times do.

For ordering, each row's time is an int64 or a float64, and NaT or NaN means that it is missing.
"""

import numpy as np

from .._format.schema import Feature
from .column import Column

#: NumPy's NaT, as an integer.
NOT_A_TIME = np.iinfo(np.int64).min
_SIGN_BIT = np.uint64(1 << 63)
#: A *calendar number* is a date without marks, such as 20240131. This is the unit of its last field, by its digits.
_CALENDAR_UNITS = {6: "M", 8: "D", 10: "h", 12: "m", 14: "s"}
_FIRST_YEAR = 1800
_LAST_YEAR = 2200


def numpy_time(feature: Feature) -> np.dtype:
    """Return the datetime64 or timedelta64 dtype of a feature that holds times."""
    if feature.time in ("date", "datetime"):
        return np.dtype(f"datetime64[{feature.unit}]")
    return np.dtype(f"timedelta64[{feature.unit}]")


def time_dtype(feature: Feature) -> np.dtype:
    """Return the dtype that `times_of` gives for a feature."""
    return np.dtype(np.float64 if feature.is_float else np.int64)


def times_of(column: Column) -> np.ndarray:
    """Return each row's time. `are_known` tells which rows have one."""
    is_float = column.values.dtype.kind == "f"
    times = column.values.astype(np.float64 if is_float else np.int64)
    if column.valid is not None:
        times[~column.valid] = np.nan if is_float else NOT_A_TIME
    return times


def are_known(times: np.ndarray) -> np.ndarray:
    """Return a mask of the times that are neither missing nor infinite."""
    if times.dtype.kind == "f":
        return np.isfinite(times)
    return times != NOT_A_TIME


def sort_keys(times: np.ndarray) -> np.ndarray:
    """Return a uint64 for each time, in the same order as the times."""
    if times.dtype.kind != "f":
        return times.astype(np.uint64) ^ _SIGN_BIT
    bits = (times + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
    # The bits of negative floats sort in reverse, so they are inverted.
    return np.where(bits >= _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def series_sort_keys(series: np.ndarray | None, times: np.ndarray) -> np.ndarray:
    """Return a key for each row that sorts by its time series, and then by time. A key takes at most 12 bytes.

    `series` numbers the time series that each row belongs to. It is None if there is only one.
    """
    if series is None:
        return times
    # Big-endian numbers sort in the same order as their bytes.
    keys = np.empty(len(times), [("series", ">u4"), ("time", ">u8")])
    keys["series"] = series
    keys["time"] = sort_keys(times)
    return keys.view("S12")


def are_calendar_numbers(times: np.ndarray) -> bool:
    """Whether all the known times are dates without marks, such as 202401, 20240131 or 202401311530."""
    numbers = times[are_known(times)]
    if not len(numbers) or numbers.min() < 0 or _digits_of(numbers) not in _CALENDAR_UNITS or (numbers % 1).any():
        return False
    year, month, day, hour, minute, second = _calendar_fields(numbers)
    is_date = (year >= _FIRST_YEAR) & (year <= _LAST_YEAR) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool((is_date & (hour <= 24) & (minute < 60) & (second < 60)).all())


def calendar_steps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the time between calendar numbers, in the unit of their last field. From 20240131 to 20240201 it is 1."""
    if not len(before):
        return after - before
    return (_as_datetimes(after) - _as_datetimes(before)).astype(np.int64)


def _digits_of(numbers: np.ndarray) -> int:
    return len(str(int(numbers.max())))


def _calendar_fields(numbers: np.ndarray) -> list[np.ndarray]:
    """Return the years, months, days, hours, minutes and seconds. A month starts at the midnight of its first day."""
    digits = _digits_of(numbers)
    to_the_second = numbers.astype(np.int64) * 10 ** (14 - digits)
    if _CALENDAR_UNITS[digits] == "M":
        to_the_second += 10**6
    return [to_the_second // 10**10, *(to_the_second // 10**place % 100 for place in (8, 6, 4, 2, 0))]


def _as_datetimes(numbers: np.ndarray) -> np.ndarray:
    year, month, day, hour, minute, second = _calendar_fields(numbers)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    seconds_into_month = (((day - 1) * 24 + hour) * 60 + minute) * 60 + second
    moments = months + seconds_into_month.astype("timedelta64[s]")
    return moments.astype(f"datetime64[{_CALENDAR_UNITS[_digits_of(numbers)]}]")


def time_text(value: float, feature: Feature) -> str:
    """Return a time as a message shows it."""
    if feature.time:
        return str(np.int64(value).view(numpy_time(feature)))
    return str(value)
