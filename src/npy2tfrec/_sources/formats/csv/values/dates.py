"""Parsing dates and times.

A format is a layout and a precision, such as "dmy:D" or "ymd:us+zone". The layout is the order of the fields. The
precision is whole days (D), microseconds or nanoseconds, with "+zone" if every cell names its time zone.

The calendar is checked here, because Arrow's strptime turns 30 February into a day in March.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import string_parts, to_arrow, to_numpy, valid_of
from ....._format.schema import Feature
from ....._integers import arange, int64s
from .date_patterns import LAYOUTS, MONTH_NUMBERS, layout_pattern
from .matching import contains, text_array

_PRECISIONS = ("D", "us", "ns", "us+zone", "ns+zone")
FORMATS = tuple(f"{layout}:{precision}" for layout in LAYOUTS for precision in _PRECISIONS)

_SECONDS_PER_DAY = 86_400
_EPOCH_YEAR = 1970
_ISO_DATE_CHARS = len("2000-01-01")
_ISO_DATETIME_CHARS = len("2000-01-01T00:00:00")
_TRIAL_CELLS = 8


def layout_of(cell_format: str) -> str:
    return cell_format.partition(":")[0]


def formats_in(layouts: Collection[str]) -> list[str]:
    return [cell_format for cell_format in FORMATS if layout_of(cell_format) in layouts]


def feature_of(name: str, cell_format: str, date_format: str | None) -> Feature:
    """Return the type of a column in a format: a date, a time of day, or both."""
    layout, precision = cell_format.split(":")
    unit, _, zone = precision.partition("+")
    has_year = re.search("<[Yy]>", layout_pattern(layout, date_format))  # It finds the group of %Y or %y.
    if not has_year:
        return Feature(name, "int64", time="time", unit=unit)
    time = "date" if unit == "D" else "datetime"
    return Feature(name, "int64", time=time, unit=unit, zone="UTC" if zone else None)


def arrow_type(cell_format: str, date_format: str | None) -> pa.DataType:
    feature = feature_of("", cell_format, date_format)
    if feature.unit == "D":
        return pa.date32()
    if feature.time == "time":
        return pa.time64(feature.unit)
    return pa.timestamp(feature.unit, feature.zone)


def parse(cells: pa.Array, cell_format: str, date_format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of trimmed cells, none of them missing, and which of the cells fit the format."""
    layout, precision = cell_format.split(":")
    if layout == "ymd" and len(cells):
        values = _parse_iso_8601(cells, cell_format)
        if values is not None:
            return values, np.ones(len(cells), bool)
    return read_timestamps(cells, layout, date_format).in_precision(precision)


def _parse_iso_8601(cells: pa.Array, cell_format: str) -> np.ndarray | None:
    """Parse strict ISO 8601, which Arrow does ten times as fast. Return None if a cell is written otherwise."""
    _, offsets = string_parts(cells)
    lengths = np.diff(offsets)
    is_date = cell_format.endswith(":D")
    has_iso_length = lengths.max() == _ISO_DATE_CHARS if is_date else lengths.min() >= _ISO_DATETIME_CHARS
    if not has_iso_length:
        return None
    value_type = arrow_type(cell_format, None)
    with suppress(pa.ArrowInvalid):
        cells[:_TRIAL_CELLS].cast(value_type)  # A failing cast is slow, so a few cells are tried first.
        return to_numpy(cells.cast(value_type), f"int{value_type.bit_width}").astype(np.int64)
    return None


@dataclass(frozen=True)
class Timestamps:
    """Some cells, read in one layout. Each array has an item for each cell."""

    #: Whether the cell has the layout, and names a moment that exists.
    valid: np.ndarray
    #: The seconds since 1970 in UTC, and the nanoseconds after the last of them.
    seconds: np.ndarray
    nanoseconds: np.ndarray
    has_clock: np.ndarray
    has_zone: np.ndarray

    def in_precision(self, precision: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the values in the unit of a precision, and which of them it holds exactly."""
        unit, _, zone = precision.partition("+")
        fits = self.valid & (self.has_zone == bool(zone))
        if unit == "D":
            return self.seconds // _SECONDS_PER_DAY, fits & ~self.has_clock
        if unit == "us":
            return self.seconds * 10**6 + self.nanoseconds // 1000, fits & (self.nanoseconds % 1000 == 0)
        fits_64_bits = np.abs(self.seconds) < 2**63 // 10**9
        return self.seconds * 10**9 + self.nanoseconds, fits & fits_64_bits

    def exact_precisions(self) -> list[str]:
        """Return the precisions that hold every value exactly."""
        return [precision for precision in _PRECISIONS if self.in_precision(precision)[1].all()]


class _DateFields:
    """The fields of the cells that match a layout, named by strptime's letters. A layout need not have them all."""

    def __init__(self, cells: pa.Array, pattern: str) -> None:
        extracted = pc.extract_regex(cells, f"^(?:{pattern})$")
        is_matched = valid_of(extracted)
        #: The positions of the cells that match.
        self.rows = arange(len(cells)) if is_matched is None else np.flatnonzero(is_matched)
        letters = [field.name for field in extracted.type]
        self.texts = dict(zip(letters, extracted.take(to_arrow(self.rows)).flatten(), strict=True))

    def number(self, letter: str, default: int = 0) -> np.ndarray:
        """Return a field as integers, or `default` if the layout lacks it."""
        if letter not in self.texts:
            return np.full(len(self.rows), default, np.int64)
        return _parse_digits(self.texts[letter])

    def has(self, letter: str, pattern: str = ".") -> np.ndarray:
        """Return which cells have a field, with a match for `pattern` in it."""
        if letter not in self.texts:
            return np.zeros(len(self.rows), bool)
        return contains(self.texts[letter], pattern)


def read_timestamps(cells: pa.Array, layout: str, date_format: str | None) -> Timestamps:
    """Read trimmed cells, none of them missing, in one layout."""
    fields = _DateFields(cells, layout_pattern(layout, date_format))
    days, valid = _days_since_1970(fields)
    seconds, is_valid_clock = _seconds_since_midnight(fields)
    seconds += days * _SECONDS_PER_DAY
    valid &= is_valid_clock
    if fields.has("z", r"\d").any():
        offsets, is_valid_offset = _zone_offset_seconds(fields)
        seconds -= offsets
        valid &= is_valid_offset

    def for_every_cell(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(cells), values.dtype)
        spread[fields.rows] = values
        return spread

    return Timestamps(
        valid=for_every_cell(valid),
        seconds=for_every_cell(seconds),
        nanoseconds=for_every_cell(_nanoseconds(fields)),
        has_clock=for_every_cell(fields.has("H")),
        has_zone=for_every_cell(fields.has("z")),
    )


def _days_since_1970(fields: _DateFields) -> tuple[np.ndarray, np.ndarray]:
    """Return the dates as days, and which of them are in the calendar."""
    month = _months(fields)
    day = fields.number("d", 1)
    months_since_1970 = (_years(fields) - _EPOCH_YEAR) * 12 + month - 1
    month_start = _first_day_of(months_since_1970)
    month_length = _first_day_of(months_since_1970 + 1) - month_start
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= month_length)
    return month_start + day - 1, exists


def _first_day_of(months_since_1970: np.ndarray) -> np.ndarray:
    return months_since_1970.astype("M8[M]").astype("M8[D]").view(np.int64)


def _years(fields: _DateFields) -> np.ndarray:
    if "y" in fields.texts:  # As in strptime, 69 is 1969 and 68 is 2068.
        return (fields.number("y") - 69) % 100 + 1969
    return fields.number("Y", _EPOCH_YEAR)


def _months(fields: _DateFields) -> np.ndarray:
    if "q" in fields.texts:
        return 3 * fields.number("q") - 2
    if "b" not in fields.texts:
        return fields.number("m", 1)
    names = pc.ascii_lower(fields.texts["b"])
    positions = to_numpy(pc.index_in(names, value_set=text_array(MONTH_NUMBERS)), np.int32)
    positions = np.where(fields.has("b"), positions, 0)  # The position of an empty name is undefined.
    return int64s(list(MONTH_NUMBERS.values()))[positions]


def _seconds_since_midnight(fields: _DateFields) -> tuple[np.ndarray, np.ndarray]:
    """Return the times of day as seconds, and which of them are on the clock."""
    hour = fields.number("H")
    minute = fields.number("M")
    second = fields.number("S")
    has_12_hours = fields.has("p")
    is_valid_hour = np.where(has_12_hours, (hour >= 1) & (hour <= 12), hour < 24)
    afternoon_hours = np.where(fields.has("p", "[Pp]"), 12, 0)
    hour = np.where(has_12_hours, hour % 12 + afternoon_hours, hour)
    return hour * 3600 + minute * 60 + second, is_valid_hour & (minute < 60) & (second < 60)


def _zone_offset_seconds(fields: _DateFields) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each time is ahead of UTC, and which of these offsets are possible."""
    digits = pc.replace_substring_regex(fields.texts["z"], r"\D", "")  # Padded below, +05:30 is 0530 and +05 is 0500.
    hours, minutes = np.divmod(_parse_digits(pc.ascii_rpad(digits, 4, "0")), 100)
    sign = np.where(fields.has("z", "-"), -1, 1)
    return sign * (hours * 3600 + minutes * 60), (hours < 24) & (minutes < 60)


def _nanoseconds(fields: _DateFields) -> np.ndarray:
    if "f" not in fields.texts:
        return np.zeros(len(fields.rows), np.int64)
    return _parse_digits(pc.ascii_rpad(fields.texts["f"], 9, "0"))


def _parse_digits(texts: pa.Array) -> np.ndarray:
    """Return runs of digits as integers. An empty one is 0."""
    return to_numpy(pc.ascii_lpad(texts, 1, "0").cast(pa.int64()), np.int64)
