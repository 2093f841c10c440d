"""A segment of a CSV file as a part of a source."""

from dataclasses import dataclass, replace

from ...._columns.batch import Batch
from ...base import Columns, Cursors, Part
from .reading.arrow_reader import ColumnFormats, narrowed_format
from .reading.columns import infer_columns, read_columns
from .reading.segment import CsvSegment


@dataclass(kw_only=True)
class CsvPart(Part):
    """Some whole rows of a CSV file, which any thread can parse."""

    segment: CsvSegment

    def without_data(self) -> Part:
        return replace(self, segment=self.segment.without_data())

    def fetch(self, cursors: Cursors) -> Part:
        if self.segment.data is not None:
            return self
        table = self.segment.table
        segment = self.segment.with_data_from(cursors.get(table, table.open))
        if segment.is_last:
            cursors.release(table)
        return replace(self, segment=segment)

    def read(self, columns: Columns) -> Batch:
        return read_columns(self.segment, self._formats(columns))

    def infer(self, columns: Columns) -> Batch:
        return infer_columns(self.segment, self._formats(columns))

    def _formats(self, columns: Columns) -> ColumnFormats:
        """Return the cell format that each wanted column has in this file, in the file's order."""
        table = self.segment.table
        formats = {}
        for name in table.names:
            if name in columns:
                hints = columns[name]
                cell_format = hints.format[table.family] if hints.format else None
                formats[name] = narrowed_format(cell_format, hints.target)
        return formats
