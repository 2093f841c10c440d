"""Dates that a source holds as text, as JSON does: reading them as dates, and noticing when they run backwards."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._columns.batch import Batch
from ..._columns.buffers import TEXT, strings_from, to_numpy
from ..._columns.evidence import InferredType
from ..._errors import Npy2TfrecError, SourceError
from ..._format.schema import Feature
from ..._wording import option, quoted
from ..combine.composite import WrappingSource
from ..formats.csv.cells import CellDoesNotFit, CellEvidence, CellOptions, Cells
from ..partition import fetched, pieces_of
from ..scan import ReadAs, Scan
from ..source import Request, SizedSource, Step

# CSV files get a format for each family of files that are written alike. All the text here is one family.
_FAMILY = ""
# Counting each row as this large makes the first piece a few thousand rows.
_PEEK_ROW_BYTES = 4096
# Dates run backwards if more than this share of their changes go back in time.
_BACKWARD_SHARE = 0.9


def holds_text(source: SizedSource, name: str | None) -> bool:
    """Whether the source's own types say that a column has one string in each row. A CSV file has no types yet."""
    if name not in source.types:
        return False
    feature = source.types[name].feature
    return feature is not None and feature.dtype == "string" and not feature.shape


class DatedSource(WrappingSource):
    """A source with one column of text read as dates, as a CSV file's would be. A first pass finds their format."""

    def __init__(self, source: SizedSource, column: str, date_format: str | None) -> None:
        super().__init__(source)
        options = CellOptions(date_format=date_format)
        by_batch = (_as_cells(batch, column, options).infer(_FAMILY) for batch in _read_batches(source, [column]))
        inferred = reduce(InferredType.merge, by_batch)
        parsing = CellEvidence.decide({column: inferred}, overrides={})[column]
        if not (parsing.feature and parsing.feature.time):
            raise SourceError(
                f"{option('time')}: {quoted(column)} is text that does not read as dates in one way.",
                f"Say how they are written, as in {option('date_format', '%d/%m/%Y')}.",
            )
        self.types = source.types | {column: InferredType(parsing.feature, source.types[column].has_missing)}
        self._step = _DateReading(column, options, parsing.format[_FAMILY])

    def step(self) -> Step:
        return self._step


@dataclass(frozen=True)
class _DateReading:
    """The step that reads one column of text as dates."""

    column: str
    options: CellOptions
    cell_format: str

    def __call__(self, request: Request) -> Batch:
        batch = request.read()
        if self.column not in request.columns:
            return batch
        try:
            times = _as_cells(batch, self.column, self.options).read(self.cell_format)
        except CellDoesNotFit as error:  # Every row fitted the format in the first pass.
            raise SourceError(f"{batch.locate(self.column, error.row)} changed while it was being read.") from None
        return replace(batch, columns=batch.columns | {self.column: times})


def may_hold_dates(feature: Feature | None) -> bool:
    """Whether a column could have a date in each row. One whose type has not been inferred, which is None, could."""
    if feature is None:
        return True
    if feature.shape:
        return False
    return feature.dtype == "string" or feature.time in ("date", "datetime")


def newest_first_column(source: SizedSource, names: Sequence[str], date_format: str | None) -> str | None:
    """Return a column whose first rows are dates that run backwards. Return None if none do, or if any run forwards."""
    batch = _read_first_rows(source, names)
    if batch is None:
        return None
    options = CellOptions(date_format=date_format)
    backward_columns = []
    for name in names:
        for times in _readings_as_dates(batch, name, options):
            steps = np.diff(times)
            changes = np.count_nonzero(steps)
            steps_back = np.count_nonzero(steps < 0)
            if changes and not steps_back:
                return None
            if steps_back > max(1, _BACKWARD_SHARE * changes):
                backward_columns.append(name)
    return backward_columns[0] if backward_columns else None


def _read_first_rows(source: SizedSource, names: Sequence[str]) -> Batch | None:
    """Return a few thousand rows of some columns, or None if there are none or they cannot be read."""
    batch = None
    # A column may have been dropped because it cannot be read. Any other fault is for the conversion to report.
    with suppress(Npy2TfrecError), closing(_read_batches(source, names, _PEEK_ROW_BYTES)) as batches:
        batch = next(batches, None)
    return batch


def _readings_as_dates(batch: Batch, name: str, options: CellOptions) -> Iterator[np.ndarray]:
    """Yield a column's dates in each way that they can be read: several if they do not tell day from month."""
    array = batch.columns.get(name, pa.nulls(0))
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        yield to_numpy(array.drop_null(), f"int{array.type.bit_width}")
    elif pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        yield from _as_cells(batch, name, options).readings_as_dates()


def _read_batches(
    source: SizedSource, names: Sequence[str], row_overhead_bytes: int = 0
) -> Generator[Batch, None, None]:
    """Yield some columns of all the rows, in a pass that writes nothing."""
    scan = Scan(frozenset(names), row_overhead_bytes, is_preliminary=True)
    with closing(fetched(pieces_of(source, scan))) as pieces:
        for piece in pieces:
            yield piece.read(dict.fromkeys(names, ReadAs()))


def _as_cells(batch: Batch, name: str, options: CellOptions) -> Cells:
    """Return a column of text as a CSV file would have it, with an empty cell for each null."""
    texts = batch.columns.get(name, pa.nulls(batch.rows)).cast(TEXT)
    empty_text = strings_from([b""], TEXT)[0]  # `pa.scalar` would import pandas.
    return Cells(pc.fill_null(texts, empty_text), options)
