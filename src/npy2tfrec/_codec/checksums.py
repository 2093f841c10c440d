"""CRC32C of many pieces of memory, with as few calls and as few releases of the GIL as it allows."""

import struct
from functools import cache

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from .buffers import at_every_byte

CRC_BYTES = 4
# From 16 KiB on, fastcrc releases the GIL. Getting it back takes longer than a block does.
_HELD_BYTES = (16 << 10) - 128
_HELD_UP_TO_BYTES = 256 << 10

__all__ = ["CRC_BYTES", "all_match", "continued", "crc32c", "length_checksums", "masked"]


def masked(crcs: np.ndarray) -> np.ndarray:
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)


@cache
def _length_tables() -> tuple[int, np.ndarray]:
    zero = crc32c(bytes(8))
    changes = [[crc32c(struct.pack("<Q", byte << 8 * place)) ^ zero for byte in range(256)] for place in range(4)]
    return zero, np.array(changes, np.uint32)


def length_checksums(lengths: np.ndarray) -> np.ndarray:
    """Masked, as in a record. A CRC is linear, so that of a length is the XOR of what each of its bytes adds."""
    zero, changes = _length_tables()
    crcs = np.full(len(lengths), zero, np.uint32)
    for place, table in enumerate(changes[: (int(lengths.max(initial=0)).bit_length() + 7) // 8]):
        crcs ^= table[(lengths >> 8 * place) & 0xFF]
    return masked(crcs)


def continued(data: memoryview, crc: int) -> int:
    """`crc32c`, for one block among many."""
    if len(data) > _HELD_UP_TO_BYTES:
        return crc32c(data, crc)
    for start in range(0, len(data), _HELD_BYTES):
        crc = crc32c(data[start : start + _HELD_BYTES], crc)
    return crc


def all_match(data: np.ndarray, starts: np.ndarray, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether each of the pieces that fill `data` takes a CRC from its `before` to its `after`.

    A CRC's state is XORed into the next four bytes. So if those are changed for a moment by the difference between
    the state that the last piece should leave and the one that this piece expects, one call checks all the pieces.
    """
    heads, differences = at_every_byte(data, "<u4"), after[:-1] ^ before[1:]
    heads[starts[1:]] ^= differences
    found = crc32c(data.data, int(before[0]))
    heads[starts[1:]] ^= differences
    return found == int(after[-1])
