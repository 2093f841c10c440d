"""Arrays that are read by slicing: HDF5 datasets, Zarr, tensors, sparse matrices. None is ever held whole."""

import pickle
from collections.abc import Callable, Container
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..._codec.framing import crc32c
from ..._columns.batch import Batch, Locator
from ..._columns.buffers import BYTES, TEXT, as_bytes
from ..._columns.evidence import InferredType
from ..._columns.from_numpy import tensors_of
from ..._errors import SourceError
from ..._integers import ceil_div
from ..._wording import option, quoted
from ..partition import fetched, pieces_of
from ..scan import Scan
from ..source import Piece, PieceCursor, Request
from .array_source import ArraySource
from .conversion import array_batch, array_fields, needs_python_values
from .python_values import FAILURES, arrow_array
from .tensors import as_numpy

#: Gives the array, for the length of a `with` block.
Opener = Callable[[], AbstractContextManager[Any]]

# The size of text and of ragged rows is estimated from a few rows in each of a few places.
_SAMPLES = 4
_ROWS_PER_SAMPLE = 8
# An object that does not tell its size is taken for a number.
_NUMBER_BYTES = 8
# While the checksum is computed, the cursor may hold this much of a chunk that it has read ahead.
_CHECKSUM_SPARE_BYTES = 64 << 20


class SlicedArray(ArraySource):
    """Any array that has a shape and a dtype, and gives its rows when it is sliced.

    Args:
        array: The array, already open. It is used only to learn its types and sizes.
        opener: Gives the same array whenever its rows are read.
        name: The name of its column, if it has no fields.
        label: What to call it in a message. It is empty for an array in memory.
    """

    def __init__(self, array: Any, opener: Opener, name: str, label: str) -> None:
        self.opener = opener
        self.label = label or f"the array {quoted(name)}"  # `reading` may need it.
        with self.reading():
            dtype, row_shape = _dtype_and_row_shape(array)
            super().__init__(name, self.label, dtype, (int(array.shape[0]), *row_shape))
            self._fields = {field.column_name(name): field for field in array_fields(dtype, (), row_shape)}
            for field in array_fields(dtype, (), row_shape):
                # The type of objects ("O") and of variable-width strings ("T") is left open until values are read.
                if field.dtype.kind in "OT" or is_hdf5_text(field.dtype):
                    self.types[field.column_name(name)] = InferredType()
            if dtype.hasobject and self.rows:
                self.row_bytes = max(self.row_bytes, self._sampled_row_bytes(array))
        self.size_bytes = int(self.rows * self.row_bytes)

    def reading(self) -> AbstractContextManager[Any]:
        """Return a context to put around each use of the array. A subclass reports its library's failures in it."""
        return nullcontext()

    def _sampled_row_bytes(self, array: Any) -> float:
        """Estimate the mean size of a row that holds objects."""
        starts = sorted({self.rows * number // _SAMPLES for number in range(_SAMPLES)})
        sampled_rows = 0
        sampled_bytes = 0
        for start in starts:
            rows = as_numpy(array[start : start + _ROWS_PER_SAMPLE])
            sampled_rows += len(rows)
            for field in self._fields.values():
                sampled_bytes += sum(map(_size_of_item, field.values_in(rows).flat))
        return sampled_bytes / max(1, sampled_rows)

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        """Return a cursor that slices the array in order and on one thread, since it may not be safe on several."""
        spare_rows = int(spare_bytes // max(1, self.row_bytes))
        with self.reading():
            return _SliceCursor(self, spare_rows)

    def values(self, piece: Piece) -> np.ndarray:
        return piece.data

    def read(self, request: Request) -> Batch:
        """Return the values even if only types are wanted, since a mask or an object's type shows only in them."""
        piece, columns, _ = request
        return self.batch_of(self.values(piece), columns, piece.locate)

    def batch_of(self, rows: np.ndarray, columns: Container[str], locate: Locator) -> Batch:
        if self.holds_files:
            return super().batch_of(rows, columns, locate)
        python_columns = self._python_columns(rows, columns, locate)
        numpy_columns = {name for name in self._fields if name in columns and name not in python_columns}
        batch = array_batch(self.name, np.asarray(rows), numpy_columns, locate)
        return replace(batch, columns=batch.columns | python_columns)

    def _python_columns(self, rows: np.ndarray, columns: Container[str], locate: Locator) -> dict[str, pa.Array]:
        """Return those wanted columns that can reach Arrow only as Python values."""
        arrays = {}
        for name, field in self._fields.items():
            if name not in columns:
                continue
            values = field.values_in(rows)
            try:
                if is_hdf5_text(field.dtype):
                    arrays[name] = _bytes_as_text(values)
                elif needs_python_values(values):
                    arrays[name] = arrow_array(values)
            except FAILURES as error:
                raise SourceError(
                    f"{locate(name, 0)} or later, column {quoted(name)}: it cannot be given one type ({error}).",
                    f"Leave it out with {option('drop', name)}.",
                ) from None
        return arrays

    def checksum(self) -> int:
        """Read all the values, and return their CRC."""
        crc = 0
        with closing(fetched(pieces_of(self, Scan()), _CHECKSUM_SPARE_BYTES)) as pieces:
            for rows in map(self.values, pieces):
                for field in self._fields.values():
                    crc = crc32c(_content_of(field.values_in(rows)), crc)
        return crc


class _SliceCursor:
    """A cursor that reads on to the end of an HDF5 or Zarr chunk where memory allows.

    Reading any row of a chunk costs as much as reading all of it, so the rest is kept for the next pieces.
    """

    def __init__(self, source: SlicedArray, spare_rows: int) -> None:
        self._reading = source.reading
        self._spare_rows = spare_rows
        self._closers = ExitStack()
        self._array = self._closers.enter_context(source.opener())
        self._chunk_rows = rows_per_chunk(self._array)
        #: The last slice that went past the rows that were asked for, and the number of its first row.
        self._buffer = np.empty(0)
        self._buffer_start = 0

    def fetch(self, piece: Piece) -> np.ndarray:
        with self._reading():
            buffered = self._buffered_rows(piece.start, piece.stop)
            first_unread = piece.start + len(buffered)
            if first_unread == piece.stop:
                return buffered
            rest = self._read_rows(first_unread, piece.stop)
            if not len(buffered):
                return rest
            if np.ma.isMaskedArray(buffered) or np.ma.isMaskedArray(rest):
                return np.ma.concatenate([buffered, rest])
            return np.concatenate([buffered, rest])

    def _buffered_rows(self, start: int, stop: int) -> np.ndarray:
        """Return as many rows from `start` on as the buffer has. They are a copy, so that the buffer can be freed."""
        if start < self._buffer_start:
            return self._buffer[:0].copy()
        return self._buffer[start - self._buffer_start : stop - self._buffer_start].copy()

    def _read_rows(self, start: int, stop: int) -> np.ndarray:
        """Return some rows from the array, and buffer what is read beyond them."""
        chunk_stop = ceil_div(stop, self._chunk_rows) * self._chunk_rows
        read_stop = max(stop, min(chunk_stop, start + self._spare_rows, self._array.shape[0]))
        self._buffer = np.empty(0)  # Free it before more is read.
        rows = as_numpy(self._array[start:read_stop])
        if len(rows) != read_stop - start:
            raise SourceError(f"Rows {start:,} to {read_stop - 1:,} of an array came as {len(rows):,} rows.")
        if read_stop == stop:
            return rows
        self._buffer = rows
        self._buffer_start = start
        return rows[: stop - start].copy()

    def close(self) -> None:
        self._closers.close()


def _dtype_and_row_shape(array: Any) -> tuple[np.dtype, tuple[int, ...]]:
    """Return the dtype that an array's slices have in NumPy, and the shape of a row. A ragged row is one object."""
    # Another library's dtype, or a NumPy dtype with a shape of its own, changes when sliced. So one row is read to see.
    has_plain_dtype = isinstance(array.dtype, np.dtype) and (array.dtype.kind != "V" or array.dtype.names)
    example = array if has_plain_dtype else as_numpy(array[0:1])
    is_ragged = any(size is None for size in array.shape[1:])
    if is_ragged:
        return np.dtype(object), ()
    return example.dtype, tuple(map(int, example.shape[1:]))


def rows_per_chunk(array: Any) -> int:
    """Return how many rows the array stores together, or 1 if it does not say so as h5py and Zarr do."""
    chunks = getattr(array, "chunks", None)
    if isinstance(chunks, tuple) and chunks and isinstance(chunks[0], int):
        return chunks[0]
    return 1


def is_hdf5_text(dtype: np.dtype) -> bool:
    """Return whether a dtype is h5py's for strings. It gives them as bytes, and marks the dtype as text."""
    metadata: Any = dtype.metadata or {}
    item_type = metadata.get("vlen")
    return "h5py_encoding" in metadata or item_type is str or item_type is bytes


def _bytes_as_text(values: np.ndarray) -> pa.Array:
    strings = pa.array(values.ravel().tolist(), BYTES).view(TEXT)
    return tensors_of(strings, len(values), values.shape[1:])


def _size_of_item(item: Any) -> int:
    if isinstance(item, str | bytes):
        return len(item)
    return getattr(item, "nbytes", _NUMBER_BYTES)


def _content_of(values: np.ndarray) -> bytes | memoryview:
    """Return bytes that change when the values do. An array's own memory has neither its objects nor its mask."""
    if values.dtype.hasobject or np.ma.is_masked(values):
        return pickle.dumps(values.tolist())
    return as_bytes(values).data
