"""Fetching blocks, and checking them against their index entries."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..._codec.blocks import inflate
from ..._codec.framing import BAD_LENGTH, INCOMPLETE, Records, find_records
from ..._columns.buffers import offsets_of
from ..._integers import arange
from ..._memory import allocate
from ..._storage.spans import Spans
from .files import ShardFiles
from .index_pages import stretch_bounds

# Blocks are read and checked in chunks that stay in the processor's cache.
CHUNK_BYTES = 8 << 20
# A bucket's chunks are large, so that many requests are in flight together.
_REMOTE_CHUNK_BYTES = 40 << 20


@dataclass(frozen=True)
class BlockData:
    """The records of some blocks, uncompressed and end to end."""

    data: np.ndarray
    #: How many rows each block has.
    rows: np.ndarray
    #: Where each block starts in `data`, and its size last.
    bounds: np.ndarray

    def records(self, record_bytes: int | None = None, *, check: bool = False) -> Records:
        """Find the records, or raise ValueError if the blocks do not hold those that they should.

        `record_bytes` is the size of a record, if all are equally large. `check` verifies each record's checksums.
        """
        first_rows = offsets_of(self.rows)
        all_rows = int(first_rows[-1])
        if record_bytes and not np.array_equal(first_rows * record_bytes, self.bounds):
            raise ValueError("its records have another size than its features")
        if record_bytes and not check:
            return Records(self.data, arange(0, len(self.data) + 1, record_bytes))
        offsets, why_stopped = find_records(self.data, all_rows, check)
        # INCOMPLETE only means that no further whole record was found, which is the normal end.
        if why_stopped != INCOMPLETE:
            part = "length" if why_stopped == BAD_LENGTH else "record"
            raise ValueError(f"a {part} does not match its checksum")
        if len(offsets) <= all_rows or not np.array_equal(offsets[first_rows], self.bounds):
            raise ValueError("the records do not fill their block")
        return Records(self.data, offsets)


class BlockFetch:
    """One fetch of some blocks, whose numbers ascend."""

    def __init__(self, files: ShardFiles, blocks: np.ndarray) -> None:
        self._files = files
        self._blocks = blocks
        self._shards, entries = files.entries(blocks)
        self._rows = entries["rows"].astype(np.int64)
        self._offsets = entries["offset"].astype(np.int64)
        # Where each block starts when they lie end to end: once inflated, and as they are stored.
        self._bounds = offsets_of(entries["record_bytes"])
        self._stored_bounds = offsets_of(entries["stored_bytes"])
        self._crcs_before, self._crcs_after = files.crcs_around(self._shards, entries)
        self._is_uncompressed = files.is_uncompressed[self._shards]
        chunk_bytes = CHUNK_BYTES if files.is_local else _REMOTE_CHUNK_BYTES
        self._chunk_bounds = stretch_bounds(np.diff(self._bounds[:-1] // chunk_bytes) != 0)

    def chunks(self, memory: np.ndarray | None = None) -> Iterator[BlockData]:
        """Yield a few MiB of blocks at a time. They lie end to end in `memory`, or without it overwrite each other."""
        largest_chunk_bytes = int(np.diff(self._bounds[self._chunk_bounds]).max())
        buffer = allocate((largest_chunk_bytes,)) if memory is None else memory
        for first, stop in pairwise(self._chunk_bounds):
            bounds = self._bounds[first : stop + 1] - self._bounds[first]
            first_byte = 0 if memory is None else self._bounds[first]
            out = buffer[first_byte : first_byte + bounds[-1]]
            self._fill(first, stop, out)
            yield BlockData(out, self._rows[first:stop], bounds)

    def _fill(self, first: int, stop: int, out: np.ndarray) -> None:
        """Put the records of the blocks from `first` to `stop` into `out`."""
        stored_bounds = self._stored_bounds[first : stop + 1] - self._stored_bounds[first]
        if self._is_uncompressed[first:stop].all():
            self._read(first, stop, stored_bounds, out)
            return
        stored = allocate((int(stored_bounds[-1]),))
        self._read(first, stop, stored_bounds, stored)
        for number, content in enumerate(np.split(stored, stored_bounds[1:-1]), first):
            start, end = self._bounds[number : number + 2] - self._bounds[first]
            try:
                out[start:end] = content if self._is_uncompressed[number] else inflate(content, int(end - start))
            except ValueError:
                # The stored bytes matched their checksum, so it is the size in the index that is wrong.
                raise self._files.block_damage(int(self._blocks[number]), "is damaged", in_index=True) from None

    def _read(self, first: int, stop: int, bounds: np.ndarray, out: np.ndarray) -> None:
        """Read the blocks from `first` to `stop` without inflating them. Raise ShardDamage if one is damaged."""
        part = slice(first, stop)
        spans = Spans.with_checksums(self._shards[part], self._offsets[part], bounds, out, self._crcs_before[part])
        self._files.read_blocks(self._blocks[part], spans, self._crcs_after[part])


def shard_contents(files: ShardFiles, shard: int) -> Iterator[BlockData]:
    """Return a shard's blocks in order, a few MiB at a time."""
    # Opening the files checks their sizes, before the manifest's count of blocks is trusted.
    with files.opened(shard), files.opened(shard, index=True):
        blocks = files.blocks_of(shard)
    return BlockFetch(files, arange(blocks.start, blocks.stop)).chunks()
