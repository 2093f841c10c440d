"""NPY files. Each piece maps only its own rows, so pages are released as the conversion goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import SourceError
from .._storage import Entry, Location
from .arrays import array_chunk, describe_array
from .findings import Findings
from .fortran import Band, transposed
from .npy_header import Header, read_header
from .options import SourceOptions
from .protocol import Chunk, Cursors, Deferred, Fetched, Piece, Request, Source, Spellings


@dataclass(frozen=True)
class StoredArray:
    """An array in a file, and the name of its feature."""

    location: Location
    label: str
    name: str
    header: Header

    @property
    def findings(self) -> Findings:
        if not self.header.shape:
            raise SourceError(f"{self.label} holds a single value, not rows.", "Give it a first axis, the rows.")
        return describe_array(self.name, self.header.dtype, self.header.shape[1:])

    def ranges(self, request: Request) -> Iterator[dict[str, Any]]:
        """The arguments that every piece of an array has."""
        for start, stop, weight in request.cut(self.header.shape[0], self.header.row_bytes):
            source_bytes = (stop - start) * self.header.row_bytes
            yield {"array": self, "start": start, "rows": stop - start, "weight": weight, "source_bytes": source_bytes}

    def as_rows(self, data: np.ndarray, rows: int) -> np.ndarray:
        if len(data) < rows * self.header.row_bytes:
            raise SourceError(f"{self.label} was cut short while it was being read.")
        return np.ndarray((rows, *self.header.shape[1:]), self.header.dtype, data.data if len(data) else b"")

    def chunk(self, rows: np.ndarray, start: int, spellings: Spellings) -> Chunk:
        return array_chunk(self.name, rows, spellings, lambda column, row: f"{self.label}, row {start + row:,}")


@dataclass(kw_only=True)
class NpyPiece(Piece):
    array: StoredArray
    start: int
    rows: int

    @property
    def is_last(self) -> bool:
        return self.start + self.rows == self.array.header.shape[0]

    def fetch(self, cursors: Cursors) -> Fetched:
        if self.array.header.fortran_order:
            return self.from_band(cursors, self.array.location)
        return Deferred(self._read, (self.rows, self.array.findings))

    def from_band(self, cursors: Cursors, location: Location) -> Fetched:
        array = self.array
        band = cursors.get(array, lambda: Band(location, array.header))
        columns = band.columns(self.start, self.rows, cursors.spare_bytes)
        if self.is_last:
            cursors.release(array)
        return Deferred(
            lambda spellings: array.chunk(transposed(array.header, columns), self.start, spellings),
            (self.rows, array.findings),
        )

    def _read(self, spellings: Spellings) -> Chunk:
        header = self.array.header
        with self.array.location.reader() as reader:
            data = reader.view(header.data_offset + self.start * header.row_bytes, self.rows * header.row_bytes)
        return self.array.chunk(self.array.as_rows(data, self.rows), self.start, spellings)


class NpyFile(Source):
    def __init__(self, entry: Entry, name: str, options: SourceOptions) -> None:
        self.label, self.size_bytes = str(entry.location), entry.size_bytes
        with entry.location.reader() as reader:
            header = read_header(self.label, reader.size_bytes, reader.view)
        self._array = StoredArray(entry.location, self.label, name, header)
        self.findings = self._array.findings
        self.is_array = not header.dtype.names
        self.detected = [{"path": self.label, "format": "npy"}]

    def pieces(self, request: Request) -> Iterator[Piece]:
        return (NpyPiece(**arguments) for arguments in self._array.ranges(request))
