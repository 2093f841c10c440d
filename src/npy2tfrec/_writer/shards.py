"""Laying one split's blocks into shards of bounded size."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from .._codec.blocks import Blocks
from .._codec.framing import crc32c, running_crcs
from .._columns.buffers import offsets_of
from .._format import index
from .._format.manifest import BlockRun, Shard
from .._storage import Location
from .._threads import Pool

_UNSYNCED_SHARDS = 2


@dataclass(frozen=True, order=True)
class Position:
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


def _runs(rows: list[int], sizes: list[int]) -> tuple[BlockRun, ...]:
    """Blocks of equal rows, and one shorter after them, make a run. Huge blocks keep to their own size."""
    runs: list[list[int]] = []
    last_scale = 0
    for block_rows, size_bytes in zip(rows, sizes, strict=True):
        scale = (size_bytes >> 20).bit_length()
        if runs and scale == last_scale and block_rows <= runs[-1][1] and runs[-1][0] % runs[-1][1] == 0:
            runs[-1][0] += block_rows
            runs[-1][2] += size_bytes
        else:
            runs.append([block_rows, block_rows, size_bytes])
        last_scale = scale
    return tuple((total, each, size_bytes) for total, each, size_bytes in runs)


class ShardIndex:
    """The index of a file, as its bytes go by."""

    def __init__(self) -> None:
        self.size_bytes = self._crc = 0
        self._entries: list[np.ndarray] = []

    def skip(self, data: bytes) -> None:
        """Bytes that belong to no block."""
        self.size_bytes, self._crc = self.size_bytes + len(data), crc32c(data, self._crc)

    def add(self, blocks: Blocks, bounds: np.ndarray, first: int, stop: int) -> None:
        entries = np.empty(stop - first, index.ENTRY)
        entries["offset"] = bounds[first:stop] - bounds[first] + self.size_bytes
        for name in ("stored_bytes", "record_bytes", "rows"):
            entries[name] = getattr(blocks, name)[first:stop]
        crcs = running_crcs(blocks.data, bounds[first : stop + 1], self._crc)
        entries["crc_before"], entries["crc_after"], self._crc = crcs[:-1], crcs[1:], int(crcs[-1])
        self.size_bytes += int(bounds[stop] - bounds[first])
        self._entries.append(entries)

    def finish(self, path: str, compression: str) -> tuple[Shard, bytes]:
        entries = np.concatenate(self._entries)
        sizes, rows = entries["record_bytes"].tolist(), entries["rows"].tolist()
        entries["crc_after"] ^= self._crc
        return Shard(path, sum(rows), self.size_bytes, self._crc, compression, _runs(rows, sizes)), entries.tobytes()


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
    on_finished: Callable[[int, Shard, Position], None]
    #: The shards that an interrupted run finished, and where they end.
    shards: list[Shard]
    resume_at: Position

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
                self.cut(Position(chunk, first))

    def cut(self, position: Position) -> None:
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
