"""Telling a last row of totals from a last row of data.

The end of every file is looked at. Only if that raises a doubt is the file read once more, to add up its columns.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from ....._errors import SourceError
from ....._wording import option, quoted
from ..cells import Cells
from ..reading.parsed import ParsedSegment
from ..reading.segment import CsvSegment
from ..syntax.fields import split_cells, with_width
from ..table import CsvTable
from ..values.looks import as_number
from ..values.matching import text_array
from ..values.numbers import LENIENT_OVERRIDE

#: A function that cuts the whole file into segments, anew at each call.
CutFile = Callable[[], Iterator[CsvSegment]]

#: The last row and the rows that it is compared with.
_TAIL_ROWS = 13
_MIN_TAIL_ROWS = 3
_JUDGED_COLUMNS = 24
_JUDGED_CHARS = 2000
#: Here a label is a cell that announces totals, such as "Total", "Grand total:" or "Summe".
_LABEL = re.compile(
    r"(?i)\W*(?:\w+ )?(?:(?:sub)?tota+l\w{0,2}|totaux|su[m]{1,2}[ae]?|gesamt\w*|insgesamt|all|overall|razem|итого|всего"
    r"|合计|合計|总计)\b.{0,20}"
)
# The decimal mark is not settled yet, so either will do.
_FORMATS = ("float:dot+", "float:comma+")
#: How far a total may be from its column's sum, as a share of it. One with a label may have been rounded.
_LABELLED_TOLERANCE = 2e-3
_UNLABELLED_TOLERANCE = 1e-6
#: In a table of up to this many rows, one number may well be the sum of the others by chance.
_FEW_ROWS = 5
#: This limit holds instead if more speaks for totals: a label, several exact sums, or an empty first cell.
_VERY_FEW_ROWS = 3


class TotalsCheck:
    """The check of one file's last row. A file may be read several times, but that row is checked only once."""

    def __init__(self, table: CsvTable) -> None:
        self._table = table
        self._is_pending = table.footer_rows is None  # Any --skip-footer, even 0, settles the question.

    def checked_segments(self, cut_file: CutFile) -> Iterator[CsvSegment]:
        """Yield the file's segments, but refuse the file if it ends in a row of totals."""
        tail_bytes = 2 * _TAIL_ROWS * self._table.row_bytes
        tail = b""
        for segment in cut_file():
            if self._is_pending and segment.data is not None:
                tail = (tail + segment.data[-tail_bytes:].tobytes())[-tail_bytes:]
                if segment.is_last:  # It is checked before it is handed out, since a dry run asks for no more.
                    _check_last_row(self._table, tail, segment.next_line, cut_file)
                    self._is_pending = False
            yield segment


class _ColumnEnd(NamedTuple):
    """The last cell of a column, and the few cells above it."""

    last: str
    above: list[str]


@dataclass
class _ColumnSum:
    """The sum of the cells of a column that fit one format, and how many those are."""

    total: float = 0.0
    count: int = 0


def _check_last_row(table: CsvTable, tail: bytes, next_line: int, cut_file: CutFile) -> None:
    """Refuse a last row of totals. `tail` is the end of the file's rows, and stops on `next_line`."""
    content = tail.rstrip(b" \t\r\n" + table.dialect.delimiter.encode())
    rows = [line.decode(errors="replace") for line in content.splitlines()[-_TAIL_ROWS:] if line]
    if len(rows) < _MIN_TAIL_ROWS or not _ends_in_totals(table, _column_ends(table, rows), cut_file):
        return
    line = next_line - tail.count(table.dialect.newline, len(content))
    text = quoted(table.escapes.restore_row(rows[-1]))
    raise SourceError(
        f"{table.location}, line {line:,}: {text} looks like the totals of the rows above it.",
        f"Leave it out with {option('skip_footer', 1)}, or keep it as data with {option('skip_footer', 0)}.",
    )


def _column_ends(table: CsvTable, rows: list[str]) -> dict[str, _ColumnEnd]:
    """Split the last rows, and return the cells of the first columns by name."""
    names = table.names[:_JUDGED_COLUMNS]
    cells = [with_width(split_cells(row[:_JUDGED_CHARS], table.dialect), len(names)) for row in rows]
    *rows_above, last_row = cells
    return {
        name: _ColumnEnd(last_row[position], [row[position] for row in rows_above])
        for position, name in enumerate(names)
    }


def _ends_in_totals(table: CsvTable, columns: dict[str, _ColumnEnd], cut_file: CutFile) -> bool:
    has_label = any(_LABEL.fullmatch(column.last) and column.last not in column.above for column in columns.values())
    amounts = {
        name: column
        for name, column in columns.items()
        if name not in table.array_columns and _may_be_amount(column.last, has_label=has_label)
    }
    if not amounts:
        return False
    # Without a label, the file is added up only if at least half of the last numbers are large enough to be totals.
    if not has_label and 2 * sum(map(_outweighs_cells_above, amounts.values())) < len(amounts):
        return False

    row_count, sums = _sum_columns(table, list(amounts), cut_file)
    all_ratios = [_ratio_to_others(table, column.last, sums[name]) for name, column in amounts.items()]
    ratios = [ratio for ratio in all_ratios if ratio is not None]
    if has_label:
        return _are_labelled_totals(ratios, row_count)
    first_column = columns[table.names[0]]
    lacks_key = not first_column.last and all(first_column.above)
    return _are_unlabelled_totals(ratios, row_count, lacks_key=lacks_key)


def _may_be_amount(cell: str, *, has_label: bool) -> bool:
    """Return whether a cell is a number. Beside a label, anything with a digit may be one, such as $1,200.50."""
    return as_number(cell) is not None or (has_label and re.search(r"\d", cell) is not None)


def _outweighs_cells_above(column: _ColumnEnd) -> bool:
    """Return whether the last number is as large as those above it together, and not just the next, as in 1, 2, 3."""
    values = [as_number(cell) or 0 for cell in (*column.above, column.last)]
    steps = {round(after - before, 9) for before, after in pairwise(values)}
    if len(steps) == 1:
        return False
    sizes_above = [abs(value) for value in values[:-1] if value]
    return len(sizes_above) > 1 and abs(values[-1]) >= 0.999 * sum(sizes_above)


def _are_labelled_totals(ratios: list[float], row_count: int) -> bool:
    """Judge a row that is labelled as totals. Its figures may be rounded, or take in rows that the file leaves out.

    Each ratio is a column's last number divided by the sum of its others, so it is 1 for an exact total.
    """
    if any(abs(ratio - 1) < _LABELLED_TOLERANCE for ratio in ratios):
        return True
    return min(ratios, default=0) > 1 and row_count > _VERY_FEW_ROWS


def _are_unlabelled_totals(ratios: list[float], row_count: int, *, lacks_key: bool) -> bool:
    """Judge a row without a label. At least half of its numbers must be exact sums.

    `lacks_key` says that the row's first cell is empty, although the rows above have theirs filled.
    """
    exact_sums = sum(abs(ratio - 1) < _UNLABELLED_TOLERANCE for ratio in ratios)
    if not exact_sums or 2 * exact_sums < len(ratios):
        return False
    has_further_signs = exact_sums > 1 or lacks_key
    return row_count > (_VERY_FEW_ROWS if has_further_signs else _FEW_ROWS)


def _sum_columns(table: CsvTable, names: list[str], cut_file: CutFile) -> tuple[int, dict[str, dict[str, _ColumnSum]]]:
    """Read the whole file. Return its number of rows, and the sum of each of some columns in each format."""
    row_count = 0
    sums = {name: {cell_format: _ColumnSum() for cell_format in _FORMATS} for name in names}
    for segment in cut_file():
        parsed = ParsedSegment(segment, dict.fromkeys(names))
        row_count += parsed.row_count
        for name in names:
            for cell_format, column_sum in sums[name].items():
                total, count = _sum_and_count(table, parsed.cells[name].strings, cell_format)
                column_sum.total += total
                column_sum.count += count
    return row_count, sums


def _ratio_to_others(table: CsvTable, last_cell: str, sums: dict[str, _ColumnSum]) -> float | None:
    """Return a column's last number divided by the sum of its others, or None if either is 0 or unreadable.

    `sums` has the column's sum with each decimal mark. The mark that reads more cells is taken, or in a tie the mark
    that brings the ratio closer to 1.
    """
    most_cells = max(column_sum.count for column_sum in sums.values())
    ratios = []
    for cell_format, column_sum in sums.items():
        if column_sum.count < most_cells:
            continue
        last, _ = _sum_and_count(table, text_array([last_cell]), cell_format)
        others = column_sum.total - last
        if last and others and math.isfinite(others):
            ratios.append(last / others)
    return min(ratios, key=lambda ratio: abs(ratio - 1), default=None)


def _sum_and_count(table: CsvTable, strings: pa.Array, cell_format: str) -> tuple[float, int]:
    return Cells(strings, table.cell_options, LENIENT_OVERRIDE).sum_and_count(cell_format)
