"""Files of bare values, as `array.tofile` writes them. `raw=` gives the dtype and the shape of a row."""

import math

import numpy as np

from ...._errors import SourceError, UsageError
from ...._options.convert import Options
from ...._options.values import raw_types
from ...._storage import Entry, Location
from ...._wording import named_sources, option, quoted
from ...arrays.array_source import ArraySource
from ...source import Piece
from ..tfrecord.raw import raw_type_of
from .npy import as_rows, byte_range
from .npy_header import NpyHeader


class RawFile(ArraySource):
    """One file of little-endian values in C order, with no header."""

    format = "raw"

    def __init__(self, entry: Entry, name: str, options: Options) -> None:
        self._location = entry.location
        dtype, row_shape = row_type(entry.location, name, options)
        row_bytes = math.prod(row_shape) * dtype.itemsize
        if not row_bytes or entry.size_bytes % row_bytes:
            raise SourceError(
                f"{entry.location} has {entry.size_bytes:,} bytes, which is no whole number of rows of {row_bytes:,}.",
                f"Check the type and the shape in {option('raw')}, and that the file is whole and has no header.",
            )
        shape = (entry.size_bytes // row_bytes, *row_shape)
        self._header = NpyHeader(dtype, shape, fortran_order=False, data_offset=0)
        super().__init__(name, str(entry.location), dtype, shape)

    def values(self, piece: Piece) -> np.ndarray:
        with self._location.reader() as reader:
            return as_rows(reader.view(*byte_range(self._header, piece)), self._header, piece)


def row_type(file: Location, name: str, options: Options) -> tuple[np.dtype, tuple[int, ...]]:
    """Return the dtype and the shape that `raw=` gives the rows of the source `name`."""
    types = raw_types(options.raw)
    raw_type = raw_type_of(types, name)
    if raw_type is None:
        raise UsageError(
            f"{option('raw')} gives no type to {quoted(name)}, the feature of {file}.",
            f"Name the source as in {named_sources({next(iter(types), 'x'): file})}, "
            f"or use {option('raw', f'{name}=DTYPE')}.",
        )
    shape = raw_type.shape or ()
    if raw_type.dtype not in np.sctypeDict or None in shape:
        raise UsageError(
            f"{option('raw')}: the rows of {file} need a NumPy dtype and a fixed shape.",
            f"Give the shape of one row, as in {option('raw', f'{name}=float32:28,28')}.",
        )
    return np.dtype(raw_type.dtype).newbyteorder("<"), tuple(size or 0 for size in shape)
