"""Rows that do not belong in their table: why each is wrong, and what would mend it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...._columns.buffers import TEXT, string_parts, strings_from, to_arrow, to_numpy
from ...._errors import counted, option, quoted, several_options
from ...._format.schema import Feature
from ...._integers import arange
from .looks import as_number
from .notes import null_advice
from .rows import CR, LF, Dialect, Rows

SKIP_HINT = f"use {option('on_error', 'skip')} to set such rows aside in rejects.jsonl."
REPEATED_HEADER = (
    "the header comes again, as when files are joined",
    f"Remove it, or {SKIP_HINT} If it is data, use {option('header_rows', 1)}, "
    f"or {option('header', False)} if the first row is data too.",
)
# Room for spaces around a name, and for the byte-order mark of a second file.
_PADDING_BYTES = 8


def cut_by_cr(data: np.ndarray, rows: Rows, bad: np.ndarray, dialect: Dialect, width: int) -> np.ndarray:
    """Which rows are the pieces of a line that would be sound if a lone CR in it did not end a row."""
    if dialect.newline == CR or not bad.any():
        return np.zeros(len(bad), bool)
    pieces, delimiters = np.bincount(rows.lines), np.bincount(rows.lines, rows.fields - 1)
    ends_in_cr = np.bincount(rows.lines, (data[rows.stops - 1] != LF) & (rows.stops > rows.ends)) > 0
    return ((pieces > 1) & ends_in_cr & (delimiters == width - 1) & (np.bincount(rows.lines, bad) > 0))[rows.lines]


def are_lists(rows: Rows, bad: np.ndarray) -> bool:
    """Whether rows differ in length so often that no length is the right one."""
    count = int(np.count_nonzero(bad & ~rows.broken))
    return count > 1 and 4 * count > int(np.count_nonzero(~rows.blank))


def row_fault(
    text: bytes, fields: int, width: int, dialect: Dialect, *, is_broken: bool, has_cr: bool, among_lists: bool
) -> tuple[str, str]:
    """The problem with a row whose quotes or number of fields are wrong, and a hint."""
    problem = f"{counted(fields, 'field')} where the table has {width:,}"
    fix = f"check {option('delimiter')}, {option('skip_rows')} and {option('skip_footer')}"
    if is_broken:
        problem, fix = (
            "a quote is not closed at the end of its field",
            f"use {option('quoting', False)} if quotes are only text",
        )
    elif has_cr:
        problem, fix = "a carriage return (CR) outside quotes ends the row early", "quote that cell"
    if dialect.quoting and not has_cr and b'\\"' in text:
        fix = f"use {option('escape', chr(92))} if a backslash escapes quotes"
    elif among_lists and not (is_broken or has_cr):
        one_column = several_options(delimiter="|" if dialect.delimiter == "\t" else "tab", header=False, quoting=False)
        return (
            f"{problem}; the rows seem to be lists of differing length",
            f"To keep each line as one text, use {one_column}, and add {option('array', 'c0')} if the "
            f"lists hold numbers. If they are a table, {fix}, or {SKIP_HINT}",
        )
    return problem, f"Mend the row, {fix}, or {SKIP_HINT}"


def cell_fault(value: str, override: Feature | None) -> tuple[str, str]:
    """The problem with a cell that its column's type cannot read, and a hint. Without a type, it is an array."""
    if not override and "..." in value:
        problem = f"{quoted(value)} is an array that was cut short when the file was written"
        return problem, f"Save the arrays as NPY or Parquet, or {SKIP_HINT}"
    wanted = override.type_name if override else "an array of numbers like the others"
    hint = f"If it marks a missing value, use {null_advice((value.strip(),))}, or {SKIP_HINT}"
    return f"{quoted(value)} cannot be read as {wanted}", hint


def rows_equal_to(cells: Sequence[str], names: Sequence[str], arrays: Mapping[str, pa.Array]) -> np.ndarray:
    """The rows that have these cells, as far as the columns in `arrays` tell."""
    rows, none = None, np.empty(0, np.int64)
    wanted = [(cell, arrays[name]) for cell, name in zip(cells, names, strict=True) if name in arrays]
    # A column that was read as numbers holds no name, which spares most tables any more work.
    if any(cell and array.type != TEXT and as_number(cell) is None for cell, array in wanted):
        return none
    for cell, array in wanted:
        rows = arange(len(array)) if rows is None else rows
        if array.type == TEXT:
            excess = np.diff(string_parts(array)[1])[rows] - len(cell.encode())
            rows = rows[(excess >= 0) & (excess <= _PADDING_BYTES)]
            trimmed = pc.utf8_trim(array.take(to_arrow(rows)), ' \t"\ufeff')
            rows = rows[to_numpy(pc.equal(trimmed, strings_from([cell.encode()], TEXT)[0]), bool)]
        elif cell:
            rows = rows[to_numpy(array, str(array.type).replace("double", "float64"))[rows] == as_number(cell)]
        if not len(rows):
            break
    return none if rows is None else rows
