"""The rows that make up a header."""

from itertools import pairwise
from typing import NamedTuple

from ..values.looks import looks_typed
from .sample_rows import SampleRow
from .table_start import TableStart


class NumberedRow(NamedTuple):
    """A row near the top of a table, with the value of --header-rows that would make it the header's last."""

    number: int
    row: SampleRow


def number_rows_below(top: SampleRow, rows: list[SampleRow]) -> list[NumberedRow]:
    """Number the rows under `top`, which is row 1. Blank lines count, since a row of units may be all blank."""
    below = [row for row in rows if row.start > top.start]
    numbered = []
    number = 1
    for above, row in pairwise([top, *below]):
        last_line_above = above.line + above.text.count("\n")
        number += max(1, row.line - last_line_above)
        numbered.append(NumberedRow(number, row))
    return numbered


def find_header_rows(
    rows: list[SampleRow], start: TableStart, row_count: int, *, may_skip_titles: bool
) -> list[SampleRow]:
    """Return the rows of a header that has `row_count` of them.

    The header's upper rows may be nearly blank, and so may have been taken for titles above the table. So if a header
    that begins at `start` would take in numbers, it is moved up, as long as it still includes the row of `start`.
    """
    tops = [start.row]
    if may_skip_titles:
        tops += [row for row in reversed(rows) if row.start < start.row.start and len(row.cells) == start.width]
    headers = [_header_from(top, rows, row_count) for top in tops[:row_count]]
    for header in headers:
        takes_in_numbers = any(looks_typed(cell) for row in header[1:] for cell in row.cells)
        if not takes_in_numbers and header[-1].start >= start.row.start:
            return header
    return headers[0]


def _header_from(top: SampleRow, rows: list[SampleRow], row_count: int) -> list[SampleRow]:
    return [top, *(row for number, row in number_rows_below(top, rows) if number <= row_count)]


def is_unlike_data(start: TableStart, rows: list[SampleRow]) -> bool:
    """Return whether the header is so unlike the data that no row would equal it by chance.

    A row might equal a header of up to three numbers, or the name of a single column that holds text.
    """
    names = start.row.cells
    if len(names) == 1:
        return not looks_typed(names[0]) and looks_typed(rows[-1].text.strip())
    return len(names) > 3 or not all(looks_typed(name) for name in names if name)
