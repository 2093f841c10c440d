"""Copies of whole shards on a local disk, which the processes of a machine share.

A copy is the shard, its index, and a checksum for each page of the index. An epoch reads all shards about equally, so
evicting one of them for another would gain nothing: those that do not fit are read from where they are.
"""

import hashlib
import logging
import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from typing import BinaryIO

import numpy as np

from ..._codec.framing import crc32c
from ..._errors import StorageError, UsageError, sized
from ..._format.manifest import Manifest, Shard
from ..._notes import Note
from ..._storage import Location, Reader, locate
from ..._storage.lock import waiting_lock
from ..._storage.spans import SpanReader
from ..._storage.system import once_closed
from ..._threads import ordered_map

_SPARE_DISK_BYTES = 1 << 30
_REQUEST_BYTES, _SHARDS_AT_ONCE, _REQUESTS_PER_SHARD = 4 << 20, 2, 4
# So that a failing disk, or two jobs that evict each other's shards, cannot keep downloading.
_MOST_DOWNLOADS = 2
_ENDING, _UNFINISHED = ".npy2tfrec-shard", ".npy2tfrec-part"


def _name(folder: Location, shard: Shard) -> str:
    identity = repr((folder.path, shard.path, shard.bytes, shard.crc32c, shard.blocks))
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


class ShardCache:
    """`opened(shard, index)` gives the original of a shard or of its index, which is read in pages of `page_bytes`."""

    def __init__(
        self,
        place: tuple[str, float | None],
        manifest: Manifest,
        shards: Sequence[Shard],
        index_bytes: Sequence[int],
        page_bytes: int,
        opened: Callable[[int, bool], AbstractContextManager[Reader]],
    ) -> None:
        self._folder, self._limit_bytes = locate(place[0]).absolute(), (place[1] or math.inf) * 2**20
        if not self._folder.is_local:
            raise UsageError(f"cache_dir is {self._folder}, which is not on this machine.", "Name a local folder.")
        self._shards, self._index_bytes, self._page_bytes, self._opened = shards, index_bytes, page_bytes, opened
        origin = manifest._folder.absolute()
        self._own_names = {_name(origin, shard) for split in manifest.splits.values() for shard in split.shards}
        self._copies = [self._folder / f"{_name(origin, shard)}{_ENDING}" for shard in shards]
        self._sizes = [s.bytes + n + 4 * -(-n // page_bytes) for s, n in zip(shards, index_bytes, strict=True)]
        self._spans = SpanReader(self._copies, self._sizes, lambda number: self._copies[number].reader())
        #: Which shards are known to have a copy, and which are no longer looked for.
        self.held, self._is_settled = np.zeros(len(shards), bool), np.zeros(len(shards), bool)
        self._downloads, self._is_full = Counter[int](), False
        self._has_warned = threading.Lock()

    def fetch(self, shards: np.ndarray) -> None:
        """Find or make the copies of some shards, as far as there is room."""
        if len(wanted := np.unique(shards[~self._is_settled[shards]])):
            list(ordered_map(self._fetch, wanted.tolist(), _SHARDS_AT_ONCE, ahead=len(wanted)))

    def read(self, shards: np.ndarray, offsets: np.ndarray, places: np.ndarray, out: np.ndarray) -> bool:
        """As `SpanReader.read`. Says whether all came."""
        with suppress(StorageError):
            return self._spans.read(shards, offsets, places, out) is None
        return False

    def index_page(self, shard: int, page: int) -> np.ndarray | None:
        """None if there is no sound copy."""
        if not self.held[shard]:
            return None
        start, size_bytes, at = self._shards[shard].bytes, self._index_bytes[shard], page * self._page_bytes
        with suppress(StorageError), self._copies[shard].reader() as reader:
            data = reader.view(start + at, min(self._page_bytes, size_bytes - at))
            if reader.view(start + size_bytes + 4 * page, 4).tobytes() == _checksum(data):
                return data
        self.discard(shard)
        return None

    def discard(self, shard: int) -> None:
        with suppress(StorageError):
            self._copies[shard].remove()
        self.held[shard], self._is_settled[shard] = False, self._downloads[shard] >= _MOST_DOWNLOADS

    def is_whole(self, shard: int) -> bool:
        with suppress(OSError):
            return os.path.getsize(self._copies[shard].path) == self._sizes[shard]
        return False

    def _fetch(self, shard: int) -> None:
        copy = self._copies[shard]
        try:
            if not self.is_whole(shard) and not self._is_full:
                os.makedirs(self._folder.path, exist_ok=True)
                # Shards share a few lock files, so that these never need removing.
                with waiting_lock(self._folder / f".npy2tfrec-lock-{copy.name[0]}"):
                    if not self.is_whole(shard) and not self._is_settled[shard]:
                        self._download(shard)
        except OSError as error:
            self._give_up(error.strerror or "it has no file locks")
        with suppress(OSError):
            os.utime(copy.path)  # Eviction goes by this time.
        self._downloads[shard] += 1
        self.held[shard], self._is_settled[shard] = self.is_whole(shard), True

    def _download(self, shard: int) -> None:
        with self._reserved(shard) as file:
            if file is None:
                return
            if not self._downloads:
                Note(f"Copying shards into {self._folder} as they are needed: up to {sized(sum(self._sizes))}.").log()
            crc = 0
            for data in self._contents(shard, False, _REQUEST_BYTES):
                crc = crc32c(data, crc)
                file.write(data.data)
            checksums = []
            for data in self._contents(shard, True, _REQUEST_BYTES // self._page_bytes * self._page_bytes):
                checksums += [_checksum(data[at:][: self._page_bytes]) for at in range(0, len(data), self._page_bytes)]
                file.write(data.data)
            file.write(b"".join(checksums))
            file.close()
            # If the original is damaged, reading it will say where.
            if crc == self._shards[shard].crc32c:
                once_closed(os.replace, file.name, self._copies[shard].path)

    def _contents(self, shard: int, index: bool, step: int) -> Iterable[np.ndarray]:
        with self._opened(shard, index) as reader:
            starts = range(0, reader.size_bytes, step)
            with closing(ordered_map(partial(reader.view, size_bytes=step), starts, _REQUESTS_PER_SHARD)) as pieces:
                yield from pieces

    @contextmanager
    def _reserved(self, shard: int) -> Iterator[BinaryIO | None]:
        """An unfinished copy that has its full size at once, so that other processes count it. None if none fits."""
        path = self._copies[shard].path.removesuffix(_ENDING) + _UNFINISHED
        try:
            with waiting_lock(self._folder / ".npy2tfrec-lock-size"):
                if fits := self._make_room(shard):
                    with open(path, "wb") as file:
                        file.truncate(self._sizes[shard])
            if not fits:
                self._give_up("it is full")
                yield None
                return
            with open(path, "r+b") as file:
                yield file
        finally:
            with suppress(OSError):
                os.unlink(path)

    def _make_room(self, shard: int) -> bool:
        """Evicts the copies of other datasets, the longest unused first."""
        name, used_bytes, others = self._copies[shard].name.removesuffix(_ENDING), 0, []
        for entry in os.scandir(self._folder.path):
            stem, ending = os.path.splitext(entry.name)
            with suppress(FileNotFoundError):
                if ending in (_ENDING, _UNFINISHED) and stem != name:
                    used_bytes += (found := entry.stat()).st_size
                    others += [] if stem in self._own_names else [(found.st_mtime_ns, found.st_size, entry.path)]
        room_bytes = min(self._limit_bytes - used_bytes, self._folder.free_bytes() - _SPARE_DISK_BYTES)
        if room_bytes + sum(size_bytes for _, size_bytes, _ in others) < self._sizes[shard]:
            return False
        for _, size_bytes, path in sorted(others):
            if room_bytes >= self._sizes[shard]:
                break
            with suppress(FileNotFoundError):
                once_closed(os.unlink, path)
            room_bytes += size_bytes
        return True

    def _give_up(self, why: str) -> None:
        self._is_full = True
        if self._has_warned.acquire(blocking=False):
            text = f"No more shards go into the cache {self._folder}: {why}. The others are read from where they are."
            Note(text).log(logging.WARNING)


def _checksum(data: np.ndarray) -> bytes:
    return crc32c(data).to_bytes(4, "little")
