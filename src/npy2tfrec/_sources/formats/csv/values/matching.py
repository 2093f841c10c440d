"""Testing every cell of a column against a pattern, or against some texts."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import TEXT, strings_from, to_numpy

_FEW_CELLS = 256
_FEW_BYTES = 8 << 10


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return which cells match a pattern in full."""
    # Arrow compiles the pattern at every call, which would be most of the work in a table of many short columns.
    if len(cells) <= _FEW_CELLS and cells.nbytes <= _FEW_BYTES:
        match = re.compile(pattern, re.ASCII).fullmatch
        return np.array(list(map(match, cells.to_pylist())), bool)
    return contains(cells, f"^(?:{pattern})$")


def contains(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return which cells have a match for a pattern somewhere in them."""
    return to_numpy(pc.match_substring_regex(cells, pattern), bool)


def is_in(cells: pa.Array, texts: Iterable[str]) -> np.ndarray:
    """Return which cells equal one of the texts."""
    return to_numpy(pc.is_in(cells, value_set=text_array(texts)), bool)


def text_array(texts: Iterable[str]) -> pa.Array:
    """Return some texts as a column of cells. `pa.array` would do the same, but it imports pandas."""
    return strings_from(map(str.encode, texts), TEXT)
