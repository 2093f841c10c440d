"""Arrays that are read by slicing: HDF5 datasets, Zarr, tensors, sparse matrices. None is ever held whole."""

import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..._codec.framing import crc32c
from ..._columns.batch import Batch
from ..._columns.buffers import BYTES, TEXT, as_bytes
from ..._columns.evidence import InferredType
from ..._columns.from_numpy import tensors_of
from ..._errors import SourceError, option, quoted
from ..partition import fetched, pieces_of
from ..scan import Scan
from ..source import Cursor, Piece, Request
from .array_source import ArraySource
from .conversion import array_batch, array_fields
from .python_values import FAILURES, arrow_array
from .tensors import as_numpy

#: Gives the array, for the length of a `with` block.
Opener = Callable[[], AbstractContextManager[Any]]

# The size of text and of ragged rows is estimated from so many rows, in each of so many places.
_PROBE_ROWS, _PROBES = 8, 4


class _SliceCursor:
    """Reads a chunked array by whole chunks where memory allows, since any of its rows costs a whole chunk."""

    def __init__(self, source: "SlicedArray", spare_rows: int) -> None:
        self._reading = source.reading
        self._closers = ExitStack()
        self._array, self._spare_rows = self._closers.enter_context(source.opener()), spare_rows
        chunks = getattr(self._array, "chunks", None)
        self._chunk_rows = chunks[0] if isinstance(chunks, tuple) and chunks and isinstance(chunks[0], int) else 1
        self._start, self._held = 0, np.empty(0)

    def fetch(self, piece: Piece) -> np.ndarray:
        with self._reading():
            return self._read(piece.start, piece.stop)

    def _read(self, start: int, stop: int) -> np.ndarray:
        # A copy, so that the rest of the rows held can be freed before more are read.
        head = self._held[start - self._start : stop - self._start].copy() if start >= self._start else self._held[:0]
        if (start := start + len(head)) == stop:
            return head
        end = max(stop, min(stop - stop % -self._chunk_rows, start + self._spare_rows, self._array.shape[0]))
        self._held = np.empty(0)
        rows = as_numpy(self._array[start:end])
        if len(rows) != end - start:
            raise SourceError(f"Rows {start:,} to {end - 1:,} of an array came as {len(rows):,} rows.")
        if end > stop:
            self._start, self._held, rows = start, rows, rows[: stop - start].copy()
        if not len(head):
            return rows
        return (np.ma if np.ma.isMaskedArray(rows) or np.ma.isMaskedArray(head) else np).concatenate([head, rows])

    def close(self) -> None:
        self._closers.close()


def _field(rows: np.ndarray, path: tuple[str, ...]) -> np.ndarray:
    for name in path:
        rows = rows[name]
    return rows


def _is_hdf5_text(dtype: np.dtype) -> bool:
    """h5py gives strings as bytes, and says in the dtype that they are text."""
    facts: Any = dtype.metadata or {}
    return "h5py_encoding" in facts or any(facts.get("vlen") is kind for kind in (str, bytes))


def _text(values: np.ndarray) -> pa.Array:
    return tensors_of(pa.array(values.ravel().tolist(), BYTES).view(TEXT), len(values), values.shape[1:])


class SlicedArray(ArraySource):
    """`array` is what `opener` gives. `label` is empty for an array in memory."""

    def __init__(self, array: Any, opener: Opener, name: str, label: str) -> None:
        self.opener = opener
        self.label = label or f"the array {quoted(name)}"
        with self.reading():
            # A dtype that is not NumPy's, or that has a shape itself, shows in a slice what it becomes.
            is_numpy = isinstance(array.dtype, np.dtype) and (array.dtype.kind != "V" or array.dtype.names)
            like = array if is_numpy else as_numpy(array[0:1])
            is_ragged = any(size is None for size in array.shape[1:])
            shape, dtype = ((), np.dtype(object)) if is_ragged else (tuple(map(int, like.shape[1:])), like.dtype)
            super().__init__(name, self.label, dtype, (int(array.shape[0]), *shape))
            #: Each column's path through a structured dtype, and whether its bytes are text.
            self.fields = {}
            for path, leaf, _ in array_fields(dtype, (), shape):
                self.fields[column := ".".join(path) or name] = path, _is_hdf5_text(leaf)
                if leaf.kind in "OT" or _is_hdf5_text(leaf):  # Only their values tell the type.
                    self.types[column] = InferredType()
            if dtype.hasobject and self.rows:
                self.row_bytes = max(self.row_bytes, self._probed_bytes(array))
        self.size_bytes = int(self.rows * self.row_bytes)

    def reading(self) -> AbstractContextManager[Any]:
        """Around each use of the array, for a subclass to report its failures."""
        return ExitStack()

    def _probed_bytes(self, array: Any) -> float:
        starts = sorted({self.rows * number // _PROBES for number in range(_PROBES)})
        probes = [as_numpy(array[start : start + _PROBE_ROWS]) for start in starts]
        items = [item for rows in probes for path, _ in self.fields.values() for item in _field(rows, path).flat]
        sizes = (len(item) if isinstance(item, str | bytes) else getattr(item, "nbytes", 8) for item in items)
        return sum(sizes) / max(1, sum(map(len, probes)))

    def open_cursor(self, spare_bytes: int) -> Cursor:
        """The array is sliced in order and on one thread, since it may not be safe on several."""
        with self.reading():
            return _SliceCursor(self, int(spare_bytes // max(1, self.row_bytes)))

    def values(self, piece: Piece) -> np.ndarray:
        return piece.data

    def read(self, request: Request) -> Batch:
        """The values are read even if only types are wanted, since a mask or an object's type shows only in them."""
        piece, columns, _ = request
        rows, others = self.values(piece), {}
        for name, (path, is_text) in self.fields.items():
            values = _field(rows, path)
            if name in columns and (is_text or values.dtype.kind in "OT" or np.ma.is_masked(values)):
                try:
                    others[name] = _text(values) if is_text else arrow_array(values)
                except FAILURES as error:
                    raise SourceError(
                        f"{piece.locate(name, 0)} or later, column {quoted(name)}: "
                        f"it cannot be given one type ({error}).",
                        f"Leave it out with {option('drop', name)}.",
                    ) from None
        plain = {name: hints for name, hints in columns.items() if name not in others}
        batch = array_batch(self.name, np.asarray(rows), plain, piece.locate)
        return replace(batch, columns=batch.columns | others)

    def checksum(self) -> int:
        crc = 0
        with closing(fetched(pieces_of(self, Scan()), spare_bytes=64 << 20)) as pieces:
            for rows in map(self.values, pieces):
                for values in (_field(rows, path) for path, _ in self.fields.values()):
                    is_plain = not values.dtype.hasobject and not np.ma.is_masked(values)
                    crc = crc32c(as_bytes(values).data if is_plain else pickle.dumps(values.tolist()), crc)
        return crc
