"""Removing the spaces that only align a file's fields, which Arrow's reader would keep."""

import numpy as np

from ....._columns.buffers import ranges
from .byte_search import byte_table, positions_of
from .dialect import SPACE, WHITESPACE, Dialect
from .quotes import Quotes


def remove_padding(data: np.ndarray, dialect: Dialect, quotes: Quotes) -> np.ndarray:
    """Return the bytes without spaces around their fields. Every row stays on its line.

    Where whitespace is the delimiter, one space is left between two fields.
    """
    spaces = quotes.outside(positions_of(data, dialect.spaces))
    if not len(spaces):
        return data
    # A run is some consecutive spaces. It is padding if it touches a delimiter, a line end, or an end of the bytes.
    run_ends = np.flatnonzero(np.diff(spaces) > 1)
    starts = spaces[np.append(0, run_ends + 1)]
    stops = spaces[np.append(run_ends, -1)] + 1

    is_edge = byte_table(b"\r\n" + dialect.delimiter.strip(" ").encode())
    begins_field = (starts == 0) | is_edge[data[starts - 1]]
    ends_field = (stops == len(data)) | is_edge[data[stops % len(data)]]
    is_padding = begins_field | ends_field

    if dialect.delimiter == WHITESPACE:
        # Any other run separates two fields, and its first byte stays as the delimiter.
        data = data.copy()
        data[starts] = SPACE
        starts = np.where(is_padding, starts, starts + 1)
    else:
        starts = starts[is_padding]
        stops = stops[is_padding]
    return np.delete(data, ranges(starts, stops - starts))
