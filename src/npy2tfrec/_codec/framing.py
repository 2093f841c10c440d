"""TFRecord framing: length, checksum of the length, payload, checksum of the payload."""

import io
import struct
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np

from .buffers import at_every_byte, gather, offsets_of, string_parts
from .checksums import CRC_BYTES, crc32c, masked

HEADER_BYTES = 12
FOOTER_BYTES = CRC_BYTES
FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES
# From this size on, a view of each payload is cheaper than a copy of it.
_VIEW_FROM_BYTES = 2048
# Their copies stay in the cache, and other threads get the GIL between one batch of them and the next.
_SEALED_AT_ONCE = 1024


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


def _payloads(records: Records) -> Iterator[Iterable[bytes | memoryview]]:
    """Each payload as an object, a lot at a time, in the way that costs least for records of these sizes.

    NumPy is not called between batches: it would release the GIL each time.
    """
    data, sizes = records.data.data, records.sizes - FRAME_BYTES
    if len(data) >= _VIEW_FROM_BYTES * len(records):
        starts = records.offsets[:-1] + HEADER_BYTES
        yield map(data.__getitem__, map(slice, starts.tolist(), (starts + sizes).tolist()))
        return
    done = len(records) // _SEALED_AT_ONCE * _SEALED_AT_ONCE if sizes.min() == sizes.max() else 0
    if done:
        yield from _unpacker(int(sizes[0])).iter_unpack(data[: records.offsets[done]])
    steps = np.full(2 * len(records), FRAME_BYTES)
    steps[:: 2 * _SEALED_AT_ONCE], steps[1::2] = HEADER_BYTES, sizes
    for first in range(done, len(records), _SEALED_AT_ONCE):
        stop = min(first + _SEALED_AT_ONCE, len(records))
        lot = io.BytesIO(data[records.offsets[first] : records.offsets[stop]])
        yield islice(map(lot.read, steps[2 * first : 2 * stop].tolist()), 1, None, 2)


@lru_cache(maxsize=4)
def _unpacker(payload_bytes: int) -> struct.Struct:
    return struct.Struct(f"{HEADER_BYTES}x{payload_bytes}s{FOOTER_BYTES}x" * _SEALED_AT_ONCE)


def seal(records: Records) -> None:
    """Write the checksum of each payload. This is the only step that costs a call for every row."""
    crcs = array("I")
    for lot in _payloads(records):
        crcs.fromlist(list(map(crc32c, lot)))
    at_every_byte(records.data, "<u4")[records.offsets[1:] - FOOTER_BYTES] = masked(np.frombuffer(crcs, np.uint32))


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
