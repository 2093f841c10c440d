"""Numbers that mark a missing value. The texts given to --null, or *tokens*, match by value: -200 matches -200,0."""

import re
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import to_arrow, to_numpy
from .number_patterns import GROUP_MARKS, STYLES, float_pattern


def with_tokens_as_nulls(array: pa.Array, dtype: str, cell_format: str, tokens: tuple[str, ...]) -> pa.Array:
    """Return an array of numbers with a null for each that equals a token."""
    if not tokens:
        return array
    style = cell_format.partition(":")[2]
    is_null = np.isin(to_numpy(array, dtype), null_values(tokens, style, np.dtype(dtype)))
    if not is_null.any():
        return array
    return pc.if_else(to_arrow(is_null), pa.nulls(len(array), array.type), array)


@cache
def null_values(tokens: tuple[str, ...], style: str, dtype: np.dtype) -> np.ndarray:
    """Return the values of the tokens that are numbers of a dtype.

    `style` is how the column writes numbers, such as "comma" for a decimal comma. Each token is tried in that first.
    """
    parsed = [_parse_token(token.strip(), style) for token in tokens]
    values = [value for value in parsed if value is not None]
    if dtype.kind == "f":
        return np.array(values, dtype)
    limits = np.iinfo(dtype)
    in_range = [value for value in values if value.is_finite() and limits.min <= value <= limits.max]
    return np.array([int(value) for value in in_range if value == int(value)], dtype)


def _parse_token(token: str, preferred_style: str) -> Decimal | None:
    """Return the exact value of a token, or None if it is not a number."""
    if "(" in token:  # The pattern allows nan(ind), which Decimal refuses.
        return None
    for style in (preferred_style, *STYLES):
        if re.fullmatch(float_pattern(style), token, re.ASCII):
            for mark in GROUP_MARKS.get(style, ""):
                token = token.replace(mark, "")
            return Decimal(re.sub("[dD]", "e", token.replace(",", ".")))
    return None
