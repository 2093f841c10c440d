"""A CSV file as a source."""

from collections.abc import Iterator
from functools import partial

from ...._columns.batch import Remarks
from ...._options.convert import Options
from ...._storage import Entry
from ...base import Columns, Part, Report, Scan, Source
from .checks import check_file
from .checks.totals import TotalsCheck
from .detection.file import detect_file
from .detection.settings import CsvSettings
from .options import CsvOptions
from .part import CsvPart
from .reading.cutting import cut_segments


class CsvFile(Source):
    """A file of delimited text. Its layout is detected and checked when it is opened."""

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

    def parts(self, scan: Scan) -> Iterator[Part]:
        cut = partial(cut_segments, self._table, scan.type_overrides, scan.part_bytes, scan.row_overhead_bytes)
        for segment in self._totals_check.checked_segments(cut):
            yield CsvPart(
                segment=segment,
                rows=None,
                record_bytes=segment.record_bytes,
                source_bytes=segment.file_bytes,
                follows=segment.needs_earlier_bytes,
            )

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        family = self._table.family
        cell_formats = {hints.format.get(family, "") for hints in columns.values() if hints.format}
        detected = {"path": self.label, "format": self.format, **self._settings.to_json(cell_formats)}
        return Report([detected], list(self.notes), self._settings.to_options(cell_formats))
