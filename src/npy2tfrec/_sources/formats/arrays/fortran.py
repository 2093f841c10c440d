"""Rows of an array that is stored in Fortran order."""

import math
from contextlib import nullcontext

import numpy as np

from ...._columns.buffers import allocate
from ...._errors import SourceError
from ...._integers import arange
from ...._storage import Location, Reader
from ...._storage.spans import SpanReader
from ...source import Piece
from .npy_header import NpyHeader

# Reading a Fortran array's columns whole is cheaper than a read for each, until they are this long.
_WHOLE_COLUMNS_UP_TO_BYTES = 4 << 10
_SLAB_BYTES = 8 << 20
_TILE = 256


class FortranCursor:
    """Rows of a Fortran-order array. A row is spread over the whole file, so many are fetched in one sweep."""

    def __init__(self, location: Location, header: NpyHeader, spare_bytes: int) -> None:
        self._spare_bytes = spare_bytes
        self._location, self._header = location, header
        self._start, self._columns = 0, np.empty((0, 0), np.uint8)

    def fetch(self, piece: Piece) -> np.ndarray:
        """The bytes of these rows, with one line for each element of a row."""
        start, rows, spare_bytes = piece.start, piece.stop - piece.start, self._spare_bytes
        header, item = self._header, self._header.dtype.itemsize
        if start < self._start or (start + rows - self._start) * item > self._columns.shape[1]:
            count = min(max(1, spare_bytes // header.row_bytes // rows) * rows + 1, header.shape[0] - start)
            self._start, self._columns = start, allocate((math.prod(header.shape[1:]), count * item))
            with self._location.reader() as reader:
                self._sweep(reader)
        return self._columns[:, (start - self._start) * item : (start + rows - self._start) * item]

    def close(self) -> None:
        pass

    def _cut_short(self) -> SourceError:
        return SourceError(f"{self._location} was cut short while it was being read.")

    def _sweep(self, reader: Reader) -> None:
        header, band = self._header, self._columns
        stride, first = header.shape[0] * header.dtype.itemsize, self._start * header.dtype.itemsize
        if reader.size_bytes < header.data_offset + header.data_bytes:
            raise self._cut_short()
        if stride > _WHOLE_COLUMNS_UP_TO_BYTES:
            spans = SpanReader([self._location], [reader.size_bytes], lambda _: nullcontext(reader))
            lines = arange(len(band) + 1)
            offsets = header.data_offset + first + lines[:-1] * stride
            if spans.read(np.zeros_like(offsets), offsets, lines * band.shape[1], band.reshape(-1)) is not None:
                raise self._cut_short()
            return
        step = max(1, _SLAB_BYTES // self._location.parallel_reads // stride)

        def fetch(column: int) -> None:
            lines = band[column : column + step]
            slab = reader.view(header.data_offset + column * stride, len(lines) * stride)
            if len(slab) < len(lines) * stride:
                raise self._cut_short()
            lines[...] = slab.reshape(len(lines), stride)[:, first : first + band.shape[1]]

        self._location.each(fetch, range(0, len(band), step))


def transposed(header: NpyHeader, columns: np.ndarray) -> np.ndarray:
    """C-order rows from a band's lines, moved in tiles that fit the cache."""
    item, row_shape = header.dtype.itemsize, header.shape[1:]
    lines = columns.view(f"u{item}" if item in (1, 2, 4, 8) else f"V{item}")
    rows = allocate(lines.shape[::-1], lines.dtype)
    order = arange(len(lines)).reshape(row_shape, order="F").ravel()
    width = max(_TILE, _TILE * _TILE // len(rows))
    height = _TILE * _TILE // min(len(lines), _TILE)
    for left in range(0, len(lines), width):
        for top in range(0, len(rows), height):
            rows[top : top + height, left : left + width] = lines[order[left : left + width], top : top + height].T
    return rows.view(header.dtype).reshape(len(rows), *row_shape)
