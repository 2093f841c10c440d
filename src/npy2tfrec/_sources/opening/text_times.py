"""Dates that a source holds as text, as JSON does: reading them as dates, and noticing when they run backwards."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._columns.batch import Batch
from ..._columns.buffers import TEXT, strings_from, to_numpy
from ..._columns.evidence import InferredType
from ..._errors import Npy2TfrecError, SourceError, option, quoted
from ..._format.schema import Feature
from ..combine.composite import WrappingSource
from ..formats.csv.cells import CellEvidence, CellOptions, Cells
from ..partition import fetched, pieces_of
from ..scan import ReadAs, Scan
from ..source import Request, Source, Step

# Counting each row as this large makes the first part a few thousand rows.
_PEEK_ROW_BYTES = 4096
_BACKWARD_SHARE = 0.9


def _batches(source: Source, names: Sequence[str], row_overhead_bytes: int = 0) -> Iterator[Batch]:
    scan = Scan(frozenset(names), row_overhead_bytes, is_preliminary=True)
    with closing(fetched(pieces_of(source, scan))) as pieces:
        for piece in pieces:
            yield piece.read(dict.fromkeys(names, ReadAs()))


def _cells(batch: Batch, name: str, options: CellOptions) -> Cells:
    texts = batch.columns.get(name, pa.nulls(batch.rows)).cast(TEXT)
    return Cells(pc.fill_null(texts, strings_from([b""], TEXT)[0]), options)


def holds_text(source: Source, name: str | None) -> bool:
    """Whether a column is one text in each row, by the source's own types. A CSV file has none."""
    feature = source.types[name].feature if name in source.types else None
    return feature is not None and feature.dtype == "string" and not feature.shape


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
        times = _cells(batch, self.column, self.options).read(self.cell_format)
        if isinstance(times, int):
            raise SourceError(f"{batch.locate(self.column, times)} changed while it was being read.")
        return replace(batch, columns=batch.columns | {self.column: times})


class DatedSource(WrappingSource):
    """A source with one column of text read as dates, as a CSV file's would be. A first pass finds their format."""

    def __init__(self, source: Source, column: str, date_format: str | None) -> None:
        super().__init__(source)
        self._column = column
        self._options = CellOptions(date_format=date_format)
        found = (_cells(batch, column, self._options).infer("") for batch in _batches(source, [column]))
        parsing = CellEvidence.decide({column: reduce(InferredType.merge, found)}, {})[column]
        if not (parsing.feature and parsing.feature.time):
            raise SourceError(
                f"{option('time')}: {quoted(column)} is text that does not read as dates in one way.",
                f"Say how they are written, as in {option('date_format', '%d/%m/%Y')}.",
            )
        self._cell_format = parsing.format[""]
        self.types = source.types | {column: InferredType(parsing.feature, source.types[column].has_gaps)}

    def step(self) -> Step:
        return _DateReading(self._column, self._options, self._cell_format)


def may_hold_dates(feature: Feature | None) -> bool:
    """`feature` is None for a column whose type has not been inferred."""
    return feature is None or (
        not feature.shape and (feature.dtype == "string" or feature.time in ("date", "datetime"))
    )


def newest_first_column(source: Source, names: Sequence[str], date_format: str | None) -> str | None:
    """Return a column whose first rows are dates that run backwards, unless another's run forwards."""
    batch = None
    # A column may have been dropped because it cannot be read. Any other fault is for the conversion to report.
    with suppress(Npy2TfrecError), closing(_batches(source, names, _PEEK_ROW_BYTES)) as batches:  # type: ignore[type-var]
        batch = next(batches, None)
    if batch is None:
        return None
    backward = []
    for name in names:
        for times in _readings(batch, name, CellOptions(date_format=date_format)):
            steps = np.diff(times)
            steps_back = np.count_nonzero(steps < 0)
            if steps.any() and not steps_back:
                return None
            if steps_back > max(1, _BACKWARD_SHARE * np.count_nonzero(steps)):
                backward.append(name)
    return backward[0] if backward else None


def _readings(batch: Batch, name: str, options: CellOptions) -> Iterator[np.ndarray]:
    """Yield a column's dates in each way that they can be read: several if they do not tell day from month."""
    array = batch.columns.get(name, pa.nulls(0))
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        yield to_numpy(array.drop_null(), f"int{array.type.bit_width}")
    elif pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        yield from _cells(batch, name, options).readings_as_dates()
