"""The shards of some splits: opening them, looking blocks up in their indexes, and saying what is damaged."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from ..._columns.buffers import offsets_of
from ..._errors import DatasetError, Npy2TfrecError, StorageError, either
from ..._format.index import ENTRY, MAX_SHARED_BLOCK_BYTES
from ..._format.manifest import Manifest
from ..._sampling.block_order import BlockTable
from ..._storage import Reader
from ..._storage.spans import SpanReader

Result = TypeVar("Result")

# The index is read a page at a time. The cache holds that of 64 GiB of blocks, in 28 MiB at most.
_PAGE_ENTRIES = 512
_PAGE_BYTES = _PAGE_ENTRIES * ENTRY.itemsize
_CACHED_PAGES = 2048
_CACHED_READERS = 4096
_INDEX = f"`{either('npy2tfrec index', 'npy2tfrec.index')}`"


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


def edges_of(changes: np.ndarray) -> list[int]:
    """The bounds of stretches, given where one item differs from the next."""
    return [0, *(np.flatnonzero(changes) + 1).tolist(), len(changes) + 1]


class ShardFiles:
    """Of some splits, end to end. `cache` is a folder for local copies, and its limit in MiB."""

    def __init__(
        self, manifest: Manifest, splits: Sequence[str], cache: tuple[str, float | None] | None = None
    ) -> None:
        self.folder = manifest._folder.absolute()
        self.shards = [shard for split in splits for shard in manifest.splits[split].shards]
        self.table = BlockTable([shard.blocks for shard in self.shards])
        #: Each shard's split, and its rows there.
        self.homes = [
            (split, range(*bounds))
            for split in splits
            for bounds in pairwise(accumulate((shard.rows for shard in manifest.splits[split].shards), initial=0))
        ]
        #: An item for each shard.
        self.crcs = np.array([shard.crc32c for shard in self.shards], np.uint32)
        self.is_plain = np.array([shard.compression == "none" for shard in self.shards])
        self._sizes = np.array([shard.bytes for shard in self.shards], np.uint64)
        self.first_rows = offsets_of(np.array([shard.rows for shard in self.shards]))
        #: The shards of which a block has matched the index, so that they are known to be the right files.
        self.identified: set[int] = set()
        self._largest_record_bytes = manifest.largest_record_bytes
        self._spans = SpanReader([self.folder / shard.path for shard in self.shards], self._sizes.tolist(), self.opened)
        self._pages, self._readers = _Cache(_CACHED_PAGES), _Cache(_CACHED_READERS)
        self._cache = None
        if cache:
            from .cache import ShardCache

            index_bytes = (np.diff(self.table.shard_starts) * ENTRY.itemsize).tolist()
            self._cache = ShardCache(cache, manifest, self.shards, index_bytes, _PAGE_BYTES, self.opened)

    @property
    def is_local(self) -> bool:
        return self.folder.is_local or bool(self._cache and self._cache.held.all())

    def _path(self, shard: int, index: bool) -> str:
        return self.shards[shard].index_path if index else self.shards[shard].path

    def blocks_of(self, shard: int) -> range:
        return range(*self.table.shard_starts[shard : shard + 2])

    def damage(self, shard: int, cause: str, in_index: bool = False, rows: range | None = None) -> ShardDamage:
        """`rows` are counted through all the shards."""
        (split, own), first = self.homes[shard], int(self.first_rows[shard])
        rows = own[rows.start - first : rows.stop - first] if rows else own
        verify = f"Run `{either('npy2tfrec verify', 'npy2tfrec.verify')}` to list all damage."
        error = ShardDamage(
            f"{self.folder / self._path(shard, in_index)} {cause}: "
            f"rows {rows.start:,} to {rows.stop - 1:,} of {split} cannot be read.",
            f"Run {_INDEX} again."
            if self.shards[shard].foreign and in_index
            else f"It has changed since it was indexed. If that was meant, run {_INDEX} again. {verify}"
            if self.shards[shard].foreign
            else f"{verify} If the dataset was just overwritten, load it again.",
        )
        error.rows, error.cause = rows, f"its index {cause}" if in_index else cause
        return error

    def block_damage(self, block: int, cause: str, in_index: bool = False) -> ShardDamage:
        shard = int(np.searchsorted(self.table.shard_starts, block, side="right")) - 1
        first, rows, _ = (int(values[0]) for values in self.table.describe(np.array([block])))
        return self.damage(shard, cause, in_index, range(first, first + rows))

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except Npy2TfrecError:
            raise
        except (ValueError, IndexError) as error:
            raise DatasetError(
                f"The shards of {self.folder} do not match its manifest: {error}.",
                f"Restore the manifest, or {f'run {_INDEX}' if self.shards[0].foreign else 'convert'} again.",
            ) from error

    @contextmanager
    def opened(self, shard: int, index: bool = False) -> Iterator[Reader]:
        """A shard or its index, if it is there and has the right size."""
        location = self.folder / self._path(shard, index)
        size_bytes = len(self.blocks_of(shard)) * ENTRY.itemsize if index else self.shards[shard].bytes
        try:
            # Opening an object costs a request, and holds nothing that needs closing.
            with (
                location.reader() if location.is_local else nullcontext(self._readers.get(location, location.reader))
            ) as reader:
                if reader.size_bytes != size_bytes:
                    cause = "is cut short" if reader.size_bytes < size_bytes else "is too long"
                    raise self.damage(shard, f"{cause} ({reader.size_bytes:,} bytes, not {size_bytes:,})", index)
                yield reader
        except StorageError as error:
            if location.entry() is None:
                raise self.damage(shard, "is missing", index) from None
            if not location.is_local:
                raise
            raise self.damage(shard, f"is unreadable ({error._cause})", index) from error

    def read(
        self,
        shards: np.ndarray,
        offsets: np.ndarray,
        places: np.ndarray,
        out: np.ndarray,
        first_wrong: Callable[[], int | None],
    ) -> tuple[int, bool] | None:
        """Fill `out`, as `SpanReader.read` does, and check it with `first_wrong`, which gives the number of a span.

        Returns the first span that is damaged in the original, if any, and whether it is cut short.
        """
        cache = self._cache
        while True:
            if cache:
                cache.fetch(shards)
            is_copy = cache.held[shards] if cache else np.zeros(1, bool)
            for first, stop in pairwise(edges_of(np.diff(is_copy)) if cache else (0, len(shards))):
                spans = shards[first:stop], offsets[first:stop], places[first : stop + 1], out
                if cache and is_copy[first]:
                    if cache.read(*spans):
                        continue
                    for shard in set(spans[0].tolist()):
                        if not cache.is_whole(shard):
                            cache.discard(shard)
                    is_copy[first:stop] = False
                if (short := self._spans.read(*spans)) is not None:
                    return first + short, True
            if (wrong := first_wrong()) is None:
                return None
            if not cache or not is_copy[wrong]:
                return wrong, False
            cache.discard(int(shards[wrong]))

    def _page(self, key: tuple[int, int]) -> np.ndarray:
        shard, page = key

        def read() -> np.ndarray:
            if not self._cache or (data := self._cache.index_page(shard, page)) is None:
                with self.opened(shard), self.opened(shard, index=True) as reader:
                    data = reader.view(page * _PAGE_BYTES, _PAGE_BYTES)
            return data.view(f"V{ENTRY.itemsize}")

        return self._pages.get(key, read)

    def entries(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard and the index entry of each block, which must be in stored order."""
        shards = np.searchsorted(self.table.shard_starts, blocks, side="right") - 1
        pages, slots = np.divmod(blocks - self.table.shard_starts[shards], _PAGE_ENTRIES)
        edges = edges_of((np.diff(shards) != 0) | (np.diff(pages) != 0))
        keys = list(zip(shards[edges[:-1]].tolist(), pages[edges[:-1]].tolist(), strict=True))
        found = {key: page for key in keys if (page := self._pages.find(key)) is not None}
        absent = [key for key in keys if key not in found]
        if self._cache:
            self._cache.fetch(shards)
        pages_read = map(self._page, absent) if self.is_local else self.folder.each(self._page, absent)
        found |= zip(absent, pages_read, strict=True)
        chosen = [found[key][slots[start:stop]] for key, (start, stop) in zip(keys, pairwise(edges), strict=True)]
        entries = np.frombuffer(b"".join(chosen), ENTRY)
        rows, stored_bytes = self.table.describe(blocks)[1], entries["stored_bytes"]
        sound = (entries["rows"] == rows) & (entries["offset"] < self._sizes[shards])
        sound &= (stored_bytes > 0) & (entries["offset"] + stored_bytes <= self._sizes[shards])
        sound &= entries["record_bytes"] <= np.where(rows > 1, MAX_SHARED_BLOCK_BYTES, self._largest_record_bytes)
        sound &= (stored_bytes == entries["record_bytes"]) | ~self.is_plain[shards]
        if not sound.all():
            if self._cache:  # Or the copy would outlast a repair.
                self._cache.discard(int(shards[sound.argmin()]))
            raise self.block_damage(int(blocks[sound.argmin()]), "is damaged", in_index=True)
        return shards, entries
