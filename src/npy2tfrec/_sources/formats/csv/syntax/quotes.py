"""Finding the quotes that enclose fields."""

import re
from dataclasses import dataclass

import numpy as np

from .byte_search import byte_table
from .dialect import QUOTE, WHITESPACE, Dialect

#: A pattern for what follows an opening quote, up to the first quote that is not doubled.
QUOTED_TEXT = r'[^"]*(?:""[^"]*)*(?![^"]|"")'
_NO_POSITIONS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Quotes:
    """The positions of the quotes that enclose fields."""

    opens: np.ndarray
    closes: np.ndarray
    #: Quotes that open a field, but are never closed or have text after their closing quote.
    broken: np.ndarray
    #: The first quote that is still open when the bytes end.
    unclosed: int | None = None

    @property
    def enclose_fields(self) -> bool:
        return len(self.opens) > 0

    def outside(self, positions: np.ndarray) -> np.ndarray:
        """Return those of the positions that are not between quotes."""
        if not self.enclose_fields:
            return positions
        # A position is outside if as many quotes have closed before it as have opened.
        return positions[np.searchsorted(self.opens, positions) == np.searchsorted(self.closes, positions)]


NO_QUOTES = Quotes(_NO_POSITIONS, _NO_POSITIONS, _NO_POSITIONS)


def find_quotes(data: np.ndarray, dialect: Dialect) -> Quotes:
    """Find the quotes that enclose fields, in bytes that begin at the start of a row."""
    if not dialect.quoting:
        return NO_QUOTES
    return _pair_alternating_quotes(data, dialect) or _scan_quotes(data, dialect)


def _pair_alternating_quotes(data: np.ndarray, dialect: Dialect) -> Quotes | None:
    """Take the quotes to open and close in turn, which is quick. Return None where that could be wrong."""
    positions = np.flatnonzero(data == QUOTE)
    opens = positions[::2]
    closes = positions[1::2]

    # Quotes do alternate if each stands at the edge of a field, or is doubled.
    is_edge = byte_table(dialect.separators + b'"')
    if not is_edge[data[opens[opens > 0] - 1]].all():
        return None
    if not is_edge[data[closes[closes < len(data) - 1] + 1]].all():
        return None

    if len(opens) == len(closes):
        return Quotes(opens, closes, _NO_POSITIONS)
    last_is_doubled = len(closes) > 0 and opens[-1] == closes[-1] + 1
    if last_is_doubled:
        return None
    return Quotes(opens[:-1], closes, broken=opens[-1:], unclosed=int(opens[-1]))


def _scan_quotes(data: np.ndarray, dialect: Dialect) -> Quotes:
    """Find the quotes field by field. This copes with quotes that are only text, as in 5" nail."""
    opens = []
    closes = []
    broken = []
    unclosed = None
    for match in _quoted_field_pattern(dialect).finditer(data.data):
        if match.lastgroup == "closed":
            opens.append(match.start())
            closes.append(match.end() - 1)
            continue
        broken.append(match.start())
        if match.lastgroup == "unclosed" and unclosed is None:
            unclosed = match.start()
    return Quotes(np.array(opens, np.int64), np.array(closes, np.int64), np.array(broken, np.int64), unclosed)


def _quoted_field_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    """Return a pattern for a quote that opens a field. It takes in the whole field, if that is closed properly.

    The group `closed` then matches. `unclosed` matches if the bytes end first, and neither does if text follows the
    closing quote, as in "a"b.
    """
    field_ends = re.escape(dialect.delimiter.encode() + b"\r\n")
    if dialect.delimiter == WHITESPACE:
        field_ends += b"\t"
    text = QUOTED_TEXT.encode()
    opening = rb'"(?<![^%s]")' % re.escape(dialect.separators)  # A quote at the start, or after a separator.
    closed = rb'%s(?P<closed>"(?= *(?:[%s]|\Z)))' % (text, field_ends)
    unclosed = rb"(?=%s\Z)(?P<unclosed>)" % text
    return re.compile(rb"%s(?:%s|%s)?" % (opening, closed, unclosed))
