"""Some whole rows of a CSV file, as a part that any thread can read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ...._columns.batch import Batch
from ...._columns.buffers import to_numpy, valid_of
from ...._columns.evidence import InferredType, TypeMismatch
from ...._errors import SourceError, quoted
from ...._format.schema import Feature
from ...base import Columns, Cursors, Part, ReadAs
from . import numbers
from .arrow_reader import DTYPES
from .inference import PLAIN_TEXT, CellEvidence
from .notes import CellSummary
from .parsed import Formats, Parsed
from .table import Table


@dataclass(kw_only=True)
class CsvPart(Part):
    table: Table
    #: The columns whose type is fixed.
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
        data = cursors.get(self.table, self.table.open).read(self.offset, self.size_bytes)
        if self.is_last:
            cursors.release(self.table)
        if len(data) < self.size_bytes:
            raise SourceError(f"{self.table.location} was cut short while it was being read.")
        return replace(self, data=data)

    def _formats(self, columns: Columns) -> Formats:
        """The cell format in which this file has each column that is wanted."""

        def cell_format(hints: ReadAs) -> str | None:
            own = hints.format[self.table.family] if hints.format else None
            narrow = f"{hints.target.dtype}:dot" if hints.target and own == "int:dot" else None
            return narrow if narrow in numbers.NARROW else own

        return {name: cell_format(columns[name]) for name in self.table.names if name in columns}

    def parsed(self, formats: Formats) -> Parsed:
        assert self.data is not None
        return Parsed(self.table, self.data, self.first_line, self.overrides, formats)

    def read(self, columns: Columns) -> Batch:
        formats = self._formats(columns)
        parsed = self.parsed(formats)
        arrays = parsed.lists()
        for name, cell_format in formats.items():
            if name in arrays:
                continue
            if (array := parsed.numbers.get(name)) is None:
                wide_format = "int:dot" if cell_format in numbers.NARROW else cell_format
                array = parsed.cells[name].read(wide_format or PLAIN_TEXT)
            if isinstance(array, int):
                value = quoted(parsed.cells[name].strings[array].as_py())
                raise TypeMismatch(
                    f"{parsed.place(name, array)}, column {quoted(name)}: {value} is unlike the cells before it."
                )
            arrays[name] = numbers.nearest(array, self.overrides.get(name))
        return parsed.batch(arrays, {})

    def infer(self, columns: Columns) -> Batch:
        formats, family = self._formats(columns), self.table.family
        parsed, types = self.parsed(formats), {}
        for name, cell_format in formats.items():
            if name in self.table.arrays:
                continue
            if (array := parsed.numbers.get(name)) is None:
                types[name] = parsed.cells[name].infer(family)
                continue
            assert cell_format
            values, valid = to_numpy(array, DTYPES[cell_format]), valid_of(array)
            values = values if valid is None else values[valid]
            fits = frozenset(numbers.implied(cell_format, values, self.overrides.get(name))) if len(values) else None
            # Arrow has kept no text, so a note shows a value written back.
            fractions = values[np.modf(values)[0] != 0][:1].tolist() if cell_format == "float:comma" else []
            marked = {(family, ":comma"): str(fractions[0]).replace(".", ",")} if fractions else {}
            evidence = CellEvidence(self.table.cell_options, {family: fits}, CellSummary(len(values), marked=marked))
            types[name] = InferredType(has_gaps=valid is not None, evidence=evidence)
        return parsed.batch(parsed.lists(), types)
