"""A CSV file as detection sees it, from its encoding to the names of its columns."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

from ....._columns.evidence import InferredType, Types
from ....._integers import ceil_div
from ....._storage import Entry
from ....text import check_utf8, detect_encoding, open_text
from ..cells import CellEvidence
from ..options import CsvOptions
from ..syntax.escapes import Escapes
from ..syntax.fields import with_width
from ..table import CsvTable
from ..values.date_patterns import check_date_format
from .header import find_header_rows, is_unlike_data
from .names import distinct_names, join_levels
from .sample import CsvSample, read_sample
from .sample_rows import SampleRow
from .table_start import TableStart, find_table_start


@dataclass(frozen=True)
class DetectedFile:
    """A CSV file whose encoding and dialect are known.

    The rest of its layout is detected on first use, which may refuse the file. So the sample can be checked before
    anything looks for a header in what may not be a table at all.
    """

    entry: Entry
    options: CsvOptions
    encoding: str
    escapes: Escapes
    sample: CsvSample

    @property
    def label(self) -> str:
        return str(self.entry.location)

    def locate(self, row: SampleRow) -> str:
        """Return the file and line of a row, for a message."""
        return f"{self.label}, line {self.sample.line_of(row):,}"

    @cached_property
    def start(self) -> TableStart:
        return find_table_start(self.label, self.sample, self.options)

    @cached_property
    def header_rows(self) -> list[SampleRow]:
        """The rows of the header. There are none if the table starts with data."""
        if not self.start.has_header:
            return []
        row_count = self.options.header_rows or 1
        return find_header_rows(self.sample.rows, self.start, row_count, may_skip_titles=self.options.may_skip_titles)

    @cached_property
    def written_names(self) -> list[str]:
        """The name that the header gives each column. It may be blank or repeated."""
        if not self._header_cells:
            return [""] * self.start.width
        return join_levels(self._header_cells)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A distinct name for each column."""
        return tuple(distinct_names(self.written_names))

    @property
    def id_columns(self) -> list[str]:
        """The columns that identify rows: the first if it alone has no name, like a data frame's index; else none."""
        first_name, *other_names = self.written_names
        if first_name or not other_names or not other_names[0]:
            return []
        required_fields = self.start.width - self.start.optional_fields
        return [self.names[0]] if all(self.written_names[1:required_fields]) else []

    @cached_property
    def table(self) -> CsvTable:
        """All that is needed to read the rows, without the sample."""
        sample = self.sample
        data_start = self.header_rows[-1].stop if self.header_rows else self.start.row.start
        lines_above_data = sample.skipped_lines + sample.content.count(sample.dialect.newline, 0, data_start)
        # A --header-rows of 1 is how the user says that rows like the header are data.
        header_may_repeat = self.options.header_rows == 1 or not is_unlike_data(self.start, sample.rows)
        return CsvTable(
            location=self.entry.location,
            file_bytes=self.entry.size_bytes,
            encoding=self.encoding,
            escapes=self.escapes,
            dialect=sample.dialect,
            names=self.names,
            unrepeatable_header=() if header_may_repeat else self._header_cells,
            array_columns=self.options.array_columns(self.names),
            optional_fields=self.start.optional_fields,
            data_offset=sample.skipped_bytes + data_start,
            first_data_line=lines_above_data + 1,
            footer_rows=self.options.skip_footer,
            row_bytes=self._mean_row_bytes(),
            cell_options=self.options.cell_options,
            skip_bad_rows=self.options.skip_bad_rows,
        )

    def initial_types(self) -> Types:
        """Return what is known of each column's type before any row is read."""
        table = self.table
        # Evidence is what a column's cells have shown of how they are written. None means that no cell has been seen.
        no_cells_yet = CellEvidence(table.cell_options, {table.family: None})
        types = {}
        for name, written_name in zip(self.names, self.written_names, strict=True):
            evidence = None if name in table.array_columns else no_cells_yet
            types[name] = InferredType(unnamed=not written_name, evidence=evidence)
        return types

    @cached_property
    def _header_cells(self) -> tuple[tuple[str, ...], ...]:
        """The decoded cells of each row of the header, one for each column."""
        # The sample has one character for each byte, so encoding it as Latin-1 gives back the bytes.
        encoded_rows = [
            [cell.replace("\0", "").encode("latin-1") for cell in with_width(row.cells, self.start.width)]
            for row in self.header_rows
        ]
        all_cells = b", ".join(cell for row in encoded_rows for cell in row)
        check_utf8(all_cells, self.label, self.sample.line_of(self.start.row))
        return tuple(tuple(self.escapes.restore_cell(cell.decode()).strip() for cell in row) for row in encoded_rows)

    def _mean_row_bytes(self) -> int:
        table_start = self.start.row.start
        row_count = sum(row.start >= table_start for row in self.sample.rows)
        return ceil_div(self.sample.rows[-1].stop - table_start, max(1, row_count))


def detect_file(entry: Entry, options: CsvOptions) -> DetectedFile:
    """Detect a file's encoding, and read a sample of it in the dialect that suits it."""
    encoding = options.encoding or detect_encoding(entry.location, options.assumed.encoding)
    if options.date_format:
        check_date_format(options.date_format)
    escapes = Escapes(options.delimiter, options.escape)
    with closing(open_text(entry.location, encoding, escapes.make_transform)) as stream:
        sample = read_sample(stream, options, escapes.plain_delimiter)
    return DetectedFile(entry, options, encoding, escapes, sample)
