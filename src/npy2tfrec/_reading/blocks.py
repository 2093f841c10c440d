"""Fetching blocks, and checking each against its index entry."""

import threading
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._errors import DatasetError, StorageError
from .._format.index import ENTRY, MAX_SHARED_BLOCK_BYTES
from .._format.manifest import Manifest, Shard
from .._records.blocks import inflate
from .._records.buffers import allocate, offsets_of
from .._records.framing import crc32c
from .._storage import Location, Reader
from .plan import BlockTable

Result = TypeVar("Result")

# The index is read a page at a time. The cache holds that of 64 GiB of blocks, in 28 MiB at most.
_PAGE_ENTRIES = 512
_CACHED_PAGES = 2048
_CACHED_READERS = 4096
# Neighbouring blocks are read together, up to what the processor's cache still holds for the checksum.
_LOCAL_READ_BYTES = 2 << 20
_REMOTE_READ_BYTES = 2 << 20
_REMOTE_LOT_BYTES = 40 << 20
_MISMATCH = "does not match the checksum in its index"


class ShardDamage(DatasetError):
    #: The rows of the split that cannot be read, and what is wrong, for `verify` to list.
    rows: range
    cause: str


class _Cache:
    def __init__(self, capacity: int) -> None:
        self._capacity, self._items, self._lock = capacity, OrderedDict[Any, Any](), threading.Lock()

    def find(self, key: Any) -> Any:
        return self._items.get(key)

    def get(self, key: Any, make: Callable[[], Result]) -> Result:
        if (value := self.find(key)) is None:
            value = make()
            with self._lock:
                self._items[key] = value
                if len(self._items) > self._capacity:
                    self._items.popitem(last=False)
        return value


@dataclass(frozen=True)
class BlockData:
    """The records of some blocks, end to end, and each block's first row, rows and place in `data`."""

    data: np.ndarray
    first_rows: np.ndarray
    rows: np.ndarray
    bounds: np.ndarray

    def check_sizes(self, record_bytes: int) -> None:
        if (self.bounds[1:] - self.bounds[:-1] != self.rows * record_bytes).any():
            raise ValueError("its records have another size than its features")


class _Block(NamedTuple):
    number: int
    #: Where its records go in memory. The rest is its index entry.
    place: int
    offset: int
    stored_bytes: int
    record_bytes: int
    crc_before: int
    crc_after: int


class BlockStore:
    def __init__(self, manifest: Manifest, split: str) -> None:
        self.folder, self.split, self.shards = (manifest._folder.absolute(), split, manifest.splits[split].shards)
        self.table = BlockTable(self.shards)
        self._largest_record_bytes = manifest.largest_record_bytes
        self._shard_rows = offsets_of(np.array([shard.rows for shard in self.shards])).tolist()
        self.can_scatter = self.folder.is_local and all(shard.compression == "none" for shard in self.shards)
        self._pages, self._readers = _Cache(_CACHED_PAGES), _Cache(_CACHED_READERS)

    def damage(self, shard: int, cause: str, rows: range | None = None, path: str = "") -> ShardDamage:
        rows = rows or range(*self._shard_rows[shard : shard + 2])
        error = ShardDamage(
            f"{self.folder / (path or self.shards[shard].path)} {cause}: "
            f"rows {rows.start:,} to {rows.stop - 1:,} of {self.split} cannot be read.",
            "Run `npy2tfrec verify` to list all damage. If the dataset was just overwritten, load it again.",
        )
        error.rows, error.cause = rows, f"{'its index ' * bool(path)}{cause}"
        return error

    def block_damage(self, block: int, cause: str, in_index: bool = False) -> ShardDamage:
        shard = int(np.searchsorted(self.table.shard_starts, block, side="right")) - 1
        first, rows, _ = (int(values[0]) for values in self.table.describe(np.array([block])))
        return self.damage(shard, cause, range(first, first + rows), self.shards[shard].index_path * in_index)

    @contextmanager
    def opened(self, shard: int, index: bool = False) -> Iterator[Reader]:
        """A shard or its index, if it is there and has the right size."""
        path = self.shards[shard].index_path if index else self.shards[shard].path
        blocks = int(self.table.shard_starts[shard + 1] - self.table.shard_starts[shard])
        size_bytes, location = (blocks * ENTRY.itemsize if index else self.shards[shard].bytes, self.folder / path)
        try:
            with self._reader(location) as reader:
                if reader.size_bytes != size_bytes:
                    cause = f"is {'cut short' if reader.size_bytes < size_bytes else 'too long'}"
                    raise self.damage(
                        shard, f"{cause} ({reader.size_bytes:,} bytes, not {size_bytes:,})", path=path * index
                    )
                yield reader
        except StorageError as error:
            if location.entry() is None:
                raise self.damage(shard, "is missing", path=path * index) from None
            if not location.is_local:
                raise
            raise self.damage(
                shard, f"is unreadable ({error.problem.rpartition(': ')[2].rstrip('.')})", path=path * index
            ) from error

    @contextmanager
    def _reader(self, location: Location) -> Iterator[Reader]:
        if location.is_local:
            with location.reader() as reader:
                yield reader
        else:  # Opening an object costs a request, and holds nothing that needs closing.
            yield self._readers.get(location.path, location.reader)

    def _page(self, key: tuple[int, int]) -> np.ndarray:
        def read() -> np.ndarray:
            with self.opened(key[0]), self.opened(key[0], index=True) as reader:
                page_bytes = _PAGE_ENTRIES * ENTRY.itemsize
                return reader.view(key[1] * page_bytes, page_bytes).view(ENTRY)

        return self._pages.get(key, read)

    def entries(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard and the index entry of each block, which must be in stored order."""
        shards = np.searchsorted(self.table.shard_starts, blocks, side="right") - 1
        pages, slots = np.divmod(blocks - self.table.shard_starts[shards], _PAGE_ENTRIES)
        edges = _edges((np.diff(shards) != 0) | (np.diff(pages) != 0))
        keys = list(zip(shards[edges[:-1]].tolist(), pages[edges[:-1]].tolist(), strict=True))
        found = {key: page for key in keys if (page := self._pages.find(key)) is not None}
        absent = [key for key in keys if key not in found]
        found |= zip(absent, self.folder.each(self._page, absent), strict=True)
        entries = np.empty(len(blocks), ENTRY)
        for key, (start, stop) in zip(keys, pairwise(edges), strict=True):
            entries[start:stop] = found[key][slots[start:stop]]
        facts = [(self.shards[shard].bytes, self.shards[shard].compression == "none") for shard, _ in keys]
        shard_bytes, is_plain = np.repeat(np.array(facts, np.uint64), np.diff(edges), axis=0).T
        rows = self.table.describe(blocks)[1]
        sound = (entries["rows"] == rows) & (entries["offset"] < shard_bytes)
        sound &= entries["offset"] + entries["stored_bytes"] <= shard_bytes
        sound &= entries["record_bytes"] <= np.where(rows > 1, MAX_SHARED_BLOCK_BYTES, self._largest_record_bytes)
        sound &= (entries["stored_bytes"] == entries["record_bytes"]) | (is_plain == 0)
        if not sound.all():
            raise self.block_damage(int(blocks[sound.argmin()]), "is damaged", in_index=True)
        return shards, entries

    def read(self, blocks: np.ndarray, slack_bytes: int = 0) -> BlockData:
        [fetched] = self.read_in_lots(blocks, None, slack_bytes)
        return fetched

    def read_in_lots(self, blocks: np.ndarray, lot_bytes: int | None, slack_bytes: int = 0) -> Iterator[BlockData]:
        """Each lot takes the place of the one before it in memory, which so stays in the processor's cache."""
        shards, entries = self.entries(blocks)
        first_rows, rows, _ = self.table.describe(blocks)
        bounds = offsets_of(entries["record_bytes"].astype(np.int64))
        offsets = entries["offset"].astype(np.int64)
        # A bucket's lots are large, so that many requests are in flight together.
        if lot_bytes and not self.folder.is_local:
            lot_bytes = _REMOTE_LOT_BYTES
        new_lot = np.diff(bounds[:-1] // (lot_bytes or bounds[-1] + 1)) != 0
        new_file = new_lot | (np.diff(shards) != 0)
        new_read = new_file | (np.diff(offsets) != entries["stored_bytes"][:-1])
        new_read |= np.diff(offsets // (_LOCAL_READ_BYTES if self.folder.is_local else _REMOTE_READ_BYTES)) != 0
        lots = _edges(new_lot)
        data = allocate((int(np.diff(bounds[lots]).max()) + slack_bytes,))
        places = bounds[:-1] - np.repeat(bounds[lots[:-1]], np.diff(lots))
        facts = (blocks, places, offsets, *(entries[name] for name in _Block._fields[3:]))
        every = list(map(_Block, *(values.tolist() for values in facts)))
        reads = _edges(new_read)
        # Locally one job takes all the reads of a shard, to open it once. Remotely each waits on its own.
        jobs = _edges(new_file) if self.folder.is_local else reads

        def within(edges: list[int], first: int, stop: int) -> Iterator[tuple[int, int]]:
            return pairwise(edges[bisect_left(edges, first) : bisect_right(edges, stop)])

        def run(job: tuple[int, int]) -> None:
            shard = int(shards[job[0]])
            with self.opened(shard) as reader:
                for first, stop in within(reads, *job):
                    self._read_neighbours(reader, self.shards[shard], every[first:stop], data)

        for first, stop in pairwise(lots):
            self.folder.each(run, within(jobs, first, stop))
            own = bounds[first : stop + 1] - bounds[first]
            yield BlockData(data[: own[-1] + slack_bytes], first_rows[first:stop], rows[first:stop], own)

    def scatter(self, blocks: np.ndarray, buffers_of: Callable[[int], list[memoryview]]) -> None:
        """Read each block straight into some buffers that it fills exactly. Only where `can_scatter`."""
        shards, entries = self.entries(blocks)
        facts = entries[["offset", "stored_bytes", "crc_before", "crc_after"]].tolist()
        for first, stop in pairwise(_edges(np.diff(shards) != 0)):
            shard = self.shards[shards[first]]
            with self.opened(int(shards[first])) as reader:
                for number, (offset, size_bytes, crc, crc_after) in enumerate(facts[first:stop], first):
                    if reader.scatter(offset, buffers := buffers_of(number)) != size_bytes:
                        raise self.block_damage(int(blocks[number]), "has a record of the wrong size")
                    for buffer in buffers:
                        crc = crc32c(buffer, crc)
                    if crc ^ shard.crc32c != crc_after:
                        raise self.block_damage(int(blocks[number]), _MISMATCH)

    def _read_neighbours(self, reader: Reader, shard: Shard, blocks: list[_Block], data: np.ndarray) -> None:
        first, is_plain = blocks[0], shard.compression == "none"
        size_bytes = blocks[-1].offset + blocks[-1].stored_bytes - first.offset
        stored = data[first.place : first.place + size_bytes] if is_plain else np.empty(size_bytes, np.uint8)
        if reader.read_into(first.offset, stored) < size_bytes:
            raise self.block_damage(first.number, "is cut short")
        # The checksums run on from block to block, so one call checks them all, and more only find the culprit.
        is_sound = crc32c(stored.data, first.crc_before) ^ shard.crc32c == blocks[-1].crc_after and all(
            one.crc_after ^ shard.crc32c == following.crc_before for one, following in pairwise(blocks)
        )
        for block in () if is_sound and is_plain else blocks:
            content = stored[block.offset - first.offset :][: block.stored_bytes]
            if not is_sound and crc32c(content.data, block.crc_before) ^ shard.crc32c != block.crc_after:
                raise self.block_damage(block.number, _MISMATCH)
            if not is_plain:
                try:
                    data[block.place : block.place + block.record_bytes] = inflate(content, block.record_bytes)
                except ValueError:
                    raise self.block_damage(block.number, "is damaged", in_index=True) from None


def _edges(changes: np.ndarray) -> list[int]:
    """The bounds of stretches, given where one item differs from the next."""
    return [0, *(np.flatnonzero(changes) + 1).tolist(), len(changes) + 1]
