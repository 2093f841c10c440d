"""TFRecord framing: length, checksum of the length, payload, checksum of the payload."""

import struct
from dataclasses import dataclass
from functools import cache
from itertools import starmap

import numpy as np
from fastcrc.crc32 import iscsi as crc32c

from .buffers import at_every_byte, gather, offsets_of, string_parts

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES
# From this size on, a view of each payload is cheaper than a copy of it.
_VIEW_FROM_BYTES = 2048

__all__ = ["FOOTER_BYTES", "FRAME_BYTES", "HEADER_BYTES", "Records", "crc32c", "record_starts", "seal"]


@dataclass(frozen=True)
class Records:
    """Framed records, end to end."""

    data: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, rows: np.ndarray) -> "Records":
        starts = self.offsets[rows]
        return Records(*string_parts(gather(self.data, starts, self.offsets[rows + 1] - starts)))

    def slice(self, start: int, stop: int) -> "Records":
        offsets = self.offsets[start : stop + 1]
        return Records(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    @staticmethod
    def join(many: "list[Records]") -> "Records":
        if len(many) == 1:
            return many[0]
        sizes = np.concatenate([records.sizes for records in many])
        return Records(np.concatenate([records.data for records in many]), offsets_of(sizes))


def masked(crcs: np.ndarray) -> np.ndarray:
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)


@cache
def _length_tables() -> tuple[int, np.ndarray]:
    zero = crc32c(bytes(8))
    changes = [[crc32c(struct.pack("<Q", byte << 8 * place)) ^ zero for byte in range(256)] for place in range(4)]
    return zero, np.array(changes, np.uint32)


def length_checksums(lengths: np.ndarray) -> np.ndarray:
    """A CRC is linear, so that of a length is the XOR of what each of its bytes adds."""
    zero, changes = _length_tables()
    crcs = np.full(len(lengths), zero, np.uint32)
    for place, table in enumerate(changes):
        crcs ^= table[(lengths >> 8 * place) & 0xFF]
    return masked(crcs)


def seal(records: Records, one_size: bool) -> None:
    """Write the checksum of each payload. This is the only step that costs a call for every row."""
    data, offsets = records.data, records.offsets
    starts, ends = offsets[:-1] + HEADER_BYTES, offsets[1:] - FOOTER_BYTES
    if len(data) >= _VIEW_FROM_BYTES * len(records):
        crcs = map(crc32c, map(data.data.__getitem__, map(slice, starts.tolist(), ends.tolist())))
    elif one_size:
        layout = f"{HEADER_BYTES}x{ends[0] - starts[0]}s{FOOTER_BYTES}x"
        crcs = starmap(crc32c, struct.iter_unpack(layout, data.data))  # type: ignore[assignment]
    else:
        crcs = map(crc32c, map(data.tobytes().__getitem__, map(slice, starts.tolist(), ends.tolist())))
    at_every_byte(data, "<u4")[ends] = masked(np.fromiter(crcs, np.uint32, len(records)))


def record_starts(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where each record of some blocks starts. Raises ValueError unless the records fill their blocks exactly.

    The blocks are walked side by side, so the loop is as long as one block's rows.
    """
    lengths = at_every_byte(data, "<u4")
    by_rows = np.argsort(-rows, kind="stable")
    position, slot = starts[by_rows], offsets_of(rows)[by_rows]
    found = np.empty(int(rows.sum()), np.int64)
    still_walking = np.searchsorted(-rows[by_rows], -np.arange(rows.max()), side="left")
    try:
        for step, count in enumerate(still_walking.tolist()):
            here = position[:count]
            found[slot[:count] + step] = here
            here += lengths[here]
            here += FRAME_BYTES
    except IndexError:
        raise ValueError("a record runs past its block") from None
    if not np.array_equal(position, (starts + sizes)[by_rows]):
        raise ValueError("the records do not fill their block")
    return found
