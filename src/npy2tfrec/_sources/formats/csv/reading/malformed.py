"""Finding the rows whose quotes or number of fields are wrong. Arrow's reader cannot be given these."""

from collections.abc import Iterator

import numpy as np

from ....._wording import counted, option, several_options
from ..syntax.dialect import CR, LF
from ..syntax.rows import RowSpans
from ..table import CsvTable
from .faults import SKIP_HINT, RowFault

_BACKSLASH = "\\"


class MalformedRows:
    """The rows of some bytes that do not have their table's shape. Empty rows are not among them."""

    def __init__(self, table: CsvTable, data: np.ndarray, rows: RowSpans, is_empty: np.ndarray) -> None:
        self._table = table
        self._data = data
        self._rows = rows
        self._width = len(table.names)
        fewest_fields = self._width - table.optional_fields
        has_wrong_width = (rows.field_counts > self._width) | (rows.field_counts < fewest_fields)
        has_wrong_shape = ~is_empty & (rows.has_broken_quote | has_wrong_width)
        self._is_cut_by_cr = self._find_rows_cut_by_cr(has_wrong_shape)
        self._may_be_lists = self._widths_vary_often(has_wrong_shape)
        #: For each row, whether it is malformed.
        self.mask = has_wrong_shape | (self._is_cut_by_cr & ~is_empty)

    def faults(self) -> Iterator[tuple[int, RowFault]]:
        """Yield each malformed row with its fault."""
        for row in np.flatnonzero(self.mask).tolist():
            yield row, self._fault_of(row)

    def _find_rows_cut_by_cr(self, has_wrong_shape: np.ndarray) -> np.ndarray:
        """Return which rows come from a line that has the table's width, but was split at a CR with no LF after it."""
        if self._table.dialect.newline == CR or not has_wrong_shape.any():
            return np.zeros(len(has_wrong_shape), bool)
        rows = self._rows
        ends_in_cr = (self._data[rows.stops - 1] != LF) & (rows.stops > rows.ends)

        # These have an item for each line.
        has_several_rows = np.bincount(rows.lines) > 1
        has_cr = np.bincount(rows.lines, ends_in_cr) > 0
        has_right_delimiters = np.bincount(rows.lines, rows.field_counts - 1) == self._width - 1
        has_wrong_row = np.bincount(rows.lines, has_wrong_shape) > 0
        return (has_several_rows & has_cr & has_right_delimiters & has_wrong_row)[rows.lines]

    def _widths_vary_often(self, has_wrong_shape: np.ndarray) -> bool:
        """Return whether over a quarter of the rows have another width, so that no width is the right one."""
        wrong_widths = int(np.count_nonzero(has_wrong_shape & ~self._rows.has_broken_quote))
        return wrong_widths > 1 and 4 * wrong_widths > int(np.count_nonzero(~self._rows.is_blank))

    def _fault_of(self, row: int) -> RowFault:
        rows = self._rows
        is_cut_by_cr = self._is_cut_by_cr[row]
        text = self._data[rows.starts[row] : rows.ends[row]].tobytes()
        may_escape_quotes = self._table.dialect.quoting and not is_cut_by_cr and b'\\"' in text

        if rows.has_broken_quote[row]:
            problem = "a quote is not closed at the end of its field"
            fix = f"use {option('quoting', False)} if quotes are only text"
        elif is_cut_by_cr:
            problem = "a carriage return (CR) outside quotes ends the row early"
            fix = "quote that cell"
        else:
            problem = f"{counted(int(rows.field_counts[row]), 'field')} where the table has {self._width:,}"
            fix = f"check {option('delimiter')}, {option('skip_rows')} and {option('skip_footer')}"
            if self._may_be_lists and not may_escape_quotes:
                return self._fault_among_lists(problem, fix)

        if may_escape_quotes:
            fix = f"use {option('escape', _BACKSLASH)} if a backslash escapes quotes"
        return RowFault(problem, f"Correct the row, {fix}, or {SKIP_HINT}")

    def _fault_among_lists(self, problem: str, fix_for_table: str) -> RowFault:
        """Return the fault of a row with the wrong width, in a file whose rows may not be meant to have one width."""
        # A delimiter that the file does not use leaves each line as one cell, in a column that gets the name c0.
        absent_delimiter = "|" if self._table.dialect.delimiter == "\t" else "tab"
        as_lines = several_options(delimiter=absent_delimiter, header=False, quoting=False)
        return RowFault(
            f"{problem}; the rows seem to be lists of differing length",
            f"To keep each line as one text, use {as_lines}, and add {option('array', 'c0')} if the "
            f"lists hold numbers. If they are a table, {fix_for_table}, or {SKIP_HINT}",
        )
