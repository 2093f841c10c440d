"""A segment that has been split into columns, and has had its rows checked."""

import pyarrow as pa

from ....._columns.batch import Batch
from ....._columns.buffers import TEXT, to_arrow
from ....._columns.evidence import Types
from ..cells import Cells
from ..cells.arrays import ArrayCells
from .arrow_reader import ColumnFormats, parse_columns
from .row_checks import ParsedColumns, check_rows, columns_with_fixed_type
from .segment import CsvSegment
from .segment_text import SegmentText


class ParsedSegment:
    """The sound rows of a segment, which are those that are neither empty nor rejected.

    A column is in `numbers` if Arrow could read it as numbers, and else in `cells`, as text.
    """

    numbers: dict[str, pa.Array]
    cells: dict[str, Cells]
    row_count: int

    def __init__(self, segment: CsvSegment, formats: ColumnFormats) -> None:
        self._segment = segment
        self._text = SegmentText(segment)
        arrays = parse_columns(self._text, _columns_to_parse(segment, formats))
        self._set_columns(arrays)
        faults = check_rows(ParsedColumns(segment, self._text, arrays, self.cells))
        if faults:
            remaining = to_arrow(self._text.reject_parsed_rows(faults, self.row_count))
            self._set_columns({name: array.take(remaining) for name, array in arrays.items()})

    def read_array_columns(self) -> dict[str, pa.Array]:
        """Return the columns whose cells hold arrays, as lists."""
        return {name: cells.read_lists() for name, cells in self.cells.items() if isinstance(cells, ArrayCells)}

    def locate(self, column: str, row: int) -> str:
        """Return the file and line of a cell."""
        return self._text.locate(column, row)

    def to_batch(self, columns: dict[str, pa.Array], types: Types) -> Batch:
        """Make a batch from columns of the sound rows. The others come back as nulls, marked empty or rejected."""
        return self._text.to_batch(columns, self.row_count, types)

    def _set_columns(self, arrays: dict[str, pa.Array]) -> None:
        table = self._segment.table
        self.row_count = len(next(iter(arrays.values())))
        self.numbers = {}
        self.cells = {}
        for name, array in arrays.items():
            if array.type == TEXT:
                cells_type = ArrayCells if name in table.array_columns else Cells
                self.cells[name] = cells_type(array, table.cell_options, self._segment.overrides.get(name))
            else:
                self.numbers[name] = array


def _columns_to_parse(segment: CsvSegment, wanted: ColumnFormats) -> ColumnFormats:
    """Return the wanted columns, with any others that have to be parsed too."""
    formats: dict[str, str | None] = {}
    if segment.table.skip_bad_rows:  # Which rows are skipped must not depend on which columns are read.
        formats = dict.fromkeys(columns_with_fixed_type(segment))
    formats.update(wanted)
    if not formats:  # It takes one column to count the rows.
        formats[segment.table.names[0]] = None
    return formats
