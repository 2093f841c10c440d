"""Dates and times, in their usual formats or a given format.

A format is a layout and a precision, such as "dmy:D" or "ymd:us+zone". The calendar is checked here,
because Arrow's strptime turns 30 February into a day in March.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...._columns.buffers import TEXT, string_parts, strings_from, to_arrow, to_numpy, valid_of
from ...._errors import UsageError, quoted
from ...._format.schema import Feature
from ...._integers import arange, int64s

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name: number for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])} | {"sept": 9}
_DIRECTIVES = {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d{2})",
    "m": r"(?P<m>\d{1,2})",
    "d": r"(?P<d>\d{1,2})",
    **dict.fromkeys("bB", f"(?P<b>(?i:{'|'.join(_MONTH_NUMBERS)}))"),
    **dict.fromkeys("aA", "[A-Za-z]{3,9}"),
    **dict.fromkeys("HI", r"(?P<H>\d{1,2})"),
    "M": r"(?P<M>\d{2})",
    "S": r"(?P<S>\d{2})",
    "f": r"(?P<f>\d{1,9})",
    "p": r"(?P<p>[AaPp][Mm])",
    "z": r"(?P<z>Z|UTC|GMT|[+-]\d{2}(?::?\d{2})?)",
    "%": "%",
}
_CLOCK = "%H:%M(?::%S(?:[.,]%f)?)?(?: ?%p)?"
_AND_CLOCK = f"(?:(?:T|,? +){_CLOCK}(?: ?%z)?)?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TEMPLATES = {
    "ymd": "%Y[-/.]%m[-/.]%d" + _AND_CLOCK,
    "dmy": "%d[-/.]%m[-/.]%Y" + _AND_CLOCK,
    "mdy": "%m[-/.]%d[-/.]%Y" + _AND_CLOCK,
    "dby": _WEEKDAY + r"%d\.?[- ]%b\.?[- ]%Y" + _AND_CLOCK,
    "bdy": _WEEKDAY + r"%b\.? %d,? %Y" + _AND_CLOCK,
    "clock": _CLOCK,
    # Recognised only to tell the user of --date-format: nothing says which number is the year.
    "short": r"\d{1,2}(?:/\d{1,2}/|-\d{1,2}-|-%b-|\.\d{2}\.)\d{2}" + _AND_CLOCK,
}
GIVEN = "given"
LAYOUTS = (GIVEN, *_TEMPLATES)
_PRECISIONS = ("D", "us", "ns", "us+zone", "ns+zone")
FORMATS = tuple(f"{layout}:{precision}" for layout in LAYOUTS for precision in _PRECISIONS)


def _expand(template: str) -> str:
    return re.sub("%(.)", lambda match: _DIRECTIVES[match[1]], template)


ANY_TIME = re.sub(r"\?P<\w>", "?:", "|".join(map(_expand, _TEMPLATES.values())))


@cache
def pattern_of(layout: str, date_format: str | None) -> str:
    """A regular expression with a named group for each field. It refuses a --date-format that we cannot use."""
    if layout != GIVEN:
        return _expand(_TEMPLATES[layout])
    used = re.findall("%(.?)", date_format or "")
    fields = [name for letter in used for name in re.findall(r"<(\w)>", _DIRECTIVES.get(letter, ""))]
    if not set(used) <= set(_DIRECTIVES) or len(set(fields)) < len(fields) or not {"Y", "y", "H"} & set(fields):
        raise UsageError(
            f"Cannot use the date format {quoted(date_format)}.",
            f"Give a year or an hour, and each of %{' %'.join(list(_DIRECTIVES)[:-1])} at most once.",
        )
    tokens = re.split("(%.)", date_format or "")
    template = "".join(token if token.startswith("%") else re.sub(r"([^\w ])", r"\\\1", token) for token in tokens)
    return _expand(template + ("" if set(fields) & set("HMSfpz") else _AND_CLOCK))


def feature_of(name: str, cell_format: str, date_format: str | None) -> Feature:
    layout, precision = cell_format.split(":")
    unit, _, zoned = precision.partition("+")
    if not re.search("<[Yy]>", pattern_of(layout, date_format)):
        return Feature(name, "int64", time="time", unit=unit)
    return Feature(name, "int64", time="date" if unit == "D" else "datetime", unit=unit, zone="UTC" if zoned else None)


def arrow_type(cell_format: str, date_format: str | None) -> pa.DataType:
    feature = feature_of("", cell_format, date_format)
    if feature.unit == "D":
        return pa.date32()
    return pa.time64(feature.unit) if feature.time == "time" else pa.timestamp(feature.unit, feature.zone)


@dataclass(frozen=True)
class Timestamps:
    """An item for each cell: whether it is a moment, which one, and what it spelled out."""

    valid: np.ndarray
    seconds: np.ndarray
    nanos: np.ndarray
    has_clock: np.ndarray
    has_zone: np.ndarray

    def counts(self, precision: str) -> tuple[np.ndarray, np.ndarray]:
        """The values in this precision's unit, and which of them it holds exactly."""
        unit, _, zoned = precision.partition("+")
        fits = self.valid & (self.has_zone == bool(zoned))
        if unit == "D":
            return self.seconds // 86_400, fits & ~self.has_clock
        if unit == "us":
            return self.seconds * 10**6 + self.nanos // 1000, fits & (self.nanos % 1000 == 0)
        return self.seconds * 10**9 + self.nanos, fits & (np.abs(self.seconds) < 2**63 // 10**9)

    def precisions(self) -> list[str]:
        return [precision for precision in _PRECISIONS if self.counts(precision)[1].all()]


def read_timestamps(cells: pa.Array, layout: str, date_format: str | None) -> Timestamps:
    extracted = pc.extract_regex(cells, f"^(?:{pattern_of(layout, date_format)})$")
    matched = valid_of(extracted)
    rows = arange(len(cells)) if matched is None else np.flatnonzero(matched)
    fields = dict(zip((f.name for f in extracted.type), extracted.take(to_arrow(rows)).flatten(), strict=True))

    def digits(text: pa.Array) -> np.ndarray:
        return to_numpy(pc.ascii_lpad(text, 1, "0").cast(pa.int64()), np.int64)

    def number(name: str, default: int = 0) -> np.ndarray:
        return digits(fields[name]) if name in fields else np.full(len(rows), default, np.int64)

    def has(name: str, pattern: str = ".") -> np.ndarray:
        return (
            to_numpy(pc.match_substring_regex(fields[name], pattern), bool)
            if name in fields
            else np.zeros(len(rows), bool)
        )

    year, month, day, hour = number("Y", 1970), number("m", 1), number("d", 1), number("H")
    if "y" in fields:  # As strptime does: 69 is 1969 and 68 is 2068.
        year = (number("y") + 31) % 100 + 1969
    if "b" in fields:
        known = strings_from((name.encode() for name in _MONTH_NUMBERS), TEXT)
        found = to_numpy(pc.index_in(pc.ascii_lower(fields["b"]), value_set=known), np.int32)
        month = int64s(list(_MONTH_NUMBERS.values()))[found * has("b")]
    first_days = [
        ((year - 1970) * 12 + month - 1 + ahead).astype("M8[M]").astype("M8[D]").view(np.int64) for ahead in (0, 1)
    ]
    sound = (month >= 1) & (month <= 12) & (day >= 1) & (day <= first_days[1] - first_days[0])
    sound &= np.where(has("p"), (hour >= 1) & (hour <= 12), hour < 24) & (number("M") < 60) & (number("S") < 60)
    hour = np.where(has("p"), hour % 12 + 12 * has("p", "[Pp]"), hour)
    seconds = (first_days[0] + day - 1) * 86_400 + hour * 3600 + number("M") * 60 + number("S")
    if has("z", r"\d").any():
        offset = digits(pc.ascii_rpad(pc.replace_substring_regex(fields["z"], r"\D", ""), 4, "0"))
        sound &= (offset // 100 < 24) & (offset % 100 < 60)
        seconds -= np.where(has("z", "-"), -60, 60) * (offset // 100 * 60 + offset % 100)
    nanos = digits(pc.ascii_rpad(fields["f"], 9, "0")) if "f" in fields else number("f")

    def spread(values: np.ndarray) -> np.ndarray:
        full = np.zeros(len(cells), values.dtype)
        full[rows] = values
        return full

    return Timestamps(*map(spread, (sound, seconds, nanos, has("H"), has("z"))))


def parse(cells: pa.Array, cell_format: str, date_format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The values of trimmed cells, none of them missing, and which of them fit."""
    layout, precision = cell_format.split(":")
    sizes = np.diff(string_parts(cells)[1])
    if layout == "ymd" and len(cells) and (sizes.max() == 10 if precision == "D" else sizes.min() >= 19):
        # Arrow reads strict ISO 8601 ten times as fast.
        kind = arrow_type(cell_format, None)
        with suppress(pa.ArrowInvalid):
            cells[:8].cast(kind)
            return to_numpy(cells.cast(kind), f"int{kind.bit_width}").astype(np.int64), np.ones(len(cells), bool)
    return read_timestamps(cells, layout, date_format).counts(precision)
