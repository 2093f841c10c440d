"""Sparse matrices that SciPy saved, as dense rows. Only the rows of one piece are ever dense."""

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...._columns.buffers import offsets_of
from ...._errors import SourceError
from ...._integers import arange
from ...._storage import Location
from ...._wording import quoted
from ...arrays.array_source import ArraySource
from ...source import Piece, PieceCursor
from ...streams import member_stream
from .npy_header import NpyHeader

#: The members that say where the values lie, in each layout that can be read.
_INDEX_MEMBERS = {"csr": {"indptr", "indices"}, "csc": {"indptr", "indices"}, "coo": {"row", "col"}}


class SparseFile(ArraySource):
    """An NPZ archive from `scipy.sparse.save_npz`, as one matrix."""

    format = "npz"
    is_sequential = True

    def __init__(self, location: Location, name: str, headers: dict[str, NpyHeader]) -> None:
        self._archive = _SparseArchive(location, headers)
        layout = self._archive.read("format")[0]
        self._layout = layout.decode(errors="replace") if isinstance(layout, bytes) else str(layout)
        self._shape = tuple(self._archive.read("shape").tolist())
        has_indices = self._layout in _INDEX_MEMBERS and _INDEX_MEMBERS[self._layout] <= headers.keys()
        if len(self._shape) != 2 or not has_indices:
            raise SourceError(
                f"{location} holds a sparse array in the layout {quoted(self._layout)}, of the shape {self._shape}.",
                "Save it as a CSR matrix: scipy.sparse.save_npz(path, matrix.tocsr()).",
            )
        super().__init__(name, str(location), headers["data"].dtype, self._shape)

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        return _SparseCursor(self._archive, self._layout, self._shape)

    def values(self, piece: Piece) -> np.ndarray:
        entries = piece.data
        dense = np.zeros((piece.stop - piece.start, self._shape[1]), entries.values.dtype)
        np.add.at(dense, (entries.rows, entries.columns), entries.values)  # To SciPy, entries at one place add up.
        return dense


class _StreamedArray:
    """A member of the archive, as a flat array that is cheap to slice in ascending order."""

    def __init__(self, location: Location, name: str, header: NpyHeader) -> None:
        self._header = header
        self._stream = member_stream(location, f"{name}.npy")

    def __getitem__(self, items: slice) -> np.ndarray:
        header = self._header
        item_bytes = header.dtype.itemsize
        start, stop, _ = items.indices(header.data_bytes // item_bytes)
        size_bytes = max(0, stop - start) * item_bytes
        return self._stream.read(header.data_offset + start * item_bytes, size_bytes).view(header.dtype)

    def close(self) -> None:
        self._stream.close()


@dataclass(frozen=True)
class _SparseArchive:
    """The file of a sparse matrix, with the header of each of its members."""

    location: Location
    headers: dict[str, NpyHeader]

    def stream(self, name: str) -> _StreamedArray:
        return _StreamedArray(self.location, name, self.headers[name])

    def read(self, name: str) -> np.ndarray:
        """Return a whole member, as a flat array."""
        with closing(self.stream(name)) as member:
            return member[:]


@dataclass(frozen=True)
class _CsrMatrix:
    """A matrix whose entries are in the order of their rows."""

    #: The number of each row's first entry, and then the number of entries.
    row_offsets: np.ndarray
    #: The column and the value of each entry.
    columns: np.ndarray | _StreamedArray
    values: np.ndarray | _StreamedArray

    def close(self) -> None:
        for member in (self.columns, self.values):
            if isinstance(member, _StreamedArray):
                member.close()


def _open_as_csr(archive: _SparseArchive, layout: str, row_count: int) -> _CsrMatrix:
    """Open a matrix of any layout. One that was saved as CSR is streamed, and any other is sorted in memory."""
    if layout == "csr":
        return _CsrMatrix(archive.read("indptr"), archive.stream("indices"), archive.stream("data"))
    if layout == "csc":
        column_lengths = np.diff(archive.read("indptr"))
        rows = archive.read("indices")
        columns = np.repeat(arange(len(column_lengths)), column_lengths)
    else:
        rows = archive.read("row")
        columns = archive.read("col")
    order = np.argsort(rows, kind="stable")
    row_offsets = offsets_of(np.bincount(rows, minlength=row_count))
    return _CsrMatrix(row_offsets, columns[order], archive.read("data")[order])


class _SparseEntries(NamedTuple):
    """The entries in a piece's rows. Each array has an item for each entry, and rows count from the piece's first."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class _SparseCursor:
    """An open matrix, from which the entries of each piece are fetched."""

    def __init__(self, archive: _SparseArchive, layout: str, shape: tuple[int, int]) -> None:
        self._archive = archive
        self._layout = layout
        self._row_count, self._column_count = shape
        self._matrix: _CsrMatrix | None = None

    def fetch(self, piece: Piece) -> _SparseEntries:
        try:
            return self._read_entries(piece)
        except (ValueError, IndexError, TypeError):  # NumPy raises these for indices that make no sense.
            raise SourceError(f"{self._archive.location} is damaged: its indices do not fit its shape.") from None

    def _read_entries(self, piece: Piece) -> _SparseEntries:
        if self._matrix is None:
            self._matrix = _open_as_csr(self._archive, self._layout, self._row_count)
        matrix = self._matrix
        offsets = matrix.row_offsets[piece.start : piece.stop + 1]
        rows = np.repeat(arange(piece.stop - piece.start), np.diff(offsets))
        entries = slice(int(offsets[0]), int(offsets[-1]))
        columns = matrix.columns[entries]
        values = matrix.values[entries]

        if len(matrix.row_offsets) != self._row_count + 1:
            raise ValueError("the number of rows is wrong")
        if not ((columns >= 0) & (columns < self._column_count)).all():
            raise ValueError("an entry lies outside the columns")
        if not len(rows) == len(columns) == len(values):
            raise ValueError("some entries are missing")
        return _SparseEntries(rows, columns, values)

    def close(self) -> None:
        if self._matrix is not None:
            self._matrix.close()
