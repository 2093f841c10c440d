"""One NPY file for each row. Shapes and dtypes may differ between them."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from ...._columns.batch import Batch, NoteCounts
from ...._errors import SourceError
from ...._storage import Entry, Location
from ...arrays.conversion import array_batch, array_types
from ...scan import Scan, WantedColumns
from ...source import Piece, Report, Request, SizedSource
from .npy_header import read_header


class RowFiles(SizedSource):
    """The NPY files that a pattern with {id} matches, as the rows of one column."""

    format = "npy"
    is_array = True

    def __init__(self, pattern: str, entries: list[Entry], name: str) -> None:
        self.label = pattern
        self.size_bytes = sum(entry.size_bytes for entry in entries)
        self._entries = entries
        self._name = name
        with entries[0].location.reader() as reader:
            first = read_header(str(entries[0].location), reader.size_bytes, reader.view)
        types = array_types(name, first.dtype, first.shape)
        # The first file gives the type, but other files may have other shapes.
        self.types = {column: replace(inferred, fixed_shape=False) for column, inferred in types.items()}

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        # A cluster's task gets each piece's source, which must not bring the list of all the files along.
        reader = copy(self)
        reader._entries = []
        for entry in self._entries:
            yield Piece(
                source=reader,
                key=entry.location,
                rows=1,
                record_bytes=entry.size_bytes + scan.row_overhead_bytes,
                source_bytes=entry.size_bytes,
            )

    def read(self, request: Request) -> Batch:
        file = request.piece.key

        def locate(column: str, row: int) -> str:
            return str(file)

        if not request.columns:
            return Batch({}, 1, locate)
        return array_batch(self._name, _read_array(file)[None], request.columns, locate)

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        return Report([{"path": self.label, "format": self.format, "files": len(self._entries)}])


def _read_array(file: Location) -> np.ndarray:
    with file.reader() as reader:
        header = read_header(str(file), reader.size_bytes, reader.view)
        if header.dtype.hasobject or header.dtype.names:
            kind = "pickled Python objects" if header.dtype.hasobject else "a structured array"
            raise SourceError(f"{file} holds {kind}; a file for one row must hold a plain array.")
        data = np.empty(header.data_bytes, np.uint8)
        reader.read_into(header.data_offset, data)
    return np.ndarray(header.shape, header.dtype, data.data, order="F" if header.fortran_order else "C")
