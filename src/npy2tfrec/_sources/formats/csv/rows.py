"""Where the quotes, rows and fields of some CSV bytes are, found with whole-array operations."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ...._columns.buffers import ranges

LF, CR, QUOTE, SPACE = b'\n\r" '
WHITESPACE = " "
#: A pattern for what follows an opening quote, up to the first quote that is not doubled.
QUOTED_TEXT = r'[^"]*(?:""[^"]*)*(?![^"]|"")'
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Dialect:
    """How a file marks its fields."""

    #: One character. WHITESPACE stands for any run of spaces and tabs.
    delimiter: str
    quoting: bool = True
    #: Whether spaces around a delimiter belong to it.
    padded: bool = False
    #: The byte by which lines are counted.
    newline: int = LF

    @cached_property
    def spaces(self) -> bytes:
        return b" " if self.delimiter == "\t" else b" \t"

    @property
    def is_spaced(self) -> bool:
        return self.padded or self.delimiter == WHITESPACE

    @cached_property
    def separators(self) -> bytes:
        """What may come before an opening quote."""
        return self.delimiter.encode() + b"\r\n" + (self.spaces if self.is_spaced else b"")


@cache
def lookup(members: bytes) -> np.ndarray:
    """For each value of a byte, whether it is one of these."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def positions_of(data: np.ndarray, members: bytes) -> np.ndarray:
    found = data == members[0]
    for member in members[1:]:
        found |= data == member
    return np.flatnonzero(found)


@dataclass(frozen=True)
class Quotes:
    """The positions of the quotes that enclose fields."""

    opens: np.ndarray
    closes: np.ndarray
    #: Quotes that open a field, but are never closed or have text after their closing quote.
    broken: np.ndarray
    #: The first quote that is still open when the bytes end.
    unclosed: int | None = None

    def outside(self, positions: np.ndarray) -> np.ndarray:
        """Those of the positions that are not between quotes."""
        if not len(self.opens):
            return positions
        return positions[np.searchsorted(self.opens, positions) == np.searchsorted(self.closes, positions)]


def find_quotes(data: np.ndarray, dialect: Dialect) -> Quotes:
    marks = np.flatnonzero(data == QUOTE) if dialect.quoting else _NONE
    opens, closes = marks[::2], marks[1::2]
    # Quotes simply alternate if each stands at a field's edge, or is doubled.
    edge = lookup(dialect.separators + b'"')
    if edge[data[opens[opens > 0] - 1]].all() and edge[data[closes[closes < len(data) - 1] + 1]].all():
        if len(opens) == len(closes):
            return Quotes(opens, closes, _NONE)
        real = np.flatnonzero(np.append(True, opens[1:] != closes + 1))[-1]
        if real == len(closes):
            return Quotes(opens[:real], closes[:real], opens[real : real + 1], int(opens[real]))
    return _scan_quotes(data, dialect)


def _scan_quotes(data: np.ndarray, dialect: Dialect) -> Quotes:
    """For files with quotes inside unquoted text, as in 5" nail, where they are only text."""
    before, after = re.escape(dialect.separators), re.escape(dialect.delimiter.encode() + b"\r\n")
    if dialect.delimiter == WHITESPACE:
        after += b"\t"
    body = QUOTED_TEXT.encode()
    field = re.compile(rb'"(?<![^%s]")(?:%s("(?= *(?:[%s]|\Z)))|(?=%s\Z)())?' % (before, body, after, body))
    opens, closes, broken, unclosed = [], [], [], None
    for match in field.finditer(data.data):
        if match.lastindex == 1:
            opens.append(match.start())
            closes.append(match.end() - 1)
        else:
            broken.append(match.start())
            if match.lastindex == 2 and unclosed is None:
                unclosed = match.start()
    return Quotes(np.array(opens, np.int64), np.array(closes, np.int64), np.array(broken, np.int64), unclosed)


def squeeze(data: np.ndarray, dialect: Dialect, quotes: Quotes) -> np.ndarray:
    """Without padding, and with one space for each run that separates fields. Lines stay where they are."""
    spaces = quotes.outside(positions_of(data, dialect.spaces))
    if not len(spaces):
        return data
    gaps = np.flatnonzero(np.diff(spaces) > 1)
    starts, stops = spaces[np.append(0, gaps + 1)], spaces[np.append(gaps, -1)] + 1
    edge = lookup(b"\r\n" + dialect.delimiter.strip(" ").encode())
    at_edge = (starts == 0) | (stops == len(data)) | edge[data[starts - 1]] | edge[data[stops % len(data)]]
    if dialect.delimiter == WHITESPACE:
        data = data.copy()
        data[starts] = SPACE
        starts = starts + ~at_edge
    else:
        starts, stops = starts[at_edge], stops[at_edge]
    return np.delete(data, ranges(starts, stops - starts))


@dataclass(frozen=True)
class Rows:
    """An item for each row of some squeezed bytes."""

    starts: np.ndarray
    #: Where its content ends, and where the next row starts.
    ends: np.ndarray
    stops: np.ndarray
    #: Counted from 0.
    lines: np.ndarray
    fields: np.ndarray
    blank: np.ndarray
    broken: np.ndarray


def row_stops(data: np.ndarray, quotes: Quotes) -> np.ndarray:
    """The position after each line end that lies outside quotes."""
    ends = quotes.outside(positions_of(data, b"\r\n"))
    return ends[(data[ends] == LF) | (data[np.minimum(ends + 1, len(data) - 1)] != LF)] + 1


def find_rows(data: np.ndarray, dialect: Dialect, quotes: Quotes) -> Rows:
    stops = row_stops(data, quotes)
    ends = stops - 1 - ((data[stops - 1] == LF) & (data[np.maximum(stops - 2, 0)] == CR))
    if len(data) > (stops[-1] if len(stops) else 0):
        stops, ends = np.append(stops, len(data)), np.append(ends, len(data))
    starts = np.append(0, stops)[:-1]

    def per_row(positions: np.ndarray) -> np.ndarray:
        return np.diff(np.searchsorted(positions, np.append(0, stops)))

    delimiters = per_row(quotes.outside(np.flatnonzero(data == ord(dialect.delimiter))))
    spaces = 0 if dialect.is_spaced else per_row(positions_of(data, dialect.spaces))
    lines = np.searchsorted(np.flatnonzero(data == dialect.newline), starts)
    return Rows(
        starts, ends, stops, lines, delimiters + 1, ends - starts == delimiters + spaces, per_row(quotes.broken) > 0
    )


def footer_start(data: np.ndarray, dialect: Dialect, count: int) -> int:
    """Where the last `count` rows that are not blank start."""
    if not len(data):
        return 0
    rows = find_rows(data, dialect, find_quotes(data, dialect))
    starts = rows.starts[~rows.blank]
    return int(starts[-count]) if len(starts) >= count else 0
