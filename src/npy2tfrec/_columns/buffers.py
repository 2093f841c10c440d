"""Bytes as NumPy and Arrow arrays, without copies.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, which costs a second; going through buffers does not.
"""

import math
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from .._integers import arange, int64s

BYTES = pa.large_binary()
TEXT = pa.large_string()


def allocate(shape: tuple[int, ...], dtype: Any = np.uint8) -> np.ndarray:
    """An uninitialised array from Arrow's pool: its pages are reused, and TensorFlow takes it without a copy."""
    size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if not size_bytes:
        return np.empty(shape, dtype)
    return np.frombuffer(pa.allocate_buffer(size_bytes), dtype).reshape(shape)


class BufferPool:
    """Hands out the memory of arrays that have died. Arrow's pool gives large ones back to the system too soon."""

    def __init__(self, spares: int) -> None:
        self._spares: deque[pa.Buffer] = deque(maxlen=spares)

    def allocate(self, size_bytes: int) -> np.ndarray:
        try:
            buffer = self._spares.pop()
        except IndexError:
            buffer = None
        if buffer is None or not size_bytes <= buffer.size <= 2 * size_bytes:
            buffer = pa.allocate_buffer(size_bytes + size_bytes // 32 + 1)
        array = np.frombuffer(buffer, np.uint8)
        weakref.finalize(array, self._spares.append, buffer)  # Every view keeps `array` alive.
        return array[:size_bytes]

    def clear(self) -> None:
        self._spares.clear()


def as_bytes(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """arange(start, start + length) for each pair, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + arange(offsets[-1])


def bitmap_of(flags: np.ndarray | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def _flags(bitmap: pa.Buffer, offset: int, count: int) -> np.ndarray:
    packed = np.frombuffer(bitmap, np.uint8)[offset // 8 : (offset + count + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[offset % 8 : offset % 8 + count].view(bool)


def valid_of(array: pa.Array) -> np.ndarray | None:
    """Which items are not null; None if all are."""
    if not array.null_count:
        return None
    bitmap = array.buffers()[0]
    return np.zeros(len(array), bool) if bitmap is None else _flags(bitmap, array.offset, len(array))


def to_numpy(array: pa.Array, dtype: Any) -> np.ndarray:
    """The values of a fixed-width array. What lies under a null is undefined."""
    if not len(array):
        return np.empty(0, dtype)
    if dtype is bool or dtype == "bool":
        return _flags(array.buffers()[1], array.offset, len(array))
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_arrow(values: np.ndarray) -> pa.Array:
    data = bitmap_of(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    # By its size, since Arrow does not know `longdouble` even where it is a float64, as on Windows.
    return pa.Array.from_buffers(pa.from_numpy_dtype(np.dtype(values.dtype.str)), len(values), [None, data])


def make_strings(
    data: Any, offsets: np.ndarray, valid: np.ndarray | None = None, kind: pa.DataType = BYTES
) -> pa.Array:
    buffers = [bitmap_of(valid), pa.py_buffer(int64s(offsets)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def strings_from(items: Iterable[bytes], kind: pa.DataType = BYTES) -> pa.Array:
    items = list(items)
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    return make_strings(b"".join(items), offsets_of(lengths), kind=kind)


def string_parts(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a large string or binary array, and offsets into them that start at 0."""
    _, offsets_buffer, data = strings.buffers()
    if not len(strings):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    offsets = np.frombuffer(offsets_buffer, np.int64, strings.offset + len(strings) + 1)[strings.offset :]
    content = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return content, offsets - offsets[0] if offsets[0] else offsets


def gather(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> pa.Array:
    """Copy many ranges of `data`, in any order, into one binary array."""
    bounds = np.zeros(2 * len(starts) + 2, np.int64)
    bounds[1:-1:2] = starts
    bounds[2:-1:2] = starts + lengths
    if len(starts) and (bounds.min() < 0 or bounds.max() > len(data) or lengths.min() < 0):
        raise IndexError("a value lies outside its block")
    # Every second item of this array is a wanted range. The items between them may run backwards, and are
    # never read. Arrow reserves its output by the mean item length, which the last bound sets.
    bounds[-1] = min(len(data), 2 * int(lengths.sum(dtype=np.int64)) + len(starts))
    return make_strings(data, bounds).take(to_arrow(arange(1, 2 * len(starts), 2)))
