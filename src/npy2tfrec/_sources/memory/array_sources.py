"""Arrays that the caller holds: NumPy's own, its memmaps, and any others that can be sliced."""

import os
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from ..._codec.framing import crc32c
from ..._columns.buffers import as_bytes
from ..._errors import SourceError
from ..._options.convert import Options
from ..._wording import quoted
from ..arrays.array_source import ArraySource
from ..arrays.hdf5.packing import unpacked
from ..arrays.hdf5.refusals import refusal_of, unwritten_refusal
from ..arrays.sliced import SlicedArray
from ..arrays.tensors import sliceable
from ..partition import pieces_of
from ..scan import Scan
from ..source import Piece
from .base import MemorySource
from .libraries import is_instance_of
from .memmaps import offset_in_file, release_pages_of, shared_memmap_behind

# Only this many characters of another library's message are quoted.
_LONGEST_CAUSE = 200


def check_has_rows(array: Any, name: str) -> None:
    """Refuse an array that has no axis."""
    if array.shape is None or not len(array.shape):
        raise SourceError(f"The array {quoted(name)} holds a single value, not rows.")


class NumpySource(ArraySource, MemorySource):
    """A NumPy array or memmap whose values are all in its own memory: it has no objects and no mask."""

    def __init__(self, array: np.ndarray, name: str) -> None:
        super().__init__(name, f"the array {quoted(name)}", array.dtype, array.shape)
        self._array = array

    def values(self, piece: Piece) -> np.ndarray:
        """Return a view of the rows. Those of a memmap are copied, so that its pages need not stay in memory."""
        rows = self._array[piece.start : piece.stop]
        memmap = shared_memmap_behind(rows)
        if memmap is None or not rows.size:
            return np.asarray(rows)
        copy = np.array(rows, order="C")
        release_pages_of(rows, memmap)
        return copy

    def fingerprint(self) -> object:
        return self._fingerprint_of_file() or self._fingerprint_of_values()

    def _fingerprint_of_file(self) -> tuple[object, ...] | None:
        """Identify a read-only memmap by its file and its place there, which spares reading it. Others give None."""
        array = self._array
        memmap = shared_memmap_behind(array)
        if memmap is None or memmap.mode != "r":
            return None
        if not memmap.filename or not os.path.exists(memmap.filename):
            return None
        stat = os.stat(memmap.filename)
        offset = offset_in_file(array, memmap)
        file_identity = (str(memmap.filename), stat.st_size, stat.st_mtime_ns)
        return (*file_identity, offset, array.strides, array.shape, str(array.dtype))

    def _fingerprint_of_values(self) -> tuple[object, ...]:
        dtype = self._array.dtype
        crc = 0
        if dtype.itemsize and not dtype.hasobject:
            for piece in pieces_of(self, Scan()):
                crc = crc32c(as_bytes(self.values(piece)).data, crc)
        return self._array.shape, str(dtype), crc


class SlicedSource(SlicedArray, MemorySource):
    """An array of another library, such as a tensor, a sparse matrix or an open HDF5 dataset."""

    def __init__(self, array: Any, name: str, options: Options) -> None:
        try:
            check_has_rows(array, name)
            if is_instance_of(array, "h5py", "Dataset"):
                array = _checked_hdf5_dataset(array, name, options)
            array = sliceable(array)
            super().__init__(array, partial(nullcontext, array), name, label="")
        except (TypeError, ValueError, RuntimeError) as error:
            first_line, _, _ = str(error).strip().partition("\n")
            cause = first_line[:_LONGEST_CAUSE].rstrip(".!")
            raise SourceError(
                f"The array {quoted(name)} cannot be read by slices of rows: {cause}.",
                "If it is from a file, keep that open. Otherwise pass a NumPy array, or its rows to npy2tfrec.Writer.",
            ) from error

    def fingerprint(self) -> object:
        return self.rows, repr(self.types), self.checksum()


def _checked_hdf5_dataset(dataset: Any, name: str, options: Options) -> Any:
    """Check an open HDF5 dataset and apply its scale_factor and fill values, as if its file had been named."""
    refusal = refusal_of(dataset) or unwritten_refusal(dataset, options)
    if refusal:
        raise SourceError(f"The array {quoted(name)} cannot be stored: {refusal}.")
    return unpacked(dataset)
