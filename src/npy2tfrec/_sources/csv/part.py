"""Some whole rows of a CSV file, as a part that any thread can read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ..._arrow.batch import Batch
from ..._arrow.inference import InferredType, TypeMismatch
from ..._codec.buffers import bitmap_of, to_numpy, valid_of
from ..._errors import SourceError, quoted
from ..._format.schema import Feature
from ..base import Columns, Cursors, Part, ReadAs
from ..text import open_text
from . import numbers
from .arrow_reader import DTYPES
from .inference import CellEvidence
from .parsed import Formats, Parsed
from .table import Table


@dataclass(kw_only=True)
class CsvPart(Part):
    table: Table
    overrides: Mapping[str, Feature]
    offset: int
    size_bytes: int
    first_line: int
    is_last: bool
    #: Its bytes, where whoever cut the part still has them.
    data: np.ndarray | None = field(repr=False)

    def without_data(self) -> Part:
        return replace(self, data=None)

    def fetch(self, cursors: Cursors) -> Part:
        if self.data is not None:
            return self
        location = self.table.location
        data = cursors.get(self.table, lambda: open_text(location, self.table.encoding)).read(
            self.offset, self.size_bytes
        )
        if self.is_last:
            cursors.release(self.table)
        if len(data) < self.size_bytes:
            raise SourceError(f"{location} was cut short while it was being read.")
        return replace(self, data=data)

    def _formats(self, columns: Columns) -> Formats:
        def cell_format(hints: ReadAs) -> str | None:
            own = hints.format[self.table.family] if hints.format else None
            narrow = f"{hints.target.dtype}:dot" if hints.target and own == "int:dot" else None
            return narrow if narrow in numbers.NARROW else own

        return {name: cell_format(columns[name]) for name in self.table.names if name in columns}

    def _parsed(self, formats: Formats) -> Parsed:
        assert self.data is not None
        return Parsed(self.table, self.data, self.first_line, self.overrides, formats)

    def read(self, columns: Columns) -> Batch:
        formats = self._formats(columns)
        parsed, arrays = self._parsed(formats), {}
        for name, cell_format in formats.items():
            assert cell_format
            if (array := parsed.numbers.get(name)) is None:
                array = parsed.cells[name].read("int:dot" if cell_format in numbers.NARROW else cell_format)
            if isinstance(array, int):
                value = quoted(parsed.cells[name].strings[array].as_py())
                raise TypeMismatch(
                    f"{parsed.place(name, array)}, column {quoted(name)}: {value} is unlike the cells before it."
                )
            arrays[name] = _nearest(array, self.overrides[name]) if name in self.overrides else array
        return parsed.batch(arrays, {})

    def infer(self, columns: Columns) -> Batch:
        formats = self._formats(columns)
        parsed, types = self._parsed(formats), {}
        for name, cell_format in formats.items():
            if (array := parsed.numbers.get(name)) is None:
                types[name] = parsed.cells[name].infer(self.table.family)
                continue
            assert cell_format
            values, valid = to_numpy(array, DTYPES[cell_format]), valid_of(array)
            values = values if valid is None else values[valid]
            fits = frozenset(numbers.implied(cell_format, values, self.overrides.get(name))) if len(values) else None
            evidence = CellEvidence(self.table.cell_options, {self.table.family: fits}, len(values))
            types[name] = InferredType(has_gaps=valid is not None, evidence=evidence)
        return parsed.batch({}, types)


def _nearest(array: pa.Array, override: Feature) -> pa.Array:
    """Text has no type of its own to lose, so 0.1 may become the nearest float32. Overflow is left to be refused."""
    if override.cast or override.dtype not in ("float16", "float32") or array.type != pa.float64():
        return array
    values = to_numpy(array, np.float64)
    with np.errstate(all="ignore"):
        rounded = values.astype(override.dtype)
    kept = np.where(np.isfinite(rounded), rounded, values)
    return pa.Array.from_buffers(array.type, len(array), [bitmap_of(valid_of(array)), pa.py_buffer(kept)])
