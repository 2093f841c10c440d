"""Whole rows of a CSV file, parsed on one thread.

Arrow first gets the bytes as they are, with the types. Only if that fails, or might have hidden
something, are rows checked one against another and cells read as strings.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...._columns.batch import EMPTY_ROWS, Batch, Remarks
from ...._columns.buffers import TEXT, bitmap_of, string_parts, to_arrow, valid_of
from ...._columns.evidence import Types
from ...._errors import SourceError, as_flags, option, quoted
from ...._format.schema import Feature
from ...._integers import arange
from ..text import check_utf8
from . import numbers
from .arrays import ArrayCells
from .arrow_reader import ARROW_TYPES, DTYPES, is_trustworthy, read_arrays
from .cells import Cells
from .malformed import REPEATED_HEADER, are_lists, cell_fault, cut_by_cr, row_fault, rows_equal_to
from .rows import Rows, find_quotes, find_rows, squeeze
from .table import Table

#: The columns to read, each with its cell format if that is known.
Formats = Mapping[str, str | None]

_REJECTED_TEXT_BYTES = 1 << 16


class Parsed:
    """The sound rows of some bytes: as `numbers` where Arrow could read a column as such, and else as `cells`."""

    def __init__(
        self, table: Table, data: np.ndarray, first_line: int, overrides: Mapping[str, Feature], formats: Formats
    ) -> None:
        self._table, self._first_line, self._overrides = table, first_line, overrides
        self._label, dialect = str(table.location), table.dialect
        self.remarks = Remarks()
        self.rejects: list[dict[str, Any]] = []
        check_utf8(data.data, self._label, first_line, dialect.newline)
        self._original = data
        self._data, self._quotes = self._original, find_quotes(self._original, dialect)
        if dialect.is_spaced:
            self._data = squeeze(self._data, dialect, self._quotes)
            self._quotes = find_quotes(self._data, dialect)
        #: The rows that were parsed, if they are not simply all.
        self._kept: np.ndarray | None = None
        self._blank: np.ndarray | None = None
        fixed = {name for name, override in overrides.items() if not override.is_text} | table.arrays
        checked = [name for name in table.names if name in fixed]
        # Which rows are skipped must not depend on which columns are read.
        wanted = dict.fromkeys(checked if table.skip_bad_rows else ()) | dict(formats)
        arrays = self._arrays(wanted or {table.names[0]: None})
        self.rows = len(next(iter(arrays.values())))
        self._take(arrays)
        faults: dict[int, tuple[str, str, str | None]] = {}
        for name in (name for name in reversed(checked) if name in self.cells):
            override = None if name in table.arrays else overrides[name]
            for row in self.cells[name].faults()[: None if table.skip_bad_rows else 1].tolist():
                faults[row] = (*cell_fault(arrays[name][row].as_py(), override), name)
        faults.update(dict.fromkeys(self._repeated_headers(arrays), (*REPEATED_HEADER, None)))
        if faults:
            self._reject_parsed(arrays, faults)

    def _take(self, arrays: dict[str, pa.Array]) -> None:
        self.numbers: dict[str, pa.Array] = {}
        self.cells: dict[str, Cells] = {}
        for name, array in arrays.items():
            if array.type == TEXT:
                kind = ArrayCells if name in self._table.arrays else Cells
                self.cells[name] = kind(array, self._table.cell_options, self._overrides.get(name))
            else:
                self.numbers[name] = array

    def lists(self) -> dict[str, pa.Array]:
        """The columns whose cells hold arrays."""
        return {name: cells.lists() for name, cells in self.cells.items() if isinstance(cells, ArrayCells)}

    def _repeated_headers(self, arrays: dict[str, pa.Array]) -> list[int]:
        """The parsed rows that equal a row of the header."""
        names = self._table.names
        header = [cells for cells in self._table.header if len(rows_equal_to(cells, names, arrays))]
        if header and len(arrays) < len(names):
            has_quotes = len(self._quotes.opens) > 0
            arrays = read_arrays(self._table, self._sound, dict.fromkeys(names, TEXT), ".", has_quotes, False) or {}
        return [row for cells in header for row in rows_equal_to(cells, names, arrays).tolist()]

    @cached_property
    def _rows(self) -> Rows:
        return find_rows(self._data, self._table.dialect, self._quotes)

    def place(self, name: str, row: int) -> str:
        """The file and line of a parsed row."""
        line = self._rows.lines[row if self._kept is None else self._kept[row]]
        return f"{self._label}, line {self._first_line + line:,}"

    def batch(self, columns: dict[str, pa.Array], types: Types) -> Batch:
        """From columns of the rows that were parsed. Those that were not come back as masked rows of nulls."""
        batch = Batch(columns, self.rows, self.place, rejects=self.rejects, remarks=self.remarks, types=types)
        if self._kept is None:
            return batch
        rows, blank = self._rows, np.zeros(len(self._rows.lines), bool) if self._blank is None else self._blank
        is_row = ~(blank & (rows.fields == 1))  # A line without even a delimiter is no row.
        self.remarks[EMPTY_ROWS] = int(np.count_nonzero(~is_row))
        positions = np.full(len(is_row), -1, np.int64)
        positions[self._kept] = arange(self.rows)
        positions, empty, lines = positions[is_row], blank[is_row], rows.lines[is_row]
        if len(positions) == self.rows:
            return batch
        taken = pa.Array.from_buffers(pa.int64(), len(positions), [bitmap_of(positions >= 0), pa.py_buffer(positions)])
        return replace(
            batch,
            columns={name: array.take(taken) for name, array in columns.items()},
            rows=len(positions),
            locate=lambda name, row: f"{self._label}, line {self._first_line + lines[row]:,}",
            empty=empty,
            rejected=(positions < 0) & ~empty,
        )

    def _arrays(self, formats: Formats) -> dict[str, pa.Array]:
        """Each column as numbers, if its format says so and Arrow reads them faithfully; else as text."""
        typed = {name: s for name, s in formats.items() if s in DTYPES}
        decimal = "," if "float:comma" in typed.values() and self._table.dialect.delimiter != "," else "."
        typed = {name: s for name, s in typed.items() if s != ("float:dot" if decimal == "," else "float:comma")}
        if self._table.cell_options.null and (self._data == ord(" ")).any():
            typed = {}  # Arrow trims a number before reading it, but not before comparing it with a token.
        types = {name: ARROW_TYPES.get(typed.get(name) or "", TEXT) for name in formats}
        suspects = numbers.suspect_zeros(self._data, decimal) if typed else 0
        if suspects:  # All text is then read, to see whether the suspects are in it.
            types = dict.fromkeys(self._table.names, TEXT) | types
        data = self._data
        parse = partial(read_arrays, self._table, decimal=decimal, has_quotes=len(self._quotes.opens) > 0)
        arrays = None if len(self._quotes.broken) else parse(data, types, in_blocks=True)
        if arrays is None or self._may_have_empty_rows(arrays):
            data = self._sound_rows()
            if data is not self._data or arrays is None:
                arrays = parse(data, types, in_blocks=False)
                suspects = suspects and numbers.suspect_zeros(data, decimal)
        if arrays is None or not is_trustworthy(arrays, suspects, decimal):
            arrays = parse(data, dict.fromkeys(formats, TEXT), in_blocks=False)
        if arrays is None:
            raise SourceError(
                f"{self._label}, line {self._first_line:,} or later: the quotes and delimiters do not form rows.",
                f"Check {option('delimiter')}, or use {option('quoting', False)} if quotes are only text.",
            )
        self._sound, restore = data, self._table.escapes.restore_cells
        tokens = self._table.cell_options.null
        return {
            name: restore(arrays[name])
            if arrays[name].type == TEXT
            else numbers.without_nulls(arrays[name], typed[name], tokens)
            for name in formats
        }

    def _may_have_empty_rows(self, arrays: dict[str, pa.Array]) -> bool:
        if len(self._table.names) == 1:
            return False
        empty: Any = True
        for array in arrays.values():
            if array.type == TEXT:
                empty = empty & (np.diff(string_parts(pc.ascii_ltrim(array, " \t"))[1]) == 0)
            else:
                empty = (valid := valid_of(array)) is not None and empty & ~valid
            if not np.any(empty):
                return False
        return True

    def _sound_rows(self) -> np.ndarray:
        """The bytes without empty and malformed rows, and with omitted trailing delimiters."""
        rows, width, dialect = self._rows, len(self._table.names), self._table.dialect
        blank = rows.blank & ((width > 1) | (rows.fields > 1))
        bad = ~blank & (rows.broken | (rows.fields > width) | (rows.fields < width - self._table.spare))
        has_cr, among_lists = cut_by_cr(self._data, rows, bad, dialect, width), are_lists(rows, bad)
        bad |= has_cr & ~blank
        for row in np.flatnonzero(bad).tolist():
            text = self._data[rows.starts[row] : rows.ends[row]].tobytes()
            signs = {"is_broken": rows.broken[row], "has_cr": has_cr[row], "among_lists": among_lists}
            self._reject(row, *row_fault(text, int(rows.fields[row]), width, dialect, **signs))
        keep = ~(blank | bad)
        short = np.where(keep, width - rows.fields, 0)
        if keep.all() and not short.any():
            return self._data
        self._blank = blank
        self._kept = np.flatnonzero(keep)
        data = np.insert(self._data, np.repeat(rows.ends, short), ord(self._table.dialect.delimiter))
        return data[np.repeat(keep, rows.stops - rows.starts + short)]

    def _reject(self, row: int, problem: str, hint: str, column: str | None = None) -> None:
        """Refuses the file for one of `_rows`, or with --on-error skip records the row."""
        line = self._first_line + int(self._rows.lines[row])
        where = "" if column is None else f", column {quoted(column)}"
        if not self._table.skip_bad_rows:
            raise SourceError(f"{self._label}, line {line:,}{where}: {problem}.", hint)
        rows = self._original_rows
        content = self._original[rows.starts[row] : rows.ends[row]][:_REJECTED_TEXT_BYTES].tobytes()
        text = self._table.escapes.restore(content.decode(errors="replace"), as_written=True)
        reason = as_flags(f"{where[2:]}: {problem}".lstrip(": "))
        self.rejects.append({"file": self._label, "line": line, "reason": reason, "text": text})

    @cached_property
    def _original_rows(self) -> Rows:
        dialect = self._table.dialect
        return (
            self._rows
            if self._data is self._original
            else find_rows(self._original, dialect, find_quotes(self._original, dialect))
        )

    def _reject_parsed(self, arrays: dict[str, pa.Array], faults: dict[int, tuple[str, str, str | None]]) -> None:
        """`faults` has a problem, a hint and perhaps a column for some of the parsed rows."""
        kept = arange(self.rows) if self._kept is None else self._kept
        for row, fault in sorted(faults.items()):
            self._reject(kept[row], *fault)
        self.rejects.sort(key=lambda reject: reject["line"])
        others = np.delete(arange(self.rows), list(faults))
        self._kept, self.rows = kept[others], len(others)
        self._take({name: array.take(to_arrow(others)) for name, array in arrays.items()})
