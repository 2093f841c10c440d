"""Fetching blocks, and checking them against their index entries."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..._codec.blocks import inflate
from ..._codec.framing import BAD_LENGTH, INCOMPLETE, Records, find_records, span_crcs
from ..._columns.buffers import allocate, offsets_of
from ..._integers import arange
from .files import ShardFiles, edges_of

# Blocks are read and checked in chunks that stay in the processor's cache.
CHUNK_BYTES = 8 << 20
# A bucket's chunks are large, so that many requests are in flight together.
_REMOTE_CHUNK_BYTES = 40 << 20


@dataclass(frozen=True)
class BlockData:
    """The records of some blocks, end to end, and each block's rows and place in `data`."""

    data: np.ndarray
    rows: np.ndarray
    bounds: np.ndarray

    def records(self, record_bytes: int | None = None, check: bool = False) -> Records:
        """Raises ValueError if the blocks do not hold the records that they should."""
        first_rows = offsets_of(self.rows)
        if record_bytes and not np.array_equal(first_rows * record_bytes, self.bounds):
            raise ValueError("its records have another size than its features")
        if record_bytes and not check:
            return Records(self.data, arange(0, len(self.data) + 1, record_bytes))
        offsets, stop = find_records(self.data, int(first_rows[-1]), check)
        if stop != INCOMPLETE:
            raise ValueError(f"a {'length' if stop == BAD_LENGTH else 'record'} does not match its checksum")
        if len(offsets) <= first_rows[-1] or not np.array_equal(offsets[first_rows], self.bounds):
            raise ValueError("the records do not fill their block")
        return Records(self.data, offsets)


class BlockFetch:
    """Some blocks, in stored order. They are read a chunk at a time."""

    def __init__(self, files: ShardFiles, blocks: np.ndarray) -> None:
        self._files, self._blocks = files, blocks
        self._shards, entries = files.entries(blocks)
        self._rows = entries["rows"].astype(np.int64)
        self._offsets = entries["offset"].astype(np.int64)
        self._bounds, self._stored_bounds = (offsets_of(entries[size]) for size in ("record_bytes", "stored_bytes"))
        self._before, self._after = entries["crc_before"], entries["crc_after"] ^ files.crcs[self._shards]
        self._is_plain = files.is_plain[self._shards]
        chunk_bytes = CHUNK_BYTES if files.is_local else _REMOTE_CHUNK_BYTES
        self._chunks = edges_of(np.diff(self._bounds[:-1] // chunk_bytes) != 0)

    def chunks(self, whole: np.ndarray | None = None) -> Iterator[BlockData]:
        """They lie end to end in `whole`. Without it, each takes the place of the one before."""
        data = allocate((int(np.diff(self._bounds[self._chunks]).max()),)) if whole is None else whole
        for first, stop in pairwise(self._chunks):
            bounds = self._bounds[first : stop + 1] - self._bounds[first]
            out = data[0 if whole is None else self._bounds[first] :][: bounds[-1]]
            self._fill(first, stop, out)
            yield BlockData(out, self._rows[first:stop], bounds)

    def _damage(self, number: int, cause: str, in_index: bool = False) -> Exception:
        return self._files.block_damage(int(self._blocks[number]), cause, in_index)

    def _fill(self, first: int, stop: int, out: np.ndarray) -> None:
        bounds = self._stored_bounds[first : stop + 1] - self._stored_bounds[first]
        is_plain = self._is_plain[first:stop].all()
        stored = out if is_plain else allocate((int(bounds[-1]),))

        def first_wrong() -> int | None:
            is_wrong = span_crcs(stored, bounds, self._before[first:stop]) != self._after[first:stop]
            return int(is_wrong.argmax()) if is_wrong.any() else None

        if bad := self._files.read(self._shards[first:stop], self._offsets[first:stop], bounds, stored, first_wrong):
            raise self._damage(first + bad[0], "is cut short" if bad[1] else "does not match the checksum in its index")
        for number, content in () if is_plain else enumerate(np.split(stored, bounds[1:-1]), first):
            start, end = self._bounds[number : number + 2] - self._bounds[first]
            try:
                out[start:end] = content if self._is_plain[number] else inflate(content, int(end - start))
            except ValueError:
                raise self._damage(number, "is damaged", in_index=True) from None


def shard_contents(files: ShardFiles, shard: int) -> Iterator[BlockData]:
    """A shard's blocks in order, a few MiB at a time."""
    # Opening them checks their sizes, before the manifest's count of blocks is trusted.
    with files.opened(shard), files.opened(shard, index=True):
        blocks = files.blocks_of(shard)
    return BlockFetch(files, arange(blocks.start, blocks.stop)).chunks()
