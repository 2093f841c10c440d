"""The header of an NPY file, versions 1 to 3.

NumPy's own readers refuse long headers and garble the UTF-8 names of version 3.
"""

import ast
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...._errors import SourceError, option

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 4 << 20
_FIRST_READ_BYTES = 256


@dataclass(frozen=True)
class NpyHeader:
    dtype: np.dtype
    shape: tuple[int, ...]
    fortran_order: bool
    data_offset: int

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize


def read_header(label: str, size_bytes: int, read: Callable[[int, int], np.ndarray]) -> NpyHeader:
    """Also checks that the file is as long as the header says."""
    head = read(0, _FIRST_READ_BYTES).tobytes()
    if not head.startswith(MAGIC) or len(head) < 12:
        problem = "is empty" if not head else "is not an NPY file: it does not start as one"
        raise SourceError(f"{label} {problem}.", f"Write it with np.save, or name its format with {option('format')}.")
    if head[6] not in (1, 2, 3):
        raise SourceError(f"{label} has NPY format version {head[6]}; versions 1 to 3 are supported.")
    start = 10 if head[6] == 1 else 12
    end = start + int.from_bytes(head[8:start], "little")
    if end > min(MAX_HEADER_BYTES, size_bytes):
        problem = "is cut short inside its header" if end > size_bytes else "has a header beyond the limit of 4 MiB"
        raise SourceError(f"{label} {problem}.", "Get a whole copy of the file.")
    if end > len(head):
        head += read(len(head), end - len(head)).tobytes()
    try:
        header = _parse(head[start:end], head[6], end)
    except (ValueError, TypeError, SyntaxError, LookupError, OverflowError, RecursionError, MemoryError):
        raise SourceError(f"{label} has a damaged NPY header.", "Get a whole copy of the file.") from None
    spare_bytes = size_bytes - end - header.data_bytes
    if spare_bytes and not header.dtype.hasobject:
        what = f"the shape {header.shape} takes {header.data_bytes:,} bytes, and it has {size_bytes - end:,}"
        if spare_bytes < 0:
            raise SourceError(f"{label} is cut short: {what}.", "Get a whole copy of the file.")
        raise SourceError(
            f"{label} has more data than one array: {what}.",
            "If several arrays were saved into it, save each to a file of its own.",
        )
    return header


@lru_cache(maxsize=64)
def _parse(text: bytes, version: int, data_offset: int) -> NpyHeader:
    source = text.decode("utf-8" if version == 3 else "latin-1")
    # Python 2 wrote long integers as 3L. The first alternative passes over a quoted name such as 'engine (2L)'.
    source = re.sub(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(\d+)L""", r"\1\2", source)
    fields = ast.literal_eval(source.strip())
    dtype = np.lib.format.descr_to_dtype(fields["descr"])
    shape, fortran_order = fields["shape"], fields["fortran_order"]
    sound = type(shape) is tuple and all(type(size) is int and 0 <= size < 2**62 for size in shape)
    if not sound or type(fortran_order) is not bool or dtype.subdtype or not dtype.itemsize:
        raise ValueError("impossible header")
    return NpyHeader(dtype, shape, fortran_order and len(shape) > 1 and 0 not in shape, data_offset)
