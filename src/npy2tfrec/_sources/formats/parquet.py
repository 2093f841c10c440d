"""Parquet files, streamed in bounded memory whatever the size of their row groups."""

import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._columns.batch import Batch
from ..._columns.buffers import BYTES, offsets_of, string_parts, to_numpy, valid_of
from ..._columns.evidence import InferredType
from ..._columns.from_arrow import empty_leaves, infer_schema
from ..._columns.nesting import prefixes
from ..._integers import arange
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..base import LARGEST_PART_BYTES, Columns, Cursors, Part, PartTooLarge, Scan, Source, check_width
from .pandas_index import RangeIndex, read_pandas_index
from .streams import SeekableFile, reporting_damage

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
class _File:
    location: Location
    int96_unit: str
    fields: tuple[str, ...]
    range_index: RangeIndex | None


@dataclass(frozen=True)
class _Group:
    rows: int
    #: The mean size of a row once it is decoded.
    row_bytes: float
    #: How many rows can be decoded at once without a risk to memory, however their sizes vary.
    safe_rows: int


class _Cursor:
    def __init__(self, file: _File) -> None:
        self._file = file
        self._parquet = _open(file.location, file.int96_unit, len(file.fields))
        self._group, self._row = -1, 0
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._waiting: list[pa.RecordBatch] = []

    def read(self, group: int, start: int, rows: int, step: int, most_bytes: float) -> pa.Table:
        """`step` rows are decoded at a time, so that rows which pass `most_bytes` are noticed in time."""
        group_rows = self._parquet.metadata.row_group(group).num_rows
        if group != self._group or start < self._row:
            self._group, self._row, self._waiting = group, 0, []
            self._batches = self._parquet.iter_batches(
                min(rows, step), [group], list(self._file.fields), use_threads=self._file.location.is_local
            )
        taken = []
        while self._row < start + rows:
            batch = self._waiting.pop() if self._waiting else next(self._batches, None)
            if batch is None:
                raise ValueError(f"row group {group} has fewer rows than its footer says")
            wanted = start + rows - self._row
            if batch.num_rows > wanted:
                self._waiting.append(batch.slice(wanted))
                batch = batch.slice(0, wanted)
            if self._row + batch.num_rows > start:
                taken.append(batch.slice(max(0, start - self._row)))
                if step < rows and (most_bytes := most_bytes - _decoded_bytes(taken[-1])) < 0:
                    raise PartTooLarge(f"{self._file.location} has rows that are far larger than its others.")
            self._row += batch.num_rows
        if self._row == group_rows and (self._waiting or any(self._batches)):
            raise ValueError(f"row group {group} has more rows than its footer says")
        return pa.Table.from_batches(taken)

    def close(self) -> None:
        self._parquet.close(force=True)


@dataclass(kw_only=True)
class _ParquetPart(Part):
    file: _File
    group: int
    start: int
    rows: int
    first_row: int
    is_last: bool
    step: int
    most_bytes: float
    table: pa.Table = field(default=None, repr=False)

    def fetch(self, cursors: Cursors) -> Part:
        file = self.file
        with _reporting(file.location):
            cursor = cursors.get(file, lambda: _Cursor(file))
            table = cursor.read(self.group, self.start, self.rows, self.step, self.most_bytes)
        if self.is_last:
            cursors.release(file)
        return replace(self, table=file.range_index.added_to(table, self.first_row) if file.range_index else table)

    def read(self, columns: Columns) -> Batch:
        return Batch.from_arrow(self.table, lambda column, row: f"{self.file.location}, row {self.first_row + row:,}")


class ParquetFile(Source):
    format = "parquet"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self._location, self.label, self.size_bytes = entry.location, str(entry.location), entry.size_bytes
        self._layouts: dict[tuple[str, ...], list[_Group]] = {}
        self._sizes: dict[tuple[tuple[str, ...], int], np.ndarray] = {}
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

    def _cut(self, scan: Scan, fields: tuple[str, ...], number: int, group: _Group) -> Iterator[tuple]:
        """As `Scan.cut` does. If rows are measured, a range that is too large is cut again."""
        step = min(_MEASURED_ROWS, group.safe_rows)
        for start, stop, record_bytes in scan.cut(group.rows, group.row_bytes):
            if not scan.measure_rows or group.safe_rows >= stop - start:
                yield start, stop, record_bytes
                continue
            if (fields, number) not in self._sizes:
                with _reporting(self._location), _opened(self._location, columns=len(fields)) as parquet:
                    batches = parquet.iter_batches(step, [number], list(fields), use_threads=False)
                    self._sizes[fields, number] = offsets_of(np.fromiter(map(_decoded_bytes, batches), np.int64))
            edges = np.unique(np.clip(arange(start // step, stop // step + 2) * step, start, stop))
            before = np.interp(edges / step, arange(len(sizes := self._sizes[fields, number])), sizes)
            if before[-1] - before[0] <= LARGEST_PART_BYTES:
                yield start, stop, record_bytes
                continue
            before += edges * scan.row_overhead_bytes
            cuts = np.flatnonzero(np.diff(before // scan.part_bytes)) + 1
            for first, last in pairwise(np.unique([0, *cuts, len(edges) - 1]).tolist()):
                yield int(edges[first]), int(edges[last]), int(before[last] - before[first])

    def parts(self, scan: Scan) -> Iterator[Part]:
        fields = tuple(dict.fromkeys(top for leaf, top in self._fields.items() if leaf in scan.columns))
        fields = fields or tuple(self._fields.values())[:1]
        file = _File(self._location, self._int96_unit or "ns", fields, self._range_index)
        layout = self._layout(fields)
        total_rows, first_row = sum(group.rows for group in layout), 0
        for number, group in enumerate(layout):
            for start, stop, record_bytes in self._cut(scan, fields, number, group):
                yield _ParquetPart(
                    file=file,
                    group=number,
                    step=group.safe_rows,
                    most_bytes=math.inf if scan.measure_rows else max(LARGEST_PART_BYTES, 4 * record_bytes),
                    start=start,
                    rows=stop - start,
                    first_row=first_row + start,
                    is_last=first_row + stop == total_rows,
                    record_bytes=record_bytes,
                    source_bytes=self.size_bytes * (stop - start) / total_rows,
                    follows=start > 0,
                )
            first_row += group.rows


def _measure(parquet: pq.ParquetFile, raw: pq.ParquetFile, number: int, leaves: dict[int, Any]) -> _Group:
    """`raw` is the same file, but leaves text in its dictionaries."""
    group = parquet.metadata.row_group(number)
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
            safe_rows = min(safe_rows, max(1, LARGEST_PART_BYTES // 4 // max(1, longest)))
            # Reading comes first: it reports a column's damaged metadata, whereas asking for that aborts Python.
            probed = sum(map(_decoded_bytes, _head(parquet, number, paths, rows, safe_rows))) / rows
            sizes = [(group.column(i).total_uncompressed_size, group.column(i).num_values * widths[i]) for i in varying]
            size_bytes = sum(map(max, sizes))
            row_bytes += max(size_bytes / group.num_rows, probed if rows > 1 else 0)
            # What could lie in a few rows. Every row has an offset for its text, so those are spread evenly.
            is_flat = not any(leaves[i].max_repetition_level for i in varying)
            varying_bytes += sum(stored for stored, _ in sizes) if is_flat else size_bytes
            if varying_bytes > LARGEST_PART_BYTES:
                head = sum(map(_decoded_bytes, _head(parquet, number, paths, _MEASURED_ROWS, safe_rows)))
                if _SKEW * head / _MEASURED_ROWS < size_bytes / group.num_rows:  # So later rows are far larger.
                    safe_rows = min(safe_rows, _MEASURED_ROWS)
    sparse = {leaf.path.partition(".indices.")[0] + ".size" for leaf in leaves.values() if ".indices." in leaf.path}
    for path in sparse & {leaf.path for leaf in leaves.values()}:  # A Spark ML vector is stored with all its zeros.
        for batch in parquet.iter_batches(max(1, group.num_rows), [number], [path], use_threads=False):
            sizes = Batch.from_arrow(batch, lambda column, row: "").column(path)[1].values
            row_bytes += 8 * int(sizes.max(initial=0)) if isinstance(sizes, np.ndarray) else 0
    if varying_bytes > LARGEST_PART_BYTES:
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
