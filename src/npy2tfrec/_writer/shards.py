"""Laying one split's blocks into shards of bounded size. A block is some records that the loader reads as a unit."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np
from isal import isal_zlib

from .._codec.blocks import Blocks
from .._columns.buffers import offsets_of
from .._format.index import GZIP_HEADER, gzip_trailer
from .._format.manifest import Shard
from .._format.names import shard_name
from .._storage import Location
from .._threads import Pool
from .shard_index import ShardIndex

_MOST_UNSYNCED_SHARDS = 2
_GZIP_FRAME_BYTES = len(GZIP_HEADER) + len(gzip_trailer(0, 0))


@dataclass(frozen=True, order=True)
class BlockPosition:
    """A position among a split's blocks: after the first `blocks` of those that one `chunk` of the sources gave."""

    chunk: int = 0
    blocks: int = 0


_START = BlockPosition()


@dataclass(frozen=True)
class ShardLayout:
    """Where one split's shards go, what they are called, and how large they may be."""

    folder: Location
    #: The folder for files that are not whole yet.
    scratch: Location
    split: str
    #: The short hash that tells this run's files from those of other runs.
    tag: str
    #: The name of the cluster's task that writes them. It is empty in a local run.
    task: str
    shard_bytes: int
    compression: str

    def location_of(self, number: int) -> Location:
        return self.folder / shard_name(self.split, self.tag, number, self.compression, self.task)

    @property
    def room_for_blocks(self) -> int:
        """How many bytes of blocks fit in a shard."""
        if self.compression == "gzip":
            return self.shard_bytes - _GZIP_FRAME_BYTES
        return self.shard_bytes


class Finisher:
    """A thread that syncs full shards, in order, while the next ones are being written."""

    def __init__(self) -> None:
        self._pool = Pool(1)
        self._pending: deque[Future[None]] = deque()

    def submit(self, task: Callable[[], None]) -> None:
        """Queue a task, and wait if too many are queued. Raise the error of any earlier task that has failed."""
        self._pending.append(self._pool.submit(task))
        while self._pending and (len(self._pending) > _MOST_UNSYNCED_SHARDS or self._pending[0].done()):
            self._pending.popleft().result()

    def wait(self) -> None:
        """Wait until all tasks are done."""
        while self._pending:
            self._pending.popleft().result()

    def close(self) -> None:
        """Stop the thread. A task that is pausing, as before a retry, is told not to wait any longer."""
        self._pool.impatient.set()
        self._pool.shutdown()


class _OpenShard:
    """A shard that is being written, with its index."""

    def __init__(self, layout: ShardLayout, number: int) -> None:
        self.number = number
        #: How many more bytes of blocks fit.
        self.room_bytes = layout.room_for_blocks
        self._layout = layout
        self._location = layout.location_of(number)
        self._is_gzip = layout.compression == "gzip"
        self._file = self._location.writer(layout.scratch)
        self._index = ShardIndex()
        # A gzip file ends with the checksum and the size of its uncompressed bytes.
        self._gzip_crc = 0
        self._record_bytes = 0

    def add(self, blocks: Blocks, bounds: np.ndarray, first: int, stop: int) -> None:
        """Write the blocks from `first` up to `stop`. `bounds` holds the offsets of all blocks in their data."""
        if self._is_gzip and not self._index.size_bytes:
            self._write_unindexed(GZIP_HEADER)
        self._index.add(blocks, bounds, first, stop)
        if blocks.gzip_crcs:
            sizes = blocks.record_bytes[first:stop].tolist()
            for crc, size_bytes in zip(blocks.gzip_crcs[first:stop], sizes, strict=True):
                self._gzip_crc = isal_zlib.crc32_combine(self._gzip_crc, crc, size_bytes)
            self._record_bytes += sum(sizes)
        data = blocks.data[bounds[first] : bounds[stop]]
        self._file.write(data.data)
        self.room_bytes -= len(data)

    def _write_unindexed(self, data: bytes) -> None:
        self._file.write(data)
        self._index.skip(data)

    def finish(self) -> Shard:
        """Make the shard durable under its name, and then its index."""
        try:
            if self._is_gzip:
                self._write_unindexed(gzip_trailer(self._gzip_crc, self._record_bytes))
            self._file.finish()
        except BaseException:
            self.abandon()
            raise
        shard, index_data = self._index.finish(self._location.name, self._layout.compression)
        (self._location.parent / shard.index_path).write_bytes(index_data, self._layout.scratch)
        return shard

    def abandon(self) -> None:
        self._file.abandon()


class ShardWriter:
    """The writer of one split's shards, which starts a new shard whenever the next block would not fit.

    Args:
        layout: Where the shards go.
        finisher: The thread on which full shards are finished.
        on_finished: It is called with each finished shard's number, the shard, and the position after its last block.
        finished: The shards that an interrupted run finished.
        resume_at: The position at which those end. Blocks before it are skipped.
    """

    def __init__(
        self,
        layout: ShardLayout,
        finisher: Finisher,
        on_finished: Callable[[int, Shard, BlockPosition], None] | None = None,
        finished: Sequence[Shard] = (),
        resume_at: BlockPosition = _START,
    ) -> None:
        self.finished = list(finished)
        self.resume_at = resume_at
        self.started_count = len(finished)
        self._layout = layout
        self._finisher = finisher
        self._on_finished = on_finished
        self._open: _OpenShard | None = None

    def add(self, blocks: Blocks, chunk: int) -> None:
        """Write the split's blocks of one chunk."""
        if chunk < self.resume_at.chunk:
            return
        first = self.resume_at.blocks if chunk == self.resume_at.chunk else 0
        block_count = len(blocks.rows)
        bounds = offsets_of(blocks.stored_bytes)
        while first < block_count:
            first = self._fill_shard(blocks, bounds, first)
            if first < block_count:
                self.cut(BlockPosition(chunk, first))

    def _fill_shard(self, blocks: Blocks, bounds: np.ndarray, first: int) -> int:
        """Write as many blocks from `first` on as fit in one shard, and return the number of the next block."""
        least_stop = first
        if self._open is None:
            self._open = _OpenShard(self._layout, self.started_count)
            self.started_count += 1
            least_stop = first + 1  # A record that is larger than the bound gets a shard to itself.
        end_offset = bounds[first] + self._open.room_bytes
        fitting_stop = int(np.searchsorted(bounds, end_offset, side="right")) - 1
        stop = max(fitting_stop, least_stop)
        if stop > first:
            self._open.add(blocks, bounds, first, stop)
        return stop

    def cut(self, position: BlockPosition) -> None:
        """End the open shard, if there is one, at this position. It is finished on the finisher's thread."""
        shard = self._open
        self._open = None
        if shard:
            self._finisher.submit(partial(self._finish, shard, position))

    def _finish(self, open_shard: _OpenShard, end: BlockPosition) -> None:
        shard = open_shard.finish()
        self.finished.append(shard)
        if self._on_finished:
            self._on_finished(open_shard.number, shard, end)

    def abandon(self) -> None:
        """Discard the open shard, if there is one."""
        if self._open:
            self._open.abandon()
