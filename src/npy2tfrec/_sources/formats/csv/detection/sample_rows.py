"""The first rows of a file, split into cells under some dialect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....._format.schema import MAX_COLUMNS
from ....._wording import quoted
from ..syntax.byte_search import positions_of
from ..syntax.dialect import WHITESPACE, Dialect
from ..syntax.fields import split_cells
from ..syntax.quotes import find_quotes
from ..syntax.rows import row_stops

_MAX_ROWS = 200


@dataclass(frozen=True)
class SampleRow:
    """One of the first rows of a file, split into cells."""

    #: Where it starts and stops in the sample.
    start: int
    stop: int
    #: How many lines of the sample precede it.
    line: int
    #: The row with one character for each byte, since the bytes are not yet known to be UTF-8.
    text: str
    cells: list[str]
    has_broken_quote: bool = False
    #: How many more cells the row has. A very wide row is split only as far as one cell past `MAX_COLUMNS`.
    unsplit_cells: int = 0

    @property
    def is_comment(self) -> bool:
        return self.text.startswith("#") and not self.text.startswith("#N/A")  # That is Excel's missing value.

    @property
    def filled_width(self) -> int:
        """The number of its cells, without the empty ones at the end."""
        return max((position + 1 for position, cell in enumerate(self.cells) if cell), default=0)

    @property
    def quoted_text(self) -> str:
        """The row as a message shows it."""
        return quoted(self.text.encode("latin-1"))


def split_sample(sample: bytes, dialect: Dialect, *, is_whole_file: bool) -> list[SampleRow]:
    """Return the first rows that are not blank. Comments at the top do not count towards `_MAX_ROWS`."""
    data = np.frombuffer(sample, np.uint8)
    quotes = find_quotes(data, dialect)
    stops = row_stops(data, quotes).tolist()
    if is_whole_file:
        stops.append(len(sample))
    broken_rows = set(np.searchsorted(stops, quotes.broken, side="right").tolist())

    rows: list[SampleRow] = []
    top_comments = 0
    start = 0
    line = 0
    for number, stop in enumerate(stops):
        if len(rows) >= _MAX_ROWS + top_comments:
            break
        # A quote that is open when the sample ends may close later, so the rows from there on are unknown.
        is_past_open_quote = not is_whole_file and quotes.unclosed and stop > quotes.unclosed
        if rows and is_past_open_quote:
            break
        text = sample[start:stop].decode("latin-1").rstrip("\r\n")
        if text.strip(" \t" + dialect.delimiter):
            if len(rows) == top_comments and text.startswith("#"):
                top_comments += 1
            head, unsplit_cells = _cut_at_column_limit(text, dialect)
            cells = split_cells(head, dialect)
            rows.append(SampleRow(start, stop, line, text, cells, number in broken_rows, unsplit_cells))
        line += sample.count(dialect.newline, start, stop)
        start = stop
    return rows


def _cut_at_column_limit(text: str, dialect: Dialect) -> tuple[str, int]:
    """Return a row cut off after one more cell than a table may have, and how many cells were cut off."""
    if len(text) < MAX_COLUMNS:
        return text, 0
    data = np.frombuffer(text.encode("latin-1"), np.uint8)
    quotes = find_quotes(data, dialect)
    if dialect.delimiter == WHITESPACE:
        spaces = quotes.outside(positions_of(data, b" \t"))
        delimiters = spaces[np.diff(spaces, prepend=-1) > 1]
    else:
        delimiters = quotes.outside(positions_of(data, dialect.delimiter.encode()))
    if len(delimiters) <= MAX_COLUMNS:
        return text, 0
    return text[: delimiters[MAX_COLUMNS]], len(delimiters) - MAX_COLUMNS


def without_top_comments(rows: list[SampleRow]) -> list[SampleRow]:
    """Return the rows from the first that is not a comment. If all look like comments, none is taken for one."""
    first = next((number for number, row in enumerate(rows) if not row.is_comment), 0)
    return rows[first:]


def usual_width(rows: Sequence[SampleRow]) -> int:
    """Return the commonest number of cells in a row. A tie goes to the wider, since titles are narrow."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def have_one_width(rows: Sequence[SampleRow]) -> bool:
    return len({len(row.cells) for row in rows}) == 1
