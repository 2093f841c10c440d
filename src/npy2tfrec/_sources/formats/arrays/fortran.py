"""Rows of an array that is stored in Fortran order.

Such a file is a series of columns, one for each element of a row. A band is the same range of rows from every column.
In memory, a band has one *line* for each column: a row of a 2-D array of bytes, which is not a row of the data.
"""

import math
from contextlib import nullcontext

import numpy as np

from ...._errors import SourceError
from ...._integers import arange
from ...._memory import allocate
from ...._storage import Location, Reader
from ...._storage.spans import SpanReader, Spans
from ...source import Piece
from .npy_header import NpyHeader

# Reading a Fortran array's columns whole is cheaper than a read for each, until they are this long.
_WHOLE_COLUMNS_UP_TO_BYTES = 4 << 10
#: Whole columns are read in slabs, which together have this size.
_ALL_SLABS_BYTES = 8 << 20
#: A square of items with this side fits the processor's cache.
_TILE_SIDE = 256
_TILE_ITEMS = _TILE_SIDE * _TILE_SIDE


class FortranCursor:
    """A band of a file's rows. Each row is spread over the whole file, so as many as fit are read in one sweep."""

    def __init__(self, location: Location, header: NpyHeader, spare_bytes: int) -> None:
        self._location = location
        self._header = header
        self._spare_bytes = spare_bytes
        self._item_bytes = header.dtype.itemsize
        self._column_bytes = header.shape[0] * self._item_bytes
        #: The bytes of the rows that are held, with a line for each column.
        self._band = np.empty((0, 0), np.uint8)
        self._band_rows = range(0)

    def fetch(self, piece: Piece) -> np.ndarray:
        """Return the bytes of a piece's rows, with a line for each column."""
        if piece.start < self._band_rows.start or piece.stop > self._band_rows.stop:
            self._read_band(self._band_rows_from(piece))
        first_byte = (piece.start - self._band_rows.start) * self._item_bytes
        stop_byte = (piece.stop - self._band_rows.start) * self._item_bytes
        return self._band[:, first_byte:stop_byte]

    def close(self) -> None:
        pass

    def _band_rows_from(self, piece: Piece) -> range:
        """Return the rows of a piece, those of as many more like it as the spare memory holds, and one extra."""
        piece_rows = piece.stop - piece.start
        pieces = max(1, self._spare_bytes // self._header.row_bytes // piece_rows)
        rows = pieces * piece_rows + 1
        return range(piece.start, min(piece.start + rows, self._header.shape[0]))

    def _read_band(self, rows: range) -> None:
        header = self._header
        self._band = allocate((math.prod(header.shape[1:]), len(rows) * self._item_bytes))
        self._band_rows = rows
        with self._location.reader() as reader:
            if reader.size_bytes < header.data_offset + header.data_bytes:
                raise self._cut_short()
            if self._column_bytes > _WHOLE_COLUMNS_UP_TO_BYTES:
                self._fill_by_spans(reader)
            else:
                self._fill_from_whole_columns(reader)

    def _fill_by_spans(self, reader: Reader) -> None:
        """Read from each column only the band's rows."""
        column_count, line_bytes = self._band.shape
        first_offset = self._header.data_offset + self._band_rows.start * self._item_bytes
        offsets = first_offset + arange(column_count) * self._column_bytes
        places = arange(column_count + 1) * line_bytes
        spans = SpanReader([self._location], [reader.size_bytes], lambda _: nullcontext(reader))
        short_span = spans.read(Spans(np.zeros_like(offsets), offsets, places, self._band.reshape(-1)))
        if short_span is not None:
            raise self._cut_short()

    def _fill_from_whole_columns(self, reader: Reader) -> None:
        """Read slabs of whole columns, and keep the band's rows of each."""
        column_bytes = self._column_bytes
        slab_columns = max(1, _ALL_SLABS_BYTES // self._location.parallel_reads // column_bytes)
        band_bytes = slice(self._band_rows.start * self._item_bytes, self._band_rows.stop * self._item_bytes)

        def read_slab(first_column: int) -> None:
            lines = self._band[first_column : first_column + slab_columns]
            slab_bytes = len(lines) * column_bytes
            slab = reader.view(self._header.data_offset + first_column * column_bytes, slab_bytes)
            if len(slab) < slab_bytes:
                raise self._cut_short()
            lines[...] = slab.reshape(len(lines), column_bytes)[:, band_bytes]

        self._location.map_in_parallel(read_slab, range(0, len(self._band), slab_columns))

    def _cut_short(self) -> SourceError:
        return SourceError(f"{self._location} was cut short while it was being read.")


def transposed(header: NpyHeader, columns: np.ndarray) -> np.ndarray:
    """Return the bytes that `FortranCursor` fetched as rows in C order. They are moved in tiles that fit the cache."""
    row_shape = header.shape[1:]
    lines = columns.view(_opaque_dtype(header.dtype.itemsize))
    column_count, row_count = lines.shape
    rows = allocate((row_count, column_count), lines.dtype)
    # The axes inside a row are in Fortran order too, so the lines are not in the order of a row's elements.
    line_of_element = arange(column_count).reshape(row_shape, order="F").ravel()

    # A tile is square, unless the array is too short or too narrow for that.
    tile_width = max(_TILE_SIDE, _TILE_ITEMS // row_count)
    tile_height = _TILE_ITEMS // min(column_count, _TILE_SIDE)
    for left in range(0, column_count, tile_width):
        elements = slice(left, left + tile_width)
        for top in range(0, row_count, tile_height):
            tile_rows = slice(top, top + tile_height)
            rows[tile_rows, elements] = lines[line_of_element[elements], tile_rows].T
    return rows.view(header.dtype).reshape(row_count, *row_shape)


def _opaque_dtype(item_bytes: int) -> str:
    """Return a dtype in which NumPy moves items of this size unchanged. It is fastest with integers."""
    return f"u{item_bytes}" if item_bytes in (1, 2, 4, 8) else f"V{item_bytes}"
