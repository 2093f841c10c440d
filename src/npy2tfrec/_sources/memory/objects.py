"""Arrays, DataFrames and Arrow tables that the caller holds."""

import mmap
import os
import sys
from abc import abstractmethod
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..._codec.framing import crc32c
from ..._columns.batch import Batch, Remarks
from ..._columns.buffers import as_bytes
from ..._columns.evidence import InferredType, Types
from ..._columns.nesting import size_of
from ..._errors import SourceError, UsageError, quoted
from ..._options.convert import Options
from ..._storage.system import release_pages
from ..arrays.array_source import ArraySource
from ..arrays.python_values import FAILURES, arrow_array
from ..arrays.sliced import SlicedArray
from ..arrays.tensors import is_array_like, is_narrow_float, sliceable
from ..formats.arrays.hdf5 import refusal_of, unwritten_refusal
from ..formats.arrays.hdf5_packing import unpacked
from ..partition import pieces_of
from ..scan import Scan, WantedColumns, check_width, fields_of
from ..source import Part, Piece, Report, Request, Source
from .engines import chunked_array, exportable


def _shared_mapping(array: np.ndarray) -> np.memmap | None:
    """The memmap behind an array, unless dropping its pages would lose changes, as in copy-on-write mode."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    return root if isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and root.mode != "c" else None


def _byte_bounds(array: np.ndarray) -> tuple[int, int]:
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    first = array.ctypes.data
    return first + sum(min(0, r) for r in reaches), first + sum(max(0, r) for r in reaches) + array.itemsize


class MemorySource(Source):
    format = "memory"

    @abstractmethod
    def fingerprint(self) -> object:
        """Changes when the values do."""

    def row_name(self, row: int) -> str:
        return f"Row {row:,}"

    def report(self, columns: WantedColumns, remarks: Remarks) -> Report:
        return Report([{"path": None, "format": self.format}])


class _NumpySource(ArraySource, MemorySource):
    def __init__(self, array: np.ndarray, name: str) -> None:
        super().__init__(name, f"the array {quoted(name)}", array.dtype, array.shape)
        self._array = array

    def values(self, piece: Piece) -> np.ndarray:
        """They keep no page of a memmap resident."""
        rows = self._array[piece.start : piece.stop]
        root = _shared_mapping(rows)
        if root is None or not rows.size:
            return np.asarray(rows)
        copy, mapping = np.array(rows, order="C"), root.base
        assert isinstance(mapping, mmap.mmap)
        release_pages(mapping, *(at - np.frombuffer(mapping, np.uint8).ctypes.data for at in _byte_bounds(rows)))
        return copy

    def fingerprint(self) -> object:
        array, root, crc = self._array, _shared_mapping(self._array), 0
        if root is not None and root.mode == "r" and root.filename and os.path.exists(root.filename):
            found, offset = os.stat(root.filename), root.offset + array.ctypes.data - _byte_bounds(root)[0]
            return (
                str(root.filename),
                found.st_size,
                found.st_mtime_ns,
                offset,
                array.strides,
                array.shape,
                str(array.dtype),
            )
        if array.dtype.itemsize and not array.dtype.hasobject:
            for piece in pieces_of(self, Scan()):
                crc = crc32c(as_bytes(self.values(piece)).data, crc)
        return array.shape, str(array.dtype), crc


class TableSource(MemorySource):
    def __init__(self, table: pa.Table, name: str, ids: tuple[str, ...] = ()) -> None:
        self._table, self.ids, self.size_bytes = table, ids, size_of(table)
        self.label = f"the table {quoted(name)}"
        check_width(self.label, table.num_columns)

    def schema(self) -> pa.Schema:
        return self._table.schema

    def parts(self) -> list[Part]:
        return [Part(len(self._table), self.size_bytes / max(1, len(self._table)))]

    def _rows_of(self, piece: Piece) -> pa.Table:
        return self._table.slice(piece.start, piece.rows)

    def read(self, request: Request) -> Batch:
        wanted = fields_of(request.columns, self._table.column_names)
        return Batch.from_arrow(self._rows_of(request.piece).select(wanted), request.piece.locate)

    def fingerprint(self) -> object:
        crc = 0
        for piece in pieces_of(self, Scan()):
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.schema()) as writer:
                writer.write_table(self._rows_of(piece))
            crc = crc32c(np.frombuffer(sink.getvalue(), np.uint8).data, crc)
        return len(self._table), crc


class _SlicedSource(SlicedArray, MemorySource):
    def __init__(self, array: Any, name: str, options: Options) -> None:
        try:
            if array.shape is None or not len(array.shape):
                raise SourceError(f"The array {quoted(name)} holds a single value, not rows.")
            if isinstance(array, getattr(sys.modules.get("h5py"), "Dataset", ())):
                why = refusal_of(array) or unwritten_refusal(array, options)
                if why:
                    raise SourceError(f"The array {quoted(name)} cannot be stored: {why}.")
                array = unpacked(array)
            array = sliceable(array)
            super().__init__(array, partial(nullcontext, array), name, "")
        except (TypeError, ValueError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".!")
            raise SourceError(
                f"The array {quoted(name)} cannot be read by slices of rows: {cause}.",
                "If it is from a file, keep that open. Otherwise pass a NumPy array, or its rows to npy2tfrec.Writer.",
            ) from error

    def fingerprint(self) -> object:
        return self.rows, repr(self.types), self.checksum()


def memory_source(value: Any, name: str, options: Options) -> MemorySource:
    if isinstance(value, MemorySource):
        return value
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame):
        table, ids, refusals = frame_table(value, options)
        source = TableSource(table, name, ids)
        source.types |= refusals
        return source
    if isinstance(value, np.ndarray) and not value.ndim:
        raise SourceError(f"The array {quoted(name)} holds a single value, not rows.")
    if np.ma.isMaskedArray(value) and value.dtype.names:
        raise SourceError(
            f"The array {quoted(name)} is masked and has fields.", "Pass a dict with an array for each field."
        )
    if isinstance(value, np.ndarray) and not value.dtype.names and is_narrow_float(value.dtype):
        return _SlicedSource(value, name, options)
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OT" and not np.ma.is_masked(value):
        return _NumpySource(np.ma.getdata(value) if np.ma.isMaskedArray(value) else value, name)
    of_pandas = (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray) if pandas else ()
    if isinstance(value, (np.ndarray, list, tuple, *of_pandas)):
        try:
            value = arrow_array(value)
        except FAILURES as error:
            problem = "; ".join(map(str, error.args))
            raise SourceError(
                f"{quoted(name)} cannot be given one type: {problem}.", "Convert it with astype first."
            ) from None
    elif hasattr(value, "__arrow_c_stream__") and not isinstance(value, pa.ChunkedArray):
        # A table is a stream of structs, and a column, such as a Polars Series, a stream of anything else.
        value, reasons = exportable(value)
        column = None if isinstance(value, pa.Table | pa.RecordBatch) else chunked_array(value, name)
        if column is None or pa.types.is_struct(column.type):
            source = TableSource(pa.table(value) if column is None else pa.Table.from_struct_array(column), name)
            source.types |= {key: InferredType(refusal=why) for key, why in reasons.items()}
            return source
        value = column
    elif is_array_like(value):
        return _SlicedSource(value, name, options)
    if not isinstance(value, pa.Array | pa.ChunkedArray):
        raise UsageError(
            f"Cannot convert a value of the type {type(value).__name__}.",
            "Give a path, an array, a table, or an iterator: iter(rows) if each item is a dict of one row. "
            "For batches of arrays, use npy2tfrec.Writer.",
        )
    source = TableSource(pa.table({name: value}), name)
    source.is_array = True
    return source


def frame_table(frame: Any, options: Options) -> tuple[pa.Table, tuple[str, ...], Types]:
    """A DataFrame as a table, with its ids and the columns that are refused.

    A named index is data. An unnamed one is kept as an id, unless it only numbers the rows.
    """
    check_width("A DataFrame", len(frame.columns))
    names = list(map(str, frame.columns))
    arrays = [frame.iloc[:, position] for position in range(len(names))]
    ids, refusals = [], {}
    for level, level_name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if level_name is None and index.dtype.kind not in "iu":
            ids.append(level_name := f"__index_level_{level}__")
        if level_name is not None and str(level_name) not in names:
            names.append(str(level_name))
            arrays.append(index)
    for position, column in enumerate(names):
        try:
            # Dates are wanted even if they are dropped, to see whether the newest rows come first.
            is_unread = options.never_reads(column) and arrays[position].dtype.kind != "M"
            arrays[position] = pa.nulls(len(frame)) if is_unread else arrow_array(arrays[position])
        except FAILURES as error:
            arrays[position] = pa.nulls(len(frame))
            refusals[column] = InferredType(refusal=f"it cannot be given one type, unless with astype ({error})")
    return pa.table(arrays, names=names), tuple(ids), refusals
