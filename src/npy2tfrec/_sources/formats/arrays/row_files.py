"""One NPY file for each row. Shapes and dtypes may differ between them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...._columns.batch import Batch, Remarks
from ...._errors import SourceError
from ...._storage import Entry, Location
from ...base import Columns, Part, Report, Scan, Source
from ...memory.arrays import array_batch, array_types
from .npy_header import read_header


@dataclass(kw_only=True)
class _RowFile(Part):
    location: Location
    name: str

    def read(self, columns: Columns) -> Batch:
        label = str(self.location)
        if not columns:
            return Batch({}, 1, lambda column, row: label)
        with self.location.reader() as reader:
            header = read_header(label, reader.size_bytes, reader.view)
            if header.dtype.hasobject or header.dtype.names:
                kind = "pickled Python objects" if header.dtype.hasobject else "a structured array"
                raise SourceError(f"{label} holds {kind}; a file for one row must hold a plain array.")
            data = np.empty(header.data_bytes, np.uint8)
            reader.read_into(header.data_offset, data)
        values = np.ndarray(header.shape, header.dtype, data.data, order="F" if header.fortran_order else "C")
        return array_batch(self.name, values[None], columns, lambda column, row: label)


class RowFiles(Source):
    format, is_array = "npy", True

    def __init__(self, pattern: str, entries: list[Entry], name: str) -> None:
        self.label, self._entries, self._name = pattern, entries, name
        self.size_bytes = sum(entry.size_bytes for entry in entries)
        with entries[0].location.reader() as reader:
            first = read_header(str(entries[0].location), reader.size_bytes, reader.view)
        self.types = {n: replace(t, fixed_shape=False) for n, t in array_types(name, first.dtype, first.shape).items()}

    def parts(self, scan: Scan) -> Iterator[Part]:
        for entry in self._entries:
            record_bytes = entry.size_bytes + scan.row_overhead_bytes
            yield _RowFile(
                location=entry.location,
                name=self._name,
                rows=1,
                record_bytes=record_bytes,
                source_bytes=entry.size_bytes,
            )

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        return Report([{"path": self.label, "format": self.format, "files": len(self._entries)}])
