"""NPY files. Each piece reads only its own rows."""

import numpy as np

from ...._errors import SourceError
from ...._options.convert import Options
from ...._storage import Entry
from ...arrays.array_source import ArraySource
from ...source import Piece, PieceCursor
from .fortran import FortranCursor, transposed
from .npy_header import NpyHeader, read_header


class NpyFile(ArraySource):
    """One NPY file, in C or Fortran order."""

    format = "npy"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self._location = entry.location
        label = str(entry.location)
        with entry.location.reader() as reader:
            self.header = read_header(label, reader.size_bytes, reader.view)
        if not self.header.shape:
            raise SourceError(f"{label} holds a single value, not rows.", "Give it a first axis, the rows.")
        super().__init__(name, label, self.header.dtype, self.header.shape)
        self.size_bytes = entry.size_bytes

    def open_cursor(self, spare_bytes: int) -> PieceCursor | None:
        """Return a cursor only for Fortran order. In C order, each thread reads its own rows straight from the file."""
        if self.header.fortran_order:
            return FortranCursor(self._location, self.header, spare_bytes)
        return None

    def values(self, piece: Piece) -> np.ndarray:
        if self.header.fortran_order:
            return transposed(self.header, piece.data)
        with self._location.reader() as reader:
            return as_rows(reader.view(*byte_range(self.header, piece)), self.header, piece)


def byte_range(header: NpyHeader, piece: Piece) -> tuple[int, int]:
    """Return the offset and the size of a piece's rows in a file in C order."""
    return header.data_offset + piece.start * header.row_bytes, (piece.stop - piece.start) * header.row_bytes


def as_rows(data: np.ndarray, header: NpyHeader, piece: Piece) -> np.ndarray:
    """Return the bytes of a piece, which are in C order, as an array."""
    rows = piece.stop - piece.start
    if len(data) < rows * header.row_bytes:
        raise SourceError(f"{piece.source.label} was cut short while it was being read.")
    buffer = data.data if len(data) else b""
    return np.ndarray((rows, *header.shape[1:]), header.dtype, buffer)
