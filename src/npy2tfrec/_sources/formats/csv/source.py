"""A CSV file as a source."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...._columns.batch import Batch, NoteCounts
from ...._errors import SourceError
from ...._format.conventions import TextConventions
from ...._options.convert import Options
from ...._storage import Entry
from ...scan import Scan, WantedColumns
from ...source import Piece, PieceCursor, Report, Request, SizedSource
from .cells.formats import day_month_orders
from .checks import check_file
from .checks.totals import TotalsCheck
from .detection.file import detect_file
from .detection.settings import CsvSettings
from .options import CsvOptions
from .reading.arrow_reader import ColumnFormats, narrowed_format
from .reading.columns import infer_columns, read_columns
from .reading.cutting import cut_segments
from .table import CsvTable


class CsvFile(SizedSource):
    """A file of delimited text. Its layout is detected and checked when it is opened.

    Only reading finds the ends of its rows, so this source cuts itself into pieces. Each piece is one `CsvSegment`:
    the piece's `data` is the bytes that were read, and its `key` is the segment without those bytes.
    """

    format = "csv"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        # Only what was learnt from the sample is kept, since thousands of files may be open at once.
        file = detect_file(entry, CsvOptions.from_options(options))
        self.notes = check_file(file)
        self.label = file.label
        self.size_bytes = entry.size_bytes
        self.types = file.initial_types()
        self.ids = file.id_columns
        self._table = file.table
        self._settings = CsvSettings.of(file)
        self._totals_check = TotalsCheck(file.table)

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        """Read through the file, and yield a piece for each segment. A last row of totals raises a `SourceError`."""
        cut = partial(cut_segments, self._table, scan.type_overrides, scan.piece_bytes, scan.row_overhead_bytes)
        for segment in self._totals_check.checked_segments(cut):
            yield Piece(
                source=self,
                key=replace(segment, data=None),
                rows=None,
                record_bytes=segment.record_bytes,
                source_bytes=segment.file_bytes,
                follows=segment.needs_earlier_bytes,
                data=segment.data,
            )

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        return _SegmentCursor(self._table)

    def read(self, request: Request) -> Batch:
        """Parse one piece into values, or only find the cell formats that fit if just the types are wanted."""
        segment = replace(request.piece.key, data=request.piece.data)
        parse = infer_columns if request.types_only else read_columns
        return parse(segment, self._cell_formats(request.columns))

    def _cell_formats(self, columns: WantedColumns) -> ColumnFormats:
        """Return the cell format that each wanted column has in this file, in the file's order.

        A cell format says how values are written, as "float:comma" does. A column has one for each `CsvTable.family`.
        """
        formats = {}
        for name in self._table.names:
            if name in columns:
                hints = columns[name]
                cell_format = hints.format[self._table.family] if hints.format else None
                formats[name] = narrowed_format(cell_format, hints.target)
        return formats

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        """Report the file's settings. The cell formats of its columns show which decimal mark it has."""
        family = self._table.family
        by_column = {name: hints.format.get(family, "") for name, hints in columns.items() if hints.format}
        cell_formats = set(by_column.values())
        detected = {"path": self.label, "format": self.format, **self._settings.to_json(cell_formats)}
        conventions = TextConventions(
            date_orders=day_month_orders(by_column),
            has_decimal_commas=detected["decimal"] == ",",
            is_padded=self._settings.is_padded,
        )
        return Report([detected], list(self.notes), self._settings.to_options(cell_formats), conventions)


class _SegmentCursor:
    """Reads the bytes of pieces again, if the bytes that `parts_for` gave them have since been dropped."""

    def __init__(self, table: CsvTable) -> None:
        self._location = table.location
        self._stream = table.open()

    def fetch(self, piece: Piece) -> np.ndarray:
        segment = piece.key
        data = self._stream.read(segment.offset, segment.size_bytes)
        if len(data) < segment.size_bytes:
            raise SourceError(f"{self._location} was cut short while it was being read.")
        return data

    def close(self) -> None:
        self._stream.close()
