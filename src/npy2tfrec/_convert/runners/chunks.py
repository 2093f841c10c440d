"""Chunks: the pieces that one thread converts together.

Their bounds depend on the input and the options alone, never on threads or memory, so the bytes written do not.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..._columns.batch import Batch
from ..._sources.partition import Fetcher, pieces_of
from ..._sources.scan import Scan, WantedColumns
from ..._sources.source import Piece, Source
from ..._threads import ordered_map
from ..._writer.splitting.splitter import Placement

Result = TypeVar("Result")

# A chunk is in memory as input, as columns and as records at once.
_COPIES_IN_FLIGHT = 3


@dataclass(frozen=True)
class Chunk:
    number: int
    pieces: list[Piece]
    placement: Placement = field(default_factory=Placement)

    @property
    def record_bytes(self) -> int:
        return sum(piece.record_bytes for piece in self.pieces)

    @property
    def source_bytes(self) -> float:
        return sum(piece.source_bytes for piece in self.pieces)

    def read(self, columns: WantedColumns) -> list[Batch]:
        return [piece.read(columns) for piece in self.pieces]


@dataclass(frozen=True)
class Resources:
    threads: int
    memory_bytes: int


def chunks_of(source: Source, scan: Scan) -> Generator[Chunk, None, None]:
    """Small pieces, such as many short files, are taken together."""
    number, pieces, record_bytes = 0, [], 0
    for piece in pieces_of(source, scan):
        pieces.append(piece)
        record_bytes += piece.record_bytes
        if 2 * record_bytes >= scan.piece_bytes:
            yield Chunk(number, pieces)
            number, pieces, record_bytes = number + 1, [], 0
    if pieces:
        yield Chunk(number, pieces)


def map_chunks(
    function: Callable[[Chunk], Result], chunks: Iterable[Chunk], resources: Resources
) -> Generator[tuple[float, Result], None, None]:
    """Fetches each chunk in order, and applies `function` on threads. Yields its source bytes with each result."""
    with closing(Fetcher(resources.memory_bytes // 4)) as fetcher:
        yield from ordered_map(
            lambda chunk: (chunk.source_bytes, function(chunk)),
            (replace(chunk, pieces=list(map(fetcher.fetch, chunk.pieces))) for chunk in chunks),
            resources.threads,
            ahead=resources.threads + 1,
            budget_bytes=resources.memory_bytes,
            cost_bytes=lambda chunk: _COPIES_IN_FLIGHT * chunk.record_bytes,
        )
