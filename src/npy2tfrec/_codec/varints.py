"""Protobuf varints for whole arrays. We pad them to a fixed width, which every protobuf reader accepts."""

import numpy as np

LENGTH_WIDTH = 5
_CONTINUE = np.uint64(0x8080808080808080)
# Each step moves the upper half of every group of bits up, to open a gap after each seven.
_STEPS = [
    (np.uint64(shift), np.uint64(low), np.uint64(high))
    for shift, low, high in (
        (4, 0x000000000FFFFFFF, 0x00FFFFFFF0000000),
        (2, 0x00003FFF00003FFF, 0x0FFFC0000FFFC000),
        (1, 0x007F007F007F007F, 0x3F803F803F803F80),
    )
]


def width_for(largest: int) -> int:
    return max(1, (largest.bit_length() + 6) // 7)


def width_of(dtype: str) -> int:
    """The width that holds every value of an integer dtype. A negative number takes all ten bytes."""
    return {"bool": 1, "uint8": 2, "uint16": 3, "uint32": 5}.get(dtype, 10)


def shortest(value: int) -> bytes:
    width = width_for(value)
    return bytes((value >> 7 * i) & 0x7F | (0x80 if i < width - 1 else 0) for i in range(width))


def write(values: np.ndarray, out: np.ndarray) -> None:
    """Fill the last axis of the byte array `out` with each value."""
    width = out.shape[-1]
    if width <= LENGTH_WIDTH:
        numbers = values.astype(np.uint32)
        for place in range(width - 1):
            out[..., place] = numbers | 0x80
            numbers >>= 7
        out[..., -1] = numbers
        return
    numbers = values.astype(np.uint64)
    top = (numbers >> np.uint64(56)).astype(np.uint16)
    for shift, low, high in _STEPS:
        moved = numbers & high
        moved <<= shift
        numbers &= low
        numbers |= moved
    numbers |= _CONTINUE
    out[..., :8].view("<u8")[..., 0] = numbers
    out[..., 8:].view("<u2")[..., 0] = top | 0x80 | (top >> 7 << 8)


def read(encoded: np.ndarray) -> np.ndarray:
    """The inverse of `write`, as uint64."""
    width = encoded.shape[-1]
    if width <= LENGTH_WIDTH:
        numbers = encoded[..., -1].astype(np.uint64)
        for place in reversed(range(width - 1)):
            numbers <<= np.uint64(7)
            numbers |= encoded[..., place] & 0x7F
        return numbers
    numbers = encoded[..., :8].view("<u8")[..., 0] & ~_CONTINUE
    for shift, low, high in reversed(_STEPS):
        moved = numbers >> shift
        moved &= high
        numbers &= low
        numbers |= moved
    top = encoded[..., 8:].view("<u2")[..., 0]
    numbers |= ((top & 0x7F) | (top >> 8 << 7)).astype(np.uint64) << np.uint64(56)
    return numbers


def read_at(data: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lengths that start at `positions`, whatever their widths, and those widths."""
    byte = data[positions]
    values = (byte & 0x7F).astype(np.int64)
    more = byte >> 7
    widths = np.ones(len(positions), np.int64)
    for place in range(1, LENGTH_WIDTH):
        if not more.any():
            break
        widths += more
        byte = data[positions + place] * more
        values |= (byte & 0x7F).astype(np.int64) << 7 * place
        more = byte >> 7
    return values, widths
