"""Fetching blocks, and checking each against its index entry."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .._errors import DatasetError, StorageError
from .._format.index import ENTRY, MAX_SHARED_BLOCK_BYTES
from .._format.manifest import Manifest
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
_LOCAL_READ_BYTES = 512 << 10
_REMOTE_READ_BYTES = 2 << 20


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


class BlockStore:
    def __init__(self, manifest: Manifest, split: str) -> None:
        self.folder, self.split, self.shards = (manifest._folder.absolute(), split, manifest.splits[split].shards)
        self.table = BlockTable(self.shards)
        self._largest_record_bytes = manifest.largest_record_bytes
        self._shard_rows = offsets_of(np.array([shard.rows for shard in self.shards])).tolist()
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
        shards, entries = self.entries(blocks)
        bounds = offsets_of(entries["record_bytes"].astype(np.int64))
        data = allocate((int(bounds[-1]) + slack_bytes,))
        offsets = entries["offset"].astype(np.int64)
        ends = offsets + entries["stored_bytes"]
        step = _LOCAL_READ_BYTES if self.folder.is_local else _REMOTE_READ_BYTES
        new_shard = np.diff(shards) != 0
        reads = list(pairwise(_edges(new_shard | (offsets[1:] != ends[:-1]) | (np.diff(offsets // step) != 0))))
        # Locally one job takes all the reads of a shard, to open it once. Remotely each waits on its own.
        jobs: list[list[tuple[int, int]]] = []
        for first, stop in reads:
            if not (jobs and self.folder.is_local and not new_shard[first - 1]):
                jobs.append([])
            jobs[-1].append((first, stop))
        starts, stops, places = offsets.tolist(), ends.tolist(), bounds.tolist()
        befores, afters = entries["crc_before"].tolist(), entries["crc_after"].tolist()

        def run(job: list[tuple[int, int]]) -> None:
            number = int(shards[job[0][0]])
            shard = self.shards[number]
            with self.opened(number) as reader:
                for first, stop in job:
                    plain, origin = shard.compression == "none", starts[first]
                    stored = (
                        data[places[first] : places[stop]] if plain else np.empty(stops[stop - 1] - origin, np.uint8)
                    )
                    if reader.read_into(origin, stored) < len(stored):
                        raise self.block_damage(int(blocks[first]), "is cut short")
                    for i in range(first, stop):
                        block = stored[starts[i] - origin : stops[i] - origin]
                        if crc32c(block.data, befores[i]) ^ shard.crc32c != afters[i]:
                            raise self.block_damage(int(blocks[i]), "does not match the checksum in its index")
                        if not plain:
                            try:
                                data[places[i] : places[i + 1]] = inflate(block, places[i + 1] - places[i])
                            except ValueError:
                                raise self.block_damage(int(blocks[i]), "is damaged", in_index=True) from None

        self.folder.each(run, jobs)
        first_rows, rows, _ = self.table.describe(blocks)
        return BlockData(data, first_rows, rows, bounds)


def _edges(changes: np.ndarray) -> list[int]:
    """The bounds of stretches, given where one item differs from the next."""
    return [0, *(np.flatnonzero(changes) + 1).tolist(), len(changes) + 1]
