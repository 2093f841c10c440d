"""A file that is read as Arrow record batches, by `arrow_ipc.py` or by a plug-in, as a source with parts."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from .._columns.batch import Batch
from .._columns.nesting import size_of
from .._errors import Npy2TfrecError, SourceError
from .._storage import Entry
from . import public
from .base import Columns, Cursors, Part, Scan, Source, check_width
from .formats.pandas_index import RangeIndex, read_pandas_index
from .record_batches import BatchSizes, flat_slices


@contextmanager
def _reporting(label: str, format: str) -> Iterator[None]:
    try:
        yield
    except (Npy2TfrecError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        raise SourceError(f"{label} cannot be read as {format}: {cause}.", "Check that the file is whole.") from error


@dataclass(frozen=True, eq=False)
class _Run:
    """One of the reader's own parts."""

    reader: public.Source
    part: Any
    label: str
    format: str

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        with _reporting(self.label, self.format):
            schema = self.reader.schema()
            for given in self.reader.read(self.part):
                if not isinstance(given, pa.RecordBatch | pa.Table):
                    raise SourceError(
                        f"The plug-in for {self.format} gave a {type(given).__name__} for {self.label}.",
                        "Its read() must yield Arrow record batches.",
                    )
                if (given.schema.names, given.schema.types) != (schema.names, schema.types):
                    raise ValueError(f"a batch has the columns {_columns(given.schema)}, not {_columns(schema)}")
                for batch in given.to_batches() if isinstance(given, pa.Table) else [given]:
                    yield from flat_slices(batch)


def _columns(schema: pa.Schema) -> str:
    return f"({', '.join(f'{one.name}: {one.type}' for one in schema)})"


class _Cursor:
    def __init__(self, run: _Run) -> None:
        self._run, self._batches, self._row = run, run.batches(), 0
        self._rest: pa.RecordBatch | None = None

    def _changed(self) -> SourceError:
        return SourceError(f"{self._run.label} has changed since its rows were counted.", "Convert it again.")

    def read(self, start: int, stop: int, is_last: bool) -> pa.Table:
        taken = []
        while self._row < stop:
            if (batch := self._rest or next(self._batches, None)) is None:
                raise self._changed()
            taken.append(batch.slice(0, stop - self._row).slice(min(batch.num_rows, max(0, start - self._row))))
            taken = taken if taken[-1].num_rows else []
            self._rest, self._row = (
                batch.slice(min(batch.num_rows, stop - self._row)),
                min(stop, self._row + len(batch)),
            )
        if is_last and (self._rest or next(self._batches, None)):
            raise self._changed()
        return pa.Table.from_batches(taken)

    def close(self) -> None:
        self._batches.close()


@dataclass(kw_only=True)
class _BatchedPart(Part):
    run: _Run
    #: Its first row, in the run and in the file.
    start: int
    first_row: int
    rows: int
    is_last: bool
    index: RangeIndex | None
    table: pa.Table = field(default=None, repr=False)

    def fetch(self, cursors: Cursors) -> Part:
        cursor = cursors.get(self.run, lambda: _Cursor(self.run))
        table = cursor.read(self.start, self.start + self.rows, self.is_last)
        if self.is_last:
            cursors.release(self.run)
        return replace(self, table=self.index.added_to(table, self.first_row) if self.index else table)

    def read(self, columns: Columns) -> Batch:
        return Batch.from_arrow(self.table, lambda column, row: f"{self.run.label}, row {self.first_row + row:,}")


class BatchedFile(Source):
    """It is read once beforehand, for the number and the sizes of its rows."""

    def __init__(self, entry: Entry, kind: type[public.Source], format: str) -> None:
        self.label, self.size_bytes, self.format = str(entry.location), entry.size_bytes, format
        with _reporting(self.label, format):
            self.reader = kind(entry.location.path)
            self.schema = self.reader.schema()
            check_width(self.label, len(self.schema))
            self._runs = {_Run(self.reader, part, self.label, format): BatchSizes() for part in self.reader.parts()}
        for run, sizes in self._runs.items():
            for batch in run.batches():
                sizes.add(batch.num_rows, size_of(batch))
        self._rows = sum(sizes.rows[-1] for sizes in self._runs.values())
        self._index = read_pandas_index(self, self.schema, self._rows)

    def parts(self, scan: Scan) -> Iterator[Part]:
        first_row = 0
        for run, sizes in self._runs.items():
            for start, stop, record_bytes in sizes.cut(scan):
                yield _BatchedPart(
                    run=run,
                    start=start,
                    first_row=first_row + start,
                    rows=stop - start,
                    is_last=stop == sizes.rows[-1],
                    index=self._index,
                    record_bytes=record_bytes,
                    source_bytes=self.size_bytes * (stop - start) / self._rows,
                    follows=start > 0,
                )
            first_row += sizes.rows[-1]
