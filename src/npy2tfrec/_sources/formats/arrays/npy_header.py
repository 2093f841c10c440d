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

from ...._errors import SourceError
from ...._wording import option

_MAGIC = b"\x93NUMPY"
# After the magic come a byte each for the major and the minor version, the length of the text, and the text.
_VERSION_OFFSET = 6
_LENGTH_OFFSET = 8
_TEXT_OFFSET_OF_VERSION = {1: 10, 2: 12, 3: 12}
_SHORTEST_FILE_BYTES = 12
_MAX_HEADER_BYTES = 4 << 20
#: Most headers are shorter than this, and so take one read.
_FIRST_READ_BYTES = 256
_AXIS_LIMIT = 2**62
# Python 2 wrote long integers as 3L. The first alternative passes over a quoted name such as 'engine (2L)'.
_STRING_OR_LONG_INTEGER = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(\d+)L""")
#: What Python's parser and NumPy raise for text that is no header.
_PARSING_ERRORS = (ValueError, TypeError, SyntaxError, LookupError, OverflowError, RecursionError, MemoryError)
_WHOLE_COPY_HINT = "Get a whole copy of the file."


@dataclass(frozen=True)
class NpyHeader:
    """What an NPY file says of its array, and where the values start."""

    dtype: np.dtype
    shape: tuple[int, ...]
    #: This is false for a vector and for an empty array, whose bytes are the same in either order.
    fortran_order: bool
    data_offset: int

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize


def read_header(label: str, size_bytes: int, read: Callable[[int, int], np.ndarray]) -> NpyHeader:
    """Return a file's header, and check that the file is as long as that says.

    `read` takes an offset and a size. It is asked for consecutive bytes, from the start of the file.
    """
    head = read(0, _FIRST_READ_BYTES).tobytes()
    version = _checked_version(label, head)
    text_offset = _TEXT_OFFSET_OF_VERSION[version]
    data_offset = text_offset + int.from_bytes(head[_LENGTH_OFFSET:text_offset], "little")
    if data_offset > size_bytes:
        raise SourceError(f"{label} is cut short inside its header.", _WHOLE_COPY_HINT)
    if data_offset > _MAX_HEADER_BYTES:
        raise SourceError(f"{label} has a header beyond the limit of 4 MiB.", _WHOLE_COPY_HINT)

    if data_offset > len(head):
        head += read(len(head), data_offset - len(head)).tobytes()
    try:
        header = _parse(head[text_offset:data_offset], version, data_offset)
    except _PARSING_ERRORS:
        raise SourceError(f"{label} has a damaged NPY header.", _WHOLE_COPY_HINT) from None
    if not header.dtype.hasobject:  # Objects are pickled, so their shape does not tell their size.
        _check_data_size(label, header, size_bytes - data_offset)
    return header


def _checked_version(label: str, head: bytes) -> int:
    """Return the major version that a file's first bytes give. Refuse a file that is not NPY, or is too new."""
    if not head.startswith(_MAGIC) or len(head) < _SHORTEST_FILE_BYTES:
        problem = "is not an NPY file: it does not start as one" if head else "is empty"
        raise SourceError(f"{label} {problem}.", f"Write it with np.save, or name its format with {option('format')}.")
    version = head[_VERSION_OFFSET]
    if version not in _TEXT_OFFSET_OF_VERSION:
        raise SourceError(f"{label} has NPY format version {version}; versions 1 to 3 are supported.")
    return version


def _check_data_size(label: str, header: NpyHeader, data_bytes: int) -> None:
    if data_bytes == header.data_bytes:
        return
    sizes = f"the shape {header.shape} takes {header.data_bytes:,} bytes, and it has {data_bytes:,}"
    if data_bytes < header.data_bytes:
        raise SourceError(f"{label} is cut short: {sizes}.", _WHOLE_COPY_HINT)
    raise SourceError(
        f"{label} has more data than one array: {sizes}.",
        "If several arrays were saved into it, save each to a file of its own.",
    )


@lru_cache(maxsize=64)  # Where each row is a file, most of them have the same header.
def _parse(text: bytes, version: int, data_offset: int) -> NpyHeader:
    """Parse the text of a header, which is a Python dict."""
    literal = text.decode("utf-8" if version == 3 else "latin-1")
    literal = _STRING_OR_LONG_INTEGER.sub(r"\1\2", literal)
    fields = ast.literal_eval(literal.strip())
    dtype = np.lib.format.descr_to_dtype(fields["descr"])
    shape = fields["shape"]
    fortran_order = fields["fortran_order"]
    if not _is_shape(shape) or type(fortran_order) is not bool or dtype.subdtype or not dtype.itemsize:
        raise ValueError("impossible header")
    order_matters = len(shape) > 1 and 0 not in shape
    return NpyHeader(dtype, shape, fortran_order and order_matters, data_offset)


def _is_shape(value: object) -> bool:
    return type(value) is tuple and all(type(size) is int and 0 <= size < _AXIS_LIMIT for size in value)
