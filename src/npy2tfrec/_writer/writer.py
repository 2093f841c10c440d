"""Chunks of batches in, shards out. A local run passes all chunks through one writer; a cluster task passes some."""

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
from .._format.names import shard_name
from .._integers import arange
from .._permutation import derive_key, scramble
from .._storage import locate
from .._threads import ordered_map
from .encoding.encoder import ChunkEncoder, Encoded
from .journal import Journal
from .shards import BlockPosition, Finisher, ShardWriter
from .shuffle import Spill
from .splitting.splitter import Placement, check_split_count
from .totals import Totals

_END = BlockPosition(chunk=2**62)
# Saving the statistics may take this share of the time.
_SNAPSHOT_SHARE = 0.02


@dataclass(frozen=True)
class Job:
    """All that a writer is told. It is sent whole to a cluster's workers."""

    encoder: ChunkEncoder
    journal: Journal
    tag: str
    shard_bytes: int
    compression: str
    shuffle: bool
    seed: int
    #: The earliest and the latest time, if the rows have to be sorted.
    time_range: np.ndarray | None = None

    @property
    def reorders(self) -> bool:
        return self.shuffle or self.time_range is not None


@dataclass(frozen=True)
class Written:
    shards: dict[str, list[Shard]]
    totals: Totals


class ChunkWriter:
    """`encode` a chunk on any thread, `add` the results in order, and `finish`. It goes on from the journal."""

    def __init__(self, job: Job) -> None:
        self._job, self._finisher = job, Finisher()
        self._shards: dict[str, ShardWriter] = {}
        self._totals = self._saved_totals()
        # Statistics and each split have got to different places. Work goes on from the earliest.
        resumed = [max(own.first_chunk, self._shards_of(s).resume_at.chunk) for s, own in self._totals.splits.items()]
        #: The chunks before this one need not be given again.
        self.first_chunk = min([self._totals.next_chunk, *resumed])
        self._saved_shards, self._next_save = self._started_shards, 0.0

    def _saved_totals(self) -> Totals:
        saved = self._job.journal.read("totals")
        return Totals.from_json(saved, self._job.encoder.schema) if saved else Totals()

    def _shard_writer(self, split: str, task: str = "") -> ShardWriter:
        job = self._job
        return ShardWriter(
            lambda number: job.journal.folder / shard_name(split, job.tag, number, job.compression, task),
            job.journal.work,
            job.shard_bytes,
            job.compression,
            self._finisher,
            (lambda *_: None) if task else partial(job.journal.note_shard, split),
            *(([], BlockPosition()) if task else job.journal.finished_shards(split)),
        )

    def _shards_of(self, split: str) -> ShardWriter:
        if split not in self._shards:
            check_split_count(len(self._shards) + 1, self._job.encoder.splitter.naming_column)
            self._shards[split] = self._shard_writer(split)
        return self._shards[split]

    @property
    def _started_shards(self) -> int:
        return sum(writer.started for writer in self._shards.values())

    def _blocks(self, records: Records) -> Blocks:
        return make_blocks(records, self._job.shard_bytes, self._job.compression)

    def _encoded(self, number: int, batches: Sequence[Batch], placement: Placement) -> Encoded:
        encoded = self._job.encoder(number, batches, placement)
        if encoded.rejects:
            self._job.journal.note_rejects(number, encoded.rejects)
        return encoded

    def encode(self, number: int, batches: Sequence[Batch], placement: Placement) -> tuple[Totals, dict]:
        encoded = self._encoded(number, batches, placement)
        return encoded.totals, {split: self._blocks(records) for split, records in encoded.records.items()}

    def add(self, encoded: tuple[Totals, dict]) -> None:
        totals, blocks = encoded
        for split in list(blocks):
            self._shards_of(split).add(blocks.pop(split), totals.next_chunk - 1)
        self._count(totals)

    def _count(self, added: Totals) -> None:
        schema = self._job.encoder.schema
        if added.next_chunk > self._totals.next_chunk:
            self._totals.merge(added, schema)
        if self._started_shards > self._saved_shards and (now := time.monotonic()) >= self._next_save:
            self._job.journal.write("totals", self._totals.to_json(schema))
            self._saved_shards = self._started_shards
            self._next_save = now + (time.monotonic() - now) / _SNAPSHOT_SHARE

    def finish(self) -> Written:
        for writer in self._shards.values():
            writer.cut(_END)
        self._finisher.wait()
        return Written({split: writer.shards for split, writer in self._shards.items()}, self._totals)

    def close(self) -> None:
        for writer in self._shards.values():
            writer.abandon()
        self._finisher.close()


class TaskWriter(ChunkWriter):
    """For some chunks on a cluster. Their totals stay apart, to be merged in the same order as on one machine."""

    def __init__(self, job: Job, first_chunk: int) -> None:
        # Each attempt has file names of its own, so that one given up for lost cannot harm the one that counts.
        self._task = f"task{first_chunk:05d}_{os.urandom(3).hex()}"
        self.chunk_totals: list[dict[str, Any]] = []
        super().__init__(job)

    def _saved_totals(self) -> Totals:
        return Totals()

    def _shard_writer(self, split: str, task: str = "") -> ShardWriter:
        return super()._shard_writer(split, self._task)

    def _count(self, added: Totals) -> None:
        self.chunk_totals.append(added.to_json(self._job.encoder.schema))


class ReorderingWriter(ChunkWriter):
    """Spills all records to the disk, and writes them in a random order or in time order when it finishes."""

    def __init__(self, job: Job, threads: int, memory_bytes: int, progress: Callable[[float], None]) -> None:
        super().__init__(job)
        self._threads, self._memory_bytes, self._progress = threads, memory_bytes, progress
        self._spills: dict[str, Spill] = {}
        self._record_bytes, work = 0, job.journal.work
        with work.reporting("spill rows for"):
            self._folder = tempfile.TemporaryDirectory(prefix="spill-", dir=work.path if work.is_local else None)

    def encode(self, number: int, batches: Sequence[Batch], placement: Placement) -> tuple[Totals, dict]:
        encoded = self._encoded(number, batches, placement)
        return encoded.totals, {split: (own, encoded.times.get(split)) for split, own in encoded.records.items()}

    def add(self, encoded: tuple[Totals, dict]) -> None:
        totals, by_split = encoded
        for split, (records, times) in by_split.items():
            if split not in self._spills:
                self._spills[split] = Spill(locate(self._folder.name), str(len(self._spills)), self._memory_bytes)
            keys = self._random_keys(split, len(records)) if self._job.shuffle else self._time_keys(times)
            self._spills[split].add(records, keys)
            self._record_bytes += len(records.data)
        self._totals.merge(totals, self._job.encoder.schema)

    def _random_keys(self, split: str, rows: int) -> np.ndarray:
        first = self._spills[split].rows
        return scramble(arange(first, first + rows), derive_key("shuffle", self._job.seed, split))

    def _time_keys(self, times: np.ndarray) -> np.ndarray:
        """The spill divides keys by their highest bits, so the range of times is stretched over all of them."""
        assert self._job.time_range is not None
        earliest, latest = sort_keys(self._job.time_range)
        unused_bits = 64 - int(latest - earliest).bit_length()
        return (sort_keys(times) - earliest) << np.uint64(unused_bits)

    def finish(self) -> Written:
        for split, spill in self._spills.items():
            results = ordered_map(
                self._blocks,
                spill.chunks(),
                self._threads,
                budget_bytes=self._memory_bytes // 4,
                cost_bytes=lambda records: len(records.data),
            )
            with closing(results):
                for number, blocks in enumerate(results):
                    self._shards_of(split).add(blocks, number)
                    self._progress(blocks.record_bytes.sum() / self._record_bytes)
        return super().finish()

    def close(self) -> None:
        super().close()
        self._folder.cleanup()
