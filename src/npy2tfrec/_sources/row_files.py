"""One NPY file for each row. Shapes and dtypes may differ between them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._errors import SourceError
from .._storage import Entry, Location
from .arrays import array_chunk, describe_array
from .npy_header import read_header
from .protocol import Chunk, Cursors, Deferred, Fetched, Piece, Request, Source, Spellings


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
