"""What a single cell looks like. Detection asks this of a small sample; `cells.py` judges whole columns."""

import re
from contextlib import suppress

from .dates import ANY_TIME
from .numbers import ANY_NUMBER

MISSING = ("", "na", "n/a", "null", "none", "?")
MINUS = "\u2212"

_TYPED = re.compile(f"{ANY_NUMBER}|{ANY_TIME}|(?i:true|false)", re.ASCII)
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)


def looks_typed(cell: str) -> bool:
    """A number, date, time or boolean, in any spelling."""
    if not cell.isascii():
        with suppress(UnicodeError):  # A sample has one character for each byte.
            cell = cell.encode("latin-1").decode().replace(MINUS, "-")
    return len(cell) < 400 and _TYPED.fullmatch(cell) is not None


def looks_missing(cell: str, tokens: tuple[str, ...]) -> bool:
    return cell.lower() in MISSING or cell in tokens


def as_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def as_integer(cell: str) -> int | None:
    return int(cell) if _INTEGER.fullmatch(cell) else None
