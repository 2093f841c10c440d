"""Choosing one cell format for a column, from all that fit it. A cell format is a string such as "float:comma"."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ...._columns.evidence import AmbiguousType, Evidence, InferredType, Parsing
from ...._errors import SourceError, option, quoted
from ...._format.schema import Feature
from ...._notes import Note
from . import dates, numbers
from .notes import CellSummary, number_notes, why_text

PLAIN_TEXT, BOOL = "text", "bool"
#: Columns without a value so far: of nothing but missing markers, and of nothing at all.
GAPS_ONLY, BLANK = "gaps", "blank"
TYPED = frozenset((BOOL, *numbers.FORMATS, *dates.FORMATS))
# These have no decimal mark, although they are named with one.
PLAIN_INTEGERS = ("int:dot", "uint:dot")

#: The cell formats that fit every cell so far, or None before the first cell.
Fits = frozenset[str] | None


@dataclass(frozen=True)
class CellOptions:
    """What the user said of how cells are written."""

    null: tuple[str, ...] = ()
    date_format: str | None = None
    decimal: str | None = None
    #: The decimal mark of a dataset's earlier files, and their delimiter unless the mark holds for any.
    assumed_decimal: str | None = None
    assumed_delimiter: str | None = None

    def decimal_for(self, family: str, proven: str | None) -> str | None:
        """The mark that settles numbers such as 1.500, given the one that other cells prove."""
        is_alike = self.assumed_delimiter in (None, family.partition(" ")[2])
        return self.decimal or proven or (self.assumed_decimal if is_alike else None)


def _both(fits: Iterable[Fits]) -> Fits:
    """The formats that fit all of these."""
    seen = [one for one in fits if one is not None]
    return frozenset.intersection(*seen) if seen else None


@dataclass(frozen=True)
class CellEvidence(Evidence):
    """What the cells so far show of one column."""

    options: CellOptions
    #: For each family of files, as `Table.family` names them. Only a family shares a decimal mark.
    fits: Mapping[str, Fits]
    summary: CellSummary = field(default_factory=CellSummary)

    def merge(self, other: "CellEvidence") -> "CellEvidence":
        fits = {**self.fits, **{name: _both([self.fits.get(name), own]) for name, own in other.fits.items()}}
        return CellEvidence(self.options, fits, self.summary.merge(other.summary))

    @staticmethod
    def decide(columns: Mapping[str, InferredType], overrides: Mapping[str, Feature]) -> dict[str, Parsing]:
        """Each `format` is a dict of family to cell format."""
        cells = {n: _as_asked(t.evidence) for n, t in columns.items() if isinstance(t.evidence, CellEvidence)}
        options = next(iter(cells.values())).options
        decimals = {
            family: options.decimal_for(family, decimal_mark(own.fits.get(family) for own in cells.values()))
            for family in {family for own in cells.values() for family in own.fits}
        }
        parsings = {n: _parsing(n, own, columns[n].unnamed, overrides.get(n), decimals) for n, own in cells.items()}
        _check_lists(cells, parsings, overrides)
        first = next(iter(parsings))
        notes = (*parsings[first].notes, *_table_notes(cells, parsings, options, overrides))
        parsings[first] = replace(parsings[first], notes=notes)
        return parsings


def _as_asked(cells: CellEvidence) -> CellEvidence:
    """Without the formats that --decimal rules out."""
    if not cells.options.decimal:
        return cells
    other = ":comma" if cells.options.decimal == "." else ":dot"
    allowed = {cell_format for cell_format in TYPED if other not in cell_format or cell_format in PLAIN_INTEGERS}
    return replace(
        cells, fits={n: fits & allowed if fits and fits != TYPED else fits for n, fits in cells.fits.items()}
    )


def _check_lists(
    cells: Mapping[str, CellEvidence], parsings: dict[str, Parsing], overrides: Mapping[str, Feature]
) -> None:
    """Refuses a decimal comma if nothing speaks for it but columns that may hold lists, such as 3,10 and 3,1."""
    commas = {name: cells[name] for name, parsing in parsings.items() if "float:comma" in parsing.format.values()}
    for name, own in commas.items():
        is_told = name in overrides or any(own.options.decimal_for(family, None) for family in own.fits)
        if not is_told and all(one.summary.may_be_lists for one in commas.values()):
            raise AmbiguousType(
                f"Column {quoted(name)} has cells like {quoted(next(iter(own.summary.marked.values())))}, "
                "where the comma could mark decimals or separate the items of a list.",
                f"Use {option('decimal', ',')} for decimals, {option('dtype', {name: 'string'})} for text, "
                f"or {option('array', name)} for lists.",
            )


def _table_notes(
    cells: Mapping[str, CellEvidence],
    parsings: dict[str, Parsing],
    options: CellOptions,
    overrides: Mapping[str, Feature],
) -> list[Note]:
    formats = {name: parsing.format for name, parsing in parsings.items() if parsing.feature}
    numeric = {name: own for name, own in formats.items() if set(own.values()).issubset(numbers.FORMATS)}
    notes = number_notes(numeric, {name: cells[name].summary for name in numeric})
    has_given = any(one.startswith(dates.GIVEN) for own in formats.values() for one in own.values())
    if options.date_format and not has_given and overrides.keys() != parsings.keys():
        notes.append(Note(f"No column has dates in the format {quoted(options.date_format)} throughout."))
    return notes


def _parsing(
    name: str, cells: CellEvidence, unnamed: bool, override: Feature | None, decimals: Mapping[str, str | None]
) -> Parsing:
    """One column's type and cell formats. `decimals` has the decimal mark of each family of files, where known."""

    def for_all(cell_format: str, note: str = "", **more: bool) -> Parsing:
        feature = feature_of_format(name, cell_format, cells.options.date_format)
        return Parsing(feature, dict.fromkeys(cells.fits, cell_format), (Note(note),) if note else (), **more)

    common, column = _both(cells.fits.values()), f"Column {quoted(name)}"
    if override and override.is_text:
        return for_all(PLAIN_TEXT)
    if common is None or common == TYPED:
        is_blank = unnamed and common is None and not override
        return Parsing(None, dict.fromkeys(cells.fits, BLANK if is_blank else GAPS_ONLY), is_blank=is_blank)
    layouts = {cell_format.partition(":")[0] for cell_format in common}
    if dates.GIVEN not in layouts and ({"dmy", "mdy"} <= layouts or "short" in layouts):
        example = option("date_format", "%d/%m/%y" if "short" in layouts else "%d/%m/%Y")
        if override:
            raise AmbiguousType(f"{column} has dates that do not tell day from month.", f"Say which, as in {example}.")
        note = f"{column} stays text: its dates do not tell day from month. Say which, as in {example}."
        return for_all(PLAIN_TEXT, note, provisional="short" not in layouts)
    fitting = [one for one in candidates(override, cells.options.date_format) if one in common]
    if fitting and fitting[0] not in numbers.FORMATS:
        return for_all(fitting[0])
    if found := _number_formats(name, cells, decimals):
        is_open = any(len(_marks(cells.fits[n])) > 1 and own not in PLAIN_INTEGERS for n, own in found.items())
        return replace(for_all(next(iter(found.values())), provisional=is_open), format=found)
    if override:
        raise SourceError(
            f"{column} mixes ways to write {override.type_name} that no one format fits.", "Make them alike."
        )
    return for_all(PLAIN_TEXT, why_text(name, cells.summary), nearly_numbers=cells.summary.is_nearly_numbers)


def _number_formats(name: str, cells: CellEvidence, decimals: Mapping[str, str | None]) -> dict[str, str]:
    """For each family its own marks, and for all one kind of number. Empty if there is none."""
    fits = {family: TYPED if own is None else own for family, own in cells.fits.items()}
    if not all(map(_marks, fits.values())):
        return {}
    chosen = {family: _number_format(name, own, decimals[family]).split(":") for family, own in fits.items()}
    kinds = list(numbers.DTYPES)
    for kind in kinds[max(kinds.index(own_kind) for own_kind, _ in chosen.values()) :]:
        found = {family: f"{kind}:{style}" for family, (_, style) in chosen.items()}
        if all(found[family] in fits[family] for family in fits):
            return found
    return {}


def feature_of_format(name: str, cell_format: str, date_format: str | None) -> Feature:
    if cell_format in dates.FORMATS:
        return dates.feature_of(name, cell_format, date_format)
    dtypes = {PLAIN_TEXT: "string", BOOL: "bool", **numbers.DTYPES}
    return Feature(name, dtypes[cell_format.partition(":")[0]])


def candidates(override: Feature | None, date_format: str | None) -> list[str]:
    """The formats that a column may have, best first."""
    times = [s for s in dates.FORMATS if not s.startswith("short") and (date_format or not s.startswith(dates.GIVEN))]
    if override and override.time:
        return times
    given = [] if override else [cell_format for cell_format in times if cell_format.startswith(dates.GIVEN)]
    return [*given, *numbers.FORMATS, BOOL, *([] if override else times)]


def _marks(fits: Fits) -> set[str]:
    """The decimal marks under which a column reads."""
    return {"." if "dot" in cell_format else "," for cell_format in fits or () if cell_format in numbers.FORMATS}


def decimal_mark(columns: Iterable[Fits]) -> str | None:
    """The mark that the columns which read in only one way agree on."""
    certain = {next(iter(marks)) for marks in map(_marks, columns) if len(marks) == 1}
    return certain.pop() if len(certain) == 1 else None


def _number_format(name: str, fits: frozenset[str], decimal: str | None) -> str:
    """`decimal` settles numbers such as 1,234 that read in two ways."""
    fitting = [cell_format for cell_format in numbers.FORMATS if cell_format in fits]
    if len(_marks(fits)) < 2 or fitting[0] in PLAIN_INTEGERS:
        return fitting[0]
    by_mark = {mark: next(s for s in fitting if word in s) for mark, word in ((".", "dot"), (",", "comma"))}
    has_mark = by_mark["."].partition(":")[0] != by_mark[","].partition(":")[0]  # 1 000 and 1e5 have none.
    if has_mark and decimal is None and by_mark["."] != "float:dot":
        raise AmbiguousType(
            f"Column {quoted(name)} has numbers like 1,234, where the comma could mark thousands or decimals.",
            f"Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}",
        )
    return by_mark[decimal or "."]
