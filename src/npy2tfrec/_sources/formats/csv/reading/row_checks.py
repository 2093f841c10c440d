"""The checks that every parsed row must pass.

To add one, write a function that takes the `ParsedColumns` and list it in `ROW_CHECKS`. It returns the faults of the
rows that fail, and does not raise, since --on-error skip sets such rows aside. It must work on whole columns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import TEXT, string_parts, to_arrow, to_numpy
from ....._format.schema import Feature
from ....._integers import arange
from ....._wording import option, quoted
from ..cells import Cells
from ..cells.notes import null_option
from ..values.looks import as_number
from ..values.matching import text_array
from .arrow_reader import parse_all_as_text
from .faults import SKIP_HINT, RowFault
from .segment import CsvSegment
from .segment_text import SegmentText

_REPEATED_HEADER = RowFault(
    "the header comes again, as when files are joined",
    f"Remove it, or {SKIP_HINT} If it is data, use {option('header_rows', 1)}, "
    f"or {option('header', False)} if the first row is data too.",
)
# This leaves room for spaces around a name, and for the byte-order mark of a second file.
_MAX_PADDING_BYTES = 8


@dataclass(frozen=True)
class ParsedColumns:
    """Some columns of a segment, just as Arrow has parsed them."""

    segment: CsvSegment
    text: SegmentText
    #: Every column that was parsed, whether as numbers or as text.
    arrays: dict[str, pa.Array]
    #: The columns that were parsed as text.
    cells: dict[str, Cells]


def columns_with_fixed_type(segment: CsvSegment) -> list[str]:
    """Return the columns in which a cell can be wrong: those of arrays, and those with a fixed type other than text.

    A fixed type, or *override*, is one that is set beforehand, as by --dtype, and not inferred from the cells.
    """
    fixed = {name for name, override in segment.overrides.items() if not override.is_text}
    fixed |= segment.table.array_columns
    return [name for name in segment.table.names if name in fixed]


def find_unreadable_cells(parsed: ParsedColumns) -> dict[int, RowFault]:
    """Find the rows with a cell that its column's type cannot read. The first such cell of a row is reported."""
    table = parsed.segment.table
    faults: dict[int, RowFault] = {}
    for name in columns_with_fixed_type(parsed.segment):
        if name not in parsed.cells:
            continue
        rows = parsed.cells[name].unreadable_rows()
        are_most = 2 * len(rows) > len(parsed.arrays[name])
        if not table.skip_bad_rows:  # The first fault then ends the conversion.
            rows = rows[:1]
        for row in rows.tolist():
            if row in faults:
                continue
            cell = parsed.arrays[name][row].as_py()
            override = None if name in table.array_columns else parsed.segment.overrides[name]
            faults[row] = _cell_fault(name, cell, override, is_like_most=are_most)
    return faults


def find_repeated_headers(parsed: ParsedColumns) -> dict[int, RowFault]:
    """Find the rows that equal a row of the header."""
    table = parsed.segment.table
    arrays = parsed.arrays
    suspects = [cells for cells in table.unrepeatable_header if len(_rows_equal_to(cells, table.names, arrays))]
    if suspects and len(arrays) < len(table.names):  # The other columns may tell the rows apart.
        arrays = parse_all_as_text(parsed.text)
    rows = [row for cells in suspects for row in _rows_equal_to(cells, table.names, arrays).tolist()]
    return dict.fromkeys(rows, _REPEATED_HEADER)


RowCheck = Callable[[ParsedColumns], dict[int, RowFault]]

#: The checks, in order. A row that fails several is reported for the first.
ROW_CHECKS: tuple[RowCheck, ...] = (
    find_repeated_headers,
    find_unreadable_cells,
)


def check_rows(parsed: ParsedColumns) -> dict[int, RowFault]:
    """Run every check, and return the fault of each parsed row that fails one."""
    faults: dict[int, RowFault] = {}
    for check in ROW_CHECKS:
        for row, fault in check(parsed).items():
            faults.setdefault(row, fault)
    return faults


def _cell_fault(name: str, cell: str, override: Feature | None, *, is_like_most: bool) -> RowFault:
    """Return the fault of a cell that cannot be read as `override`, or as an array if that is None."""
    if override is None and "..." in cell:
        problem = f"{quoted(cell)} is an array that was cut short when the file was written"
        return RowFault(problem, f"Save the arrays as NPY or Parquet, or {SKIP_HINT}", name)
    separator = next((mark for mark in "|;," if mark in cell), None)
    if override is None and "[" not in cell and (separator in ("|", ";") or is_like_most):
        column = f"frame[{quoted(name)}]"
        hint = (
            f"To keep it as text, leave it out of {option('array')}. For a list of texts in each row, read the file "
            f"with pandas, and convert the frame after {column} = {column}.str.split({quoted(separator or '|')})."
        )
        return RowFault(f"{quoted(cell)} cannot be read as an array of numbers", hint, name)
    expected = override.type_name if override else "an array of numbers like the others"
    hint = f"If it marks a missing value, use {null_option((cell.strip(),))}, or {SKIP_HINT}"
    return RowFault(f"{quoted(cell)} cannot be read as {expected}", hint, name)


def _rows_equal_to(cells: Sequence[str], names: Sequence[str], arrays: Mapping[str, pa.Array]) -> np.ndarray:
    """Return the rows that have these cells, as far as the columns in `arrays` tell."""
    compared = [(cell, arrays[name]) for cell, name in zip(cells, names, strict=True) if name in arrays]
    # No row can repeat a name such as "price" in a column that Arrow has read as numbers. Most tables stop here.
    has_name_above_numbers = any(cell and array.type != TEXT and as_number(cell) is None for cell, array in compared)
    if has_name_above_numbers or not compared:
        return np.empty(0, np.int64)

    _, first_array = compared[0]
    rows = arange(len(first_array))
    for cell, array in compared:
        if array.type == TEXT:
            rows = _rows_with_text(array, rows, cell)
        elif cell:
            dtype = "float64" if array.type == pa.float64() else str(array.type)
            rows = rows[to_numpy(array, dtype)[rows] == as_number(cell)]
        if not len(rows):
            break
    return rows


def _rows_with_text(array: pa.Array, rows: np.ndarray, text: str) -> np.ndarray:
    """Return those of some rows whose cell is `text`, apart from any padding."""
    _, offsets = string_parts(array)
    padding_bytes = np.diff(offsets)[rows] - len(text.encode())
    rows = rows[(padding_bytes >= 0) & (padding_bytes <= _MAX_PADDING_BYTES)]
    trimmed = pc.utf8_trim(array.take(to_arrow(rows)), ' \t"\ufeff')
    return rows[to_numpy(pc.equal(trimmed, text_array([text])[0]), bool)]
