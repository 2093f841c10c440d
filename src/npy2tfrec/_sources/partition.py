"""Cutting a source's parts into pieces, and fetching the pieces in order.

A part is a unit of the source's own, such as a row group. A piece is as many of its rows as one thread reads at once.
To fetch a piece is to do the share of its reading that must be done in order, such as decompressing a stream.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from .._integers import ceil_div
from .record_batches import BatchSizes
from .scan import Scan
from .source import Part, Piece, PieceCursor, SizedSource


class _RowRange(NamedTuple):
    """Some consecutive rows of a part, and their size as records."""

    start: int
    stop: int
    record_bytes: int


def pieces_of(source: SizedSource, scan: Scan) -> Iterator[Piece]:
    """Yield all of a source's rows in pieces."""
    first_row = 0
    for part in source.parts_for(scan):
        if isinstance(part, Piece):
            yield part
        else:
            yield from cut(source, part, scan, first_row)
            first_row += part.rows


def cut(source: SizedSource, part: Part, scan: Scan, first_row: int) -> Iterator[Piece]:
    """Yield a part in pieces. `first_row` is the number of its first row in the source."""
    source_bytes = part.rows * part.row_bytes if part.source_bytes is None else part.source_bytes
    for even_range in _even_ranges(part, scan):
        for start, stop, record_bytes in _cut_where_needed(even_range, part, scan):
            yield Piece(
                source=source,
                key=part.key,
                rows=stop - start,
                start=start,
                first_row=first_row + start,
                ends_part=stop == part.rows,
                record_bytes=record_bytes,
                source_bytes=source_bytes * (stop - start) / part.rows,
                follows=part.is_sequential and start > 0,
            )


def _even_ranges(part: Part, scan: Scan) -> Iterator[_RowRange]:
    """Yield equally long ranges that each fill a piece at most, going by the mean size of a row.

    So the pieces do not depend on the batches in which a source happens to give its rows.
    """
    if not part.rows:
        return
    record_bytes = max(1, part.row_bytes + scan.row_overhead_bytes)
    most_rows = max(1, int(scan.piece_bytes // record_bytes))
    # Take the fewest ranges that will do, and share the rows evenly among them.
    step = ceil_div(part.rows, ceil_div(part.rows, most_rows))
    for start in range(0, part.rows, step):
        stop = min(start + step, part.rows)
        yield _RowRange(start, stop, int((stop - start) * record_bytes))


def _cut_where_needed(rows: _RowRange, part: Part, scan: Scan) -> list[_RowRange]:
    """Cut a range at the rows in `part.breaks`, and between batches if it is far larger than the mean row suggests."""
    sizes = part.batch_sizes
    if sizes is None:
        return [rows]
    edges = set(_inside(part.breaks, rows))
    if sizes.bytes_between(rows.start, rows.stop) > scan.largest_piece_bytes:
        edges.update(_edges_by_size(rows, sizes, scan))
    if not edges:
        return [rows]
    bounds = pairwise([rows.start, *sorted(edges), rows.stop])
    return [_RowRange(start, stop, _record_bytes(start, stop, sizes, scan)) for start, stop in bounds]


def _inside(ascending: Sequence[int], rows: _RowRange) -> Sequence[int]:
    """Return the row numbers at which a range could be cut: those after its start and before its stop."""
    return ascending[bisect_right(ascending, rows.start) : bisect_left(ascending, rows.stop)]


def _record_bytes(start: int, stop: int, sizes: BatchSizes, scan: Scan) -> int:
    return int(sizes.bytes_between(start, stop)) + (stop - start) * scan.row_overhead_bytes


def _edges_by_size(rows: _RowRange, sizes: BatchSizes, scan: Scan) -> list[int]:
    """Return the rows at which to cut a range: where the first batch starts after each `scan.piece_bytes` of it."""

    def pieces_before(row: int) -> int:
        return _record_bytes(rows.start, row, sizes, scan) // scan.piece_bytes

    by_piece = groupby(_inside(sizes.rows, rows), pieces_before)
    return [next(batch_starts) for pieces, batch_starts in by_piece if pieces]


class Fetcher:
    """Fetches pieces in order. It keeps the cursor of one source open at a time."""

    def __init__(self, spare_bytes: int = 0) -> None:
        self._spare_bytes = spare_bytes
        self._source: SizedSource | None = None
        self._cursor: PieceCursor | None = None

    def fetch(self, piece: Piece) -> Piece:
        """Return the piece with its data, so that any thread can read it."""
        if piece.data is not None:
            return piece
        if piece.source is not self._source:
            self.close()
            self._cursor = piece.source.open_cursor(self._spare_bytes)
            self._source = piece.source
        if self._cursor is None:
            return piece
        return replace(piece, data=self._cursor.fetch(piece))

    def close(self) -> None:
        if self._cursor is not None:
            self._cursor.close()
        self._cursor = None
        self._source = None


def fetched(pieces: Iterable[Piece], spare_bytes: int = 0) -> Generator[Piece, None, None]:
    """Yield each piece with its data."""
    with closing(Fetcher(spare_bytes)) as fetcher:
        yield from map(fetcher.fetch, pieces)
