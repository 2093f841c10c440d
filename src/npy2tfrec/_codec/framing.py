"""TFRecord framing: length, checksum of the length, payload, checksum of the payload."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native as native
from .._columns.buffers import gather, offsets_of, string_parts
from .._integers import int64s
from .._native import address

HEADER_BYTES = 12
FRAME_BYTES = 16
#: Why `find_records` stopped.
INCOMPLETE, BAD_LENGTH, BAD_PAYLOAD = range(3)


def crc32c(data: Any, crc: int = 0) -> int:
    """Of any contiguous buffer, continued from `crc`."""
    array = np.frombuffer(data, np.uint8)
    return native.crc32c(address(array), len(array), crc)


def masked_crc(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def span_crcs(data: np.ndarray, bounds: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The CRC of each span between `bounds`, each continued from its own item of `before`."""
    bounds, before, after = int64s(bounds), np.ascontiguousarray(before, np.uint32), np.empty(len(before), np.uint32)
    native.crc32c_spans(address(data), address(bounds), len(after), address(before), address(after))
    return after


def running_crcs(data: np.ndarray, bounds: np.ndarray, crc: int) -> np.ndarray:
    """The CRC up to each of `bounds`, given that up to the first."""
    bounds, crcs = int64s(bounds), np.full(len(bounds), crc, np.uint32)
    native.crc32c_spans(address(data), address(bounds), len(bounds) - 1, address(crcs), address(crcs[1:]))
    return crcs


def find_records(data: np.ndarray, most: int, check: bool) -> tuple[np.ndarray, int]:
    """The offsets of the whole records at the start of `data`, and why there are no more."""
    most = min(most, len(data) // FRAME_BYTES + 1)
    offsets, stop = np.empty(most + 1, np.int64), np.empty(1, np.int64)
    count = native.find_records(address(data), len(data), check, address(offsets), most, address(stop))
    return offsets[: count + 1], int(stop[0])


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
