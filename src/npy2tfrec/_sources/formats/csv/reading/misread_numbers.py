"""Noticing where Arrow's reader may have changed a number, so that the cells are read again as text.

Arrow reads 007 as 7 and 0x1F as 31, rounds a large integer in a column of floats, and lets a float overflow.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import TEXT, string_parts, to_numpy
from ....._integers import EXACT_IN_FLOAT64
from ..values.matching import text_array
from ..values.numbers import LOWER_CASE_BIT

#: The bytes are searched in tiles of this size, which stay in the processor's cache.
_TILE_BYTES = 256 << 10


def may_have_misread_numbers(arrays: dict[str, pa.Array], suspect_zeros: int, decimal: str) -> bool:
    """Return whether any number in the columns may differ from its cell.

    `suspect_zeros` is what `count_suspect_zeros` gave for the bytes that were parsed. Those zeros are harmless if all
    of them lie in columns of text.
    """
    for array in arrays.values():
        if array.type.id == pa.float64().id:
            if (np.abs(to_numpy(array, np.float64)) >= EXACT_IN_FLOAT64).any():
                return True
        elif suspect_zeros and array.type == TEXT:
            suspect_zeros -= count_suspect_zeros(_as_lines(array), decimal)
    return suspect_zeros != 0


def count_suspect_zeros(data: np.ndarray, decimal: str) -> int:
    """Return how many zeros in some bytes might lead an integer or a hexadecimal number, as in 007 and 0x1F."""
    count = 0
    if len(data) > 1 and data[0] == ord("0") and int(data[1]) in b"0123456789xX":
        count += 1
    for start in range(0, len(data) - 2, _TILE_BYTES):
        # A tile has a byte on either side of those that it judges.
        tile = data[start : start + _TILE_BYTES + 2]
        is_digit = tile - np.uint8(ord("0")) < 10  # A byte below "0" wraps around to a large value.
        is_leading_zero = tile[1:-1] == ord("0")
        is_leading_zero &= is_digit[2:] | ((tile[2:] | LOWER_CASE_BIT) == ord("x"))
        is_leading_zero &= ~is_digit[:-2]
        if is_leading_zero.any():
            positions = np.flatnonzero(is_leading_zero) + start + 1
            count += int(np.count_nonzero(~_starts_fraction_or_exponent(data, positions, decimal)))
    return count


def _starts_fraction_or_exponent(data: np.ndarray, positions: np.ndarray, decimal: str) -> np.ndarray:
    """Return which of some zeros lead their digits harmlessly, as in 1.05 and 1e-05."""
    byte_before = data[positions - 1]
    has_sign = (byte_before == ord("-")) | (byte_before == ord("+"))
    before_sign = np.maximum(positions - np.where(has_sign, 2, 1), 0)
    is_exponent = (data[before_sign] | LOWER_CASE_BIT) == ord("e")
    return (byte_before == ord(decimal)) | is_exponent


def _as_lines(cells: pa.Array) -> np.ndarray:
    """Return the bytes of some cells with a line end after each, so that no two of them join into one number."""
    nothing, newline = text_array(["", "\n"])
    data, _ = string_parts(pc.binary_join_element_wise(cells, nothing, newline))
    return data
