"""TFRecord's framing. A record is its payload's length, a checksum of the length, the payload, and its checksum."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native as native
from .._columns.buffers import gather, offsets_of, string_parts
from .._integers import int64s
from .._native import address

#: The length and its checksum, which come before the payload, take this many bytes.
HEADER_BYTES = 12
#: A record is this much larger than its payload.
FRAME_BYTES = 16

# These are the reasons why `find_records` stops. INCOMPLETE is no fault: the data ended, or `most` were found.
INCOMPLETE = 0
BAD_LENGTH = 1
BAD_PAYLOAD = 2

_CRC_MASK_DELTA = 0xA282EAD8


def crc32c(data: Any, crc: int = 0) -> int:
    """Return the CRC32C of any contiguous buffer, continued from `crc`."""
    array = np.frombuffer(data, np.uint8)
    return native.crc32c(address(array), len(array), crc)


def masked_crc(data: bytes) -> int:
    """Return the checksum that a record stores, which is the CRC32C rotated and offset by a constant."""
    crc = crc32c(data)
    rotated = (crc >> 15) | (crc << 17)
    return (rotated + _CRC_MASK_DELTA) & 0xFFFFFFFF


def running_crcs(data: np.ndarray, bounds: np.ndarray, crc: int) -> np.ndarray:
    """Return the CRC of all data up to each of `bounds`, given the `crc` up to the first."""
    bounds = int64s(bounds)
    crcs = np.full(len(bounds), crc, np.uint32)
    # The results overlap the starting values by one place, so each span continues from the result before it.
    native.crc32c_spans(address(data), address(bounds), len(bounds) - 1, address(crcs), address(crcs[1:]))
    return crcs


def find_records(data: np.ndarray, most: int, check: bool) -> tuple[np.ndarray, int]:
    """Return the offsets of up to `most` whole records at the start of `data`, and the reason why there are no more.

    The last offset is where the last record ends. The checksums are verified only if `check` is true.
    """
    most = min(most, len(data) // FRAME_BYTES + 1)
    offsets = np.empty(most + 1, np.int64)
    stop_reason = np.empty(1, np.int64)
    count = native.find_records(address(data), len(data), check, address(offsets), most, address(stop_reason))
    return offsets[: count + 1], int(stop_reason[0])


@dataclass(frozen=True)
class Records:
    """Framed records that lie end to end."""

    data: np.ndarray
    #: Where each record starts in `data`, and where the last one ends.
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        """The size of each record in bytes, with its frame."""
        return np.diff(self.offsets)

    def take(self, rows: np.ndarray) -> "Records":
        """Return a copy of the records with the given numbers, in that order."""
        starts = self.offsets[rows]
        sizes = self.offsets[rows + 1] - starts
        data, offsets = string_parts(gather(self.data, starts, sizes))
        return Records(data, offsets)

    def slice(self, start: int, stop: int) -> "Records":
        """Return a range of the records, without copying their bytes."""
        offsets = self.offsets[start : stop + 1]
        return Records(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    @staticmethod
    def join(many: "list[Records]") -> "Records":
        """Return the records of all of `many`, end to end."""
        if len(many) == 1:
            return many[0]
        data = np.concatenate([records.data for records in many])
        sizes = np.concatenate([records.sizes for records in many])
        return Records(data, offsets_of(sizes))
