"""Parsing numbers, in the ways that people write them.

A cell format is a kind and a style, such as "float:comma". The style is the decimal mark, "dot" or "comma", with a "+"
if thousands may be grouped too. An *override* is a type that is fixed beforehand: by the user's `dtype=`, which sets
its `cast`, or by the dataset that is appended to.

Arrow alone would read 007 as 7, 0x1F as 31 and 12E345 as infinity, and would round big integers, so cells are checked
before or after it reads them.
"""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import bitmap_of, string_parts, to_arrow, to_numpy, valid_of
from ....._format.schema import Feature
from ....._integers import EXACT_IN_FLOAT64
from .matching import matches
from .number_patterns import (
    AMOUNT,
    AMOUNT_UNIT,
    ANY_NUMBER,
    GROUP_MARKS,
    NOT_FINITE,
    STYLES,
    float_pattern,
    integer_pattern,
)

#: The dtype of each kind of number. A column gets the first kind that holds all its values.
DTYPES = {"int": "int64", "uint": "uint64", "float": "float64"}
FORMATS = tuple(f"{kind}:{style}" for style in STYLES for kind in DTYPES)
#: These are integers without grouped thousands. The style "comma" would read just the same cells.
PLAIN_INTEGERS = ("int:dot", "uint:dot")
#: An override for callers that only want a cell's value. It accepts leading zeros and rounding.
LENIENT_OVERRIDE = Feature("", "float64", cast=True)
#: Setting this bit makes an ASCII letter lower case.
LOWER_CASE_BIT = 0x20

# These are identifiers and no numbers: digits with a leading zero, such as the ZIP code 02134, and an IP address whose
# later parts all have three digits, such as 192.168.100.200, which would pass for grouped thousands.
_CODE = r"[+-]?0\d+|[12]?\d?\d(?:\.[12]\d\d){3}"
_MAX_DIGITS = 20
_HALF_DIGITS = _MAX_DIGITS // 2
_TRIAL_CELLS = 8


def formats_shaped_like(texts: list[str]) -> set[str]:
    """Return the formats whose pattern matches all the texts. Whether their values are in range is not checked."""
    formats = set()
    for cell_format in FORMATS:
        pattern = re.compile(_pattern_of(cell_format), re.ASCII)
        if all(map(pattern.fullmatch, texts)):
            formats.add(cell_format)
    return formats


def _pattern_of(cell_format: str) -> str:
    kind, style = cell_format.split(":")
    return float_pattern(style) if kind == "float" else integer_pattern(style)


def amounts_as_numbers(cells: pa.Array) -> pa.Array:
    """Write each amount as a bare number: $5 and 5% are 5, and (5) and 5- are -5. Other cells stay as they are."""
    is_amount = matches(cells, AMOUNT) & ~matches(cells, ANY_NUMBER)
    if not is_amount.any():
        return cells
    bare = pc.replace_substring_regex(cells, AMOUNT_UNIT, "")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # One of the groups is empty.
    return pc.if_else(to_arrow(is_amount), bare, cells)


def parse(cells: pa.Array, cell_format: str, override: Feature | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' values, and which of the cells fit the format. The cells must be trimmed, and none missing.

    With an override the column is to be numbers, so leading zeros are no reason to keep the text.
    """
    kind, style = cell_format.split(":")
    if kind == "int" and len(cells):
        integers = _parse_plain_integers(cells)
        if integers is not None:
            return integers, np.ones(len(cells), bool)

    is_match = matches(cells, _pattern_of(cell_format))
    if override is None and is_match.any():
        is_match = is_match & ~matches(cells, _CODE)
    values = np.zeros(len(cells), DTYPES[kind])
    if not is_match.any():
        return values, is_match

    cells = cells.filter(to_arrow(is_match))
    if style in GROUP_MARKS:
        cells = pc.replace_substring_regex(cells, f"[{GROUP_MARKS[style]}]", "")
    if kind == "float":
        parsed, is_exact = _parse_floats(cells, style, override)
    else:
        parsed, is_exact = _parse_integers(cells, kind)
    values[is_match] = parsed
    fits = is_match.copy()
    fits[is_match] = is_exact
    return values, fits


def _parse_plain_integers(cells: pa.Array) -> np.ndarray | None:
    """Parse the commonest column quickly: integers without leading zeros. Return None for any other column."""
    data, offsets = string_parts(cells)
    is_negative = data[offsets[:-1]] == ord("-")
    first_digits = offsets[:-1] + is_negative  # A minus sign takes one byte.
    starts_with_zero = data[np.minimum(first_digits, len(data) - 1)] == ord("0")
    # This rules out 0x1F as well as 007.
    if (starts_with_zero & (offsets[1:] - first_digits > 1)).any():
        return None
    with suppress(pa.ArrowInvalid):
        cells[:_TRIAL_CELLS].cast(pa.int64())  # A long cast is slow to fail, so a short one fails first.
        return to_numpy(cells.cast(pa.int64()), np.int64)
    return None


def _parse_floats(cells: pa.Array, style: str, override: Feature | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of floats without thousands marks, and which are neither rounded integers nor overflows."""
    if style.startswith("comma"):
        cells = pc.replace_substring(cells, ",", ".")
    all_bytes, _ = string_parts(cells)
    has_fortran_exponents = ((all_bytes | LOWER_CASE_BIT) == ord("d")).any()
    if has_fortran_exponents:
        cells = pc.replace_substring_regex(cells, "[dD]", "e")
    values = to_numpy(cells.cast(pa.float64()), np.float64)

    is_large = np.abs(values) >= EXACT_IN_FLOAT64
    if not is_large.any():
        return values, np.ones(len(values), bool)
    # A value must stay exact if it is written as an integer, unless an override says what the whole column is.
    must_be_exact = matches(cells, r"[+-]?\d+") if override is None else override.is_integer
    is_rounded = is_large & must_be_exact
    has_overflowed = ~np.isfinite(values) & ~matches(cells, f"[+-]?{NOT_FINITE}")
    return values, ~(is_rounded | has_overflowed)


def _parse_integers(cells: pa.Array, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of integers without thousands marks, and which lie within the range of their kind."""
    is_negative = to_numpy(pc.starts_with(cells, "-"), bool)
    magnitudes, in_range = _parse_magnitudes(pc.ascii_ltrim(cells, "+-0"))
    if kind == "uint":
        in_range &= ~is_negative | (magnitudes == 0)
    else:
        in_range &= magnitudes <= np.where(is_negative, np.uint64(2**63), np.uint64(2**63 - 1))
    # Negating a uint64 wraps round, which gives the bits of the negative int64.
    return np.where(is_negative, -magnitudes, magnitudes).view(DTYPES[kind]), in_range


def _parse_magnitudes(digits: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return runs of digits as uint64, and which of them fit 64 bits."""
    _, offsets = string_parts(digits)
    lengths = np.diff(offsets)
    # Twenty digits may or may not fit 64 bits. Read in two halves, they cannot overflow.
    padded = pc.ascii_lpad(pc.utf8_slice_codeunits(digits, -_MAX_DIGITS), _MAX_DIGITS, "0")
    high = to_numpy(pc.utf8_slice_codeunits(padded, 0, _HALF_DIGITS).cast(pa.uint64()), np.uint64)
    low = to_numpy(pc.utf8_slice_codeunits(padded, _HALF_DIGITS, _MAX_DIGITS).cast(pa.uint64()), np.uint64)
    max_high, max_low = divmod(2**64 - 1, 10**_HALF_DIGITS)
    halves_fit = (high < max_high) | ((high == max_high) & (low <= max_low))
    return high * np.uint64(10**_HALF_DIGITS) + low, halves_fit & (lengths <= _MAX_DIGITS)


def implied_formats(cell_format: str, values: np.ndarray, override: Feature | None) -> set[str]:
    """Return all the formats that must fit some cells, given that one format read these values from them.

    This spares parsing the cells again in each of those formats.
    """
    kind, style = cell_format.split(":")
    kinds = {kind}
    if kind != "float":
        lowest = int(values.min())
        highest = int(values.max())
        if lowest >= 0:
            kinds.add("uint")
        if highest < 2**63:
            kinds.add("int")
        may_round = override is not None and not override.is_integer
        if may_round or max(-lowest, highest) < EXACT_IN_FLOAT64:
            kinds.add("float")

    if style in GROUP_MARKS:  # The cells may hold thousands marks, which no other style reads alike.
        styles = {style}
    elif kind == "float":  # They may hold this decimal mark.
        styles = {style, f"{style}+"}
    else:  # They hold only digits.
        styles = set(STYLES)
    return {f"{kind}:{style}" for kind in kinds for style in styles}


def round_to_override(array: pa.Array, override: Feature | None) -> pa.Array:
    """Round floats to the float16 or float32 of the dataset that they are appended to, but keep them as float64.

    The writer refuses any cast that changes a value, yet the text 0.1 is no more a float64 than it is a float32. A
    value that would overflow stays as it is, for the writer to refuse.
    """
    if not override or override.cast or override.dtype not in ("float16", "float32") or array.type != pa.float64():
        return array
    values = to_numpy(array, np.float64)
    with np.errstate(all="ignore"):
        rounded = values.astype(override.dtype)
    values = np.where(np.isfinite(rounded), rounded, values)
    return pa.Array.from_buffers(array.type, len(array), [bitmap_of(valid_of(array)), pa.py_buffer(values)])
