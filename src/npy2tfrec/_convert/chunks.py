"""Chunks: the parts that one thread converts together.

Their bounds depend on the input and the options alone, never on threads or memory, so the bytes written do not.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from .._columns.batch import Batch
from .._sources.base import Columns, Cursors, Part, Scan, Source
from .._threads import ordered_map
from .._writer.splitting.splitter import Placement

Result = TypeVar("Result")

# A chunk is in memory as input, as columns and as records at once.
_COPIES_IN_FLIGHT = 3


@dataclass(frozen=True)
class Chunk:
    number: int
    parts: list[Part]
    placement: Placement = field(default_factory=Placement)

    @property
    def record_bytes(self) -> int:
        return sum(part.record_bytes for part in self.parts)

    @property
    def source_bytes(self) -> float:
        return sum(part.source_bytes for part in self.parts)

    def read(self, columns: Columns) -> list[Batch]:
        return [part.read(columns) for part in self.parts]


@dataclass(frozen=True)
class Resources:
    threads: int
    memory_bytes: int


def chunks_of(source: Source, scan: Scan) -> Generator[Chunk, None, None]:
    """Small parts, such as many short files, are taken together."""
    number, parts, record_bytes = 0, [], 0
    for part in source.parts(scan):
        parts.append(part)
        record_bytes += part.record_bytes
        if 2 * record_bytes >= scan.part_bytes:
            yield Chunk(number, parts)
            number, parts, record_bytes = number + 1, [], 0
    if parts:
        yield Chunk(number, parts)


def map_chunks(
    function: Callable[[Chunk], Result], chunks: Iterable[Chunk], resources: Resources
) -> Generator[tuple[float, Result], None, None]:
    """Fetches each chunk in order, and applies `function` on threads. Yields its source bytes with each result."""
    with closing(Cursors(resources.memory_bytes // 4)) as cursors:
        yield from ordered_map(
            lambda chunk: (chunk.source_bytes, function(chunk)),
            (replace(chunk, parts=[part.fetch(cursors) for part in chunk.parts]) for chunk in chunks),
            resources.threads,
            ahead=resources.threads + 1,
            budget_bytes=resources.memory_bytes,
            cost_bytes=lambda chunk: _COPIES_IN_FLIGHT * chunk.record_bytes,
        )
