"""Some whole rows of a CSV file, as a piece that any thread can read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ..._errors import SourceError, quoted
from ..._format.schema import Feature
from ..findings import Finding, Findings
from ..protocol import Chunk, Cursors, Fetched, Found, Misfit, Piece, Spellings
from . import numbers
from .arrow_reader import DTYPES
from .encoding import open_text
from .parsed import Parsed
from .table import Table

_scalar = lru_cache(maxsize=4096)(Feature)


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

    def _parsed(self, spellings: Spellings) -> Parsed:
        return Parsed(self.piece.table, self.data, self.piece.first_line, self.piece.pins, spellings)

    def read(self, spellings: Spellings) -> Chunk:
        parsed = self._parsed(spellings)
        columns = {}
        for name, spelling in spellings.items():
            assert spelling
            if name in parsed.numbers:
                columns[name] = Found(_scalar(name, DTYPES[spelling]), parsed.numbers[name])
                continue
            found = parsed.cells[name].read("int:dot" if spelling in numbers.NARROW else spelling)
            if isinstance(found, Found):
                columns[name] = found
            else:
                value = quoted(parsed.cells[name].strings[found].as_py())
                raise Misfit(
                    f"{parsed.place(name, found)}, column {quoted(name)}: {value} is unlike the cells before it."
                )
        return Chunk(parsed.rows, columns, parsed.place, parsed.remarks, parsed.rejects)

    def observe(self, spellings: Spellings) -> tuple[int, Findings]:
        parsed = self._parsed(spellings)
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
