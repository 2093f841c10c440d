"""Parts in, shards out. A local run passes all parts through here; a cluster task passes some."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from .._format.manifest import Shard
from .._format.names import shard_name
from .._permutation import derive_key
from .._records.blocks import Blocks, make_blocks
from .._records.framing import Records
from .._sources.protocol import Fetched
from .._storage import locate
from .._threads import ordered_map
from .journal import Journal
from .parts import Converter, Part, Resources, map_parts
from .shards import Finisher, Position, ShardWriter
from .shuffle import Spill
from .splits import check_split_count
from .totals import Totals

#: Told what is being done, and how many more bytes of the sources are behind us.
Progress = Callable[[str, float], None]

_END = Position(part=2**62)
# Saving the statistics may take this share of the time.
_SNAPSHOT_SHARE = 0.02


@dataclass(frozen=True)
class Job:
    """Everything that turns parts into shards. It is sent whole to a cluster's workers."""

    converter: Converter
    journal: Journal
    tag: str
    shard_bytes: int
    compression: str
    shuffle: bool

    def blocks(self, records: Records) -> Blocks:
        return make_blocks(records, self.shard_bytes, self.compression)


@dataclass(frozen=True)
class Written:
    shards: dict[str, list[Shard]]
    totals: Totals


class Shards:
    """A shard writer for each split. Without a `task`, they go on from the journal and keep it up."""

    def __init__(self, job: Job, task: str = "") -> None:
        self._job, self._task = job, task
        self._finisher = Finisher()
        self._writers: dict[str, ShardWriter] = {}

    def __getitem__(self, split: str) -> ShardWriter:
        job = self._job
        if split not in self._writers:
            check_split_count(len(self._writers) + 1, job.converter.splitter.key)
            self._writers[split] = ShardWriter(
                lambda number: job.journal.folder / shard_name(split, job.tag, number, job.compression, self._task),
                job.journal.work,
                job.shard_bytes,
                job.compression,
                self._finisher,
                (lambda *_: None) if self._task else partial(job.journal.note_shard, split),
                *(([], Position()) if self._task else job.journal.finished_shards(split)),
            )
        return self._writers[split]

    @property
    def started(self) -> int:
        return sum(writer.started for writer in self._writers.values())

    def finish(self) -> dict[str, list[Shard]]:
        for writer in self._writers.values():
            writer.cut(_END)
        self._finisher.wait()
        return {split: writer.shards for split, writer in self._writers.items()}

    def close(self) -> None:
        for writer in self._writers.values():
            writer.abandon()
        self._finisher.close()


def write_parts(job: Job, parts: Iterable[Part], shards: Shards, resources: Resources) -> Iterator[tuple[Part, Totals]]:
    """Yields each part's totals once its blocks are with the shard writers."""

    def convert(part: Part, fetched: list[Fetched]) -> tuple[Totals, dict[str, Blocks]]:
        totals, records = _converted(job, part, fetched)
        return totals, {split: job.blocks(own) for split, own in records.items()}

    with closing(map_parts(convert, parts, resources)) as results:
        for part, (totals, blocks) in results:
            for split in list(blocks):
                shards[split].add(blocks.pop(split), part.number)
            yield part, totals


def _converted(job: Job, part: Part, fetched: list[Fetched]) -> tuple[Totals, dict[str, Records]]:
    converted = job.converter(part, fetched)
    if converted.rejects:
        job.journal.note_rejects(part.number, converted.rejects)
    return converted.totals, converted.records


def write_locally(job: Job, parts: Iterable[Part], resources: Resources, progress: Progress) -> Written:
    with closing(Shards(job)) as shards:
        totals = (_write_shuffled if job.shuffle else _write_in_order)(job, parts, shards, resources, progress)
        return Written(shards.finish(), totals)


def _write_in_order(
    job: Job, parts: Iterable[Part], shards: Shards, resources: Resources, progress: Progress
) -> Totals:
    schema, saved = job.converter.schema, job.journal.read("totals")
    totals = Totals.from_json(saved, schema) if saved else Totals()
    # Statistics and each split have got to different places. Work goes on from the earliest.
    first = min(
        [totals.next_part, *(max(own.first_part, shards[name].resume_at.part) for name, own in totals.splits.items())]
    )

    def remaining() -> Iterator[Part]:
        for part in parts:
            if part.number >= first:
                yield part
            else:
                progress("Converting", part.source_bytes)

    saved_shards, next_save = shards.started, 0.0
    with closing(write_parts(job, remaining(), shards, resources)) as results:  # type: ignore[type-var]
        for part, added in results:
            progress("Converting", part.source_bytes)
            if part.number >= totals.next_part:
                totals.merge(added, schema)
            if shards.started > saved_shards and (now := time.monotonic()) >= next_save:
                job.journal.write("totals", totals.to_json(schema))
                saved_shards, next_save = shards.started, now + (time.monotonic() - now) / _SNAPSHOT_SHARE
    return totals


def _write_shuffled(
    job: Job, parts: Iterable[Part], shards: Shards, resources: Resources, progress: Progress
) -> Totals:
    totals, spills = Totals(), dict[str, Spill]()
    source_bytes = record_bytes = 0.0
    with ExitStack() as closers:
        work = job.journal.work
        with work.reporting("spill rows for"):
            temporary = tempfile.TemporaryDirectory(prefix="spill-", dir=work.path if work.is_local else None)
        folder = locate(closers.enter_context(temporary))
        for part, (added, records) in closers.enter_context(
            closing(map_parts(partial(_converted, job), parts, resources))
        ):
            for split, own in records.items():
                key = derive_key("shuffle", job.converter.splitter.seed, split)
                spills.setdefault(split, Spill(folder, str(len(spills)), key, resources.memory_bytes)).add(own)
                record_bytes += len(own.data)
            totals.merge(added, job.converter.schema)
            source_bytes += part.source_bytes
            progress("Converting", part.source_bytes)
        for split, spill in spills.items():
            results = ordered_map(
                job.blocks,
                spill.parts(),
                resources.threads,
                budget_bytes=resources.memory_bytes // 4,
                cost_bytes=lambda r: len(r.data),
            )
            for number, blocks in enumerate(closers.enter_context(closing(results))):
                shards[split].add(blocks, number)
                progress("Shuffling", source_bytes * blocks.record_bytes.sum() / record_bytes)
    return totals
