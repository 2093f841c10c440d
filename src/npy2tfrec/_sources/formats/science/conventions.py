"""What a variable's stored numbers stand for, by the conventions of NetCDF and CF, which xarray follows in Zarr."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...._errors import require
from ...arrays.hdf5.packing import NUMBER_KINDS, fill_values, unpacked

_NANOSECONDS_IN = {"nanosecond": 1, "microsecond": 10**3, "millisecond": 10**6}
_NANOSECONDS_IN |= dict.fromkeys(("second", "sec", "s"), 10**9)
_NANOSECONDS_IN |= dict.fromkeys(("minute", "min"), 60 * 10**9)
_NANOSECONDS_IN |= dict.fromkeys(("hour", "hr", "h"), 3600 * 10**9)
_NANOSECONDS_IN |= dict.fromkeys(("day", "d"), 86400 * 10**9)
# The days of other calendars, such as 360_day, are no real dates.
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
# Half of what int64 holds, which leaves room for the epoch.
_MOST_TICKS = 2**62


@dataclass(frozen=True)
class Variable:
    """An array as it is stored, with the names of its axes and its attributes. Its slices are in native byte order."""

    array: Any
    dimensions: tuple[str, ...]
    attrs: Mapping[str, Any]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None
    #: The number that stands for a missing value if no `_FillValue` is declared.
    default_fill: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def text(self, attribute: str) -> str:
        value = self.attrs.get(attribute, "")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        return np.asarray(self.array[start:stop], self.dtype)

    def is_invalid(self, stored: np.ndarray) -> np.ndarray:
        """Return which stored numbers are the default fill or lie outside the valid range."""
        is_invalid = np.zeros(stored.shape, bool) if self.default_fill is None else stored == self.default_fill
        if self.text("_Unsigned") == "true":
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        least, greatest = self.valid_range
        if least is not None:
            is_invalid |= stored < np.asarray(least).astype(stored.dtype)
        if greatest is not None:
            is_invalid |= stored > np.asarray(greatest).astype(stored.dtype)
        return is_invalid

    @property
    def valid_range(self) -> list[Any]:
        """The least and the greatest valid number, or None. Floats beside packed integers are in other units."""
        limits = list(np.ravel(self.attrs.get("valid_range", ())))
        if len(limits) != 2:
            limits = [self.attrs.get("valid_min"), self.attrs.get("valid_max")]
        kinds = NUMBER_KINDS if self.dtype.kind == "f" else "iu"
        return [limit if np.asarray(limit).dtype.kind in kinds else None for limit in limits]


def decoded(variable: Variable) -> Any:
    """Return an array that gives text, times, bools or unpacked numbers, with those that are missing as such."""
    if variable.dtype == "S1" and len(variable.shape) > 1:
        return _Converted(variable, _joined_characters)
    if variable.dtype.kind not in NUMBER_KINDS:
        return variable
    if variable.text("dtype") == "bool":  # This is how xarray stores them.
        return _Converted(variable, lambda numbers: numbers.astype(bool))
    clock = _Clock.of(variable)
    if clock and variable.dtype == np.int64:  # xarray stores a missing time as the least number.
        variable = replace(variable, attrs={"missing_value": np.iinfo(np.int64).min, **variable.attrs})
    numbers = unpacked(variable)
    return _Converted(numbers, clock.times) if clock else numbers


def with_fill_value(variable: Variable, fill_value: Any) -> Variable:
    """Return a variable that declares a fill value, and has it in place of each invalid number."""
    fill_value = next(iter(fill_values(variable)), fill_value)
    marked = _Converted(variable, lambda stored: np.where(variable.is_invalid(stored), fill_value, stored))
    return replace(variable, array=marked, attrs={**variable.attrs, "_FillValue": fill_value})


class _Converted:
    """An array whose slices go through a function."""

    def __init__(self, array: Any, convert: Any) -> None:
        self._array = array
        self._convert = convert
        no_rows = convert(np.empty((0, *array.shape[1:]), array.dtype))
        self.shape = (array.shape[0], *no_rows.shape[1:])
        self.dtype = no_rows.dtype
        self.chunks = array.chunks

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._convert(self._array[rows])


def _joined_characters(characters: np.ndarray) -> np.ndarray:
    """Return the texts whose bytes lie along the last axis."""
    length = characters.shape[-1]
    joined = np.ascontiguousarray(characters).view(f"S{length}")[..., 0]
    return np.char.decode(joined, "utf-8").astype(f"U{length}")


@dataclass(frozen=True)
class _Clock:
    """What units such as "days since 1990-01-01" mean, in ticks of a NumPy time type."""

    dtype: str
    ticks_per_unit: int
    #: The ticks from 1970 to the time that the units count from.
    epoch: int

    @classmethod
    def of(cls, variable: Variable) -> "_Clock | None":
        """Return a variable's clock, or None if its numbers are no real times."""
        unit, _, since = variable.text("units").strip().partition(" since ")
        nanoseconds = _NANOSECONDS_IN.get(unit.lower()) or _NANOSECONDS_IN.get(unit.lower().removesuffix("s"))
        calendar = variable.text("calendar").lower() or "standard"
        if not since or not nanoseconds or calendar not in _REAL_CALENDARS:
            return None
        cftime = require("cftime", "science", "Reading times")
        try:
            epoch = -int(cftime.date2num(cftime.datetime(1970, 1, 1, calendar=calendar), f"microseconds since {since}"))
        except (ValueError, TypeError):  # What follows "since" is no date.
            return None
        if nanoseconds > 1:
            return cls("datetime64[us]", nanoseconds // 1000, epoch)
        # cftime drops the digits after the microseconds.
        fraction = since.partition(".")[2][6:9]
        return cls("datetime64[ns]", 1, epoch * 1000 + (int(fraction) if fraction.isdigit() else 0))

    def times(self, numbers: np.ndarray) -> np.ndarray:
        is_missing = np.ma.getmaskarray(numbers) | np.isnan(np.ma.getdata(numbers))
        numbers = np.where(is_missing, 0, np.ma.getdata(numbers))
        if numbers.size and float(np.abs(numbers).max()) * self.ticks_per_unit > _MOST_TICKS:
            raise ValueError("it has times that are out of range")
        # The whole units are multiplied as integers, since a float cannot hold so many ticks exactly.
        whole = numbers.astype(np.int64)
        ticks = whole * self.ticks_per_unit + self.epoch
        if numbers.dtype.kind == "f":
            ticks += np.rint((numbers - whole) * self.ticks_per_unit).astype(np.int64)
        times = ticks.view(self.dtype)
        times[is_missing] = np.datetime64("NaT")
        return times
