"""Running the steps of a conversion that read the sources, on this machine's threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, TypeVar

from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.scan import Scan, WantedColumns
from ..._sources.source import SizedSource
from ..._threads import usable_cores
from ..._writer.writer import ChunkWriter, Job, PreparedChunk, ReorderingWriter, Written
from .chunks import Chunk, Resources, chunks_of, map_chunks

Result = TypeVar("Result")


class LocalRunner:
    """The place where a run reads its sources: here, this process. `ClusterRunner` overrides each of its methods."""

    def __init__(self, options: Options) -> None:
        self._resources = Resources(options.workers or usable_cores(), options.memory_bytes)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function that reads the sources."""
        return function(*arguments)

    def chunks(self, source: SizedSource, scan: Scan) -> Iterable[Chunk]:
        """Return a source's chunks, to be passed to `map` or `write`."""
        return chunks_of(source, scan)

    def map(
        self, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Generator[tuple[float, Result], None, None]:
        """Apply a function to each chunk. Yield each chunk's source bytes and its result, in order."""
        return map_chunks(function, chunks, self._resources)

    def write(
        self, job: Job, chunks: Iterable[Chunk], columns: WantedColumns, source_bytes: int, progress: Progress
    ) -> Written:
        """Write these columns of the chunks as shards. `source_bytes` is the size of each phase of `progress`."""
        resources = self._resources
        if not job.reorders:
            return write_chunks(ChunkWriter(job), chunks, columns, resources, progress)

        def show_reordering(share: float) -> None:
            progress("Shuffling" if job.shuffle else "Sorting", share * source_bytes)

        writer = ReorderingWriter(job, resources.threads, resources.memory_bytes, show_reordering)
        return write_chunks(writer, chunks, columns, resources, progress)


def write_chunks(
    writer: ChunkWriter, chunks: Iterable[Chunk], columns: WantedColumns, resources: Resources, progress: Progress
) -> Written:
    """Read and encode chunks on threads, and hand them to a writer in order. Then finish the writer, and close it."""

    def unwritten_chunks() -> Iterator[Chunk]:
        for chunk in chunks:
            if chunk.number >= writer.first_chunk:
                yield chunk
            else:  # The run that is resumed has written it.
                progress("Converting", chunk.source_bytes)

    def encode(chunk: Chunk) -> PreparedChunk:
        return writer.encode(chunk.number, chunk.read(columns), chunk.placement)

    with closing(writer), closing(map_chunks(encode, unwritten_chunks(), resources)) as results:
        for source_bytes, encoded in results:
            writer.add(encoded)
            progress("Converting", source_bytes)
        return writer.finish()


def no_progress(phase: str, size_bytes: float) -> None:
    """Show nothing. This is the `Progress` of work that nobody watches."""
