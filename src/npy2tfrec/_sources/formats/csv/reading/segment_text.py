"""The bytes of a segment, and the account of which of its rows are parsed, empty or rejected."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ....._columns.batch import EMPTY_ROWS, Batch
from ....._columns.buffers import bitmap_of
from ....._columns.evidence import Types
from ....._errors import SourceError
from ....._integers import arange
from ....._wording import as_flags, quoted
from ....text import check_utf8
from ..syntax.padding import remove_padding
from ..syntax.quotes import find_quotes
from ..syntax.rows import RowSpans, find_rows
from .faults import RowFault
from .malformed import MalformedRows
from .segment import CsvSegment

_REJECTED_TEXT_BYTES = 64 << 10


class SegmentText:
    """The text of a segment, from which rows can be left out before or after it is parsed.

    A row is *sound* if it is not empty, and its quotes and its number of fields are right. `row` is a position among
    all the rows, and `parsed_row` a position among those that have not been left out. Finding where the rows lie takes
    time, so it is done only once a row has to be left out or located.
    """

    def __init__(self, segment: CsvSegment) -> None:
        assert segment.data is not None
        self.table = segment.table
        self.label = str(segment.table.location)
        self.first_line = segment.first_line
        self._original = segment.data
        dialect = self.table.dialect
        check_utf8(self._original.data, self.label, self.first_line, dialect.newline)

        #: All the rows, without their padding.
        self.data = self._original
        self.quotes = find_quotes(self.data, dialect)
        if dialect.is_spaced:
            self.data = remove_padding(self.data, dialect, self.quotes)
            self.quotes = find_quotes(self.data, dialect)
        #: What Arrow is given: `data` without the rows that `drop_unsound_rows` has dropped.
        self.sound_data = self.data

        #: The position of each parsed row among all the rows. It is None while no row is left out or changed.
        self._kept_rows: np.ndarray | None = None
        self._is_empty: np.ndarray | None = None
        self._rejects: list[dict[str, Any]] = []

    def drop_unsound_rows(self) -> bool:
        """Drop empty rows, reject malformed ones, and add any omitted trailing delimiters to `sound_data`.

        Return whether any of that was needed.
        """
        rows = self._rows
        width = len(self.table.names)
        is_empty = rows.is_blank
        if width == 1:  # A blank line is then a missing value.
            is_empty = is_empty & (rows.field_counts > 1)
        malformed = MalformedRows(self.table, self.data, rows, is_empty)
        for row, fault in malformed.faults():
            self._reject(row, fault)

        is_kept = ~(is_empty | malformed.mask)
        omitted_fields = np.where(is_kept, width - rows.field_counts, 0)
        if is_kept.all() and not omitted_fields.any():
            return False
        self._is_empty = is_empty
        self._kept_rows = np.flatnonzero(is_kept)
        completed = np.insert(self.data, np.repeat(rows.ends, omitted_fields), ord(self.table.dialect.delimiter))
        row_sizes = rows.stops - rows.starts + omitted_fields
        self.sound_data = completed[np.repeat(is_kept, row_sizes)]
        return True

    def reject_parsed_rows(self, faults: dict[int, RowFault], parsed_row_count: int) -> np.ndarray:
        """Reject the parsed rows that `faults` has, and return the positions of the other parsed rows."""
        kept_rows = arange(parsed_row_count) if self._kept_rows is None else self._kept_rows
        for parsed_row in sorted(faults):
            self._reject(kept_rows[parsed_row], faults[parsed_row])
        self._rejects.sort(key=lambda reject: reject["line"])
        remaining = np.delete(arange(parsed_row_count), list(faults))
        self._kept_rows = kept_rows[remaining]
        return remaining

    def locate(self, column: str, parsed_row: int) -> str:
        """Return the file and line of a parsed row, which are the same for every column."""
        row = parsed_row if self._kept_rows is None else self._kept_rows[parsed_row]
        return self._locate_line(self._rows.lines[row])

    def to_batch(self, columns: dict[str, pa.Array], parsed_row_count: int, types: Types) -> Batch:
        """Make a batch from columns of the parsed rows.

        Rows that were left out come back as nulls, marked as empty or rejected. They keep their places so that the
        later rows still line up with those of any source that is joined to this one.
        """
        batch = Batch(columns, parsed_row_count, self.locate, rejects=self._rejects, types=types)
        if self._kept_rows is None:
            return batch

        rows = self._rows
        is_empty = np.zeros(len(rows.lines), bool) if self._is_empty is None else self._is_empty
        is_row = ~(is_empty & (rows.field_counts == 1))  # A line without even a delimiter is no row.
        batch.note_counts[EMPTY_ROWS] = int(np.count_nonzero(~is_row))
        if np.count_nonzero(is_row) == parsed_row_count:
            return batch

        parsed_positions = np.full(len(is_row), -1, np.int64)
        parsed_positions[self._kept_rows] = arange(parsed_row_count)
        parsed_positions = parsed_positions[is_row]
        is_parsed = parsed_positions >= 0
        is_empty = is_empty[is_row]
        lines = rows.lines[is_row]
        index_buffers = [bitmap_of(is_parsed), pa.py_buffer(parsed_positions)]
        indices = pa.Array.from_buffers(pa.int64(), len(parsed_positions), index_buffers)
        return replace(
            batch,
            columns={name: array.take(indices) for name, array in columns.items()},
            rows=len(parsed_positions),
            locate=lambda column, row: self._locate_line(lines[row]),
            empty=is_empty,
            rejected=~is_parsed & ~is_empty,
        )

    @cached_property
    def _rows(self) -> RowSpans:
        return find_rows(self.data, self.table.dialect, self.quotes)

    @cached_property
    def _original_rows(self) -> RowSpans:
        """The same rows in the bytes as they were read, with their padding."""
        if self.data is self._original:
            return self._rows
        dialect = self.table.dialect
        return find_rows(self._original, dialect, find_quotes(self._original, dialect))

    def _locate_line(self, lines_before: int) -> str:
        return f"{self.label}, line {self.first_line + lines_before:,}"

    def _reject(self, row: int, fault: RowFault) -> None:
        """Refuse the file because of a row, or with --on-error skip record the row for rejects.jsonl."""
        lines_before = int(self._rows.lines[row])
        place = self._locate_line(lines_before)
        reason = fault.problem
        if fault.column is not None:
            column = f"column {quoted(fault.column)}"
            place = f"{place}, {column}"
            reason = f"{column}: {reason}"
        if not self.table.skip_bad_rows:
            raise SourceError(f"{place}: {fault.problem}.", fault.hint)

        rows = self._original_rows
        content = self._original[rows.starts[row] : rows.ends[row]][:_REJECTED_TEXT_BYTES].tobytes()
        self._rejects.append(
            {
                "file": self.label,
                "line": self.first_line + lines_before,
                "reason": as_flags(reason),
                "text": self.table.escapes.restore_row(content.decode(errors="replace")),
            }
        )
