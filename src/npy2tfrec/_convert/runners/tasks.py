"""What the workers of a cluster run. A task works on some consecutive chunks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..._errors import StorageError
from ..._format.manifest import Shard
from ..._sources.scan import Scan, WantedColumns
from ..._sources.source import SizedSource
from ..._writer.journal import Journal
from ..._writer.writer import Job, TaskWriter
from .chunks import Chunk, Resources, chunks_of, map_chunks
from .local import no_progress, write_chunks

Result = TypeVar("Result")

_ATTEMPTS = 3


@dataclass(frozen=True)
class TaskResult:
    """What one task has written. The journal keeps it, so that a resumed run need not do the task again."""

    #: The `Totals` of each chunk, as JSON.
    chunk_totals: list[dict[str, Any]]
    #: The shards of each split.
    shards: dict[str, list[Shard]]

    def is_whole(self, journal: Journal) -> bool:
        """Whether all its shards are still there."""
        return all(journal.is_whole(shard) for shards in self.shards.values() for shard in shards)

    def to_json(self) -> dict[str, Any]:
        shards = {split: [shard.to_json() for shard in shards] for split, shards in self.shards.items()}
        return {"totals": self.chunk_totals, "shards": shards}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "TaskResult":
        shards = {split: list(map(Shard.from_json, shards)) for split, shards in document["shards"].items()}
        return cls(document["totals"], shards)


def call_with_retries(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function, and again if the storage fails.

    Dask's own retries are not used, since they would repeat any failure, and bad data would be as bad again.
    """
    for _ in range(_ATTEMPTS - 1):
        with suppress(StorageError):
            return function(*arguments)
    return function(*arguments)


def list_chunks(source: SizedSource, scan: Scan) -> list[Chunk]:
    """Return all the chunks, without any bytes that were read to find them. Each task reads its own again."""
    chunks = []
    for chunk in chunks_of(source, replace(scan, is_preliminary=False)):
        pieces = [replace(piece, data=None) for piece in chunk.pieces]
        chunks.append(replace(chunk, pieces=pieces))
    return chunks


def map_task(
    function: Callable[[Chunk], Result], resources: Resources, chunks: list[Chunk]
) -> list[tuple[float, Result]]:
    """Return each chunk's source bytes, and what the function gives for it."""
    return list(map_chunks(function, chunks, resources))


def write_task(job: Job, columns: WantedColumns, resources: Resources, chunks: list[Chunk]) -> TaskResult:
    """Write chunks as shards of their own, unless the journal shows that this has been done."""
    journal = job.journal
    if not journal.work.entry():
        raise StorageError(
            f"A worker cannot see {journal.folder}.", "Write to a bucket, or to a mount that all workers share."
        )
    first_chunk = chunks[0].number
    entry_name = f"task-{first_chunk}"
    saved = journal.read(entry_name)
    if saved:
        earlier_result = TaskResult.from_json(saved)
        if earlier_result.is_whole(journal):
            return earlier_result
    writer = TaskWriter(job, first_chunk)
    written = write_chunks(writer, chunks, columns, resources, no_progress)
    result = TaskResult(writer.chunk_totals, written.shards)
    journal.write(entry_name, result.to_json())
    return result
