"""Regular expressions for dates and times: for the usual layouts, and for a --date-format.

A *layout* is an order of fields, named by strptime's letters: "dmy" is 31/12/2024, and "bdy" is Dec 31, 2024.
"""

import re
from functools import cache

from ....._errors import UsageError
from ....._wording import quoted

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
#: The number of each month, by its full name and by its abbreviations.
MONTH_NUMBERS = {name: number for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])} | {"sept": 9}

_MONTH_NAME = f"(?P<b>(?i:{'|'.join(MONTH_NUMBERS)}))"
_WEEKDAY_NAME = "[A-Za-z]{3,9}"
_HOUR = r"(?P<H>\d{1,2})"
#: The pattern for each of strptime's directives. Its group, if it has one, is named after the field that it fills.
_DIRECTIVES = {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d{2})",
    "m": r"(?P<m>\d{1,2})",
    "d": r"(?P<d>\d{1,2})",
    "q": "(?P<q>[1-4])",
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "a": _WEEKDAY_NAME,
    "A": _WEEKDAY_NAME,
    "H": _HOUR,
    "I": _HOUR,
    "M": r"(?P<M>\d{2})",
    "S": r"(?P<S>\d{2})",
    "f": r"(?P<f>\d{1,9})",
    "p": r"(?P<p>[AaPp][Mm])",
    "z": r"(?P<z>Z|UTC|GMT|[+-]\d{2}(?::?\d{2})?)",
    "%": "%",
}
_CLOCK_FIELDS = frozenset("HMSfpz")

#: The layout that --date-format gives.
GIVEN = "given"
#: The layouts whose year has two digits, each named by its --date-format. Nothing says which number is the year, nor
#: its century, so the user is only advised to give that option.
SHORT_YEAR_LAYOUTS = (
    *("%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
    *("%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d.%m.%y", "%y.%m.%d", "%d-%b-%y", "%b-%y"),
)

_CLOCK = "%H:%M(?::%S(?:[.,]%f)?)?(?: ?%p)?"
_OPTIONAL_CLOCK = f"(?:(?:T|,? +){_CLOCK}(?: ?%z)?)?"
_OPTIONAL_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
#: Each usual layout, as a regular expression with directives in it.
_TEMPLATES = {
    "ymd": "%Y[-/.]%m[-/.]%d" + _OPTIONAL_CLOCK,
    "dmy": "%d[-/.]%m[-/.]%Y" + _OPTIONAL_CLOCK,
    "mdy": "%m[-/.]%d[-/.]%Y" + _OPTIONAL_CLOCK,
    "dby": _OPTIONAL_WEEKDAY + r"%d\.?[- ]%b\.?[- ]%Y" + _OPTIONAL_CLOCK,
    "bdy": _OPTIONAL_WEEKDAY + r"%b\.? %d,? %Y" + _OPTIONAL_CLOCK,
    "clock": _CLOCK,
}
#: Months and quarters may as well be categories, so they are read as their first days only where dates are asked for.
_PERIOD_TEMPLATES = {
    "ym": "%Y[-/M]%m",
    "my": "%m[-/]%Y",
    "yb": "%Y[- ]%b",
    "by": r"%b\.?[- ]%Y",
    "yq": "%Y[- ]?Q%q",
    "qy": "Q%q[- ]%Y",
}
USUAL_LAYOUTS = tuple(_TEMPLATES)
PERIOD_LAYOUTS = tuple(_PERIOD_TEMPLATES)
LAYOUTS = (GIVEN, *USUAL_LAYOUTS, *PERIOD_LAYOUTS, *SHORT_YEAR_LAYOUTS)
_ANY_WITH_SHORT_YEAR = r"\d{1,2}(?:/\d{1,2}/|-\d{1,2}-|-%b-|\.\d{2}\.)\d{2}" + _OPTIONAL_CLOCK


def _expand_directives(template: str) -> str:
    return re.sub("%(.)", lambda match: _DIRECTIVES[match[1]], template)


#: A day or a time in any usual layout. Its groups are unnamed, since a name may occur only once in a pattern.
ANY_TIME = re.sub(r"\?P<\w>", "?:", "|".join(map(_expand_directives, [*_TEMPLATES.values(), _ANY_WITH_SHORT_YEAR])))


@cache
def layout_pattern(layout: str, date_format: str | None) -> str:
    """Return a regular expression for a layout, with a named group for each field."""
    if layout == GIVEN:
        return _format_pattern(date_format)
    if layout in SHORT_YEAR_LAYOUTS:
        return _format_pattern(layout)
    return _expand_directives((_TEMPLATES | _PERIOD_TEMPLATES)[layout])


def _format_pattern(date_format: str | None) -> str:
    check_date_format(date_format)
    template = ""
    for piece in re.split("(%.)", date_format or ""):
        is_directive = piece.startswith("%")
        # Punctuation is escaped, so that it matches only itself.
        template += piece if is_directive else re.sub(r"([^\w ])", r"\\\1", piece)
    if _CLOCK_FIELDS.isdisjoint(_fields_of(date_format)):
        template += _OPTIONAL_CLOCK
    return _expand_directives(template)


def check_date_format(date_format: str | None) -> None:
    """Refuse a --date-format with an unknown directive, a field twice, or neither a year nor an hour."""
    fields = _fields_of(date_format)
    has_unknown_directive = any(letter not in _DIRECTIVES for letter in _directives_of(date_format))
    repeats_field = len(set(fields)) < len(fields)
    if has_unknown_directive or repeats_field or {"Y", "y", "H"}.isdisjoint(fields):
        directives = " ".join(f"%{letter}" for letter in _DIRECTIVES if letter != "%")
        raise UsageError(
            f"Cannot use the date format {quoted(date_format)}.",
            f"Give a year or an hour, and each of {directives} at most once.",
        )


def _directives_of(date_format: str | None) -> list[str]:
    return re.findall("%(.?)", date_format or "")


def _fields_of(date_format: str | None) -> list[str]:
    """Return the names of the fields that a format's directives fill."""
    patterns = [_DIRECTIVES.get(letter, "") for letter in _directives_of(date_format)]
    return re.findall(r"<(\w)>", "".join(patterns))
