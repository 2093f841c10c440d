"""Sparse matrices that SciPy saved, as dense rows. Only the rows of one part are ever dense."""

from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from ...._columns.buffers import offsets_of
from ...._errors import SourceError, quoted
from ...._integers import arange
from ...._storage import Location
from ...arrays.array_source import ArraySource
from ...source import Cursor, Piece
from ...streams import member_stream
from .npy_header import NpyHeader

_MEMBERS = {"csr": {"indptr", "indices"}, "csc": {"indptr", "indices"}, "coo": {"row", "col"}}


class _StreamedArray:
    """A member of the archive that is sliced in ascending order."""

    def __init__(self, location: Location, name: str, header: NpyHeader) -> None:
        self._header, self._stream = header, member_stream(location, f"{name}.npy")

    def __getitem__(self, items: slice) -> np.ndarray:
        start, stop, _ = items.indices(self._header.data_bytes // self._header.dtype.itemsize)
        offset, size_bytes = (count * self._header.dtype.itemsize for count in (start, max(0, stop - start)))
        return self._stream.read(self._header.data_offset + offset, size_bytes).view(self._header.dtype)

    def close(self) -> None:
        self._stream.close()


@dataclass(frozen=True)
class _Matrix:
    location: Location
    headers: dict[str, NpyHeader] = field(compare=False)

    def whole(self, name: str) -> np.ndarray:
        with closing(_StreamedArray(self.location, name, self.headers[name])) as member:
            return member[:]


class _Rows:
    """A matrix in CSR form. One that was saved so is streamed; any other is sorted by row in memory."""

    def __init__(self, matrix: _Matrix, layout: str, rows: int) -> None:
        self.columns: np.ndarray | _StreamedArray
        self.values: np.ndarray | _StreamedArray
        if layout == "csr":
            self.bounds = matrix.whole("indptr")
            self.columns, self.values = (
                _StreamedArray(matrix.location, n, matrix.headers[n]) for n in ("indices", "data")
            )
            return
        if layout == "csc":
            lengths = np.diff(matrix.whole("indptr"))
            row, column = matrix.whole("indices"), np.repeat(arange(len(lengths)), lengths)
        else:
            row, column = matrix.whole("row"), matrix.whole("col")
        order = np.argsort(row, kind="stable")
        self.bounds = offsets_of(np.bincount(row, minlength=rows))
        self.columns, self.values = column[order], matrix.whole("data")[order]

    def close(self) -> None:
        for member in (self.columns, self.values):
            if isinstance(member, _StreamedArray):
                member.close()


class _SparseCursor:
    """Fetches the entries of each piece: the row, the column and the value of each."""

    def __init__(self, matrix: _Matrix, layout: str, shape: tuple[int, int]) -> None:
        self._matrix, self._layout, self._shape = matrix, layout, shape
        self._stored: _Rows | None = None

    def fetch(self, piece: Piece) -> tuple[np.ndarray, ...]:
        try:
            stored = self._stored = self._stored or _Rows(self._matrix, self._layout, self._shape[0])
            bounds = stored.bounds[piece.start : piece.stop + 1]
            row = np.repeat(arange(piece.stop - piece.start), np.diff(bounds))
            column, value = (member[int(bounds[0]) : int(bounds[-1])] for member in (stored.columns, stored.values))
            is_inside = len(stored.bounds) == self._shape[0] + 1 and ((column >= 0) & (column < self._shape[1])).all()
            if not is_inside or not len(row) == len(column) == len(value):
                raise ValueError
        except (ValueError, IndexError, TypeError):
            raise SourceError(f"{self._matrix.location} is damaged: its indices do not fit its shape.") from None
        return row, column, value

    def close(self) -> None:
        if self._stored:
            self._stored.close()


class SparseFile(ArraySource):
    format = "npz"
    is_sequential = True

    def __init__(self, location: Location, name: str, headers: dict[str, NpyHeader]) -> None:
        self._matrix = _Matrix(location, headers)
        layout = self._matrix.whole("format")[0]
        self._layout = layout.decode(errors="replace") if isinstance(layout, bytes) else str(layout)
        self._shape = tuple(self._matrix.whole("shape").tolist())
        if len(self._shape) != 2 or not _MEMBERS.get(self._layout, {""}) <= headers.keys():
            raise SourceError(
                f"{location} holds a sparse array in the layout {quoted(self._layout)}, of the shape {self._shape}.",
                "Save it as a CSR matrix: scipy.sparse.save_npz(path, matrix.tocsr()).",
            )
        super().__init__(name, str(location), headers["data"].dtype, self._shape)

    def open_cursor(self, spare_bytes: int) -> Cursor:
        return _SparseCursor(self._matrix, self._layout, self._shape)

    def values(self, piece: Piece) -> np.ndarray:
        row, column, value = piece.data
        dense = np.zeros((piece.stop - piece.start, self._shape[1]), value.dtype)
        np.add.at(dense, (row, column), value)  # To SciPy, entries at one place add up.
        return dense
