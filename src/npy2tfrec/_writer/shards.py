"""Laying one split's blocks into shards of bounded size."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from .._codec.blocks import Blocks
from .._columns.buffers import offsets_of
from .._format import index
from .._format.manifest import Shard
from .._storage import Location
from .._threads import Pool
from .shard_index import ShardIndex

_UNSYNCED_SHARDS = 2


@dataclass(frozen=True, order=True)
class BlockPosition:
    """A place in a split's blocks: so many blocks into a chunk."""

    chunk: int = 0
    blocks: int = 0


class Finisher:
    """Syncs full shards on one thread, in order, while the next ones are being written."""

    def __init__(self) -> None:
        self._pool = Pool(1)
        self._pending: deque[Future[None]] = deque()

    def submit(self, task: Callable[[], None]) -> None:
        self._pending.append(self._pool.submit(task))
        while self._pending and (len(self._pending) > _UNSYNCED_SHARDS or self._pending[0].done()):
            self._pending.popleft().result()

    def wait(self) -> None:
        while self._pending:
            self._pending.popleft().result()

    def close(self) -> None:
        self._pool.impatient.set()
        self._pool.shutdown()


class _OpenShard:
    def __init__(self, location: Location, scratch: Location, compression: str) -> None:
        self._location, self._scratch, self._compression = location, scratch, compression
        self.file, self.index = location.writer(scratch), ShardIndex()
        self._gzip_crc = self._record_bytes = 0

    def _write(self, data: bytes) -> None:
        self.file.write(data)
        self.index.skip(data)

    def add(self, blocks: Blocks, bounds: np.ndarray, first: int, stop: int) -> None:
        if not self.index.size_bytes and self._compression == "gzip":
            self._write(index.GZIP_HEADER)
        self.index.add(blocks, bounds, first, stop)
        sizes = blocks.record_bytes[first:stop].tolist()
        for crc, size_bytes in zip((blocks.gzip_crcs or [])[first:stop], sizes, strict=False):
            self._gzip_crc = isal_zlib.crc32_combine(self._gzip_crc, crc, size_bytes)
        self._record_bytes += sum(sizes)
        self.file.write(blocks.data[bounds[first] : bounds[stop]].data)

    def finish(self) -> Shard:
        try:
            if self._compression == "gzip":
                self._write(index.gzip_trailer(self._gzip_crc, self._record_bytes))
            self.file.finish()
        except BaseException:
            self.file.abandon()
            raise
        shard, entries = self.index.finish(self._location.name, self._compression)
        (self._location.parent / shard.index_path).write_bytes(entries, self._scratch)
        return shard


@dataclass
class ShardWriter:
    location_of: Callable[[int], Location]
    scratch: Location
    shard_bytes: int
    compression: str
    finisher: Finisher
    #: Told of each finished shard, with its number and the position after its last block.
    on_finished: Callable[[int, Shard, BlockPosition], None]
    #: The shards that an interrupted run finished, and where they end.
    shards: list[Shard]
    resume_at: BlockPosition

    def __post_init__(self) -> None:
        self.started = len(self.shards)
        self._open: _OpenShard | None = None

    def add(self, blocks: Blocks, chunk: int) -> None:
        if chunk < self.resume_at.chunk:
            return
        bounds = offsets_of(blocks.stored_bytes)
        first = self.resume_at.blocks if chunk == self.resume_at.chunk else 0
        lead, tail = (len(index.GZIP_HEADER), len(index.gzip_trailer(0, 0))) if self.compression == "gzip" else (0, 0)
        while first < len(blocks.rows):
            room = self.shard_bytes - tail - (self._open.index.size_bytes if self._open else lead)
            stop = int(np.searchsorted(bounds, bounds[first] + room, side="right")) - 1
            if self._open is None:
                self._open = _OpenShard(self.location_of(self.started), self.scratch, self.compression)
                self.started += 1
                stop = max(stop, first + 1)  # A record larger than the bound gets a shard to itself.
            if stop > first:
                self._open.add(blocks, bounds, first, stop)
                first = stop
            if first < len(blocks.rows):
                self.cut(BlockPosition(chunk, first))

    def cut(self, position: BlockPosition) -> None:
        shard, number, self._open = self._open, self.started - 1, None

        def finish() -> None:
            assert shard
            self.shards.append(finished := shard.finish())
            self.on_finished(number, finished, position)

        if shard:
            self.finisher.submit(finish)

    def abandon(self) -> None:
        if self._open:
            self._open.file.abandon()
