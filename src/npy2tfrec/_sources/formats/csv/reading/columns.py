"""Making a batch of a segment: either with its columns' values, or with what they show of their types.

A cell format, such as "float:comma", says how a column's cells are written. A column's *evidence* has the formats
that fit all its cells so far. One of those is chosen once the evidence of the segments has been merged.
"""

import numpy as np
import pyarrow as pa

from ....._columns.batch import Batch
from ....._columns.buffers import to_numpy, valid_of
from ....._columns.evidence import InferredType, TypeMismatch
from ....._wording import quoted
from ..cells import CellDoesNotFit, CellEvidence
from ..cells.formats import PLAIN_TEXT
from ..cells.summary import DECIMAL_COMMA, CellSummary
from ..values import numbers
from .arrow_reader import NARROW_DTYPES, NUMBER_DTYPES, ColumnFormats
from .parsed import ParsedSegment
from .segment import CsvSegment


def read_columns(segment: CsvSegment, formats: ColumnFormats) -> Batch:
    """Read some columns in their formats. A cell that does not fit its format raises `TypeMismatch`."""
    parsed = ParsedSegment(segment, formats)
    columns = parsed.read_array_columns()
    for name, cell_format in formats.items():
        if name in columns:
            continue
        array = parsed.numbers[name] if name in parsed.numbers else _read_cells(parsed, name, cell_format)
        columns[name] = numbers.round_to_override(array, segment.overrides.get(name))
    return parsed.to_batch(columns, types={})


def infer_columns(segment: CsvSegment, formats: ColumnFormats) -> Batch:
    """Find the formats that fit some columns. The batch has values only for the columns whose cells hold arrays."""
    parsed = ParsedSegment(segment, formats)
    types = {}
    for name, cell_format in formats.items():
        if name in segment.table.array_columns:
            continue
        if name in parsed.numbers:
            assert cell_format
            types[name] = _infer_from_numbers(segment, name, parsed.numbers[name], cell_format)
        else:
            types[name] = parsed.cells[name].infer(segment.table.family)
    return parsed.to_batch(parsed.read_array_columns(), types)


def _read_cells(parsed: ParsedSegment, name: str, cell_format: str | None) -> pa.Array:
    """Read a column that Arrow has left as text."""
    if cell_format in NARROW_DTYPES:
        cell_format = "int:dot"
    cells = parsed.cells[name]
    try:
        return cells.read(cell_format or PLAIN_TEXT)
    except CellDoesNotFit as error:
        cell = quoted(cells.strings[error.row].as_py())
        place = f"{parsed.locate(name, error.row)}, column {quoted(name)}"
        raise TypeMismatch(f"{place}: {cell} is unlike the cells before it.") from None


def _infer_from_numbers(segment: CsvSegment, name: str, array: pa.Array, cell_format: str) -> InferredType:
    """Return the evidence of a column that Arrow has read as numbers, in the format that was expected."""
    family = segment.table.family
    values = to_numpy(array, NUMBER_DTYPES[cell_format])
    is_valid = valid_of(array)
    if is_valid is not None:
        values = values[is_valid]
    fitting = None
    if len(values):
        fitting = frozenset(numbers.implied_formats(cell_format, values, segment.overrides.get(name)))

    mark_examples = {}
    if cell_format == "float:comma":
        fractions = values[np.modf(values)[0] != 0]
        if len(fractions):  # Arrow has kept no text, so the example for the note is made from a value.
            mark_examples[family, DECIMAL_COMMA] = str(fractions[0].item()).replace(".", ",")
    summary = CellSummary(number_count=len(values), mark_examples=mark_examples)
    evidence = CellEvidence(segment.table.cell_options, {family: fitting}, summary)
    return InferredType(has_missing=is_valid is not None, evidence=evidence)
