"""Some whole rows of a CSV file, parsed as one block on one thread.

Arrow first gets the bytes as they are, with the types. Only if that fails, or might have hidden
something, are rows checked one against another and cells read as strings.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..._errors import SourceError, counted, flag, quoted
from ..._format.schema import Feature
from ..._records.buffers import TEXT, string_parts, strings_from, to_arrow, to_numpy, valid_of
from ..._records.columns import Column
from ..._storage import Location
from ..findings import Finding, Findings
from ..protocol import EMPTY_ROWS, Chunk, Cursors, Fetched, Found, Misfit, Piece, Spellings
from . import numbers
from .cells import CellOptions, Cells
from .encoding import open_text, to_utf8
from .looks import MISSING
from .rows import Dialect, Rows, find_quotes, find_rows, squeeze

SKIP_HINT = "or use --on-error skip to set such rows aside in rejects.jsonl."
#: The spellings that Arrow can read as numbers, and the dtype that it gives.
_DTYPES = {"int:dot": "int64", "uint:dot": "uint64", "float:dot": "float64", "float:comma": "float64", **numbers.NARROW}
_ARROW_TYPES = {spelling: pa.type_for_alias(dtype) for spelling, dtype in _DTYPES.items()}
_NUMPY_TYPES = {_ARROW_TYPES[spelling].id: dtype for spelling, dtype in _DTYPES.items()}
# Arrow converts a block column by column, which is quickest while the block is in the cache.
_BLOCK_BYTES = 1 << 20
_ROWS_PER_BLOCK = 256
_NULLS = sorted({form for token in MISSING for form in (token, token.upper(), token.title())})
_REJECTED_TEXT_BYTES = 1 << 16

_scalar = lru_cache(maxsize=4096)(Feature)


@dataclass(frozen=True)
class Table:
    """All that was detected of one file."""

    location: Location
    encoding: str
    #: What the header turned out to be in, unless it is ASCII.
    header_encoding: str | None
    dialect: Dialect
    names: tuple[str, ...]
    #: How many of the last fields a row may omit.
    spare: int
    cell_options: CellOptions
    skip_bad_rows: bool
    #: The mean size of the first rows.
    row_bytes: int


@dataclass(kw_only=True)
class CsvPiece(Piece):
    table: Table
    pins: Mapping[str, Feature]
    offset: int
    size_bytes: int
    first_line: int
    is_last: bool
    #: Its bytes, where whoever cut the piece still has them.
    data: np.ndarray | None = field(repr=False)

    @property
    def block_bytes(self) -> int:
        return max(_BLOCK_BYTES, _ROWS_PER_BLOCK * self.table.row_bytes)

    def forget_data(self) -> None:
        self.data = None

    def fetch(self, cursors: Cursors) -> Fetched:
        data, self.data = self.data, None
        if data is None:
            location = self.table.location
            stream = cursors.get(self.table, lambda: open_text(location, self.table.encoding))
            data = stream.read(self.offset, self.size_bytes)
            if self.is_last:
                cursors.release(self.table)
            if len(data) < self.size_bytes:
                raise SourceError(f"{location} was cut short while it was being read.")
        return _Bytes(self, data)


@dataclass
class _Bytes(Fetched):
    piece: CsvPiece
    data: np.ndarray

    def read(self, spellings: Spellings) -> Chunk:
        parsed = _Parsed(self.piece, self.data, spellings)
        columns = {}
        for name, spelling in spellings.items():
            assert spelling
            if name in parsed.numbers:
                columns[name] = Found(_scalar(name, _DTYPES[spelling]), parsed.numbers[name])
            elif isinstance(
                found := parsed.cells[name].read("int:dot" if spelling in numbers.NARROW else spelling), Found
            ):
                columns[name] = found
            else:
                value = quoted(parsed.cells[name].strings[found].as_py())
                raise Misfit(
                    f"{parsed.place(name, found)}, column {quoted(name)}: {value} is unlike the cells before it."
                )
        return Chunk(parsed.rows, columns, parsed.place, parsed.remarks, parsed.rejects)

    def observe(self, spellings: Spellings) -> tuple[int, Findings]:
        parsed = _Parsed(self.piece, self.data, spellings)
        findings = {}
        for name, spelling in spellings.items():
            if name not in parsed.numbers:
                findings[name] = parsed.cells[name].finding()
                continue
            column = parsed.numbers[name]
            values = column.values if column.valid is None else column.values[column.valid]
            fits = (
                frozenset(numbers.implied(spelling or "", values, self.piece.pins.get(name))) if len(values) else None
            )
            findings[name] = Finding(fits=fits, numbers=len(values), gaps=column.valid is not None)
        return parsed.rows, findings


class _Parsed:
    def __init__(self, piece: CsvPiece, data: np.ndarray, spellings: Spellings) -> None:
        self._piece, self._table = piece, piece.table
        self._label, dialect = str(piece.table.location), piece.table.dialect
        self.remarks = Counter[tuple[str, str]]()
        self.rejects: list[dict[str, Any]] = []
        self._original, encoding = to_utf8(data, self._table.encoding, self._label, piece.first_line)
        for seen in filter(None, (encoding, self._table.header_encoding)):
            self.remarks[self._label, seen] = 1
        self._data, self._quotes = self._original, find_quotes(self._original, dialect)
        if dialect.is_spaced:
            self._data = squeeze(self._data, dialect, self._quotes)
            self._quotes = find_quotes(self._data, dialect)
        #: The rows that were parsed, if they are not simply all.
        self._kept: np.ndarray | None = None
        pinned = [name for name in self._table.names if name in piece.pins and not piece.pins[name].is_text]
        # Which rows are skipped must not depend on which columns are read.
        wanted = dict.fromkeys(pinned if self._table.skip_bad_rows else ()) | dict(spellings)
        arrays = self._arrays(wanted or {self._table.names[0]: None})
        self.rows = len(next(iter(arrays.values())))
        self._take(arrays)
        faults = {name: self.cells[name].faults() for name in pinned if name in self.cells}
        if any(map(len, faults.values())):
            self._reject_cells(arrays, faults)

    def _take(self, arrays: dict[str, pa.Array]) -> None:
        self.numbers: dict[str, Column] = {}
        self.cells: dict[str, Cells] = {}
        for name, array in arrays.items():
            if array.type == TEXT:
                self.cells[name] = Cells(name, array, self._table.cell_options, self._piece.pins.get(name))
            else:
                values, valid = to_numpy(array, _NUMPY_TYPES[array.type.id]), valid_of(array)
                self.numbers[name] = Column(values if valid is None else np.where(valid, values, 0), valid=valid)

    @cached_property
    def _rows(self) -> Rows:
        return find_rows(self._data, self._table.dialect, self._quotes)

    def place(self, name: str, row: int) -> str:
        line = self._rows.lines[row if self._kept is None else self._kept[row]]
        return f"{self._label}, line {self._piece.first_line + line:,}"

    def _arrays(self, spellings: Spellings) -> dict[str, pa.Array]:
        typed = {name: s for name, s in spellings.items() if s in _DTYPES}
        decimal = "," if "float:comma" in typed.values() and self._table.dialect.delimiter != "," else "."
        typed = {name: s for name, s in typed.items() if s != ("float:dot" if decimal == "," else "float:comma")}
        if self._table.cell_options.null and (self._data == ord(" ")).any():
            typed = {}  # Arrow trims a number before reading it, but not before comparing it with a token.
        types = {name: _ARROW_TYPES.get(typed.get(name) or "", TEXT) for name in spellings}
        suspects = numbers.suspect_zeros(self._data, decimal) if typed else 0
        if suspects:  # All text is then read, to see whether the suspects are in it.
            types = dict.fromkeys(self._table.names, TEXT) | types
        data = self._data
        arrays = None if len(self._quotes.broken) else self._parse(data, types, decimal, self._piece.block_bytes)
        if arrays is None or self._may_have_empty_rows(arrays):
            data = self._sound_rows()
            if data is not self._data or arrays is None:
                arrays = self._parse(data, types, decimal)
                suspects = suspects and numbers.suspect_zeros(data, decimal)
        if arrays is None or not _trustworthy(arrays, suspects, decimal):
            arrays = self._parse(data, dict.fromkeys(spellings, TEXT), decimal)
        if arrays is None:
            raise SourceError(
                f"{self._label}, line {self._piece.first_line:,} or later: the quotes and delimiters do not form rows.",
                "Check --delimiter, or use --no-quoting if quotes are only text.",
            )
        return {name: arrays[name] for name in spellings}

    def _parse(
        self, data: np.ndarray, types: dict[str, pa.DataType], decimal: str, block_bytes: int = 0
    ) -> dict[str, pa.Array] | None:
        table = self._table
        if not len(data):
            return dict.fromkeys(types, strings_from([], TEXT))
        if not block_bytes or len(self._quotes.opens):  # Arrow drops the LF of a quoted CRLF that straddles two.
            block_bytes = len(data) + 1
        try:
            parsed = csv.read_csv(
                pa.BufferReader(pa.py_buffer(data)),
                csv.ReadOptions(use_threads=False, block_size=block_bytes, column_names=table.names),
                csv.ParseOptions(
                    delimiter=table.dialect.delimiter,
                    quote_char='"' if len(self._quotes.opens) else False,
                    newlines_in_values=len(self._quotes.opens) > 0,
                    ignore_empty_lines=False,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=[*_NULLS, *table.cell_options.null],
                    decimal_point=decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return dict(zip(types, parsed.combine_chunks().to_batches()[0].columns, strict=True))

    def _may_have_empty_rows(self, arrays: dict[str, pa.Array]) -> bool:
        if len(self._table.names) == 1:
            return False
        empty: Any = True
        for array in arrays.values():
            if array.type == TEXT:
                empty = empty & (np.diff(string_parts(pc.ascii_ltrim(array, " \t"))[1]) == 0)
            else:
                empty = (valid := valid_of(array)) is not None and empty & ~valid
            if not np.any(empty):
                return False
        return True

    def _sound_rows(self) -> np.ndarray:
        """The bytes without empty and malformed rows, and with omitted trailing delimiters."""
        rows, width = self._rows, len(self._table.names)
        blank = rows.blank & ((width > 1) | (rows.fields > 1))
        bad = ~blank & (rows.broken | (rows.fields > width) | (rows.fields < width - self._table.spare))
        for row in np.flatnonzero(bad).tolist():
            if rows.broken[row]:
                problem, fix = (
                    "a quote is not closed at the end of its field",
                    "use --no-quoting if quotes are only text",
                )
            else:
                problem = f"{counted(int(rows.fields[row]), 'field')} where the table has {width:,}"
                fix = "check --delimiter and --skip-rows"
            self._reject(row, problem, f"Mend the row, {fix}, {SKIP_HINT}")
        keep = ~(blank | bad)
        short = np.where(keep, width - rows.fields, 0)
        if keep.all() and not short.any():
            return self._data
        if blank.any():
            self.remarks[self._label, EMPTY_ROWS] = int(np.count_nonzero(blank))
        self._kept = np.flatnonzero(keep)
        data = np.insert(self._data, np.repeat(rows.ends, short), ord(self._table.dialect.delimiter))
        return data[np.repeat(keep, rows.stops - rows.starts + short)]

    def _reject(self, row: int, problem: str, hint: str, column: str | None = None) -> None:
        line = self._piece.first_line + int(self._rows.lines[row])
        where = "" if column is None else f", column {quoted(column)}"
        if not self._table.skip_bad_rows:
            raise SourceError(f"{self._label}, line {line:,}{where}: {problem}.", hint)
        rows = self._original_rows
        text = (
            self._original[rows.starts[row] : rows.ends[row]][:_REJECTED_TEXT_BYTES].tobytes().decode(errors="replace")
        )
        self.rejects.append(
            {"file": self._label, "line": line, "reason": f"{where[2:]}: {problem}".lstrip(": "), "text": text}
        )

    @cached_property
    def _original_rows(self) -> Rows:
        dialect = self._table.dialect
        return (
            self._rows
            if self._data is self._original
            else find_rows(self._original, dialect, find_quotes(self._original, dialect))
        )

    def _reject_cells(self, arrays: dict[str, pa.Array], faults: dict[str, np.ndarray]) -> None:
        kept = np.arange(self.rows) if self._kept is None else self._kept
        culprits = {row: name for name, rows in reversed(faults.items()) for row in rows.tolist()}
        for row, name in sorted(culprits.items()):
            value = arrays[name][row].as_py()
            hint = f"If it marks a missing value, use {flag('--null', value.strip()[:40])}, {SKIP_HINT}"
            self._reject(kept[row], f"{quoted(value)} cannot be read as {self._piece.pins[name].type_name}", hint, name)
        self.rejects.sort(key=lambda reject: reject["line"])
        others = np.delete(np.arange(self.rows), list(culprits))
        self._kept, self.rows = kept[others], len(others)
        self._take({name: array.take(to_arrow(others)) for name, array in arrays.items()})


def _trustworthy(arrays: dict[str, pa.Array], suspects: int, decimal: str) -> bool:
    """Whether Arrow cannot have dropped a leading zero, read hex, rounded an integer or overflowed."""
    for array in arrays.values():
        if array.type.id == pa.float64().id:
            values = np.abs(to_numpy(array, np.float64))
            if (values >= numbers.EXACT_IN_FLOAT).any():
                return False
        elif suspects and array.type == TEXT:
            nothing, newline = strings_from([b"", b"\n"], TEXT)
            suspects -= numbers.suspect_zeros(
                string_parts(pc.binary_join_element_wise(array, nothing, newline))[0], decimal
            )
    return suspects == 0
