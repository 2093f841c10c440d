"""NPY files. Each piece maps only its own rows, so pages are released as the conversion goes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import SourceError
from .._records.buffers import allocate
from .._storage import Entry, Location, Reader
from .._threads import ordered_map
from .arrays import array_chunk, describe_array
from .findings import Findings
from .npy_header import Header, read_header
from .protocol import Chunk, Cursors, Deferred, Fetched, Piece, Request, Source, Spellings

# Mapping a Fortran array's columns whole is cheaper than a read for each, until they are this long.
_MAP_COLUMNS_UP_TO_BYTES = 32 << 10
_SLAB_BYTES = 8 << 20
_TILE = 256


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


class Band:
    """Rows of a Fortran-order array. A row is spread over the whole file, so many are fetched in one sweep."""

    def __init__(self, location: Location, header: Header) -> None:
        self._location, self._header = location, header
        self._start, self._columns = 0, np.empty((0, 0), np.uint8)

    def columns(self, start: int, rows: int, spare_bytes: int) -> np.ndarray:
        """The bytes of these rows, with one line for each element of a row."""
        header, item = self._header, self._header.dtype.itemsize
        if start < self._start or (start + rows - self._start) * item > self._columns.shape[1]:
            count = min(max(1, spare_bytes // header.row_bytes // rows) * rows + 1, header.shape[0] - start)
            self._start, self._columns = start, allocate((math.prod(header.shape[1:]), count * item))
            with self._location.reader() as reader:
                self._sweep(reader)
        return self._columns[:, (start - self._start) * item : (start + rows - self._start) * item]

    def _sweep(self, reader: Reader) -> None:
        header, band = self._header, self._columns
        stride, first = header.shape[0] * header.dtype.itemsize, self._start * header.dtype.itemsize
        if reader.size_bytes < header.data_offset + header.data_bytes:
            raise SourceError(f"{self._location} was cut short while it was being read.")
        threads = self._location.parallel_reads
        step = max(1, _SLAB_BYTES // threads // stride)

        def fetch(column: int) -> None:
            lines, offset = band[column : column + step], header.data_offset + column * stride
            if stride <= _MAP_COLUMNS_UP_TO_BYTES:
                slab = reader.view(offset, len(lines) * stride).reshape(len(lines), stride)
                lines[...] = slab[:, first : first + band.shape[1]]
            else:
                for number, line in enumerate(lines):
                    reader.read_into(offset + number * stride + first, line)

        columns = range(0, len(band), step)
        list(map(fetch, columns) if threads == 1 else ordered_map(fetch, columns, threads))


def transposed(header: Header, columns: np.ndarray) -> np.ndarray:
    """C-order rows from a band's lines, moved in tiles that fit the cache."""
    item, row_shape = header.dtype.itemsize, header.shape[1:]
    lines = columns.view(f"u{item}" if item in (1, 2, 4, 8) else f"V{item}")
    rows = allocate(lines.shape[::-1], lines.dtype)
    order = np.arange(len(lines)).reshape(row_shape, order="F").ravel()
    width = max(_TILE, _TILE * _TILE // len(rows))
    height = _TILE * _TILE // min(len(lines), _TILE)
    for left in range(0, len(lines), width):
        for top in range(0, len(rows), height):
            rows[top : top + height, left : left + width] = lines[order[left : left + width], top : top + height].T
    return rows.view(header.dtype).reshape(len(rows), *row_shape)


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
    def __init__(self, entry: Entry, name: str, options: object) -> None:
        self.label, self.size_bytes = str(entry.location), entry.size_bytes
        with entry.location.reader() as reader:
            header = read_header(self.label, reader.size_bytes, reader.view)
        self._array = StoredArray(entry.location, self.label, name, header)
        self.findings = self._array.findings
        self.is_array = not header.dtype.names
        self.detected = [{"path": self.label, "format": "npy"}]

    def pieces(self, request: Request) -> Iterator[Piece]:
        return (NpyPiece(**arguments) for arguments in self._array.ranges(request))


@dataclass(kw_only=True)
class _RowFilePiece(Piece):
    location: Location
    name: str

    def fetch(self, cursors: Cursors) -> Fetched:
        return Deferred(self._read)

    def _read(self, spellings: Spellings) -> Chunk:
        label = str(self.location)
        with self.location.reader() as reader:
            header = read_header(label, reader.size_bytes, reader.view)
            if header.dtype.hasobject or header.dtype.names:
                kind = "pickled Python objects" if header.dtype.hasobject else "a structured array"
                raise SourceError(f"{label} holds {kind}; a file for one row must hold a plain array.")
            data = np.empty(header.data_bytes, np.uint8)
            reader.read_into(header.data_offset, data)
        values = np.ndarray(header.shape, header.dtype, data.data, order="F" if header.fortran_order else "C")
        return array_chunk(self.name, values[None], spellings, lambda column, row: label)


class RowFiles(Source):
    """One NPY file for each row. Shapes and dtypes may differ between them."""

    is_array = True

    def __init__(self, pattern: str, entries: list[Entry], name: str) -> None:
        self.label, self._entries, self._name = pattern, entries, name
        self.size_bytes = sum(entry.size_bytes for entry in entries)
        with entries[0].location.reader() as reader:
            first = read_header(str(entries[0].location), reader.size_bytes, reader.view)
        self.findings = {n: replace(f, rigid=False) for n, f in describe_array(name, first.dtype, first.shape).items()}
        self.detected = [{"path": pattern, "format": "npy", "files": len(entries)}]

    def pieces(self, request: Request) -> Iterator[Piece]:
        for entry in self._entries:
            size_bytes = entry.size_bytes
            weight = size_bytes + request.row_overhead_bytes
            yield _RowFilePiece(
                location=entry.location, name=self._name, rows=1, weight=weight, source_bytes=size_bytes
            )
