"""Choosing one cell format for each column, from all that fit it.

A cell format says how values are written, as "float:comma" does. A *family* is the files that have one delimiter and
one set of columns. Each family has its own decimal mark, so a column gets a format for each family. An *override* is
a type that is fixed beforehand, as by --dtype.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ....._columns.evidence import AmbiguousType, Evidence, InferredType, Parsing
from ....._errors import SourceError
from ....._format.conventions import DAY_MONTH_ORDERS
from ....._format.schema import Feature
from ....._notes import Note
from ....._wording import option, quoted
from ..values import dates, numbers
from ..values.date_patterns import GIVEN, SHORT_YEAR_LAYOUTS
from .decimal_marks import choose_number_formats, possible_marks, proven_mark, without_other_mark
from .formats import (
    BLANK,
    ONLY_MISSING,
    PLAIN_TEXT,
    TYPED_FORMATS,
    FittingFormats,
    candidate_formats,
    common_formats,
    feature_of_format,
)
from .notes import number_notes, text_column_note
from .options import CellOptions
from .summary import CellSummary


@dataclass(frozen=True)
class CellEvidence(Evidence):
    """What the cells so far show of one column."""

    options: CellOptions
    #: The formats that fit, for each family of files by its `CsvTable.family`.
    fitting: Mapping[str, FittingFormats]
    summary: CellSummary = field(default_factory=CellSummary)

    def merge(self, other: "CellEvidence") -> "CellEvidence":
        """Return the evidence of both sets of cells. In each family, only the formats that fit both remain."""
        fitting = dict(self.fitting)
        for family, formats in other.fitting.items():
            fitting[family] = common_formats([fitting.get(family), formats])
        return CellEvidence(self.options, fitting, self.summary.merge(other.summary))

    @staticmethod
    def decide(columns: Mapping[str, InferredType], overrides: Mapping[str, Feature]) -> dict[str, Parsing]:
        """Decide how each column is parsed. The `format` of each maps a family of files to its cell format."""
        evidence = {
            name: _with_given_decimal(column.evidence)
            for name, column in columns.items()
            if isinstance(column.evidence, CellEvidence)
        }
        first_name = next(iter(evidence))
        options = evidence[first_name].options
        decimals = _decimal_marks(evidence, options)
        parsings = {
            name: _decide_column(name, cells, overrides.get(name), decimals, is_unnamed=columns[name].unnamed)
            for name, cells in evidence.items()
        }
        _refuse_possible_lists(evidence, parsings, overrides)

        # The notes on the table as a whole travel with its first column.
        first = parsings[first_name]
        table_notes = _table_notes(evidence, parsings, options, overrides)
        parsings[first_name] = replace(first, notes=(*first.notes, *table_notes))
        return parsings


def _with_given_decimal(cells: CellEvidence) -> CellEvidence:
    """Return the evidence without the formats that --decimal rules out."""
    decimal = cells.options.decimal
    if not decimal:
        return cells
    fitting = {family: without_other_mark(formats, decimal) for family, formats in cells.fitting.items()}
    return replace(cells, fitting=fitting)


def _decimal_marks(evidence: Mapping[str, CellEvidence], options: CellOptions) -> dict[str, str | None]:
    """Return the decimal mark of each family of files, or None where nothing settles it."""
    families = {family for cells in evidence.values() for family in cells.fitting}
    decimals = {}
    for family in families:
        proven = proven_mark(cells.fitting.get(family) for cells in evidence.values())
        decimals[family] = options.decimal_for(family, proven)
    return decimals


def _decide_column(
    name: str, cells: CellEvidence, override: Feature | None, decimals: Mapping[str, str | None], *, is_unnamed: bool
) -> Parsing:
    """Decide one column's type and cell formats. `decimals` has the decimal mark of each family of files."""
    if override and override.is_text:
        return _parsing_in(PLAIN_TEXT, name, cells)

    fitting = common_formats(cells.fitting.values())
    if fitting is None or fitting == TYPED_FORMATS:  # No cell has a value.
        is_blank = is_unnamed and fitting is None and not override
        return Parsing(None, dict.fromkeys(cells.fitting, BLANK if is_blank else ONLY_MISSING), is_blank=is_blank)

    fitting = _in_earlier_order(name, fitting, cells.options)
    layouts = set(map(dates.layout_of, fitting))
    # Unless --date-format fits, dates are ambiguous if day and month can be swapped, or the year has two digits.
    if GIVEN not in layouts and (layouts.issuperset(DAY_MONTH_ORDERS) or layouts.intersection(SHORT_YEAR_LAYOUTS)):
        return _decide_ambiguous_dates(name, cells, override, layouts)

    candidates = candidate_formats(override, cells.options.date_format, is_time=name in cells.options.time_columns)
    best = next((cell_format for cell_format in candidates if cell_format in fitting), None)
    if best and best not in numbers.FORMATS:
        return _parsing_in(best, name, cells)

    number_formats = choose_number_formats(name, cells.fitting, decimals)
    if number_formats:
        return _number_parsing(name, cells, number_formats)

    if override:
        raise SourceError(
            f"Column {quoted(name)} mixes ways to write {override.type_name} that no one format fits.",
            "Make them alike.",
        )
    note = text_column_note(name, cells.summary)
    as_text = _parsing_in(PLAIN_TEXT, name, cells)
    return replace(as_text, notes=(note,) if note else (), nearly_numbers=cells.summary.is_nearly_numbers)


def _in_earlier_order(name: str, fitting: frozenset[str], options: CellOptions) -> frozenset[str]:
    """Return the formats that keep an earlier dataset's order of day and month. Refuse dates that need the other."""
    order = dict(options.date_orders).get(name)
    layouts = set(map(dates.layout_of, fitting))
    if order is None or GIVEN in layouts:
        return fitting
    swapped = set(DAY_MONTH_ORDERS) - {order}
    if order not in layouts and not swapped.isdisjoint(layouts):
        first, date_format = ("day", "%m/%d/%Y") if order == "dmy" else ("month", "%d/%m/%Y")
        raise SourceError(
            f"Column {quoted(name)} has the {first} first in the dataset, and some of these dates cannot have.",
            f"Correct those dates. If all have the other order, say so, as in {option('date_format', date_format)}.",
        )
    return frozenset(cell_format for cell_format in fitting if dates.layout_of(cell_format) not in swapped)


def _parsing_in(cell_format: str, name: str, cells: CellEvidence) -> Parsing:
    """Return the decision to read a column in one format in every family of files."""
    feature = feature_of_format(name, cell_format, cells.options.date_format)
    return Parsing(feature, dict.fromkeys(cells.fitting, cell_format))


def _number_parsing(name: str, cells: CellEvidence, formats: dict[str, str]) -> Parsing:
    """Return the decision to read numbers in a format for each family.

    While both a decimal point and a decimal comma fit, as for 1.500, it is provisional: later rows may change it.
    """
    is_provisional = any(
        cell_format not in numbers.PLAIN_INTEGERS and len(possible_marks(cells.fitting[family])) > 1
        for family, cell_format in formats.items()
    )
    any_format = next(iter(formats.values()))
    feature = feature_of_format(name, any_format, cells.options.date_format)
    return Parsing(feature, formats, provisional=is_provisional)


def _decide_ambiguous_dates(name: str, cells: CellEvidence, override: Feature | None, layouts: set[str]) -> Parsing:
    """Keep dates such as 01/02/2024 as text, or refuse them if they have to be read. `layouts` are those that fit."""
    with_short_year = [layout for layout in SHORT_YEAR_LAYOUTS if layout in layouts]
    doubt = "have years of two digits" if with_short_year else "do not tell day from month"
    choices = " or ".join(option("date_format", choice) for choice in with_short_year or ("%d/%m/%Y", "%m/%d/%Y"))
    hint = f"Say how they are written, as in {choices}."
    given = cells.options.date_format
    if given:
        hint = f"Not all fit {quoted(given)}. {hint}"
    if override or name in cells.options.time_columns:
        raise AmbiguousType(f"Column {quoted(name)} has dates that {doubt}.", hint)
    note = Note(f"Column {quoted(name)} stays text: its dates {doubt}. {hint}")
    # A day above 12 in a later row would settle the order, unless the year has two digits and so could be that number.
    return replace(_parsing_in(PLAIN_TEXT, name, cells), notes=(note,), provisional=not with_short_year)


def _refuse_possible_lists(
    evidence: Mapping[str, CellEvidence], parsings: Mapping[str, Parsing], overrides: Mapping[str, Feature]
) -> None:
    """Refuse a decimal comma if every column that has one may hold lists instead, as 3,10 beside 3,1 may."""
    with_comma = [name for name, parsing in parsings.items() if "float:comma" in parsing.format.values()]
    if not all(evidence[name].summary.may_be_lists for name in with_comma):
        return
    for name in with_comma:
        cells = evidence[name]
        is_mark_known = any(cells.options.decimal_for(family, proven=None) for family in cells.fitting)
        if name in overrides or is_mark_known:
            continue
        example = next(iter(cells.summary.mark_examples.values()))
        raise AmbiguousType(
            f"Column {quoted(name)} has cells like {quoted(example)}, "
            "where the comma could mark decimals or separate the items of a list.",
            f"Use {option('decimal', ',')} for decimals, {option('dtype', {name: 'string'})} for text, "
            f"or {option('array', name)} for lists.",
        )


def _table_notes(
    evidence: Mapping[str, CellEvidence],
    parsings: Mapping[str, Parsing],
    options: CellOptions,
    overrides: Mapping[str, Feature],
) -> list[Note]:
    """Say how the table's numbers were read, and whether --date-format went unused."""
    formats = {name: parsing.format for name, parsing in parsings.items() if parsing.feature}
    numeric = {
        name: by_family for name, by_family in formats.items() if set(by_family.values()) <= set(numbers.FORMATS)
    }
    notes = number_notes(numeric, {name: evidence[name].summary for name in numeric})

    layouts = {dates.layout_of(cell_format) for by_family in formats.values() for cell_format in by_family.values()}
    all_types_are_fixed = overrides.keys() == parsings.keys()
    if options.date_format and GIVEN not in layouts and not all_types_are_fixed:
        notes.append(Note(f"No column has dates in the format {quoted(options.date_format)} throughout."))
    return notes
