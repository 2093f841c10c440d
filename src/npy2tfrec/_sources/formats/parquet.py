"""Parquet files, streamed in bounded memory whatever the size of their row groups."""

import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._columns.batch import Batch
from ..._columns.buffers import BYTES, string_parts, to_numpy, valid_of
from ..._columns.evidence import InferredType
from ..._columns.from_arrow import empty_leaves, infer_schema
from ..._columns.nesting import prefixes
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..pandas_index import read_pandas_index
from ..record_batches import BatchSizes, RowStream
from ..scan import PieceTooLarge, Scan, check_width
from ..source import Cursor, Part, Piece, Request, Source
from ..streams import SeekableFile, reporting_damage

_PROBE_ROWS = 256
_MEASURED_ROWS = 32
_SKEW = 16
_ALL_BUFFERS_BYTES = 16 << 20
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}


@contextmanager
def _reporting(location: Location) -> Iterator[None]:
    with reporting_damage(location):
        try:
            yield
        except pa.ArrowException as error:
            raise ValueError(str(error)) from error


def _open(location: Location, int96_unit: str, columns: int, **options: Any) -> pq.ParquetFile:
    # Without both pre_buffer=False and a buffer size, Arrow holds a whole row group in memory.
    return pq.ParquetFile(
        pa.OSFile(os.fsencode(location.path)) if location.is_local else SeekableFile(location),
        pre_buffer=False,
        buffer_size=min(1 << 20, max(4 << 10, _ALL_BUFFERS_BYTES // max(1, columns))),
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
        **options,
    )


@contextmanager
def _opened(location: Location, int96_unit: str = "ns", columns: int = 1, **options: Any) -> Iterator[pq.ParquetFile]:
    parquet = _open(location, int96_unit, columns, **options)
    try:
        yield parquet
    finally:
        parquet.close(force=True)  # Its own `with` leaves open a file that it was handed.


@dataclass(frozen=True)
class _Group:
    rows: int
    #: The mean size of a row once it is decoded.
    row_bytes: float
    #: How many rows can be decoded at once without a risk to memory, however their sizes vary.
    safe_rows: int


@dataclass(frozen=True)
class _GroupToRead:
    """The key of a part: a row group, and how to read it."""

    number: int
    #: The top-level fields that hold the wanted columns.
    fields: tuple[str, ...]
    #: How many rows are decoded at a time, so that rows which are far too large are noticed in time.
    safe_rows: int
    #: The size at which a piece's rows are too large. It is infinite once they have been measured.
    most_bytes: float


class _ParquetCursor:
    """Decodes the row groups of one file in order."""

    def __init__(self, location: Location, int96_unit: str) -> None:
        self._location, self._int96_unit = location, int96_unit
        self._parquet: pq.ParquetFile | None = None
        self._group = -1
        self._stream = RowStream(iter(()))

    def fetch(self, piece: Piece) -> pa.Table:
        group, rows = piece.key, piece.stop - piece.start
        with _reporting(self._location):
            if group.number != self._group or piece.start < self._stream.position:
                self._begin_group(group, min(rows, group.safe_rows))
            most_bytes = max(group.most_bytes, 4 * piece.record_bytes)
            batches = []
            for batch in self._stream.take(piece.start, piece.stop):
                batches.append(batch)
                if group.safe_rows < rows and (most_bytes := most_bytes - _decoded_bytes(batch)) < 0:
                    raise PieceTooLarge(f"{self._location} has rows that are far larger than its others.")
            if self._stream.position < piece.stop:
                raise ValueError(f"row group {group.number} has fewer rows than its footer says")
            if piece.ends_part and self._stream.has_more():
                raise ValueError(f"row group {group.number} has more rows than its footer says")
            return pa.Table.from_batches(batches)

    def _begin_group(self, group: _GroupToRead, batch_rows: int) -> None:
        if self._parquet is None:
            self._parquet = _open(self._location, self._int96_unit, len(group.fields))
        use_threads = self._location.is_local
        batches = self._parquet.iter_batches(batch_rows, [group.number], list(group.fields), use_threads=use_threads)
        self._group = group.number
        self._stream = RowStream(batches)

    def close(self) -> None:
        if self._parquet is not None:
            self._parquet.close(force=True)


class ParquetFile(Source):
    format = "parquet"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self._location, self.label, self.size_bytes = entry.location, str(entry.location), entry.size_bytes
        self._layouts: dict[tuple[str, ...], list[_Group]] = {}
        self._sizes: dict[tuple[tuple[str, ...], int], BatchSizes] = {}
        with _reporting(self._location):
            with _opened(self._location) as parquet:
                check_width(self.label, parquet.metadata.num_columns)
                schema, rows = parquet.schema_arrow, parquet.metadata.num_rows
                legacy = [column.path for column in parquet.schema if column.physical_type == "INT96"]
            self._int96_unit = _int96_unit(self._location, legacy) if legacy else "ns"
            if self._int96_unit == "us":
                with _opened(self._location, "us") as parquet:
                    schema = parquet.schema_arrow
            self.types = infer_schema(schema)
            #: The top-level field that each leaf is in.
            self._fields = {leaf: one.name for one in schema for leaf, _ in empty_leaves(one)}
            self._range_index = read_pandas_index(self, schema, rows)
        if not self._int96_unit:
            refusal = InferredType(refusal="its INT96 timestamps do not fit 64 bits in any one unit")
            fields = {path.partition(".")[0] for path in legacy} | set(legacy)
            self.types |= {leaf: refusal for leaf, top in self._fields.items() if top in fields}

    def _layout(self, fields: tuple[str, ...]) -> list[_Group]:
        if fields not in self._layouts:
            with _reporting(self._location), _opened(self._location, columns=len(fields)) as parquet:
                wanted = set(fields)
                leaves = {i: c for i, c in enumerate(parquet.schema) if not wanted.isdisjoint(prefixes(c.path))}
                text = [leaf.path for leaf in leaves.values() if leaf.physical_type == "BYTE_ARRAY"]
                with _opened(self._location, "ns", len(fields), metadata=parquet.metadata, read_dictionary=text) as raw:
                    groups = range(parquet.num_row_groups)
                    self._layouts[fields] = [_measure(parquet, raw, group, leaves) for group in groups]
        return self._layouts[fields]

    def _batch_sizes(self, fields: tuple[str, ...], number: int, group: _Group) -> BatchSizes:
        """Read a row group once, for how its size is spread over its rows."""
        if (fields, number) not in self._sizes:
            sizes = BatchSizes()
            step = min(_MEASURED_ROWS, group.safe_rows)
            with _reporting(self._location), _opened(self._location, columns=len(fields)) as parquet:
                for batch in parquet.iter_batches(step, [number], list(fields), use_threads=False):
                    sizes.add(batch.num_rows, _decoded_bytes(batch))
                if sizes.all_rows < group.rows:
                    raise ValueError(f"row group {number} has fewer rows than its footer says")
            self._sizes[fields, number] = sizes
        return self._sizes[fields, number]

    def parts_for(self, scan: Scan) -> Iterator[Part]:
        fields = tuple(dict.fromkeys(top for leaf, top in self._fields.items() if leaf in scan.columns))
        fields = fields or tuple(self._fields.values())[:1]
        layout = self._layout(fields)
        all_rows = max(1, sum(group.rows for group in layout))
        most_bytes = math.inf if scan.measure_rows else scan.largest_piece_bytes
        for number, group in enumerate(layout):
            is_measured = scan.measure_rows and group.safe_rows < group.rows
            yield Part(
                rows=group.rows,
                row_bytes=group.row_bytes,
                key=_GroupToRead(number, fields, group.safe_rows, most_bytes),
                source_bytes=self.size_bytes * group.rows / all_rows,
                is_sequential=True,
                batch_sizes=self._batch_sizes(fields, number, group) if is_measured else None,
            )

    def open_cursor(self, spare_bytes: int) -> Cursor:
        return _ParquetCursor(self._location, self._int96_unit or "ns")

    def read(self, request: Request) -> Batch:
        piece = request.piece
        table = piece.data
        if self._range_index:
            table = self._range_index.added_to(table, piece.first_row)
        return Batch.from_arrow(table, piece.locate)


def _measure(parquet: pq.ParquetFile, raw: pq.ParquetFile, number: int, leaves: dict[int, Any]) -> _Group:
    """`raw` is the same file, but leaves text in its dictionaries."""
    group = parquet.metadata.row_group(number)
    largest_bytes = Scan().largest_piece_bytes
    widths = {i: _VALUE_BYTES.get(leaf.physical_type, 8) for i, leaf in leaves.items()}
    text = {i for i, leaf in leaves.items() if leaf.physical_type.endswith("BYTE_ARRAY")}
    lists = {i for i, leaf in leaves.items() if leaf.max_repetition_level} - text
    row_bytes: float = sum(width for i, width in widths.items() if i not in text and i not in lists)
    safe_rows, varying_bytes = max(1, group.num_rows), 0
    # The footer has the encoded size, which says little of text that a dictionary repeats.
    for varying, rows in ((text, _PROBE_ROWS if group.num_rows > _PROBE_ROWS else 1), (lists, 1)):
        if varying and group.num_rows:
            paths = [leaves[i].path for i in sorted(varying)]
            longest = sum(_longest_entry(raw, number, path) for path in paths) if varying is text else 0
            safe_rows = min(safe_rows, max(1, largest_bytes // 4 // max(1, longest)))
            # Reading comes first: it reports a column's damaged metadata, whereas asking for that aborts Python.
            probed = sum(map(_decoded_bytes, _head(parquet, number, paths, rows, safe_rows))) / rows
            sizes = [(group.column(i).total_uncompressed_size, group.column(i).num_values * widths[i]) for i in varying]
            size_bytes = sum(map(max, sizes))
            row_bytes += max(size_bytes / group.num_rows, probed if rows > 1 else 0)
            # What could lie in a few rows. Every row has an offset for its text, so those are spread evenly.
            is_flat = not any(leaves[i].max_repetition_level for i in varying)
            varying_bytes += sum(stored for stored, _ in sizes) if is_flat else size_bytes
            if varying_bytes > largest_bytes:
                head = sum(map(_decoded_bytes, _head(parquet, number, paths, _MEASURED_ROWS, safe_rows)))
                if _SKEW * head / _MEASURED_ROWS < size_bytes / group.num_rows:  # So later rows are far larger.
                    safe_rows = min(safe_rows, _MEASURED_ROWS)
    sparse = {leaf.path.partition(".indices.")[0] + ".size" for leaf in leaves.values() if ".indices." in leaf.path}
    for path in sparse & {leaf.path for leaf in leaves.values()}:  # A Spark ML vector is stored with all its zeros.
        for batch in parquet.iter_batches(max(1, group.num_rows), [number], [path], use_threads=False):
            sizes = Batch.from_arrow(batch, lambda column, row: "").column(path)[1].values
            row_bytes += 8 * int(sizes.max(initial=0)) if isinstance(sizes, np.ndarray) else 0
    if varying_bytes > largest_bytes:
        safe_rows = min(safe_rows, max(_PROBE_ROWS, min(4 * _PROBE_ROWS, int((1 << 20) / row_bytes))))
    return _Group(group.num_rows, row_bytes, safe_rows)


def _head(parquet: pq.ParquetFile, group: int, paths: list[str], rows: int, most: int) -> Iterator[pa.RecordBatch]:
    """The first `rows` rows, a power of two, in batches of at `most` so many."""
    step = min(rows, 1 << (most.bit_length() - 1))
    return islice(parquet.iter_batches(step, [group], paths, use_threads=False), rows // step)


def _longest_entry(raw: pq.ParquetFile, group: int, path: str) -> int:
    """In a leaf's dictionary, all of which comes with its first row."""
    with suppress(OSError):  # Some encodings have no dictionary, and cannot be read as one.
        for batch in _head(raw, group, [path], 1, 1):
            array = batch.column(0)
            while array.type.num_fields:
                array = array.field(0) if pa.types.is_struct(array.type) else array.values
            if pa.types.is_dictionary(array.type):
                return int(np.diff(string_parts(array.dictionary.cast(BYTES))[1]).max(initial=0))
    return 0


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    return sum((c.dictionary_decode() if pa.types.is_dictionary(c.type) else c).nbytes for c in batch.columns)


def _int96_unit(location: Location, paths: list[str]) -> str:
    """The finest unit that holds every INT96 timestamp exactly, or "". Arrow wraps and truncates in silence."""
    exact = {"ns": True, "us": True}

    def counts(unit: str) -> Iterator[np.ndarray]:
        with _opened(location, unit) as parquet:
            for batch in parquet.iter_batches(columns=paths, use_threads=False):
                yield np.concatenate([values for column in batch.columns for values in _timestamps(column)])

    with closing(counts("ns")) as nanos, closing(counts("us")) as micros, closing(counts("s")) as seconds:  # type: ignore[type-var]
        for ns, us, s in zip(nanos, micros, seconds, strict=True):
            exact["ns"] &= np.array_equal(ns // 10**9, s)
            exact["us"] &= np.array_equal(us // 10**6, s) and np.array_equal(us * 1000, ns)
    return next((unit for unit, holds in exact.items() if holds), "")


def _timestamps(array: pa.Array) -> Iterator[np.ndarray]:
    if pa.types.is_timestamp(array.type):
        valid = valid_of(array)
        yield to_numpy(array, np.int64)[slice(None) if valid is None else valid]
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _timestamps(child)
    elif array.type.num_fields:
        yield from _timestamps(array.values)
