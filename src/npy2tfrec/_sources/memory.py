"""Arrays, DataFrames and Arrow tables that the caller holds."""

import mmap
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import SourceError, UsageError, quoted
from .._records.buffers import as_bytes
from .._records.checksums import crc32c
from .arrays import array_chunk, describe_array
from .protocol import Chunk, Cursors, Deferred, Fetched, Piece, Request, Source, Spellings, check_width

_EVERYTHING = Request(frozenset())


def _shared_mapping(array: np.ndarray) -> np.memmap | None:
    """The memmap behind an array, unless dropping its pages would lose changes, as in copy-on-write mode."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    return root if isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and root.mode != "c" else None


def _address(array: Any) -> int:
    return np.lib.array_utils.byte_bounds(array)[0]


def _detached(rows: np.ndarray) -> np.ndarray:
    """Rows that keep no page of a memmap resident."""
    root = _shared_mapping(rows)
    if root is None or not rows.size:
        return np.asarray(rows)
    copy = np.array(rows, order="C")
    mapping: Any = root.base
    low, high = (bound - _address(np.frombuffer(mapping, np.uint8)) for bound in np.lib.array_utils.byte_bounds(rows))
    low -= low % mmap.PAGESIZE
    mapping.madvise(mmap.MADV_DONTNEED, low, high - low)
    return copy


@dataclass(kw_only=True)
class _MemoryPiece(Piece):
    name: str
    values: Any
    start: int

    def fetch(self, cursors: Cursors) -> Fetched:
        if isinstance(self.values, np.ndarray):
            findings = describe_array(self.name, self.values.dtype, self.values.shape[1:])
            return Deferred(self._read, (len(self.values), findings))
        return Deferred(self._read)

    def _read(self, spellings: Spellings) -> Chunk:
        def place(column: str, row: int) -> str:
            return f"Row {self.start + row:,}"

        if isinstance(self.values, np.ndarray):
            return array_chunk(self.name, _detached(self.values), spellings, place)
        from .arrow import arrow_chunk

        return arrow_chunk(self.values, len(self.values), spellings, place)


class MemorySource(Source):
    def __init__(self, values: Any, name: str, ids: tuple[str, ...] = ()) -> None:
        self._values, self._name, self.ids, self.size_bytes = values, name, ids, values.nbytes
        if isinstance(values, np.ndarray):
            self.label, self.is_array = f"the array {quoted(name)}", not values.dtype.names
            self.findings = describe_array(name, values.dtype, values.shape[1:])
        else:
            from .arrow import describe_schema

            self.label = f"the table {quoted(name)}"
            check_width(self.label, values.num_columns)
            self.findings = describe_schema(values.schema)[0]
        self.detected = [{"path": None, "format": "memory"}]

    def pieces(self, request: Request) -> Iterator[_MemoryPiece]:
        row_bytes = self.size_bytes / max(1, len(self._values))
        for start, stop, weight in request.cut(len(self._values), row_bytes):
            sizes: Any = {"rows": stop - start, "weight": weight, "source_bytes": (stop - start) * row_bytes}
            yield _MemoryPiece(name=self._name, values=self._values[start:stop], start=start, **sizes)

    def fingerprint(self) -> object:
        """Changes when the values do."""
        values, crc = self._values, 0
        if not isinstance(values, np.ndarray):
            for piece in self.pieces(_EVERYTHING):
                with pa.ipc.new_stream(sink := pa.BufferOutputStream(), values.schema) as writer:
                    writer.write_table(piece.values)
                crc = crc32c(np.frombuffer(sink.getvalue(), np.uint8).data, crc)
            return len(values), crc
        root = _shared_mapping(values)
        if root is not None and root.mode == "r" and root.filename and os.path.exists(root.filename):
            found, offset = os.stat(root.filename), root.offset + values.ctypes.data - _address(root)
            return (
                str(root.filename),
                found.st_size,
                found.st_mtime_ns,
                offset,
                values.strides,
                values.shape,
                str(values.dtype),
            )
        if values.dtype.itemsize and not values.dtype.hasobject:
            for piece in self.pieces(_EVERYTHING):
                crc = crc32c(as_bytes(_detached(piece.values)).data, crc)
        return values.shape, str(values.dtype), crc


def memory_source(value: Any, name: str) -> MemorySource:
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(value, pandas.DataFrame):
            return _from_frame(value, name)
        if pandas and isinstance(value, pandas.Series | pandas.Index):
            value = pa.array(value)
        if isinstance(value, np.ndarray) and not value.ndim:
            raise SourceError(f"The array {quoted(name)} holds a single value, not rows.")
        if isinstance(value, np.ndarray) and (value.dtype.kind in "OT" or np.ma.is_masked(value)):
            value = pa.array(value if value.ndim == 1 and value.dtype.kind != "T" else value.tolist(), from_pandas=True)
        if isinstance(value, list | tuple):
            value = pa.array(value)
    except (pa.ArrowException, OverflowError) as error:
        problem = "; ".join(map(str, error.args))
        raise SourceError(
            f"{quoted(name)} cannot be given one type: {problem}.", "Convert it with astype first."
        ) from None
    if isinstance(value, pa.Array | pa.ChunkedArray):
        source = MemorySource(pa.table({name: value}), name)
        source.is_array = True
        return source
    if isinstance(value, np.ndarray):
        return MemorySource(np.ma.getdata(value) if np.ma.isMaskedArray(value) else value, name)
    if hasattr(value, "__arrow_c_stream__"):
        return MemorySource(pa.table(value), name)
    raise UsageError(
        f"Cannot convert a {type(value).__name__}.", "Give a path, a NumPy array, a DataFrame or an Arrow table."
    )


def _from_frame(frame: Any, name: str) -> MemorySource:
    """A named index is data. An unnamed one is kept as an id, unless it only numbers the rows."""
    check_width(f"the table {quoted(name)}", len(frame.columns))
    names = list(map(str, frame.columns))
    arrays = [frame.iloc[:, position] for position in range(len(names))]
    ids = []
    for level, level_name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if level_name is None and index.dtype.kind not in "iu":
            ids.append(level_name := f"__index_level_{level}__")
        if level_name is not None and str(level_name) not in names:
            names.append(str(level_name))
            arrays.append(index)
    for position, column in enumerate(names):
        try:
            arrays[position] = pa.array(arrays[position])
        except (pa.ArrowException, OverflowError) as error:
            raise SourceError(
                f"Column {quoted(column)} cannot be given one type: {error}.", "Convert it with astype, or drop it."
            ) from None
    return MemorySource(pa.table(arrays, names=names), name, tuple(ids))
