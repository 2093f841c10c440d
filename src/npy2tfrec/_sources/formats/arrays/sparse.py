"""Sparse matrices that SciPy saved, as dense rows. Only the rows of one part are ever dense."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from ...._columns.buffers import offsets_of
from ...._errors import SourceError, quoted
from ...._integers import arange
from ...._storage import Location
from ...base import Cursors, Part, Scan, Source
from ...memory.arrays import ArrayPart, array_ranges, array_types
from ..streams import member_stream
from .npy_header import Header

_MEMBERS = {"csr": {"indptr", "indices"}, "csc": {"indptr", "indices"}, "coo": {"row", "col"}}


class _StreamedArray:
    """A member of the archive that is sliced in ascending order."""

    def __init__(self, location: Location, name: str, header: Header) -> None:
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
    headers: dict[str, Header] = field(compare=False)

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


@dataclass(kw_only=True)
class _SparsePart(ArrayPart):
    matrix: _Matrix
    layout: str
    shape: tuple[int, int]
    #: Once fetched: the row, the column and the value of each entry.
    entries: tuple[np.ndarray, ...] = ()

    def fetch(self, cursors: Cursors) -> Part:
        try:
            stored = cursors.get(self.matrix, lambda: _Rows(self.matrix, self.layout, self.shape[0]))
            bounds = stored.bounds[self.start : self.start + self.rows + 1]
            row = np.repeat(arange(self.rows), np.diff(bounds))
            column, value = (member[int(bounds[0]) : int(bounds[-1])] for member in (stored.columns, stored.values))
            is_inside = len(stored.bounds) == self.shape[0] + 1 and ((column >= 0) & (column < self.shape[1])).all()
            if not is_inside or not len(row) == len(column) == len(value):
                raise ValueError
        except (ValueError, IndexError, TypeError):
            raise SourceError(f"{self.label} is damaged: its indices do not fit its shape.") from None
        if self.start + self.rows == self.shape[0]:
            cursors.release(self.matrix)
        return replace(self, entries=(row, column, value))

    def values(self) -> np.ndarray:
        row, column, value = self.entries
        dense = np.zeros((self.rows, self.shape[1]), value.dtype)
        np.add.at(dense, (row, column), value)  # To SciPy, entries at one place add up.
        return dense


class SparseFile(Source):
    format, is_array = "npz", True

    def __init__(self, location: Location, name: str, headers: dict[str, Header]) -> None:
        self.label, self._name, self._matrix = str(location), name, _Matrix(location, headers)
        layout = self._matrix.whole("format")[0]
        self._layout = layout.decode(errors="replace") if isinstance(layout, bytes) else str(layout)
        self._shape = tuple(self._matrix.whole("shape").tolist())
        if len(self._shape) != 2 or not _MEMBERS.get(self._layout, {""}) <= headers.keys():
            raise SourceError(
                f"{location} holds a sparse array in the layout {quoted(self._layout)}, of the shape {self._shape}.",
                "Save it as a CSR matrix: scipy.sparse.save_npz(path, matrix.tocsr()).",
            )
        self._row_bytes = self._shape[1] * headers["data"].dtype.itemsize
        self.size_bytes = self._shape[0] * self._row_bytes
        self.types = array_types(name, headers["data"].dtype, self._shape[1:])

    def parts(self, scan: Scan) -> Iterator[Part]:
        same = {"name": self._name, "label": self.label, "matrix": self._matrix, "layout": self._layout}
        for place in array_ranges(scan, self._shape[0], self._row_bytes):
            yield _SparsePart(shape=self._shape, follows=place["start"] > 0, **same, **place)  # type: ignore[arg-type]
