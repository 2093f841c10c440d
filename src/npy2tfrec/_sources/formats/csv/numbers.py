"""Numbers, in the ways that people write them.

A format is a kind and a style, such as "float:comma". Arrow alone would read 007 as 7, 0x1F as 31
and 12E345 as infinity, and would round big integers, so cells are checked before or after it reads them.
"""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...._columns.buffers import bitmap_of, string_parts, to_arrow, to_numpy, valid_of
from ...._format.schema import Feature

DTYPES = {"int": "int64", "uint": "uint64", "float": "float64"}
#: Named by the decimal mark. With a plus, thousands may be grouped too.
STYLES = ("dot", "comma", "dot+", "comma+")
FORMATS = tuple(f"{kind}:{style}" for style in STYLES for kind in DTYPES)
#: "int:dot" for a column that is about to be cast, which Arrow reads faster straight into that dtype.
NARROW = {f"int{bits}:dot": f"int{bits}" for bits in (8, 16, 32)}
EXACT_IN_FLOAT = 2**53
#: The type override under which the most cells read as numbers.
ANY_AMOUNT = Feature("", "float64", cast=True)

_SPECIAL = r"(?i:nan(?:\(\w*\))?|inf|infinity)"  # Windows prints -nan(ind), and Arrow reads it.
_GROUP_MARKS = {"dot+": ", '\u00a0\u202f\u2019", "comma+": ". '\u00a0\u202f\u2019"}
_TILE_BYTES = 1 << 18
_FEW_CELLS, _FEW_BYTES = 256, 8 << 10


@cache
def _pattern(style: str, whole: bool) -> str:
    mark = r"\." if style.startswith("dot") else ","
    digits = r"\d+"
    if style in _GROUP_MARKS:
        digits = "(?:" + "|".join([digits, *(rf"[1-9]\d{{0,2}}(?:[{m}]\d{{3}})+" for m in _GROUP_MARKS[style])]) + ")"
    if whole:
        return f"[+-]?{digits}"
    fortran = rf"(?:\d{mark}\d*|{mark}\d+)[dD][+-]?\d+"  # Without the mark, 3d6 is more likely a code.
    return rf"[+-]?(?:(?:{digits}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?|\d*{fortran}|{_SPECIAL})"


ANY_NUMBER = f"{_pattern('dot+', False)}|{_pattern('comma+', False)}"

_CURRENCY = "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₱฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|zł|Kč)"
_GAP = "[ \u00a0\u202f]*"
_BEFORE, _AFTER = f"{_CURRENCY}{_GAP}", f"{_GAP}(?:{_CURRENCY}|%)"
_DIGITS = "|".join(_pattern(style, False).removeprefix("[+-]?") for style in _GROUP_MARKS)
_UNSIGNED = f"(?:{_BEFORE})?(?:{_DIGITS})(?:{_AFTER})?"
#: Money, a percentage, or a negative number as accountants write it.
AMOUNT = rf"(?:{_BEFORE})?(?:[-+]?{_UNSIGNED}|\({_UNSIGNED}\)|{_UNSIGNED}-)(?:{_AFTER})?"


def plain_amounts(cells: pa.Array) -> pa.Array:
    """Each `AMOUNT` as a bare number: $5 and 5% are 5, and (5) and 5- are -5. Other cells stay as they are."""
    is_amount = matches(cells, AMOUNT) & ~matches(cells, ANY_NUMBER)
    if not is_amount.any():
        return cells
    bare = pc.replace_substring_regex(cells, f"{_GAP}(?:{_CURRENCY}|%){_GAP}", "")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    return pc.if_else(to_arrow(is_amount), bare, cells)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match a pattern in full."""
    # Arrow compiles the pattern at every call, which would be most of the work in a table of many short columns.
    if len(cells) <= _FEW_CELLS and cells.nbytes <= _FEW_BYTES:
        return np.array(list(map(re.compile(pattern, re.ASCII).fullmatch, cells.to_pylist())), bool)
    return to_numpy(pc.match_substring_regex(cells, f"^(?:{pattern})$"), bool)


def shaped_like(texts: list[str]) -> set[str]:
    """The formats whose pattern some cells have, whatever their values."""
    patterns = {s: _pattern(s.partition(":")[2], not s.startswith("float")) for s in FORMATS}
    return {s for s, pattern in patterns.items() if all(map(re.compile(pattern, re.ASCII).fullmatch, texts))}


def suspect_zeros(data: np.ndarray, decimal: str = ".") -> int:
    """How many zeros might lead an integer or a hex number."""
    count = int(len(data) > 1 and data[0] == ord("0") and int(data[1]) in b"0123456789xX")
    for start in range(0, len(data) - 2, _TILE_BYTES):
        tile = data[start : start + _TILE_BYTES + 2]
        digit = tile - np.uint8(ord("0")) < 10
        hit = tile[1:-1] == ord("0")
        hit &= digit[2:] | (tile[2:] | 32 == ord("x"))
        hit &= ~digit[:-2]
        if hit.any():
            at = np.flatnonzero(hit) + start + 1
            before = data[at - 1]
            signed = (before == ord("-")) | (before == ord("+"))
            exponent = data[np.maximum(at - 1 - signed, 0)] | 32 == ord("e")
            count += int(np.count_nonzero((before != ord(decimal)) & ~exponent))
    return count


def _plain_integers(cells: pa.Array) -> np.ndarray | None:
    """A shortcut for the commonest column."""
    data, offsets = string_parts(cells)
    first = offsets[:-1] + (data[offsets[:-1]] == ord("-"))
    if not ((data[np.minimum(first, len(data) - 1)] == ord("0")) & (offsets[1:] - first > 1)).any():
        with suppress(pa.ArrowInvalid):
            cells[:8].cast(pa.int64())  # A failing cast is slow, so most columns are spared it.
            return to_numpy(cells.cast(pa.int64()), np.int64)
    return None


def parse(cells: pa.Array, cell_format: str, override: Feature | None) -> tuple[np.ndarray, np.ndarray]:
    """The values of trimmed cells, none of them missing, and which of them fit.

    A type override means that the user asked for numbers, so leading zeros are no reason to keep the text.
    """
    kind, style = cell_format.split(":")
    if kind == "int" and len(cells) and (plain := _plain_integers(cells)) is not None:
        return plain, np.ones(len(cells), bool)
    fits = matches(cells, _pattern(style, kind != "float"))
    if override is None and fits.any():
        # An IP address such as 192.168.100.200 would pass for a number with thousands marked.
        fits = fits & ~matches(cells, r"[+-]?0\d+|[12]?\d?\d(?:\.[12]\d\d){3}")
    values = np.zeros(len(cells), DTYPES[kind])
    if not fits.any():
        return values, fits
    cells = cells.filter(to_arrow(fits))
    if style in _GROUP_MARKS:
        cells = pc.replace_substring_regex(cells, f"[{_GROUP_MARKS[style]}]", "")
    if kind == "float":
        cells = pc.replace_substring(cells, ",", ".") if style.startswith("comma") else cells
        if (string_parts(cells)[0] | 32 == ord("d")).any():
            cells = pc.replace_substring_regex(cells, "[dD]", "e")
        values[fits] = found = to_numpy(cells.cast(pa.float64()), np.float64)
        exact = np.ones(len(found), bool)
        if (large := np.abs(found) >= EXACT_IN_FLOAT).any():
            rounded = large & matches(cells, r"[+-]?\d+")
            if override is not None:
                rounded = large & override.is_integer
            exact = ~rounded & (np.isfinite(found) | matches(cells, f"[+-]?{_SPECIAL}"))
    else:
        negative = to_numpy(pc.starts_with(cells, "-"), bool)
        digits = pc.ascii_ltrim(cells, "+-0")
        sizes = np.diff(string_parts(digits)[1])
        # Twenty digits may or may not fit 64 bits; read in two halves, they cannot overflow.
        padded = pc.ascii_lpad(pc.utf8_slice_codeunits(digits, -20), 20, "0")
        high, low = (to_numpy(pc.utf8_slice_codeunits(padded, a, a + 10).cast(pa.uint64()), np.uint64) for a in (0, 10))
        magnitude = high * np.uint64(10**10) + low
        top, rest = divmod(2**64 - 1, 10**10)
        exact = (sizes <= 20) & ((high < top) | ((high == top) & (low <= rest)))
        if kind == "uint":
            exact &= ~negative | (magnitude == 0)
        else:
            exact &= magnitude <= np.uint64(2**63 - 1) + negative.astype(np.uint64)
        values[fits] = np.where(negative, -magnitude, magnitude).view(values.dtype)
    fits = fits.copy()
    fits[fits.copy()] = exact
    return values, fits


def implied(cell_format: str, values: np.ndarray, override: Feature | None) -> set[str]:
    """The formats that must fit too, given that this one gave these values."""
    kind, style = cell_format.split(":")
    kinds = {kind}
    if kind != "float":
        low, high = int(values.min()), int(values.max())
        kinds |= {"uint"} if low >= 0 else set()
        kinds |= {"int"} if high < 2**63 else set()
        kinds |= {"float"} if max(-low, high) < EXACT_IN_FLOAT or (override and not override.is_integer) else set()
    styles = {style} if style in _GROUP_MARKS else {style, f"{style}+"} if kind == "float" else set(STYLES)
    return {f"{kind}:{style}" for kind in kinds for style in styles}


def nearest(array: pa.Array, override: Feature | None) -> pa.Array:
    """Text has no type of its own to lose, so 0.1 may become the nearest float32. Overflow is left to be refused."""
    if not override or override.cast or override.dtype not in ("float16", "float32") or array.type != pa.float64():
        return array
    values = to_numpy(array, np.float64)
    with np.errstate(all="ignore"):
        rounded = values.astype(override.dtype)
    kept = np.where(np.isfinite(rounded), rounded, values)
    return pa.Array.from_buffers(array.type, len(array), [bitmap_of(valid_of(array)), pa.py_buffer(kept)])


def without_nulls(array: pa.Array, cell_format: str, tokens: tuple[str, ...]) -> pa.Array:
    """Return numbers with a null for each that equals a token, however it was written: -200 matches -200,0."""
    if not tokens:
        return array
    dtype = np.dtype(NARROW.get(cell_format) or DTYPES[cell_format.partition(":")[0]])
    is_null = np.isin(to_numpy(array, dtype), null_values(tokens, cell_format.partition(":")[2], dtype))
    if not is_null.any():
        return array
    return pc.if_else(to_arrow(is_null), pa.nulls(len(array), array.type), array)


@cache
def null_values(tokens: tuple[str, ...], style: str, dtype: np.dtype) -> np.ndarray:
    """Return the tokens that are numbers of a dtype. Each is read in the column's own style, if it can be."""
    values = []
    for token in map(str.strip, tokens):
        styles = [one for one in (style, *STYLES) if re.fullmatch(_pattern(one, False), token, re.ASCII)]
        if styles and "(" not in token:
            ungrouped = token.translate(dict.fromkeys(map(ord, _GROUP_MARKS.get(styles[0], ""))))
            values.append(Decimal(re.sub("[dD]", "e", ungrouped.replace(",", "."))))
    if dtype.kind == "f":
        return np.array(values, dtype)
    limits = np.iinfo(dtype)
    in_range = [value for value in values if value.is_finite() and limits.min <= value <= limits.max]
    return np.array([int(value) for value in in_range if value == int(value)], dtype)
