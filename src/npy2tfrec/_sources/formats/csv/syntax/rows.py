"""Finding the rows of some bytes, with whole-array operations."""

from dataclasses import dataclass

import numpy as np

from .byte_search import positions_of
from .dialect import CR, LF, Dialect
from .quotes import Quotes, find_quotes


@dataclass(frozen=True)
class RowSpans:
    """Where the rows of some bytes lie, and what shape they have. Each array has an item for each row."""

    starts: np.ndarray
    #: Where the row's content ends, before its line end.
    ends: np.ndarray
    #: Where the next row starts.
    stops: np.ndarray
    #: The line on which the row starts, counted from 0.
    lines: np.ndarray
    field_counts: np.ndarray
    #: Whether the row has nothing but delimiters and spaces.
    is_blank: np.ndarray
    #: Whether a quote that opens a field is never closed, or has text after its closing quote.
    has_broken_quote: np.ndarray


def row_stops(data: np.ndarray, quotes: Quotes) -> np.ndarray:
    """Return the position after each line end that lies outside quotes. A line ends in LF, CR or both."""
    positions = quotes.outside(positions_of(data, b"\r\n"))
    next_bytes = data[np.minimum(positions + 1, len(data) - 1)]
    ends_line = (data[positions] == LF) | (next_bytes != LF)
    return positions[ends_line] + 1


def find_rows(data: np.ndarray, dialect: Dialect, quotes: Quotes) -> RowSpans:
    """Find every row. Its fields are counted correctly only in bytes whose padding has been removed."""
    stops = row_stops(data, quotes)
    ends_in_crlf = (data[stops - 1] == LF) & (data[np.maximum(stops - 2, 0)] == CR)
    ends = stops - np.where(ends_in_crlf, 2, 1)
    last_stop = stops[-1] if len(stops) else 0
    if len(data) > last_stop:  # The last row has no line end.
        stops = np.append(stops, len(data))
        ends = np.append(ends, len(data))
    bounds = np.append(0, stops)
    starts = bounds[:-1]

    def count_per_row(positions: np.ndarray) -> np.ndarray:
        return np.diff(np.searchsorted(positions, bounds))

    delimiters = count_per_row(quotes.outside(np.flatnonzero(data == ord(dialect.delimiter))))
    spaces = 0 if dialect.is_spaced else count_per_row(positions_of(data, dialect.spaces))
    return RowSpans(
        starts=starts,
        ends=ends,
        stops=stops,
        lines=np.searchsorted(np.flatnonzero(data == dialect.newline), starts),
        field_counts=delimiters + 1,
        is_blank=ends - starts == delimiters + spaces,
        has_broken_quote=count_per_row(quotes.broken) > 0,
    )


def footer_start(data: np.ndarray, dialect: Dialect, footer_rows: int) -> int:
    """Return where the last `footer_rows` rows that are not blank start, or 0 if there are fewer."""
    if not len(data):
        return 0
    rows = find_rows(data, dialect, find_quotes(data, dialect))
    starts = rows.starts[~rows.is_blank]
    if len(starts) < footer_rows:
        return 0
    return int(starts[-footer_rows])
