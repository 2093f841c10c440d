"""What a single cell looks like. These tests are for the few cells of a sample, and not for whole columns."""

import re
from contextlib import suppress

from .date_patterns import ANY_TIME
from .number_patterns import AMOUNT, ANY_NUMBER

#: What marks a missing value in a column that is not text, in any case. Excel writes #N/A, and databases \N.
MISSING_MARKERS = ("", "na", "n/a", "null", "none", "?", "#n/a", "\\n")
UNICODE_MINUS = "\u2212"

_ARRAY_ITEM = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|-?(?i:nan|inf))"


def _array_pattern(item: str) -> str:
    """Return a pattern for an array of items. Without brackets, it must have at least two."""
    printed_item = rf"(?:{item}|np\.\w+\({item}\))"
    items = rf"[\s\[(]*(?:{printed_item}(?:[\s,\[\]()]+{printed_item})*)?"
    in_brackets = rf"[\[(](?:{items}[\s,\])]*)[\])]"
    bare = rf"{item}(?:(?:\s+{item})+|(?:,\s*{item})+)"
    return f"{in_brackets}|{bare}"


#: Patterns of text that stands for other values. The first that a column matches says what it is.
LOOKALIKES = {
    "amount": AMOUNT,
    "array": _array_pattern(_ARRAY_ITEM),
    "elided": _array_pattern(rf"(?:{_ARRAY_ITEM}|\.\.\.)"),
    "bytes": "b'.*'|b\".*\"",
}

_TYPED = re.compile(f"{ANY_NUMBER}|{ANY_TIME}|(?i:true|false)", re.ASCII)
_MAX_TYPED_CHARS = 400
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)


def looks_typed(cell: str) -> bool:
    """Return whether a cell is a number, date, time or boolean, however it is written."""
    if len(cell) >= _MAX_TYPED_CHARS:
        return False
    return _TYPED.fullmatch(cell if cell.isascii() else _decoded(cell)) is not None


def looks_like_numbers(cell: str) -> bool:
    """Return whether a cell is text such as $5 or [1, 2], which is a value and not a name."""
    cell = _decoded(cell)
    return any(re.fullmatch(LOOKALIKES[name], cell, re.ASCII) for name in ("amount", "elided"))


def looks_missing(cell: str, null_tokens: tuple[str, ...]) -> bool:
    return cell.lower() in MISSING_MARKERS or cell in null_tokens


def as_number(cell: str) -> float | None:
    """Return a cell's value, with either decimal mark, or None if it is not a number."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def as_integer(cell: str) -> int | None:
    return int(cell) if _INTEGER.fullmatch(cell) else None


def _decoded(cell: str) -> str:
    """Decode a cell of a sample, which has one character for each byte, and give it an ASCII minus sign."""
    with suppress(UnicodeError):
        return cell.encode("latin-1").decode().replace(UNICODE_MINUS, "-")
    return cell
