"""Fetching blocks, and checking them against their index entries."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._codec.blocks import inflate
from .._codec.buffers import allocate, offsets_of
from .._codec.checksums import all_match, crc32c
from .._codec.framing import record_starts
from .shards import ShardFiles, edges_of

# Blocks are read and checked in chunks that stay in the processor's cache.
_LOCAL_CHUNK_BYTES = 2 << 20
# A bucket's chunks are large, so that many requests are in flight together.
_REMOTE_CHUNK_BYTES = 40 << 20
_REQUEST_BYTES = 2 << 20
_MISMATCH = "does not match the checksum in its index"


@dataclass(frozen=True)
class BlockData:
    """The records of some blocks, end to end, and each block's rows and place in `data`."""

    data: np.ndarray
    rows: np.ndarray
    bounds: np.ndarray

    def check_sizes(self, record_bytes: int) -> None:
        if (self.bounds[1:] - self.bounds[:-1] != self.rows * record_bytes).any():
            raise ValueError("its records have another size than its features")

    def record_starts(self, record_bytes: int | None) -> np.ndarray:
        """Raises ValueError if the blocks do not hold the records that they should."""
        if record_bytes is None:
            return record_starts(self.data, self.bounds[:-1], np.diff(self.bounds), self.rows)
        self.check_sizes(record_bytes)
        return np.arange(0, self.bounds[-1], record_bytes)


def _within(edges: list[int], first: int, stop: int) -> Iterator[tuple[int, int]]:
    return pairwise(edges[bisect_left(edges, first) : bisect_right(edges, stop)])


class BlockFetch:
    """Some blocks, in stored order, and the ways to read them."""

    def __init__(self, files: ShardFiles, blocks: np.ndarray) -> None:
        self._files, self._blocks = files, blocks
        self._shards, entries = files.entries(blocks)
        self._rows = entries["rows"].astype(np.int64)
        self._offsets = entries["offset"].astype(np.int64)
        self._bounds, self._stored_bounds = (offsets_of(entries[size]) for size in ("record_bytes", "stored_bytes"))
        self._before, self._after = entries["crc_before"], entries["crc_after"] ^ files.crcs[self._shards]
        self._is_plain = files.is_plain[self._shards]
        is_local = files.folder.is_local
        new_chunk = np.diff(self._bounds[:-1] // (_LOCAL_CHUNK_BYTES if is_local else _REMOTE_CHUNK_BYTES)) != 0
        new_file = new_chunk | (np.diff(self._shards) != 0)
        new_read = new_file | (np.diff(self._offsets) != entries["stored_bytes"][:-1])
        if not is_local:
            new_read |= np.diff(self._offsets // _REQUEST_BYTES) != 0
        self._chunks, self._reads = edges_of(new_chunk), edges_of(new_read)
        # Locally one job takes all of a chunk's reads from a shard, to open it once. Remotely each waits on its own.
        self._jobs = edges_of(new_file) if is_local else self._reads

    @property
    def size_bytes(self) -> int:
        return int(self._bounds[-1])

    def whole(self, data: np.ndarray) -> BlockData:
        """All the blocks, at the start of `data`."""
        for first, stop in pairwise(self._chunks):
            self._fill(first, stop, data[self._bounds[first] : self._bounds[stop]])
        return BlockData(data, self._rows, self._bounds)

    def in_chunks(self, slack_bytes: int = 0) -> Iterator[BlockData]:
        """Each chunk takes the place of the one before it in memory."""
        data = allocate((int(np.diff(self._bounds[self._chunks]).max()) + slack_bytes,))
        for first, stop in pairwise(self._chunks):
            bounds = self._bounds[first : stop + 1] - self._bounds[first]
            self._fill(first, stop, data[: bounds[-1]])
            yield BlockData(data[: bounds[-1] + slack_bytes], self._rows[first:stop], bounds)

    def scatter(self, targets: list[list[memoryview]]) -> None:
        """Read each block straight into some buffers that it fills exactly. Only for plain shards on a disk."""
        shards, sizes = self._shards.tolist(), np.diff(self._stored_bounds).tolist()
        facts = list(zip(self._offsets.tolist(), self._before.tolist(), self._after.tolist(), strict=True))
        for first, stop in pairwise(edges_of(np.diff(self._shards) != 0)):
            with self._files.opened(shards[first]) as reader:
                for number, (offset, crc, crc_after) in enumerate(facts[first:stop], first):
                    if reader.read_ranges([offset], [targets[number]]) != [sizes[number]]:
                        raise self._damage(number, "has a record of the wrong size")
                    for buffer in targets[number]:
                        crc = crc32c(buffer, crc)
                    if crc != crc_after:
                        raise self._damage(number, _MISMATCH)

    def _damage(self, number: int, cause: str, in_index: bool = False) -> Exception:
        return self._files.block_damage(int(self._blocks[number]), cause, in_index)

    def _fill(self, first: int, stop: int, out: np.ndarray) -> None:
        bounds = self._stored_bounds[first : stop + 1] - self._stored_bounds[first]
        is_plain = self._is_plain[first:stop].all()
        stored = out if is_plain else allocate((int(bounds[-1]),))
        memory, places, offsets = stored.data, bounds.tolist(), self._offsets[first:stop].tolist()

        def read(job: tuple[int, int]) -> None:
            runs = [(start - first, end - first) for start, end in _within(self._reads, *job)]
            buffers = [[memory[places[start] : places[end]]] for start, end in runs]
            with self._files.opened(int(self._shards[job[0]])) as reader:
                got = reader.read_ranges([offsets[start] for start, _ in runs], buffers)
            if sum(got) < places[job[1] - first] - places[job[0] - first]:
                raise self._damage(job[0], "is cut short")

        self._files.folder.each(read, _within(self._jobs, first, stop))
        is_sound = all_match(stored, bounds[:-1], self._before[first:stop], self._after[first:stop])
        if is_sound and is_plain:
            return
        for number, content in enumerate(np.split(stored, bounds[1:-1]), first):
            if not is_sound and crc32c(content.data, int(self._before[number])) != self._after[number]:
                raise self._damage(number, _MISMATCH)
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
    return BlockFetch(files, np.arange(blocks.start, blocks.stop)).in_chunks(slack_bytes=8)
