"""Finding bytes in an array of bytes, with whole-array operations."""

from functools import cache

import numpy as np


@cache
def byte_table(members: bytes) -> np.ndarray:
    """Return a table that says, for each value of a byte, whether it is one of `members`."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def positions_of(data: np.ndarray, members: bytes) -> np.ndarray:
    """Return the positions of the bytes that are one of a few `members`."""
    is_member = data == members[0]
    for member in members[1:]:
        is_member |= data == member
    return np.flatnonzero(is_member)
