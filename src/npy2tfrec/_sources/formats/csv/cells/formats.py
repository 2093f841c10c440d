"""All the cell formats that a column can have, and their order of preference."""

from collections.abc import Iterable, Mapping

from ....._format.conventions import DAY_MONTH_ORDERS
from ....._format.schema import Feature
from ..values import dates, numbers
from ..values.date_patterns import GIVEN, PERIOD_LAYOUTS, USUAL_LAYOUTS

PLAIN_TEXT = "text"
BOOL = "bool"
#: The format of a column that has had nothing but markers of missing values so far.
ONLY_MISSING = "gaps"
#: The format of a column that has had neither a name nor anything in its cells so far.
BLANK = "blank"
#: The formats of booleans, numbers and dates, such as "float:comma". All fit a column of only missing-value markers.
TYPED_FORMATS = frozenset((BOOL, *numbers.FORMATS, *dates.FORMATS))

#: The cell formats that fit every cell so far, or None before the first cell.
FittingFormats = frozenset[str] | None

_GIVEN_DATES = dates.formats_in([GIVEN])
_USUAL_DATES = dates.formats_in(USUAL_LAYOUTS)
_PERIODS = dates.formats_in(PERIOD_LAYOUTS)
_DTYPES = {PLAIN_TEXT: "string", BOOL: "bool", **numbers.DTYPES}


def common_formats(groups: Iterable[FittingFormats]) -> FittingFormats:
    """Return the formats that fit each of several groups of cells."""
    seen = [formats for formats in groups if formats is not None]
    return frozenset.intersection(*seen) if seen else None


def candidate_formats(override: Feature | None, date_format: str | None, *, is_time: bool = False) -> list[str]:
    """Return the formats that a column may have, best first.

    `override` is its type, if that is fixed beforehand. `is_time` says whether it is known to hold the rows' times.
    """
    given_dates = _GIVEN_DATES if date_format else []
    if override is None:
        return [*given_dates, *numbers.FORMATS, BOOL, *_USUAL_DATES, *(_PERIODS if is_time else ())]
    if override.time:
        return [*given_dates, *_USUAL_DATES, *_PERIODS]
    return [*numbers.FORMATS, BOOL]


def day_month_orders(cell_formats: Mapping[str, str]) -> dict[str, str]:
    """Return "dmy" or "mdy" for each column whose format is of dates that start with the day or the month."""
    layouts = {name: dates.layout_of(cell_format) for name, cell_format in cell_formats.items()}
    return {name: layout for name, layout in layouts.items() if layout in DAY_MONTH_ORDERS}


def feature_of_format(name: str, cell_format: str, date_format: str | None) -> Feature:
    """Return the type of a column that is read in a format."""
    if cell_format in dates.FORMATS:
        return dates.feature_of(name, cell_format, date_format)
    kind = cell_format.partition(":")[0]
    return Feature(name, _DTYPES[kind])
