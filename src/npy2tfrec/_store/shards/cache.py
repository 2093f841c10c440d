"""Copies of whole shards on a local disk, which the processes of a machine share.

A copy is the shard, its index, and a checksum for each page of the index. An epoch reads all shards about equally, so
evicting one of a dataset's shards for another would gain nothing: shards that do not fit are read from the original.
"""

import hashlib
import logging
import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from typing import BinaryIO

import numpy as np

from ..._codec.framing import crc32c
from ..._errors import StorageError, UsageError
from ..._format.manifest import Manifest, Shard
from ..._integers import ceil_div
from ..._notes import Note
from ..._storage import Location, Reader, locate
from ..._storage.lock import waiting_lock
from ..._storage.spans import SpanReader, Spans
from ..._storage.system import retry_while_in_use
from ..._threads import ordered_map
from ..._wording import sized
from .cache_space import FINISHED, UNFINISHED, CacheSpace
from .index_pages import PAGE_BYTES

_REQUEST_BYTES = 4 << 20
_SHARDS_AT_ONCE = 2
_REQUESTS_PER_SHARD = 4
# This limit keeps a failing disk, or two jobs that evict each other's shards, from downloading for ever.
_MOST_DOWNLOADS = 2
_CHECKSUM_BYTES = 4


def _copy_name(folder: Location, shard: Shard) -> str:
    identity = repr((folder.path, shard.path, shard.bytes, shard.crc32c, shard.blocks))
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def _checksum(data: np.ndarray) -> bytes:
    return crc32c(data).to_bytes(_CHECKSUM_BYTES, "little")


class ShardCache:
    """The local copies of some shards of one dataset. They are made when they are first needed.

    Args:
        place: The cache's folder, and its limit in MiB if it has one.
        index_bytes: The size of each shard's index.
        open_original: Opens a shard by its number, or its index if the second argument is true.
    """

    def __init__(
        self,
        place: tuple[str, float | None],
        manifest: Manifest,
        shards: Sequence[Shard],
        index_bytes: Sequence[int],
        open_original: Callable[[int, bool], AbstractContextManager[Reader]],
    ) -> None:
        folder, limit_mb = place
        self._folder = locate(folder).absolute()
        if not self._folder.is_local:
            raise UsageError(f"cache_dir is {self._folder}, which is not on this machine.", "Name a local folder.")
        self._shards = shards
        self._index_bytes = index_bytes
        self._open_original = open_original

        origin = manifest._folder.absolute()
        all_shards = (shard for split in manifest.splits.values() for shard in split.shards)
        never_evicted = {_copy_name(origin, shard) for shard in all_shards}
        self._space = CacheSpace(self._folder, (limit_mb or math.inf) * 2**20, never_evicted)
        self._copies = [self._folder / f"{_copy_name(origin, shard)}{FINISHED}" for shard in shards]
        self._copy_bytes = [
            shard.bytes + size_bytes + _CHECKSUM_BYTES * ceil_div(size_bytes, PAGE_BYTES)
            for shard, size_bytes in zip(shards, index_bytes, strict=True)
        ]
        self._spans = SpanReader(self._copies, self._copy_bytes, lambda shard: self._copies[shard].reader())

        #: Which shards are known to have a copy.
        self.has_copy = np.zeros(len(shards), bool)
        #: Which shards are not looked for again, since they have a copy or cannot get one.
        self._is_settled = np.zeros(len(shards), bool)
        self._attempts = Counter[int]()
        self._is_full = False
        self._first_warning = threading.Lock()

    def fetch(self, shards: np.ndarray) -> None:
        """Find or make the copies of some shards, as far as there is room."""
        wanted = np.unique(shards[~self._is_settled[shards]]).tolist()
        if wanted:
            list(ordered_map(self._find_or_download, wanted, _SHARDS_AT_ONCE, ahead=len(wanted)))

    def read(self, spans: Spans) -> bool:
        """Read spans of the copies, as `SpanReader.read` does, and return whether all arrived."""
        with suppress(StorageError):
            if self._spans.read(spans) is None:
                return True
        for shard in set(spans.files.tolist()):
            if not self._is_whole(shard):
                self.discard(shard)
        return False

    def index_page(self, shard: int, page: int) -> np.ndarray | None:
        """Return a page of a shard's index, or None if there is no sound copy of it."""
        if not self.has_copy[shard]:
            return None
        index_start = self._shards[shard].bytes
        checksums_start = index_start + self._index_bytes[shard]
        page_start = index_start + page * PAGE_BYTES
        with suppress(StorageError), self._copies[shard].reader() as reader:
            data = reader.view(page_start, min(PAGE_BYTES, checksums_start - page_start))
            checksum = reader.view(checksums_start + page * _CHECKSUM_BYTES, _CHECKSUM_BYTES).tobytes()
            if checksum == _checksum(data):
                return data
        self.discard(shard)
        return None

    def discard(self, shard: int) -> None:
        """Remove a damaged copy. The shard is downloaded again, unless that has been done too often."""
        with suppress(StorageError):
            self._copies[shard].remove()
        self.has_copy[shard] = False
        self._is_settled[shard] = self._attempts[shard] >= _MOST_DOWNLOADS

    def _is_whole(self, shard: int) -> bool:
        with suppress(OSError):
            return os.path.getsize(self._copies[shard].path) == self._copy_bytes[shard]
        return False

    def _find_or_download(self, shard: int) -> None:
        copy = self._copies[shard]
        try:
            if not self._is_whole(shard) and not self._is_full:
                os.makedirs(self._folder.path, exist_ok=True)
                # There is a lock file for each first hex digit of a name, so they are few and never need removing.
                with waiting_lock(self._folder / f".npy2tfrec-lock-{copy.name[0]}"):
                    if not self._is_whole(shard) and not self._is_settled[shard]:
                        self._download(shard)
        except OSError as error:
            self._stop_filling(error.strerror or "it has no file locks")
        with suppress(OSError):
            os.utime(copy.path)  # Eviction goes by this time.
        self._attempts[shard] += 1
        self.has_copy[shard] = self._is_whole(shard)
        self._is_settled[shard] = True

    def _download(self, shard: int) -> None:
        with self._reserved(shard) as file:
            if file is None:
                return
            if not self._attempts:
                most = sized(sum(self._copy_bytes))
                Note(f"Copying shards into {self._folder} as they are needed: up to {most}.").log()
            crc = 0
            for data in self._pieces_of_original(shard, _REQUEST_BYTES, index=False):
                crc = crc32c(data, crc)
                file.write(data.data)
            checksums = []
            whole_pages_bytes = _REQUEST_BYTES // PAGE_BYTES * PAGE_BYTES
            for data in self._pieces_of_original(shard, whole_pages_bytes, index=True):
                checksums += [_checksum(data[start : start + PAGE_BYTES]) for start in range(0, len(data), PAGE_BYTES)]
                file.write(data.data)
            file.write(b"".join(checksums))
            file.close()
            # If the original is damaged, reading it will say where.
            if crc == self._shards[shard].crc32c:
                with self._space.locked():  # A survey could miss a file while it is renamed.
                    retry_while_in_use(os.replace, file.name, self._copies[shard].path)

    def _pieces_of_original(self, shard: int, piece_bytes: int, *, index: bool) -> Iterator[np.ndarray]:
        with self._open_original(shard, index) as reader:
            starts = range(0, reader.size_bytes, piece_bytes)
            read_piece = partial(reader.view, size_bytes=piece_bytes)
            with closing(ordered_map(read_piece, starts, _REQUESTS_PER_SHARD)) as pieces:
                yield from pieces

    @contextmanager
    def _reserved(self, shard: int) -> Iterator[BinaryIO | None]:
        """Open an unfinished copy for writing, or give None if there is no room for it.

        The file has its full size at once, so that other processes count it when they look for room.
        """
        name = self._copies[shard].name.removesuffix(FINISHED)
        path = (self._folder / f"{name}{UNFINISHED}").path
        try:
            with self._space.locked():
                fits = self._space.claim(name, self._copy_bytes[shard])
                if fits:
                    with open(path, "wb") as file:
                        file.truncate(self._copy_bytes[shard])
            if not fits:
                self._stop_filling("it is full")
                yield None
                return
            with open(path, "r+b") as file:
                yield file
        finally:
            with suppress(OSError):
                os.unlink(path)

    def _stop_filling(self, reason: str) -> None:
        self._is_full = True
        if self._first_warning.acquire(blocking=False):  # It is never released, so only one thread warns.
            Note(
                f"No more shards go into the cache {self._folder}: {reason}. The others are read from where they are."
            ).log(logging.WARNING)
