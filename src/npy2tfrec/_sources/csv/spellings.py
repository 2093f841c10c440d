"""Choosing one spelling for a column, from all that fit it."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..._errors import SourceError, counted, flag, listed, quoted
from ..._format.schema import Feature
from ..findings import Finding
from ..protocol import Undecided
from . import dates, numbers

PLAIN_TEXT, BOOL = "text", "bool"
#: Columns without a value so far: of nothing but missing markers, and of nothing at all.
GAPS_ONLY, BLANK = "gaps", "blank"
TYPED = frozenset((BOOL, *numbers.SPELLINGS, *dates.SPELLINGS))
_FEW_STRAYS = 0.2


@dataclass(frozen=True)
class Choice:
    spelling: str
    note: str = ""
    #: Whether rows that fit this spelling could still change the choice.
    provisional: bool = False


def spelled_feature(name: str, spelling: str, date_format: str | None) -> Feature:
    if spelling in dates.SPELLINGS:
        return dates.feature_of(name, spelling, date_format)
    dtypes = {PLAIN_TEXT: "string", BLANK: "string", GAPS_ONLY: "float64", BOOL: "bool", **numbers.DTYPES}
    return Feature(name, dtypes[spelling.partition(":")[0]])


def family_of(pin: Feature | None, date_format: str | None) -> list[str]:
    """The spellings that a column may have, best first."""
    times = [s for s in dates.SPELLINGS if not s.startswith("short") and (date_format or not s.startswith(dates.GIVEN))]
    if pin and pin.time:
        return times
    given = [] if pin else [spelling for spelling in times if spelling.startswith(dates.GIVEN)]
    return [*given, *numbers.SPELLINGS, BOOL, *([] if pin else times)]


def _marks(finding: Finding) -> set[str]:
    """The decimal marks under which a column reads."""
    return {"." if "dot" in spelling else "," for spelling in finding.fits or () if spelling in numbers.SPELLINGS}


def decimal_mark(findings: Iterable[Finding]) -> str | None:
    """The mark that the columns with only one reading agree on."""
    certain = {next(iter(marks)) for marks in map(_marks, findings) if len(marks) == 1}
    return certain.pop() if len(certain) == 1 else None


def choose_spelling(
    name: str, finding: Finding, pin: Feature | None, decimal: str | None, date_format: str | None
) -> Choice:
    """`decimal` settles numbers such as 1,234 that read two ways."""
    column = f"Column {quoted(name)}"
    if pin and pin.is_text:
        return Choice(PLAIN_TEXT)
    if finding.fits is None or finding.fits == TYPED:
        return Choice(BLANK if finding.nameless and finding.fits is None and not pin else GAPS_ONLY)
    fitting = [spelling for spelling in family_of(pin, date_format) if spelling in finding.fits]
    layouts = {spelling.partition(":")[0] for spelling in finding.fits}
    if dates.GIVEN not in layouts and ({"dmy", "mdy"} <= layouts or "short" in layouts):
        example = flag("--date-format", "%d/%m/%y" if "short" in layouts else "%d/%m/%Y")
        if pin:
            raise Undecided(f"{column} has dates that do not tell day from month.", f"Say which, as in {example}.")
        note = f"{column} stays text: its dates do not tell day from month. Say which, as in {example}."
        return Choice(PLAIN_TEXT, note, provisional="short" not in layouts)
    if not fitting:
        if pin:
            raise SourceError(
                f"{column} mixes spellings of {pin.type_name} that no one reading fits.", "Make them alike."
            )
        return Choice(PLAIN_TEXT, _why_text(name, finding))
    if len(_marks(finding)) < 2 or fitting[0] in ("int:dot", "uint:dot") or fitting[0] not in numbers.SPELLINGS:
        return Choice(fitting[0])
    by_mark = {mark: next(s for s in fitting if word in s) for mark, word in ((".", "dot"), (",", "comma"))}
    if by_mark["."].partition(":")[0] == by_mark[","].partition(":")[0]:  # No mark in it, as in 1 000 or 1e5.
        return Choice(by_mark[decimal or "."], provisional=True)
    if decimal is None and by_mark["."] != "float:dot":
        raise Undecided(
            f"{column} has numbers like 1,234, where the comma could mark thousands or decimals.",
            "Name the decimal mark with --decimal . or --decimal ,",
        )
    return Choice(by_mark[decimal or "."], provisional=True)


def _why_text(name: str, finding: Finding) -> str:
    if not finding.numbers or finding.strays > max(1, _FEW_STRAYS * finding.numbers):
        return ""
    if not finding.strays:
        return (
            f"Column {quoted(name)} stays text: as numbers its cells would change (leading zeros, too many digits, "
            f"or mixed decimal marks). To read it anyway, use {flag('--dtype', f'{name}=float64')}."
        )
    return (
        f"Column {quoted(name)} is text because of {counted(finding.strays, 'cell')} among its "
        f"numbers: {listed(dict.fromkeys(finding.examples))}. "
        f"To count those as missing, use {flag('--null', finding.examples[0])}."
    )
