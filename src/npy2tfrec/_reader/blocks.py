"""Fetching blocks, and checking them against their index entries."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._codec.blocks import inflate
from .._codec.buffers import allocate, offsets_of
from .._codec.framing import BAD_LENGTH, INCOMPLETE, Records, find_records, span_crcs
from .shards import ShardFiles, edges_of

# Blocks are read and checked in chunks that stay in the processor's cache.
_LOCAL_CHUNK_BYTES = 2 << 20
# A bucket's chunks are large, so that many requests are in flight together.
_REMOTE_CHUNK_BYTES = 40 << 20
_REQUEST_BYTES = 2 << 20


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
            return Records(self.data, np.arange(0, len(self.data) + 1, record_bytes))
        offsets, stop = find_records(self.data, int(first_rows[-1]), check)
        if stop != INCOMPLETE:
            raise ValueError(f"a {'length' if stop == BAD_LENGTH else 'record'} does not match its checksum")
        if len(offsets) <= first_rows[-1] or not np.array_equal(offsets[first_rows], self.bounds):
            raise ValueError("the records do not fill their block")
        return Records(self.data, offsets)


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

    def whole(self, data: np.ndarray, record_bytes: int | None) -> np.ndarray:
        """Read all the blocks into `data`, and give where each record starts."""
        starts = []
        for first, stop in pairwise(self._chunks):
            fetched = self._read(first, stop, data[self._bounds[first] :])
            starts.append(fetched.records(record_bytes).offsets[:-1] + self._bounds[first])
        return np.concatenate(starts)

    def in_chunks(self) -> Iterator[BlockData]:
        """Each chunk takes the place of the one before it in memory."""
        data = allocate((int(np.diff(self._bounds[self._chunks]).max()),))
        return (self._read(first, stop, data) for first, stop in pairwise(self._chunks))

    def _read(self, first: int, stop: int, data: np.ndarray) -> BlockData:
        bounds = self._bounds[first : stop + 1] - self._bounds[first]
        self._fill(first, stop, data[: bounds[-1]])
        return BlockData(data[: bounds[-1]], self._rows[first:stop], bounds)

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
        is_wrong = span_crcs(stored, bounds, self._before[first:stop]) != self._after[first:stop]
        if is_wrong.any():
            raise self._damage(first + int(is_wrong.argmax()), "does not match the checksum in its index")
        if is_plain:
            return
        for number, content in enumerate(np.split(stored, bounds[1:-1]), first):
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
    return BlockFetch(files, np.arange(blocks.start, blocks.stop)).in_chunks()
