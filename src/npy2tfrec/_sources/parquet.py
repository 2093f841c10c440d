"""Parquet files, streamed in bounded memory whatever the size of their row groups."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._records.buffers import to_arrow, to_numpy, valid_of
from .._storage import Entry, Location
from .arrow import arrow_chunk, describe_schema
from .findings import Finding
from .options import SourceOptions
from .protocol import Cursors, Deferred, Fetched, Piece, Request, Source
from .streams import SeekableFile, reporting_damage

_PROBE_ROWS = 256
_ALL_BUFFERS_BYTES = 16 << 20
_UNNAMED_INDEX = re.compile(r"__index_level_(\d+)__")
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}


@contextmanager
def _reporting(location: Location) -> Iterator[None]:
    with reporting_damage(location):
        try:
            yield
        except pa.ArrowException as error:
            raise ValueError(str(error)) from error


def _open(location: Location, int96_unit: str, columns: int) -> pq.ParquetFile:
    # Without both pre_buffer=False and a buffer size, Arrow holds a whole row group in memory.
    return pq.ParquetFile(
        pa.OSFile(os.fsencode(location.path)) if location.is_local else SeekableFile(location),
        pre_buffer=False,
        buffer_size=min(1 << 20, max(4 << 10, _ALL_BUFFERS_BYTES // max(1, columns))),
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


@contextmanager
def _opened(location: Location, int96_unit: str = "ns", columns: int = 1) -> Iterator[pq.ParquetFile]:
    parquet = _open(location, int96_unit, columns)
    try:
        yield parquet
    finally:
        parquet.close(force=True)  # Its own `with` leaves open a file that it was handed.


@dataclass(frozen=True)
class _File:
    location: Location
    int96_unit: str
    fields: tuple[str, ...]
    #: A named pandas RangeIndex is kept only in the file's metadata: its name, start and step.
    range_index: tuple[str, int, int] | None


class _Cursor:
    def __init__(self, file: _File) -> None:
        self._file = file
        self._parquet = _open(file.location, file.int96_unit, len(file.fields))
        self._group, self._row = -1, 0
        self._batches: Iterator[pa.RecordBatch] = iter(())
        self._waiting: list[pa.RecordBatch] = []

    def read(self, group: int, start: int, rows: int) -> pa.Table:
        group_rows = self._parquet.metadata.row_group(group).num_rows
        if group != self._group or start < self._row:
            self._group, self._row, self._waiting = group, 0, []
            self._batches = self._parquet.iter_batches(
                rows, [group], list(self._file.fields), use_threads=self._file.location.is_local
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
            self._row += batch.num_rows
        if self._row == group_rows and (self._waiting or any(self._batches)):
            raise ValueError(f"row group {group} has more rows than its footer says")
        return pa.Table.from_batches(taken)

    def close(self) -> None:
        self._parquet.close(force=True)


@dataclass(kw_only=True)
class _ParquetPiece(Piece):
    file: _File
    group: int
    start: int
    rows: int
    first_row: int
    is_last: bool

    def fetch(self, cursors: Cursors) -> Fetched:
        file = self.file
        with _reporting(file.location):
            table = cursors.get(file, lambda: _Cursor(file)).read(self.group, self.start, self.rows)
        if self.is_last:
            cursors.release(file)
        if file.range_index:
            name, start, step = file.range_index
            table = table.append_column(name, _arrow_range(start + step * self.first_row, step, self.rows))

        def place(column: str, row: int) -> str:
            return f"{file.location}, row {self.first_row + row:,}"

        return Deferred(lambda spellings: arrow_chunk(table, self.rows, spellings, place))


def _arrow_range(start: int, step: int, rows: int) -> pa.ChunkedArray:
    return pa.chunked_array([to_arrow(start + step * np.arange(rows))])


def _named_range(schema: pa.Schema, rows: int) -> tuple[str, int, int] | None:
    """Metadata outlives filtering and partitioning, so a range counts only if it still fits the rows."""
    with suppress(ValueError, TypeError, LookupError, OverflowError):  # No metadata, or not pandas' own.
        (index,) = schema.pandas_metadata["index_columns"]
        if index["name"] is not None and len(range(index["start"], index["stop"], index["step"])) == rows:
            return str(index["name"]), index["start"], index["step"]
    return None


class ParquetFile(Source):
    def __init__(self, entry: Entry, name: str, options: SourceOptions) -> None:
        self._location, self.label, self.size_bytes = entry.location, str(entry.location), entry.size_bytes
        self.detected = [{"path": self.label, "format": "parquet"}]
        self._layouts: dict[tuple[str, ...], list[tuple[int, float]]] = {}
        with _reporting(self._location):
            with _opened(self._location) as parquet:
                schema, rows = parquet.schema_arrow, parquet.metadata.num_rows
                legacy = [column.path for column in parquet.schema if column.physical_type == "INT96"]
            self._int96_unit = _int96_unit(self._location, legacy) if legacy else "ns"
            if self._int96_unit == "us":
                with _opened(self._location, "us") as parquet:
                    schema = parquet.schema_arrow
            self.findings, self._fields = describe_schema(schema)
            self._read_pandas_index(schema, rows)
        if not self._int96_unit:
            refusal = Finding(refusal="its INT96 timestamps do not fit 64 bits in any one unit")
            fields = {path.partition(".")[0] for path in legacy} | set(legacy)
            self.findings |= {leaf: refusal for leaf, field in self._fields.items() if field in fields}

    def _read_pandas_index(self, schema: pa.Schema, rows: int) -> None:
        self._range_index = None
        self.ids = []
        if (index := _named_range(schema, rows)) and index[0] not in self.findings:
            self._range_index = index
            self.findings |= describe_schema(pa.schema([(index[0], pa.int64())]))[0]
        for name in list(filter(_UNNAMED_INDEX.fullmatch, self.findings)):
            feature = self.findings[name].feature
            if feature and feature.is_integer and not feature.time:
                del self.findings[name]
                self.notes = ["Left out the row numbers that pandas saved as an unnamed index."]
            else:
                self.ids.append(name)

    def _layout(self, fields: tuple[str, ...]) -> list[tuple[int, float]]:
        """Each row group's rows, and the bytes that a row of `fields` takes once decoded."""
        if fields not in self._layouts:
            with _reporting(self._location), _opened(self._location, columns=len(fields)) as parquet:
                wanted = set(fields)
                leaves = {i: c for i, c in enumerate(parquet.schema) if not wanted.isdisjoint(_prefixes(c.path))}
                self._layouts[fields] = [_measure(parquet, group, leaves) for group in range(parquet.num_row_groups)]
        return self._layouts[fields]

    def pieces(self, request: Request) -> Iterator[Piece]:
        fields = tuple(dict.fromkeys(field for leaf, field in self._fields.items() if leaf in request.columns))
        fields = fields or tuple(self._fields.values())[:1]
        file = _File(self._location, self._int96_unit or "ns", fields, self._range_index)
        layout = self._layout(fields)
        total_rows, first_row = sum(rows for rows, _ in layout), 0
        for group, (rows, row_bytes) in enumerate(layout):
            for start, stop, weight in request.cut(rows, row_bytes):
                yield _ParquetPiece(
                    file=file,
                    group=group,
                    start=start,
                    rows=stop - start,
                    first_row=first_row + start,
                    is_last=first_row + stop == total_rows,
                    weight=weight,
                    source_bytes=self.size_bytes * (stop - start) / total_rows,
                    follows=start > 0,
                )
            first_row += rows


def _prefixes(path: str) -> Iterator[str]:
    """The names that a leaf's field could have, since a name may hold dots too."""
    return accumulate(path.split("."), "{}.{}".format)


def _measure(parquet: pq.ParquetFile, number: int, leaves: dict[int, Any]) -> tuple[int, float]:
    group = parquet.metadata.row_group(number)
    widths = {i: _VALUE_BYTES.get(leaf.physical_type, 8) for i, leaf in leaves.items()}
    text = {i for i, leaf in leaves.items() if leaf.physical_type.endswith("BYTE_ARRAY")}
    lists = {i for i, leaf in leaves.items() if leaf.max_repetition_level} - text
    row_bytes: float = sum(width for i, width in widths.items() if i not in text and i not in lists)
    # The footer has the encoded size, which says little of text that a dictionary repeats.
    for varying, rows in ((text, _PROBE_ROWS if group.num_rows > _PROBE_ROWS else 1), (lists, 1)):
        if varying and group.num_rows:
            # Reading comes first: it reports a column's damaged metadata, whereas asking for that aborts Python.
            probed = _probe(parquet, number, [leaves[i].path for i in sorted(varying)], rows)
            chunks = ((group.column(i), widths[i]) for i in varying)
            size_bytes = sum(max(chunk.total_uncompressed_size, chunk.num_values * width) for chunk, width in chunks)
            row_bytes += max(size_bytes / group.num_rows, probed if rows > 1 else 0)
    return group.num_rows, row_bytes


def _probe(parquet: pq.ParquetFile, group: int, paths: list[str], rows: int) -> float:
    """The decoded size of a row, going by the first rows."""
    batch = next(parquet.iter_batches(rows, [group], paths, use_threads=False), None)
    if batch is None or not batch.num_rows:
        return 0
    decoded = (c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns)
    return sum(column.nbytes for column in decoded) / batch.num_rows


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
