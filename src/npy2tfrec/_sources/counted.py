"""Giving sizes to a plain source: one that only yields Arrow batches, as plug-ins and the Arrow reader do.

Cutting a source into pieces for the threads needs the number and the sizes of its rows. See `source.py`.
"""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple

import pyarrow as pa

from .._columns.batch import Batch
from .._columns.nesting import size_of
from .._errors import Npy2TfrecError, SourceError
from .._storage import Entry
from .pandas_index import batch_with_index, read_pandas_index
from .partition import cut
from .record_batches import BatchSizes, RowStream, flat_slices
from .scan import Scan, check_width
from .source import Part, Piece, PieceCursor, Request, SizedSource, Source


class _PlainPart(NamedTuple):
    """The key of a piece: one of the plain source's parts, which may be any value, and its position among them."""

    number: int
    value: Any


class CountedSource(SizedSource):
    """One file of a plain source's format. It is read once beforehand, for the number and the sizes of its rows.

    The plain source may be anyone's code, so its batches are checked, and whatever it raises becomes a SourceError.
    """

    def __init__(self, entry: Entry, source_class: type[Source], format: str) -> None:
        self.label = str(entry.location)
        self.size_bytes = entry.size_bytes
        self.format = format
        with self._reporting_failures():
            self.plain_source = source_class(entry.location.path)
            self._schema = self.plain_source.schema()
            check_width(self.label, len(self._schema))
            self._plain_parts = [_PlainPart(*numbered) for numbered in enumerate(self.plain_source.parts())]
        self._sizes = list(map(self._measure, self._plain_parts))
        self._rows = sum(sizes.all_rows for sizes in self._sizes)
        self._range_index = read_pandas_index(self, self._schema, self._rows)

    @contextmanager
    def _reporting_failures(self) -> Iterator[None]:
        try:
            yield
        except (Npy2TfrecError, MemoryError):
            raise
        except Exception as error:
            cause = str(error).strip().rstrip(".") or type(error).__name__
            raise SourceError(
                f"{self.label} cannot be read as {self.format}: {cause}.", "Check that the file is whole."
            ) from error

    def _measure(self, part: _PlainPart) -> BatchSizes:
        sizes = BatchSizes()
        for batch in self.batches_of(part):
            sizes.add(batch.num_rows, size_of(batch))
        return sizes

    def batches_of(self, part: _PlainPart) -> Generator[pa.RecordBatch, None, None]:
        """Yield the rows of one of the plain source's parts, checked and flat."""
        with self._reporting_failures():
            for data in self.plain_source.read(part.value):
                self._check_is_like_schema(data)
                batches = data.to_batches() if isinstance(data, pa.Table) else [data]
                for batch in batches:
                    yield from flat_slices(batch)

    def _check_is_like_schema(self, data: Any) -> None:
        if not isinstance(data, pa.RecordBatch | pa.Table):
            raise SourceError(
                f"The plug-in for {self.format} gave a {type(data).__name__} for {self.label}.",
                "Its read() must yield Arrow record batches.",
            )
        if (data.schema.names, data.schema.types) != (self._schema.names, self._schema.types):
            raise ValueError(f"a batch has the columns {_described(data.schema)}, not {_described(self._schema)}")

    def schema(self) -> pa.Schema:
        return self._schema

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        # A cluster's task gets each piece's source, which must not bring the list of all the parts along.
        reader = copy(self)
        reader._plain_parts = []
        reader._sizes = []
        first_row = 0
        for plain_part, sizes in zip(self._plain_parts, self._sizes, strict=True):
            part = Part(
                rows=sizes.all_rows,
                row_bytes=sizes.mean_row_bytes,
                key=plain_part,
                source_bytes=self.size_bytes * sizes.all_rows / max(1, self._rows),
                is_sequential=True,
                batch_sizes=sizes,
            )
            yield from cut(reader, part, scan, first_row)
            first_row += part.rows

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        return _PlainCursor(self)

    def read(self, request: Request) -> Batch:
        return batch_with_index(request.piece, self._range_index)


def _described(schema: pa.Schema) -> str:
    fields = ", ".join(f"{field.name}: {field.type}" for field in schema)
    return f"({fields})"


class _PlainCursor:
    """Reads a plain source's batches a second time, and cuts them into the rows of each piece."""

    def __init__(self, source: CountedSource) -> None:
        self._source = source
        self._part_number: int | None = None
        self._batches: Generator[pa.RecordBatch, None, None] | None = None
        self._stream = RowStream(iter(()))

    def fetch(self, piece: Piece) -> pa.Table:
        # A part is read only forwards, so going back means starting it again.
        if piece.key.number != self._part_number or piece.start < self._stream.position:
            self.close()
            self._part_number = piece.key.number
            self._batches = self._source.batches_of(piece.key)
            self._stream = RowStream(self._batches)
        batches = list(self._stream.take(piece.start, piece.stop))
        if self._stream.position < piece.stop or (piece.ends_part and self._stream.has_more()):
            raise SourceError(f"{self._source.label} has changed since its rows were counted.", "Convert it again.")
        return pa.Table.from_batches(batches)

    def close(self) -> None:
        if self._batches is not None:
            self._batches.close()
