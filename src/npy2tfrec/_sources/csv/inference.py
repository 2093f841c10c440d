"""Choosing one cell format for a column, from all that fit it. A cell format is a string such as "float:comma"."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..._arrow.inference import AmbiguousType, Evidence, InferredType, Parsing
from ..._errors import SourceError, counted, flag, listed, quoted
from ..._format.schema import Feature
from . import dates, numbers

PLAIN_TEXT, BOOL = "text", "bool"
#: Columns without a value so far: of nothing but missing markers, and of nothing at all.
GAPS_ONLY, BLANK = "gaps", "blank"
TYPED = frozenset((BOOL, *numbers.FORMATS, *dates.FORMATS))
_FEW_STRAYS = 0.2


_SHOWN_STRAYS = 3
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


def _both(fits: Iterable[Fits]) -> Fits:
    seen = [one for one in fits if one is not None]
    return frozenset.intersection(*seen) if seen else None


@dataclass(frozen=True)
class CellEvidence(Evidence):
    options: CellOptions
    #: For each family of files, as `Table.family` names them. Only a family shares a decimal mark.
    fits: Mapping[str, Fits]
    #: How many cells are numbers and how many are not, and the first of those.
    numbers: int = 0
    strays: int = 0
    examples: tuple[str, ...] = ()

    def merge(self, other: "CellEvidence") -> "CellEvidence":
        fits = {**self.fits, **{name: _both([self.fits.get(name), own]) for name, own in other.fits.items()}}
        examples = (self.examples + other.examples)[:_SHOWN_STRAYS]
        return CellEvidence(self.options, fits, self.numbers + other.numbers, self.strays + other.strays, examples)

    @staticmethod
    def decide(columns: Mapping[str, InferredType], overrides: Mapping[str, Feature]) -> dict[str, Parsing]:
        """Each `format` is a dict of family to cell format."""
        cells = {n: _as_asked(t.evidence) for n, t in columns.items() if isinstance(t.evidence, CellEvidence)}
        options = next(iter(cells.values())).options
        decimals = {
            family: options.decimal or decimal_mark(own.fits.get(family) for own in cells.values())
            for family in {family for own in cells.values() for family in own.fits}
        }
        parsings = {n: _parsing(n, own, columns[n].unnamed, overrides.get(n), decimals) for n, own in cells.items()}
        first = next(iter(parsings))
        parsings[first] = replace(
            parsings[first], notes=(*parsings[first].notes, *_table_notes(parsings, options, overrides))
        )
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


def _table_notes(parsings: dict[str, Parsing], options: CellOptions, overrides: Mapping[str, Feature]) -> list[str]:
    def using(mark: str) -> list[str]:
        return [name for name, parsing in parsings.items() if any(mark in one for one in parsing.format.values())]

    notes = []
    for mark, what in ((":comma", "a decimal comma"), ("+", "thousands separators")):
        if names := [name for name in using(mark) if (feature := parsings[name].feature) and not feature.time]:
            notes.append(f"Read {listed(names)} with {what}.")
    if options.date_format and not using(dates.GIVEN) and overrides.keys() != parsings.keys():
        notes.append(f"No column has dates in the format {quoted(options.date_format)} throughout.")
    return notes


def _parsing(
    name: str, cells: CellEvidence, unnamed: bool, override: Feature | None, decimals: Mapping[str, str | None]
) -> Parsing:
    def for_all(cell_format: str, note: str = "", **more: bool) -> Parsing:
        feature = feature_of_format(name, cell_format, cells.options.date_format)
        return Parsing(feature, dict.fromkeys(cells.fits, cell_format), (note,) * bool(note), **more)

    common, column = _both(cells.fits.values()), f"Column {quoted(name)}"
    if override and override.is_text:
        return for_all(PLAIN_TEXT)
    if common is None or common == TYPED:
        is_blank = unnamed and common is None and not override
        return Parsing(None, dict.fromkeys(cells.fits, BLANK if is_blank else GAPS_ONLY), is_blank=is_blank)
    layouts = {cell_format.partition(":")[0] for cell_format in common}
    if dates.GIVEN not in layouts and ({"dmy", "mdy"} <= layouts or "short" in layouts):
        example = flag("--date-format", "%d/%m/%y" if "short" in layouts else "%d/%m/%Y")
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
    note = _why_text(name, cells)
    return for_all(PLAIN_TEXT, note, nearly_numbers=bool(note))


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
            "Name the decimal mark with --decimal . or --decimal ,",
        )
    return by_mark[decimal or "."]


def _why_text(name: str, cells: CellEvidence) -> str:
    if not cells.numbers or cells.strays > max(1, _FEW_STRAYS * cells.numbers):
        return ""
    if not cells.strays:
        return (
            f"Column {quoted(name)} stays text: as numbers its cells would change (leading zeros, too many digits, "
            f"or mixed decimal marks). To read it anyway, use {flag('--dtype', f'{name}=float64')}."
        )
    return (
        f"Column {quoted(name)} is text because of {counted(cells.strays, 'cell')} among its "
        f"numbers: {listed(dict.fromkeys(cells.examples))}. "
        f"To count those as missing, use {flag('--null', cells.examples[0])}."
    )
