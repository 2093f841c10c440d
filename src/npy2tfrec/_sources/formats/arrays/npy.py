"""NPY files. Each part reads only its own rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ...._errors import SourceError
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...base import Cursors, Part, Scan, Source
from ...memory.arrays import ArrayPart, array_ranges, array_types
from .fortran import Band, transposed
from .npy_header import Header, read_header


@dataclass(kw_only=True)
class NpyPart(ArrayPart):
    location: Location
    header: Header
    #: Its bytes, if they had to be fetched in order. In Fortran order they have a line for each element of a row.
    data: np.ndarray | None = field(default=None, repr=False)

    @property
    def is_last(self) -> bool:
        return self.start + self.rows == self.header.shape[0]

    @property
    def byte_range(self) -> tuple[int, int]:
        """Its offset and size, in C order."""
        return self.header.data_offset + self.start * self.header.row_bytes, self.rows * self.header.row_bytes

    def fetch(self, cursors: Cursors) -> Part:
        return self.from_band(cursors, self.location) if self.header.fortran_order else self

    def from_band(self, cursors: Cursors, location: Location) -> Part:
        key = (Band, self.label, self.name)
        data = cursors.get(key, lambda: Band(location, self.header)).columns(self.start, self.rows, cursors.spare_bytes)
        if self.is_last:
            cursors.release(key)
        return replace(self, data=data)

    def values(self) -> np.ndarray:
        header, data = self.header, self.data
        if data is None:
            with self.location.reader() as reader:
                data = reader.view(*self.byte_range)
        elif header.fortran_order:
            return transposed(header, data)
        if len(data) < self.rows * header.row_bytes:
            raise SourceError(f"{self.label} was cut short while it was being read.")
        return np.ndarray((self.rows, *header.shape[1:]), header.dtype, data.data if len(data) else b"")


class NpyFile(Source):
    format = "npy"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self.label, self.size_bytes, self._location, self._name = (
            str(entry.location),
            entry.size_bytes,
            entry.location,
            name,
        )
        with entry.location.reader() as reader:
            self.header = header = read_header(self.label, reader.size_bytes, reader.view)
        if not header.shape:
            raise SourceError(f"{self.label} holds a single value, not rows.", "Give it a first axis, the rows.")
        self.types, self.is_array = array_types(name, header.dtype, header.shape[1:]), not header.dtype.names

    def parts(self, scan: Scan) -> Iterator[Part]:
        for place in array_ranges(scan, self.header.shape[0], self.header.row_bytes):
            yield NpyPart(name=self._name, label=self.label, location=self._location, header=self.header, **place)
