"""Taking any rows of an array. There is a class for each place in which an array can lie."""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from ..._columns.buffers import as_bytes, offsets_of
from ..._errors import SourceError
from ..._integers import arange, int64s
from ..._memory import allocate
from ..._sources.arrays.tensors import as_numpy
from ..._sources.memory.memmaps import release_pages_of
from ..._storage import Location, Reader
from ..._storage.spans import SpanReader, Spans

# No more than about this much is in memory beside the rows that were asked for.
_STEP_BYTES = 8 << 20
# It is quicker to read this much that is not wanted than to start another read.
_GAP_BYTES = 16 << 10
# A row of this size is about a block, so nothing is gained by reading it with its neighbours.
_LARGE_ROW_BYTES = 32 << 10
# This much of a memory map is touched before its pages are released.
_BAND_BYTES = 64 << 20
# Some libraries crash if two threads read at once, even from two arrays. A forked process must not inherit a held lock.
_LOCK_OF_PROCESS: dict[int, threading.Lock] = defaultdict(threading.Lock)


class RowAccess(ABC):
    """The rows of one array, by their numbers. Several threads use it at once."""

    #: The dtype of what `take` returns.
    dtype: np.dtype
    #: Whether rows cost as little in any order as in ascending order.
    is_random_access = False
    #: How many consecutive rows are stored together, so that reading one of them costs as much as reading all.
    chunk_rows = 1

    @abstractmethod
    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of the rows with these numbers, which may be in any order and may repeat."""


def _allocate_rows(count: int, row_shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "biufc":
        return allocate((count, *row_shape), dtype)
    return np.empty((count, *row_shape), dtype)


def _has_shrunk(label: object) -> SourceError:
    return SourceError(
        f"{label} was cut short or changed while it was being read.", "Leave it as it is during training."
    )


class RowsInMemory(RowAccess):
    """A NumPy array."""

    is_random_access = True

    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.dtype = array.dtype

    def take(self, rows: np.ndarray) -> np.ndarray:
        array = self._array
        # `take` is the faster, but it would first copy the whole of an array that is not laid out plainly.
        if type(array) is not np.ndarray or not (array.flags.c_contiguous and array.flags.aligned):
            return array[rows]
        out = _allocate_rows(len(rows), array.shape[1:], array.dtype)
        return array.take(rows, axis=0, out=out, mode="clip")  # With the default mode, NumPy makes one more copy.


class MappedRows(RowAccess):
    """An array over a memory map, in any layout. Its pages are released band by band, so that they do not pile up."""

    def __init__(self, array: np.ndarray, memmap: np.memmap, label: str) -> None:
        self._array = np.asarray(array)
        self.dtype = array.dtype
        self._memmap = memmap
        self._label = label
        self._file_bytes = self._size_now()

    def take(self, rows: np.ndarray) -> np.ndarray:
        array = self._array
        out = _allocate_rows(len(rows), array.shape[1:], array.dtype)
        # The file is cut into bands across the axis along which it is laid out last.
        strides = [abs(stride) if size > 1 else 0 for size, stride in zip(array.shape, array.strides, strict=True)]
        axis = int(np.argmax(strides))
        band_length = max(1, _BAND_BYTES // max(1, strides[axis]))
        if axis == 0:
            band_of_each_row = rows // band_length
            for number in np.unique(band_of_each_row).tolist():
                is_in_band = band_of_each_row == number
                with self._band(array[number * band_length : (number + 1) * band_length]) as band:
                    out[is_in_band] = band[rows[is_in_band] % band_length]
            return out
        for start in range(0, array.shape[axis], band_length):
            across = (*[slice(None)] * axis, slice(start, start + band_length))
            with self._band(array[across]) as band:
                out[across] = band[rows]
        return out

    def _size_now(self) -> int:
        mapping: Any = self._memmap.base
        return mapping.size()

    @contextmanager
    def _band(self, band: np.ndarray) -> Iterator[np.ndarray]:
        if self._size_now() < self._file_bytes:  # Touching a page past the end would kill the process.
            raise _has_shrunk(self._label)
        yield band
        release_pages_of(band, self._memmap)


class RowsInRanges(RowAccess):
    """An array that is read in ranges of consecutive rows. Rows that lie close together share a range."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, row_bytes: int) -> None:
        self._row_shape = shape[1:]
        self.dtype = dtype
        self._row_bytes = row_bytes

    @abstractmethod
    def _read_ranges(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the rows of some ranges, end to end."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return _allocate_rows(0, self._row_shape, self.dtype)
        if (np.diff(rows) < 0).any():
            ascending, positions = np.unique(rows, return_inverse=True)
            return RowsInMemory(self.take(ascending)).take(positions)
        pieces = list(self._take_in_steps(rows))
        if len(pieces) == 1:
            return pieces[0]
        if any(map(np.ma.isMaskedArray, pieces)):
            return np.ma.concatenate(pieces)
        return np.concatenate(pieces, out=_allocate_rows(len(rows), self._row_shape, self.dtype))

    def _take_in_steps(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield some ascending rows, from ranges that take a few MiB at a time."""
        row_bytes = max(1, self._row_bytes)
        step_rows = max(1, _STEP_BYTES // row_bytes)
        is_near = np.diff(rows) <= _GAP_BYTES // row_bytes + 1
        if self.chunk_rows > 1:
            is_near |= np.diff(rows // self.chunk_rows) == 0
        is_near &= np.diff(rows // step_rows) == 0
        # Range i holds the wanted rows from `bounds[i]` up to `bounds[i + 1]`.
        bounds = np.flatnonzero(np.concatenate([[True], ~is_near, [True]]))
        starts = rows[bounds[:-1]]
        lengths = rows[bounds[1:] - 1] + 1 - starts
        first_ranges = np.flatnonzero(np.diff(offsets_of(lengths)[:-1] // step_rows, prepend=-1))
        for first, stop in pairwise([*first_ranges.tolist(), len(starts)]):
            values = self._read_ranges(starts[first:stop], lengths[first:stop])
            shifts = starts[first:stop] - offsets_of(lengths[first:stop])[:-1]
            positions = rows[bounds[first] : bounds[stop]] - np.repeat(shifts, np.diff(bounds[first : stop + 1]))
            are_all_wanted = np.array_equal(positions, arange(len(values)))
            yield values if are_all_wanted else RowsInMemory(values).take(positions)


class RowsInFile(RowsInRanges):
    """An array in C order that starts at some offset of a file, on a disk or in a bucket."""

    def __init__(self, file: Location, file_bytes: int, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        super().__init__(shape, dtype, math.prod(shape[1:]) * dtype.itemsize)
        self._file = file
        self._file_bytes = file_bytes
        self._offset = offset
        self._spans = SpanReader([file], [file_bytes], self._opened)
        self.is_random_access = file.is_local and self._row_bytes >= _LARGE_ROW_BYTES

    @contextmanager
    def _opened(self, file_number: int) -> Iterator[Reader]:
        with self._file.reader() as reader:
            if reader.size_bytes != self._file_bytes:
                raise _has_shrunk(self._file)
            yield reader

    def take(self, rows: np.ndarray) -> np.ndarray:
        if self.is_random_access and len(rows):  # Each row is read straight into its place.
            return self._read_ranges(rows, np.ones(len(rows), np.int64))
        return super().take(rows)

    def _read_ranges(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        out = _allocate_rows(int(lengths.sum()), self._row_shape, self.dtype)
        if not out.nbytes:
            return out
        offsets = self._offset + int64s(starts) * self._row_bytes
        places = offsets_of(lengths * self._row_bytes)
        short_span = self._spans.read(Spans(np.zeros(len(starts), np.int64), offsets, places, as_bytes(out)))
        if short_span is not None:
            raise _has_shrunk(self._file)
        return out


class SlicedRows(RowsInRanges):
    """Another library's array, such as an h5py dataset or a Zarr array. `file` is its local file, if it has one."""

    def __init__(
        self, array: Any, dtype: np.dtype, row_bytes: int, chunk_rows: int, label: str, file: str | None
    ) -> None:
        super().__init__(tuple(map(int, array.shape)), dtype, row_bytes)
        self._array = array
        self.chunk_rows = chunk_rows
        self._label = label
        self._file = file
        self._file_bytes = os.path.getsize(file) if file else 0

    def _read_ranges(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        try:
            with _LOCK_OF_PROCESS[os.getpid()]:
                ranges = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
                pieces = [as_numpy(self._array[start:stop]) for start, stop in ranges]
            # HDF5 gives zeros for what lies past the end of its file.
            has_shrunk = self._file is not None and os.path.getsize(self._file) < self._file_bytes
        except (OSError, ValueError, RuntimeError, LookupError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise SourceError(
                f"Cannot read {self._label}: {cause}.", "Keep its file open, and as it is, during training."
            ) from error
        if has_shrunk or list(map(len, pieces)) != lengths.tolist():
            raise _has_shrunk(self._file or self._label)
        # Joining also copies a single piece, which may be a view of the user's tensor.
        return np.ma.concatenate(pieces) if any(map(np.ma.isMaskedArray, pieces)) else np.concatenate(pieces)
