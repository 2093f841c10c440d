"""The shards of some splits: opening them, reading spans of them, and saying what is damaged."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._columns.buffers import offsets_of
from ..._errors import DatasetError, Npy2TfrecError, StorageError
from ..._format.index import ENTRY, MAX_SHARED_BLOCK_BYTES
from ..._format.manifest import Manifest
from ..._format.split_expressions import SplitSlice
from ..._integers import int64s
from ..._storage import Location, Reader
from ..._storage.spans import SpanReader, Spans
from ..._wording import either
from ..block_table import BlockTable
from .index_pages import PAGE_BYTES, BoundedCache, IndexPages, PageKey, stretch_bounds

if TYPE_CHECKING:
    from .cache import ShardCache

_CACHED_READERS = 4096
_INDEX = f"`{either('npy2tfrec index', 'npy2tfrec.index')}`"
_RUN_VERIFY = f"Run `{either('npy2tfrec verify', 'npy2tfrec.verify')}` to list all damage."


class ShardDamage(DatasetError):
    """A shard or its index is missing or damaged. `verify` lists these, and a loader raises the first."""

    #: The rows of the split that cannot be read.
    rows: range
    #: What is wrong, in words that follow the shard's name.
    cause: str


class BadSpan(NamedTuple):
    """The first span of a read that did not arrive whole and right."""

    span: int
    is_cut_short: bool


class ShardFiles:
    """The shards of some splits, end to end. Shards, blocks and rows are numbered through all of them.

    With `cache`, a folder and its limit in MiB, they are read from local copies where possible.
    """

    def __init__(
        self, manifest: Manifest, splits: Sequence[str], cache: tuple[str, float | None] | None = None
    ) -> None:
        self.folder = manifest._folder.absolute()
        self.shards = [shard for split in splits for shard in manifest.splits[split].shards]
        self.blocks = BlockTable([shard.blocks for shard in self.shards])
        #: The shards that are known to be the right files, because one of their blocks has matched the index.
        self.checked_shards: set[int] = set()

        # Each of these has an item for each shard.
        self.rows_in_split = [rows for split in splits for rows in _rows_of_each_shard(manifest, split)]
        self.crcs = np.array([shard.crc32c for shard in self.shards], np.uint32)
        self.is_uncompressed = np.array([shard.compression == "none" for shard in self.shards])
        self.first_rows = offsets_of(int64s([shard.rows for shard in self.shards]))
        self._sizes = np.array([shard.bytes for shard in self.shards], np.uint64)

        self._largest_record_bytes = manifest.largest_record_bytes
        self._spans = SpanReader([self.folder / shard.path for shard in self.shards], self._sizes.tolist(), self.opened)
        self._pages = IndexPages()
        self._remote_readers = BoundedCache[Reader](_CACHED_READERS)
        self._cache: ShardCache | None = None
        if cache:
            from . import cache as caching  # It imports filelock, which is slow to load.

            index_bytes = (np.diff(self.blocks.shard_starts) * ENTRY.itemsize).tolist()
            self._cache = caching.ShardCache(cache, manifest, self.shards, index_bytes, self.opened)

    @property
    def is_local(self) -> bool:
        """Whether every read goes to a disk."""
        return self.folder.is_local or bool(self._cache and self._cache.has_copy.all())

    def blocks_of(self, shard: int) -> range:
        return range(*self.blocks.shard_starts[shard : shard + 2])

    def _location(self, shard: int, index: bool) -> Location:
        path = self.shards[shard].index_path if index else self.shards[shard].path
        return self.folder / path

    @contextmanager
    def opened(self, shard: int, index: bool = False) -> Iterator[Reader]:
        """Open a shard or its index, and check that it is there and has the right size."""
        location = self._location(shard, index)
        size_bytes = len(self.blocks_of(shard)) * ENTRY.itemsize if index else self.shards[shard].bytes
        try:
            with self._reader(location) as reader:
                if reader.size_bytes != size_bytes:
                    cause = "is cut short" if reader.size_bytes < size_bytes else "is too long"
                    sizes = f"{reader.size_bytes:,} bytes, not {size_bytes:,}"
                    raise self.damage(shard, f"{cause} ({sizes})", in_index=index)
                yield reader
        except StorageError as error:
            if location.entry() is None:
                raise self.damage(shard, "is missing", in_index=index) from None
            if not location.is_local:
                raise
            raise self.damage(shard, f"is unreadable ({error._cause})", in_index=index) from error

    def _reader(self, location: Location) -> AbstractContextManager[Reader]:
        if location.is_local:
            return location.reader()
        # Opening an object costs a request, and its reader holds nothing that needs closing.
        return nullcontext(self._remote_readers.get_or_make(location, location.reader))

    def read_blocks(self, blocks: np.ndarray, spans: Spans, crcs_after: np.ndarray) -> None:
        """Read a span for each of these blocks, and raise ShardDamage unless its checksum ends as it should."""

        def first_bad_block() -> int | None:
            is_bad = crcs_after != spans.crcs_after
            return int(is_bad.argmax()) if is_bad.any() else None

        bad = self.read(spans, first_bad_block)
        if bad:
            cause = "is cut short" if bad.is_cut_short else "does not match the checksum in its index"
            raise self.block_damage(int(blocks[bad.span]), cause)

    def crcs_around(self, shards: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the shard's running CRC32C at the start of each index entry's block, and at its end."""
        # The index stores the second XORed with the whole shard's checksum, so that it fits no other shard.
        return entries["crc_before"], entries["crc_after"] ^ self.crcs[shards]

    def read(self, spans: Spans, first_bad_span: Callable[[], int | None]) -> BadSpan | None:
        """Read spans of the shards, and return the first that is damaged. `first_bad_span` checks what was read."""
        if self._cache:
            return self._read_through_cache(self._cache, spans, first_bad_span)
        short_span = self._spans.read(spans)
        if short_span is not None:
            return BadSpan(short_span, is_cut_short=True)
        bad_span = first_bad_span()
        return None if bad_span is None else BadSpan(bad_span, is_cut_short=False)

    def _read_through_cache(
        self, cache: "ShardCache", spans: Spans, first_bad_span: Callable[[], int | None]
    ) -> BadSpan | None:
        """Read as `read` does, from copies where there are any. Only damage to an original is returned."""
        while True:
            cache.fetch(spans.files)
            is_from_copy = cache.has_copy[spans.files]
            for first, stop in pairwise(stretch_bounds(np.diff(is_from_copy))):
                stretch = spans.slice(first, stop)
                if is_from_copy[first] and cache.read(stretch):
                    continue
                is_from_copy[first:stop] = False
                short_span = self._spans.read(stretch)
                if short_span is not None:
                    return BadSpan(first + short_span, is_cut_short=True)
            bad_span = first_bad_span()
            if bad_span is None:
                return None
            if not is_from_copy[bad_span]:
                return BadSpan(bad_span, is_cut_short=False)
            cache.discard(int(spans.files[bad_span]))

    def entries(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the shard and the checked index entry of each block. The blocks' numbers ascend."""
        shard_starts = self.blocks.shard_starts
        shards = np.searchsorted(shard_starts, blocks, side="right") - 1
        if self._cache:
            self._cache.fetch(shards)
        map_pages = map if self.is_local else self.folder.map_in_parallel
        entries = self._pages.entries(shards, blocks - shard_starts[shards], self._read_page, map_pages)
        is_sound = self._agree_with_manifest(entries, blocks, shards)
        if not is_sound.all():
            first_unsound = is_sound.argmin()
            if self._cache:  # Otherwise the bad index would stay in the cache after the original is repaired.
                self._cache.discard(int(shards[first_unsound]))
            raise self.block_damage(int(blocks[first_unsound]), "is damaged", in_index=True)
        return shards, entries

    def _read_page(self, key: PageKey) -> np.ndarray:
        copy = self._cache.index_page(key.shard, key.page) if self._cache else None
        if copy is not None:
            return copy
        with self.opened(key.shard), self.opened(key.shard, index=True) as reader:
            return reader.view(key.page * PAGE_BYTES, PAGE_BYTES)

    def _agree_with_manifest(self, entries: np.ndarray, blocks: np.ndarray, shards: np.ndarray) -> np.ndarray:
        """Return which entries can be trusted to say what to read, and how much memory that takes."""
        rows = self.blocks.describe(blocks).rows
        shard_bytes = self._sizes[shards]
        stored_bytes = entries["stored_bytes"]
        is_sound = entries["rows"] == rows
        is_sound &= (stored_bytes > 0) & (entries["offset"] < shard_bytes)
        is_sound &= entries["offset"] + stored_bytes <= shard_bytes
        is_sound &= entries["record_bytes"] <= np.where(rows > 1, MAX_SHARED_BLOCK_BYTES, self._largest_record_bytes)
        is_sound &= (stored_bytes == entries["record_bytes"]) | ~self.is_uncompressed[shards]
        return is_sound

    def damage(self, shard: int, cause: str, *, in_index: bool = False, rows: range | None = None) -> ShardDamage:
        """Return the error for damage to a shard or its index that affects `rows`, or by default all its rows.

        `rows` are numbered through all the shards. The error gives their numbers within their split.
        """
        split, first_row, stop_row = self.rows_in_split[shard]
        lost_rows = range(first_row, stop_row)
        if rows:
            rows_before_shard = int(self.first_rows[shard])
            lost_rows = lost_rows[rows.start - rows_before_shard : rows.stop - rows_before_shard]
        if not self.shards[shard].foreign:  # A foreign shard is one that another tool wrote, and `index` only indexed.
            hint = f"{_RUN_VERIFY} If the dataset was just overwritten, load it again."
        elif in_index:
            hint = f"Run {_INDEX} again."
        else:
            hint = f"It has changed since it was indexed. If that was meant, run {_INDEX} again. {_RUN_VERIFY}"
        error = ShardDamage(
            f"{self._location(shard, in_index)} {cause}: "
            f"rows {lost_rows.start:,} to {lost_rows.stop - 1:,} of {split} cannot be read.",
            hint,
        )
        error.rows = lost_rows
        error.cause = f"its index {cause}" if in_index else cause
        return error

    def block_damage(self, block: int, cause: str, *, in_index: bool = False) -> ShardDamage:
        """Return the error for damage that affects the rows of one block."""
        shard = int(np.searchsorted(self.blocks.shard_starts, block, side="right")) - 1
        described = self.blocks.describe(int64s([block]))
        first_row = int(described.first_rows[0])
        return self.damage(shard, cause, in_index=in_index, rows=range(first_row, first_row + int(described.rows[0])))

    @contextmanager
    def explaining_mismatches(self) -> Iterator[None]:
        """Turn what the codec raises for records that do not hold the manifest's features into a DatasetError."""
        try:
            yield
        except Npy2TfrecError:
            raise
        except (ValueError, IndexError) as error:
            remedy = f"run {_INDEX}" if self.shards[0].foreign else "convert"
            raise DatasetError(
                f"The shards of {self.folder} do not match its manifest: {error}.",
                f"Restore the manifest, or {remedy} again.",
            ) from error


def _rows_of_each_shard(manifest: Manifest, split: str) -> list[SplitSlice]:
    bounds = accumulate((shard.rows for shard in manifest.splits[split].shards), initial=0)
    return [SplitSlice(split, start, stop) for start, stop in pairwise(bounds)]
