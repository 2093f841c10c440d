"""Chunks: what one thread converts at a time. A source is cut into *pieces* of rows, and a chunk has one or more.

Their bounds depend on the input and the options alone. So the bytes written do not depend on threads or memory.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..._columns.batch import Batch
from ..._memory import reusing_buffers
from ..._sources.partition import Fetcher, pieces_of
from ..._sources.scan import Scan, WantedColumns
from ..._sources.source import Piece, SizedSource
from ..._threads import ordered_map
from ..._writer.splitting.splitter import Placement
from ..row_filter import RowFilter

Result = TypeVar("Result")

# A chunk is in memory as input, as columns and as records at once.
_COPIES_IN_FLIGHT = 3


@dataclass(frozen=True)
class Chunk:
    """Consecutive pieces of a source, which are read and encoded together."""

    #: Its position among the source's chunks.
    number: int
    pieces: list[Piece]
    #: What an earlier pass has found out that helps to choose the splits of its rows.
    placement: Placement = field(default_factory=Placement)
    #: What marks the rows that `where=` leaves out.
    row_filter: RowFilter | None = None

    @property
    def rows(self) -> int | None:
        """How many rows it has, or None if only reading can tell."""
        if self.row_filter:
            return None
        rows = 0
        for piece in self.pieces:
            if piece.rows is None or piece.steps_change_rows:
                return None
            rows += piece.rows
        return rows

    @property
    def record_bytes(self) -> int:
        """Roughly its size as records."""
        return sum(piece.record_bytes for piece in self.pieces)

    @property
    def source_bytes(self) -> float:
        """Its share of the source's size, for showing progress."""
        return sum(piece.source_bytes for piece in self.pieces)

    def read(self, columns: WantedColumns) -> list[Batch]:
        """Return a batch for each piece. The pieces must have been fetched."""
        if self.row_filter:
            return [self.row_filter.read(piece, columns) for piece in self.pieces]
        return [piece.read(columns) for piece in self.pieces]


@dataclass(frozen=True)
class Resources:
    """What one process may use to work on chunks."""

    threads: int
    memory_bytes: int


#: This is enough to look at a single chunk, since nothing has to be read ahead.
ONE_THREAD = Resources(threads=1, memory_bytes=0)


def chunks_of(source: SizedSource, scan: Scan) -> Generator[Chunk, None, None]:
    """Yield a source's chunks. Small pieces, such as short files, are taken together up to half a piece's size."""
    number = 0
    pieces = []
    record_bytes = 0
    for piece in pieces_of(source, scan):
        pieces.append(piece)
        record_bytes += piece.record_bytes
        if 2 * record_bytes >= scan.piece_bytes:
            yield Chunk(number, pieces)
            number += 1
            pieces = []
            record_bytes = 0
    if pieces:
        yield Chunk(number, pieces)


def map_chunks(
    function: Callable[[Chunk], Result], chunks: Iterable[Chunk], resources: Resources
) -> Generator[tuple[float, Result], None, None]:
    """Fetch the chunks in order, and apply `function` on threads. Yield each chunk's source bytes and its result."""
    fetcher = Fetcher(resources.memory_bytes // 4)

    def fetch(chunk: Chunk) -> Chunk:
        return replace(chunk, pieces=[fetcher.fetch(piece) for piece in chunk.pieces])

    def apply(chunk: Chunk) -> tuple[float, Result]:
        return chunk.source_bytes, function(chunk)

    with closing(fetcher), reusing_buffers(resources.memory_bytes // 8):
        yield from ordered_map(
            apply,
            (fetch(chunk) for chunk in chunks),
            resources.threads,
            ahead=resources.threads + 1,
            budget_bytes=resources.memory_bytes,
            cost_bytes=lambda chunk: _COPIES_IN_FLIGHT * chunk.record_bytes,
        )
