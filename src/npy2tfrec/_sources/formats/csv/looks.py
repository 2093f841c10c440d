"""What a single cell looks like. Detection asks this of a small sample; `cells.py` judges whole columns."""

import re
from contextlib import suppress

from .dates import ANY_TIME
from .numbers import AMOUNT, ANY_NUMBER

#: What marks a missing value in a column that is not text, in any case. Excel writes #N/A, and databases \N.
MISSING = ("", "na", "n/a", "null", "none", "?", "#n/a", "\\n")
MINUS = "\u2212"

_ITEM = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|-?(?i:nan|inf))"


def _array_of(item: str) -> str:
    """With brackets, or else at least two items."""
    wrapped = rf"(?:{item}|np\.\w+\({item}\))"
    inside = rf"[\s\[(]*(?:{wrapped}(?:[\s,\[\]()]+{wrapped})*)?"
    return rf"[\[(](?:{inside}[\s,\])]*)[\])]|{item}(?:(?:\s+{item})+|(?:,\s*{item})+)"


#: Patterns of text that stands for numbers. The first that a column matches says what it is.
LOOKALIKES = {
    "amount": AMOUNT,
    "array": _array_of(_ITEM),
    "elided": _array_of(rf"(?:{_ITEM}|\.\.\.)"),
    "bytes": "b'.*'|b\".*\"",
}

_TYPED = re.compile(f"{ANY_NUMBER}|{ANY_TIME}|(?i:true|false)", re.ASCII)
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)


def _decoded(cell: str) -> str:
    with suppress(UnicodeError):  # A sample has one character for each byte.
        return cell.encode("latin-1").decode().replace(MINUS, "-")
    return cell


def looks_typed(cell: str) -> bool:
    """A number, date, time or boolean, however it is written."""
    return len(cell) < 400 and _TYPED.fullmatch(cell if cell.isascii() else _decoded(cell)) is not None


def looks_like_numbers(cell: str) -> bool:
    """Text such as $5 or [1, 2], which is a value and not a name."""
    cell = _decoded(cell)
    return any(re.fullmatch(LOOKALIKES[name], cell, re.ASCII) for name in ("amount", "elided"))


def looks_missing(cell: str, tokens: tuple[str, ...]) -> bool:
    return cell.lower() in MISSING or cell in tokens


def as_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def as_integer(cell: str) -> int | None:
    return int(cell) if _INTEGER.fullmatch(cell) else None
