"""Writing chunks of batches as shards. A local run passes all chunks through one writer; a cluster task passes some."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._codec.blocks import Blocks, make_blocks
from .._codec.framing import Records
from .._columns.batch import Batch
from .._columns.times import sort_keys
from .._format.manifest import Shard
from .._integers import arange
from .._permutation import derive_key, scramble
from .._storage import locate
from .._threads import ordered_map
from .encoding.encoder import ChunkEncoder, Encoded
from .journal import Journal
from .shards import BlockPosition, Finisher, ShardLayout, ShardWriter
from .shuffle import KEY_BITS, Spill
from .splitting.splitter import Placement, check_split_count
from .totals import Totals

# A split's last shard is recorded as ending here, so that a resumed run writes nothing more to that split.
_AFTER_ALL_CHUNKS = BlockPosition(chunk=2**62)
_TOTALS_ENTRY = "totals"
# Saving the totals in the journal may take this share of the time.
_SNAPSHOT_SHARE = 0.02

#: What a writer's `encode` hands to its `add`: a chunk's totals, and each split's rows in a form of the writer's own.
PreparedChunk = tuple[Totals, dict[str, Any]]


@dataclass(frozen=True)
class Job:
    """All that a writer is told. It is sent whole to a cluster's workers."""

    encoder: ChunkEncoder
    journal: Journal
    #: The short hash in the shards' names that tells them from those of other runs.
    tag: str
    shard_bytes: int
    compression: str
    shuffle: bool
    seed: int
    #: The earliest and the latest time, if the rows have to be sorted.
    time_range: np.ndarray | None = None

    @property
    def reorders(self) -> bool:
        """Whether the rows are written in another order than they are read in."""
        return self.shuffle or self.time_range is not None


@dataclass(frozen=True)
class Written:
    """The finished shards of each split, and the totals of their rows."""

    shards: dict[str, list[Shard]]
    totals: Totals


class ChunkWriter:
    """A writer that keeps the rows in their order, and goes on from where the journal says that it stopped.

    Call `encode` for each chunk on any thread, `add` the results in order, and then `finish`. Always `close` it.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._schema = job.encoder.schema
        self._finisher = Finisher()
        self._shard_writers: dict[str, ShardWriter] = {}
        self._totals = self._saved_totals()
        #: The chunks before this one need not be given again.
        self.first_chunk = self._first_unfinished_chunk()
        self._shards_at_last_save = self._started_shards
        self._next_save_time = 0.0

    def _saved_totals(self) -> Totals:
        saved = self._job.journal.read(_TOTALS_ENTRY)
        return Totals.from_json(saved, self._schema) if saved else Totals()

    def _first_unfinished_chunk(self) -> int:
        """Return the earliest chunk that the saved totals or some split's finished shards still lack.

        An interrupted run has got to a different chunk with each of those.
        """
        first_chunk = self._totals.next_chunk
        for split, split_totals in self._totals.splits.items():
            unwritten = self._shard_writer_of(split).resume_at.chunk
            first_chunk = min(first_chunk, max(unwritten, split_totals.first_chunk))
        return first_chunk

    def _shard_writer_of(self, split: str) -> ShardWriter:
        if split not in self._shard_writers:
            check_split_count(len(self._shard_writers) + 1, self._job.encoder.splitter.naming_column)
            self._shard_writers[split] = self._make_shard_writer(split)
        return self._shard_writers[split]

    def _make_shard_writer(self, split: str) -> ShardWriter:
        journal = self._job.journal
        finished, resume_at = journal.finished_shards(split)
        on_finished = partial(journal.record_shard, split)
        return ShardWriter(self._layout(split, task=""), self._finisher, on_finished, finished, resume_at)

    def _layout(self, split: str, task: str) -> ShardLayout:
        job = self._job
        return ShardLayout(job.journal.folder, job.journal.work, split, job.tag, task, job.shard_bytes, job.compression)

    @property
    def _started_shards(self) -> int:
        return sum(writer.started_count for writer in self._shard_writers.values())

    def encode(self, number: int, batches: Sequence[Batch], placement: Placement) -> PreparedChunk:
        """Return a chunk's totals and each split's blocks."""
        encoded = self._encode_records(number, batches, placement)
        return encoded.totals, {split: self._make_blocks(records) for split, records in encoded.records.items()}

    def _encode_records(self, number: int, batches: Sequence[Batch], placement: Placement) -> Encoded:
        encoded = self._job.encoder(number, batches, placement)
        if encoded.rejects:
            self._job.journal.record_rejects(number, encoded.rejects)
        return encoded

    def _make_blocks(self, records: Records) -> Blocks:
        return make_blocks(records, self._job.shard_bytes, self._job.compression)

    def add(self, encoded: PreparedChunk) -> None:
        """Write the next chunk, and add it to the totals."""
        totals, blocks_by_split = encoded
        for split in list(blocks_by_split):
            # Popping frees each split's blocks as soon as they are written.
            self._shard_writer_of(split).add(blocks_by_split.pop(split), totals.last_chunk)
        self._count(totals)

    def _count(self, chunk_totals: Totals) -> None:
        """Add a chunk to the totals. Save them in the journal once a new shard has started, but not too often."""
        # A resumed run may repeat a chunk that was counted, for the sake of an unfinished shard.
        if chunk_totals.next_chunk > self._totals.next_chunk:
            self._totals.merge(chunk_totals, self._schema)
        if self._started_shards > self._shards_at_last_save and time.monotonic() >= self._next_save_time:
            self._save_totals()

    def _save_totals(self) -> None:
        start_time = time.monotonic()
        self._job.journal.write(_TOTALS_ENTRY, self._totals.to_json(self._schema))
        seconds = time.monotonic() - start_time
        self._shards_at_last_save = self._started_shards
        self._next_save_time = start_time + seconds / _SNAPSHOT_SHARE

    def finish(self) -> Written:
        """End each split's last shard, and wait until all shards are durable."""
        for writer in self._shard_writers.values():
            writer.cut(_AFTER_ALL_CHUNKS)
        self._finisher.wait()
        shards = {split: writer.finished for split, writer in self._shard_writers.items()}
        return Written(shards, self._totals)

    def close(self) -> None:
        """Discard the shards that are not finished."""
        for writer in self._shard_writers.values():
            writer.abandon()
        self._finisher.close()


class TaskWriter(ChunkWriter):
    """A writer for the chunks of one task on a cluster. A task is done whole or done again, and is never resumed."""

    def __init__(self, job: Job, first_chunk: int) -> None:
        # Each attempt has file names of its own, so that one given up for lost cannot harm the one that counts.
        self._task = f"task{first_chunk:05d}_{os.urandom(3).hex()}"
        #: The totals of each chunk, as JSON. They stay apart, to be merged in the same order as on one machine.
        self.chunk_totals: list[dict[str, Any]] = []
        super().__init__(job)

    def _saved_totals(self) -> Totals:
        """Start from nothing, since a task is never resumed."""
        return Totals()

    def _make_shard_writer(self, split: str) -> ShardWriter:
        """Return a writer that records no shard in the journal. The task's result is recorded whole, at its end."""
        return ShardWriter(self._layout(split, self._task), self._finisher)

    def _count(self, chunk_totals: Totals) -> None:
        self.chunk_totals.append(chunk_totals.to_json(self._schema))


class ReorderingWriter(ChunkWriter):
    """A writer that spills all records to the disk, and at the end writes them in a random order or in time order.

    As it writes them, it calls `progress` with the share of all records that each step has written.
    """

    def __init__(self, job: Job, threads: int, memory_bytes: int, progress: Callable[[float], None]) -> None:
        super().__init__(job)
        self._threads = threads
        self._memory_bytes = memory_bytes
        self._progress = progress
        self._spills: dict[str, Spill] = {}
        self._spilled_bytes = 0
        work = job.journal.work
        parent_folder = work.path if work.is_local else None
        with work.reporting("spill rows for"):
            self._spill_folder = tempfile.TemporaryDirectory(prefix="spill-", dir=parent_folder)

    def encode(self, number: int, batches: Sequence[Batch], placement: Placement) -> PreparedChunk:
        """Return a chunk's totals, and each split's records with their times, if they have any."""
        encoded = self._encode_records(number, batches, placement)
        by_split = {split: (records, encoded.times.get(split)) for split, records in encoded.records.items()}
        return encoded.totals, by_split

    def add(self, encoded: PreparedChunk) -> None:
        """Spill the next chunk, and add it to the totals."""
        totals, by_split = encoded
        for split, (records, times) in by_split.items():
            spill = self._spill_of(split)
            if self._job.shuffle:
                keys = self._random_keys(split, spill.rows, spill.rows + len(records))
            else:
                keys = self._time_keys(times)
            spill.add(records, keys)
            self._spilled_bytes += len(records.data)
        self._totals.merge(totals, self._schema)

    def _spill_of(self, split: str) -> Spill:
        if split not in self._spills:
            name = str(len(self._spills))
            self._spills[split] = Spill(locate(self._spill_folder.name), name, self._memory_bytes)
        return self._spills[split]

    def _random_keys(self, split: str, first_row: int, stop_row: int) -> np.ndarray:
        """Return the keys that shuffle some rows of a split. Each depends only on the seed and the row's number."""
        return scramble(arange(first_row, stop_row), derive_key("shuffle", self._job.seed, split))

    def _time_keys(self, times: np.ndarray) -> np.ndarray:
        """Return keys that sort as these times do."""
        assert self._job.time_range is not None
        earliest, latest = sort_keys(self._job.time_range)
        # The spill divides keys by their highest bits, so the range of times is stretched over all the bits.
        unused_bits = KEY_BITS - int(latest - earliest).bit_length()
        return (sort_keys(times) - earliest) << np.uint64(unused_bits)

    def finish(self) -> Written:
        """Write the spilled records of each split as shards, and wait until all are durable."""
        for split, spill in self._spills.items():
            self._write_in_order(split, spill)
        return super().finish()

    def _write_in_order(self, split: str, spill: Spill) -> None:
        chunks_of_blocks = ordered_map(
            self._make_blocks,
            spill.chunks(),
            self._threads,
            budget_bytes=self._memory_bytes // 4,
            cost_bytes=lambda records: len(records.data),
        )
        with closing(chunks_of_blocks):
            for number, blocks in enumerate(chunks_of_blocks):
                self._shard_writer_of(split).add(blocks, number)
                self._progress(blocks.record_bytes.sum() / self._spilled_bytes)

    def close(self) -> None:
        super().close()
        self._spill_folder.cleanup()
