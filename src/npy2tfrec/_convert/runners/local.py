"""The steps of a conversion that read the sources, run on this machine's threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, TypeVar

from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.scan import Scan, WantedColumns
from ..._sources.source import Source
from ..._threads import usable_cores
from ..._writer.writer import ChunkWriter, Job, ReorderingWriter, Written
from .chunks import Chunk, Resources, chunks_of, map_chunks

Result = TypeVar("Result")


def feed(
    writer: ChunkWriter, chunks: Iterable[Chunk], columns: WantedColumns, resources: Resources, progress: Progress
) -> Written:
    """Chunks are read and encoded on threads, and handed to the writer in order."""

    def remaining() -> Iterator[Chunk]:
        for chunk in chunks:
            if chunk.number >= writer.first_chunk:
                yield chunk
            else:
                progress("Converting", chunk.source_bytes)

    def encode(chunk: Chunk) -> Any:
        return writer.encode(chunk.number, chunk.read(columns), chunk.placement)

    with closing(writer), closing(map_chunks(encode, remaining(), resources)) as results:
        for source_bytes, encoded in results:
            writer.add(encoded)
            progress("Converting", source_bytes)
        return writer.finish()


class LocalRunner:
    def __init__(self, options: Options) -> None:
        self._resources = Resources(options.workers or usable_cores(), options.memory_bytes)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run something that reads the sources."""
        return function(*arguments)

    def chunks(self, source: Source, scan: Scan) -> Iterable[Chunk]:
        return chunks_of(source, scan)

    def map(
        self, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Generator[tuple[float, Result], None, None]:
        """As `map_chunks`."""
        return map_chunks(function, chunks, self._resources)

    def write(
        self, job: Job, chunks: Iterable[Chunk], columns: WantedColumns, source_bytes: int, progress: Progress
    ) -> Written:
        def reordered(share: float) -> None:
            progress("Shuffling" if job.shuffle else "Sorting", share * source_bytes)

        threads, memory_bytes = self._resources.threads, self._resources.memory_bytes
        writer = ReorderingWriter(job, threads, memory_bytes, reordered) if job.reorders else ChunkWriter(job)
        return feed(writer, chunks, columns, self._resources, progress)
