"""What a single cell looks like, for telling a file's header and first rows from its data.

These tests are for the few cells of the sample at a file's start. The sample is decoded as Latin-1, so each character
of a cell stands for one byte of its UTF-8.
"""

import re
from contextlib import suppress

from .date_patterns import ANY_TIME
from .number_patterns import AMOUNT, ANY_NUMBER

#: What marks a missing value in a column that is not text, in upper or lower case.
#: Excel writes #N/A, and databases \N.
MISSING_MARKERS = ("", "na", "n/a", "null", "none", "?", "#n/a", "\\n")
UNICODE_MINUS = "\u2212"

_ARRAY_ITEM = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|-?(?i:nan|inf))"


def _array_pattern(item: str) -> str:
    """Return a pattern for a printed array, such as [1 2], [[1, 2], [3, 4]], [np.float32(1.0)] or a bare 1 2."""
    printed_item = rf"(?:{item}|np\.\w+\({item}\))"
    items = rf"[\s\[(]*(?:{printed_item}(?:[\s,\[\]()]+{printed_item})*)?"
    in_brackets = rf"[\[(](?:{items}[\s,\])]*)[\])]"
    bare = rf"{item}(?:(?:\s+{item})+|(?:,\s*{item})+)"
    return f"{in_brackets}|{bare}"


#: Patterns of text that is really something else. A column that stays text gets a note for the first that it matches.
#: "elided" also matches an array that NumPy printed with "..." in place of some items.
LOOKALIKES = {
    "amount": AMOUNT,
    "array": _array_pattern(_ARRAY_ITEM),
    "elided": _array_pattern(rf"(?:{_ARRAY_ITEM}|\.\.\.)"),
    "bytes": "b'.*'|b\".*\"",
}

_TYPED = re.compile(f"{ANY_NUMBER}|{ANY_TIME}|(?i:true|false)", re.ASCII)
_MAX_TYPED_CHARS = 400
_INTEGER = re.compile(r"[+-]?\d{1,18}", re.ASCII)  # So many digits always fit an int64.


def looks_typed(cell: str) -> bool:
    """Return whether a cell is a number, date, time or boolean, however it is written."""
    if len(cell) >= _MAX_TYPED_CHARS:
        return False
    return _TYPED.fullmatch(cell if cell.isascii() else _decoded(cell)) is not None


def looks_like_amount_or_array(cell: str) -> bool:
    """Return whether a cell is text such as $5 or [1, 2], which is a value and not a name."""
    cell = _decoded(cell)
    return any(re.fullmatch(LOOKALIKES[name], cell, re.ASCII) for name in ("amount", "elided"))


def looks_missing(cell: str, null_tokens: tuple[str, ...]) -> bool:
    """Return whether a cell is one of the usual markers, or one of the `null_tokens` that the user gave."""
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
