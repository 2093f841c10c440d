"""Choosing the format of a column of numbers, where a point or a comma could each be the decimal mark.

A format such as "float:comma+" is a *kind* (int, uint or float) and a *style*: the decimal mark, with a plus if
thousands may be grouped. A *family* is the files that have one delimiter and one set of columns.
"""

from collections.abc import Iterable, Mapping

from ....._columns.evidence import AmbiguousType
from ....._wording import option, quoted
from ..values import numbers
from .formats import TYPED_FORMATS, FittingFormats


def possible_marks(fitting: FittingFormats) -> set[str]:
    """Return the decimal marks under which a column reads as numbers."""
    return {_mark_of(cell_format) for cell_format in fitting or () if cell_format in numbers.FORMATS}


def proven_mark(columns: Iterable[FittingFormats]) -> str | None:
    """Return the decimal mark of the columns that fit only one mark, or None if there are none or they disagree."""
    proven: set[str] = set()
    for fitting in columns:
        marks = possible_marks(fitting)
        if len(marks) == 1:
            proven |= marks
    return proven.pop() if len(proven) == 1 else None


def without_other_mark(fitting: FittingFormats, decimal: str) -> FittingFormats:
    """Remove the formats that --decimal rules out. A column without values stays as it is."""
    if not fitting or fitting == TYPED_FORMATS:
        return fitting
    with_mark = set(numbers.FORMATS).difference(numbers.PLAIN_INTEGERS)
    return fitting - {cell_format for cell_format in with_mark if _mark_of(cell_format) != decimal}


def choose_number_formats(
    name: str, fitting_by_family: Mapping[str, FittingFormats], decimals: Mapping[str, str | None]
) -> dict[str, str]:
    """Return a column's format in each family of files, or nothing if the column is not numbers.

    Each family has its own marks, but all have one kind of number. `decimals` has each family's mark, where known.
    """
    fitting = {family: TYPED_FORMATS if formats is None else formats for family, formats in fitting_by_family.items()}
    if not all(map(possible_marks, fitting.values())):
        return {}

    best = {family: _best_format(name, formats, decimals[family]) for family, formats in fitting.items()}
    kinds = list(numbers.DTYPES)
    widest = max(kinds.index(_kind_of(cell_format)) for cell_format in best.values())
    for kind in kinds[widest:]:
        widened = {family: f"{kind}:{_style_of(cell_format)}" for family, cell_format in best.items()}
        if all(cell_format in fitting[family] for family, cell_format in widened.items()):
            return widened
    return {}


def _best_format(name: str, fitting: frozenset[str], decimal: str | None) -> str:
    """Return the best format for one family's numbers. `decimal` settles those that read in two ways, as 1,234 does."""
    in_order = [cell_format for cell_format in numbers.FORMATS if cell_format in fitting]
    if len(possible_marks(fitting)) < 2 or in_order[0] in numbers.PLAIN_INTEGERS:
        return in_order[0]

    with_point = next(cell_format for cell_format in in_order if _mark_of(cell_format) == ".")
    with_comma = next(cell_format for cell_format in in_order if _mark_of(cell_format) == ",")
    readings_differ = _kind_of(with_point) != _kind_of(with_comma)  # They do not for 1 000 and 1e5.
    # With no mark known, 1.234 is taken for a plain float, but 1,234 is refused.
    if readings_differ and decimal is None and with_point != "float:dot":
        raise AmbiguousType(
            f"Column {quoted(name)} has numbers like 1,234, where the comma could mark thousands or decimals.",
            f"Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}",
        )
    return with_comma if decimal == "," else with_point


def _kind_of(cell_format: str) -> str:
    return cell_format.partition(":")[0]


def _style_of(cell_format: str) -> str:
    return cell_format.partition(":")[2]


def _mark_of(cell_format: str) -> str:
    return "." if ":dot" in cell_format else ","
