"""Reading dates that a source holds as text, as JSON does."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from ..._columns.batch import Batch, NoteCounts
from ..._columns.buffers import TEXT, strings_from
from ..._columns.evidence import InferredType, Types, decide_parsings, merge_types
from ..._errors import SourceError
from ..._format.conventions import TextConventions
from ..._options.convert import Options
from ..._wording import option, quoted
from ..combine.composite import WrappingSource
from ..formats.csv.cells import CellDoesNotFit, CellOptions, Cells
from ..formats.csv.cells.formats import day_month_orders
from ..partition import fetched, pieces_of
from ..scan import ReadAs, Scan, WantedColumns
from ..source import Report, Request, SizedSource, Step

# CSV files get a format for each family of files that are written alike. All the text here is one family.
_FAMILY = ""


class DatedSource(WrappingSource):
    """A source with some columns of text read as dates, as a CSV file's would be. A first pass finds their formats."""

    def __init__(self, source: SizedSource, names: Sequence[str], options: Options) -> None:
        super().__init__(source)
        date_orders = tuple(options.earlier.date_orders.items()) if options.earlier else ()
        cell_options = CellOptions(date_format=options.date_format, date_orders=date_orders, time_columns=tuple(names))
        evidence: Types = {}
        for batch in read_batches(source, names):
            in_batch = {name: as_cells(batch, name, cell_options).infer(_FAMILY) for name in names}
            evidence = merge_types(evidence, in_batch)
        self.types = dict(source.types)
        cell_formats = {}
        for name, parsing in decide_parsings(evidence, overrides={}).items():
            if parsing.feature and not parsing.feature.time:
                raise SourceError(
                    f"{quoted(name)} of {source.label} is text that does not read as dates in one way.",
                    f"Say how they are written, as in {option('date_format', '%d/%m/%Y')}.",
                )
            self.types[name] = InferredType(parsing.feature, evidence[name].has_missing)
            cell_formats[name] = parsing.format[_FAMILY]
        self._step = _DateReading(cell_formats, cell_options)

    def step(self) -> Step:
        return self._step

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        report = super().report(columns, note_counts)
        of_dates = TextConventions(day_month_orders(self._step.cell_formats))
        return replace(report, conventions=TextConventions.combined([report.conventions, of_dates]))


@dataclass(frozen=True)
class _DateReading:
    """The step that reads some columns of text as dates, each in its cell format."""

    cell_formats: dict[str, str]
    options: CellOptions

    def __call__(self, request: Request) -> Batch:
        batch = request.read()
        times = {name: self._read(batch, name) for name in self.cell_formats if name in request.columns}
        return replace(batch, columns=batch.columns | times)

    def _read(self, batch: Batch, name: str) -> pa.Array:
        try:
            return as_cells(batch, name, self.options).read(self.cell_formats[name])
        except CellDoesNotFit as error:  # Every row fitted the format in the first pass.
            raise SourceError(f"{batch.locate(name, error.row)} changed while it was being read.") from None


def read_batches(
    source: SizedSource, names: Sequence[str], row_overhead_bytes: int = 0
) -> Generator[Batch, None, None]:
    """Yield some columns of all the rows, in a pass that writes nothing."""
    scan = Scan(frozenset(names), row_overhead_bytes, is_preliminary=True)
    with closing(fetched(pieces_of(source, scan))) as pieces:
        for piece in pieces:
            yield piece.read(dict.fromkeys(names, ReadAs()))


def as_cells(batch: Batch, name: str, options: CellOptions) -> Cells:
    """Return a column of text as a CSV file would have it, with an empty cell for each null."""
    texts = batch.columns.get(name, pa.nulls(batch.rows)).cast(TEXT)
    empty_text = strings_from([b""], TEXT)[0]  # `pa.scalar` would import pandas.
    return Cells(pc.fill_null(texts, empty_text), options)
