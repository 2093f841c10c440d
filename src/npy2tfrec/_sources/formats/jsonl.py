"""JSON Lines. Any row may bring a new key, so a file is read once for its schema before it is converted."""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from ..._columns.batch import Batch
from ..._columns.evidence import InferredType, Types
from ..._columns.from_arrow import infer_schema
from ..._errors import SourceError
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..._threads import ordered_map, usable_cores
from ..arrays.python_values import FAILURES, arrow_array
from ..combine.concat import appended_types, without_empty_parents
from ..scan import Scan, WantedColumns, check_width, fields_of
from ..source import Cursor, Piece, Request, Source
from ..text import check_utf8, detect_encoding, line_blocks, open_text

# Arrow rounds such an integer to a float without a word, if it is past 64 bits or beside fractions.
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,\]}]")
# Older versions of Arrow take such a line for a row of gaps.
_NULL_LINE = re.compile(rb"\n[ \t]*null")


@dataclass(kw_only=True)
class _Lines:
    """Whole lines of a file, with the schema that they alone have."""

    location: Location
    offset: int
    size_bytes: int
    first_line: int
    source_bytes: int
    follows: bool
    data: bytes = field(default=b"", repr=False)
    rows: int = 0
    schema: pa.Schema = None
    #: Whether Arrow cannot read it, or would round an integer. Python's parser is far slower, but says why.
    by_line: bool = False

    def _numbered(self) -> list[tuple[int, bytes]]:
        return [(number, line) for number, line in enumerate(self.data.split(b"\n"), self.first_line) if line.strip()]

    def read(self, columns: WantedColumns) -> Batch:
        wanted = [self.schema.field(name) for name in fields_of(columns, self.schema.names)]
        if self.by_line:
            rows = self._rows()
            table = pa.table({one.name: pa.array([row.get(one.name) for row in rows], one.type) for one in wanted})
        else:
            table = _parse(self.data, pa.schema(wanted)) if wanted else pa.table({})
        return replace(Batch.from_arrow(table, self._locate), rows=self.rows)

    def _locate(self, column: str, row: int) -> str:
        return f"{self.location}, line {self._numbered()[: row + 1][-1][0]:,}"

    def surveyed(self) -> tuple["_Lines", Types]:
        """With its schema and its number of rows, and without its bytes; and the types of its columns."""
        refusals: dict[str, InferredType] = {}
        with suppress(pa.ArrowException):
            table = _parse(self.data, None)
            table.validate(full=True)
            self.schema, self.rows = pa.schema(map(_dates_as_text, table.schema)), len(table)
        is_rounded = "double" in str(self.schema) and _LONG_INTEGER.search(self.data)
        if self.schema is None or is_rounded or _NULL_LINE.search(b"\n" + self.data):
            self.schema, refusals = self._schema_by_line()
        check_width(self.location, len(self.schema))
        self.data = b""
        return self, infer_schema(self.schema) | refusals

    def _schema_by_line(self) -> tuple[pa.Schema, dict[str, InferredType]]:
        rows, fields, refusals = self._rows(), [], {}
        for key in dict.fromkeys(key for row in rows for key in row):
            values = [row.get(key) for row in rows]
            if isinstance(found := _type_or_error(values), pa.DataType):
                fields.append(pa.field(key, found))
                continue
            row = bisect_left(range(len(rows)), True, key=partial(_fails_by, values))
            refusals[key] = InferredType(
                refusal=f"no one type holds its values up to {self._locate(key, row)} ({found})"
            )
        self.rows, self.by_line = len(rows), True
        return pa.schema(fields), refusals

    def _rows(self) -> list[dict[str, Any]]:
        return [dict(_flat(self._object(*line))) for line in self._numbered()]

    def _object(self, number: int, line: bytes) -> dict[str, Any]:
        hint = "Each line must hold one whole JSON object."
        check_utf8(line, self.location, number)
        try:
            row = json.loads(line.decode(), object_pairs_hook=_distinct, parse_float=_float_or_too_large)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", error)
            raise SourceError(f"{self.location}, line {number:,}: it is not JSON ({problem}).", hint) from None
        if not isinstance(row, dict):
            raise SourceError(f"{self.location}, line {number:,}: it is JSON, but not an object.", hint)
        return row


@dataclass(frozen=True)
class _TooLarge:
    """Stands for a number such as 1e400. It has no Arrow type, so its own column is refused and no other."""

    text: str


def _float_or_too_large(text: str) -> float | _TooLarge:
    number = float(text)
    return number if math.isfinite(number) else _TooLarge(text)


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _type_or_error(values: list[Any]) -> pa.DataType | Exception:
    try:
        return arrow_array(values).type
    except FAILURES as error:
        return ValueError("a number is too large for float64") if _TooLarge.__name__ in str(error) else error


def _fails_by(values: list[Any], row: int) -> bool:
    return isinstance(_type_or_error(values[: row + 1]), Exception)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("it has a key twice")
    return row


def _parse(data: bytes, schema: pa.Schema | None) -> pa.Table:
    return arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(schema, unexpected_field_behavior="infer" if schema is None else "ignore"),
    )


def _dates_as_text(field: pa.Field) -> pa.Field:
    """JSON has no dates, but Arrow takes some strings for them."""
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_dates_as_text, kind)))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_dates_as_text(kind.value_field)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(kind) else field


class JsonLinesFile(Source):
    """A file with a JSON object on each line. The blocks of lines in which it was surveyed are its pieces."""

    format = "jsonl"
    columns_vary = True

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self.label = str(entry.location)
        self.size_bytes = entry.size_bytes
        self._location = entry.location
        self._encoding = options.encoding or detect_encoding(entry.location)
        unread = (_Lines(location=entry.location, **block) for block in line_blocks(entry.location, self._encoding))
        self._blocks: list[_Lines] = []
        for block, types in ordered_map(_Lines.surveyed, unread, usable_cores()):
            self.types = appended_types(self.types, types, self.label) if self._blocks else types
            self._blocks.append(block)
        if not self._blocks:
            raise SourceError(f"{entry.location} has no rows.")
        self.types = without_empty_parents(self.types)

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        for block in self._blocks:
            yield Piece(
                source=self,
                key=block,
                rows=block.rows,
                record_bytes=block.size_bytes + block.rows * scan.row_overhead_bytes,
                source_bytes=block.source_bytes,
                follows=block.follows,
            )

    def open_cursor(self, spare_bytes: int) -> Cursor:
        return _LinesCursor(self._location, self._encoding)

    def read(self, request: Request) -> Batch:
        return replace(request.piece.key, data=request.piece.data).read(request.columns)


class _LinesCursor:
    """Reads the bytes of each block of lines, as UTF-8."""

    def __init__(self, location: Location, encoding: str) -> None:
        self._stream = open_text(location, encoding)

    def fetch(self, piece: Piece) -> bytes:
        return self._stream.read(piece.key.offset, piece.key.size_bytes).tobytes()

    def close(self) -> None:
        self._stream.close()
