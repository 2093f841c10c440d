"""Views of the same bytes as NumPy arrays and as Arrow arrays, without copies.

`pa.array`, `pa.scalar` and Arrow's `to_numpy` import pandas, which costs a second; going through buffers does not.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .._integers import arange, ceil_div, int64s

BYTES = pa.large_binary()
TEXT = pa.large_string()


def as_bytes(values: np.ndarray) -> np.ndarray:
    """Return an array's bytes as a flat array. They are copied only if they are not contiguous."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return where each item starts when items of these lengths lie end to end, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `arange(start, start + length)` for each start and length, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + arange(offsets[-1])


def numbers_where(masks: Sequence[tuple[int, np.ndarray]]) -> np.ndarray:
    """Return the positions that are true in some masks end to end, in 4 bytes each if those hold them.

    Each mask is its length, and its bools as `np.packbits` gives them.
    """
    length = sum(size for size, _ in masks)
    count = sum(int(np.count_nonzero(np.unpackbits(bits))) for _, bits in masks)
    numbers = np.empty(count, np.uint32 if length < 2**32 else np.int64)
    start = filled = 0
    for size, bits in masks:
        positions = np.flatnonzero(np.unpackbits(bits))
        numbers[filled : filled + len(positions)] = positions + start
        filled += len(positions)
        start += size
    return numbers


def bitmap_of(flags: np.ndarray | None) -> pa.Buffer | None:
    """Pack bools into an Arrow bitmap. None stays None, which to Arrow means that all items are valid."""
    if flags is None:
        return None
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _unpack_bits(bitmap: pa.Buffer, offset: int, count: int) -> np.ndarray:
    """Return `count` bits of an Arrow bitmap as bools, starting at the bit `offset`."""
    first_byte, first_bit = divmod(offset, 8)
    stop_byte = ceil_div(offset + count, 8)
    packed = np.frombuffer(bitmap, np.uint8)[first_byte:stop_byte]
    bits = np.unpackbits(packed, bitorder="little")
    return bits[first_bit : first_bit + count].view(bool)


def valid_of(array: pa.Array) -> np.ndarray | None:
    """Return a mask of the items that are not null, or None if no item is null."""
    if not array.null_count:
        return None
    bitmap = array.buffers()[0]
    if bitmap is None:  # An array of the null type has no bitmap.
        return np.zeros(len(array), bool)
    return _unpack_bits(bitmap, array.offset, len(array))


def to_numpy(array: pa.Array, dtype: Any) -> np.ndarray:
    """Return the values of a fixed-width Arrow array. The value in the place of a null is undefined."""
    if not len(array):
        return np.empty(0, dtype)
    data = array.buffers()[1]
    if dtype is bool or dtype == "bool":
        return _unpack_bits(data, array.offset, len(array))
    return np.frombuffer(data, dtype, count=array.offset + len(array))[array.offset :]


def to_arrow(values: np.ndarray) -> pa.Array:
    """Return a flat array of numbers or bools as an Arrow array without nulls."""
    data = bitmap_of(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    # The dtype is named by its size, since Arrow does not know `longdouble` even where it is a float64, as on Windows.
    arrow_type = pa.from_numpy_dtype(np.dtype(values.dtype.str))
    return pa.Array.from_buffers(arrow_type, len(values), [None, data])


def make_strings(
    data: Any, offsets: np.ndarray, valid: np.ndarray | None = None, kind: pa.DataType = BYTES
) -> pa.Array:
    """Return the spans of `data` between the offsets as an Arrow array, whose `kind` is BYTES or TEXT."""
    buffers = [bitmap_of(valid), pa.py_buffer(int64s(offsets)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def strings_from(items: Iterable[bytes], kind: pa.DataType = BYTES) -> pa.Array:
    """Return Python byte strings as an Arrow array, whose `kind` is BYTES or TEXT."""
    items = list(items)
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    return make_strings(b"".join(items), offsets_of(lengths), kind=kind)


def string_parts(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of a large string or binary array, and offsets into them that start at 0."""
    _, offsets_buffer, data_buffer = strings.buffers()
    if not len(strings):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    offsets = np.frombuffer(offsets_buffer, np.int64, count=strings.offset + len(strings) + 1)[strings.offset :]
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    if offsets[0]:
        offsets = offsets - offsets[0]
    return data, offsets


def gather(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> pa.Array:
    """Copy many ranges of `data`, in any order, into one binary array."""
    # Arrow's `take` does the copying, from an array in which every second item is a wanted range.
    # The items between those may run backwards, and are never read.
    bounds = np.zeros(2 * len(starts) + 2, np.int64)
    bounds[1:-1:2] = starts
    bounds[2:-1:2] = starts + lengths
    if len(starts) and (bounds.min() < 0 or bounds.max() > len(data) or lengths.min() < 0):
        raise IndexError("a value lies outside its block")
    # Arrow reserves its output by the mean length of an item, which the last bound sets.
    total_bytes = int(lengths.sum(dtype=np.int64))
    bounds[-1] = min(len(data), 2 * total_bytes + len(starts))
    wanted = arange(1, 2 * len(starts), 2)
    return make_strings(data, bounds).take(to_arrow(wanted))
