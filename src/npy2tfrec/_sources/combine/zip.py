"""Sources side by side. Their rows line up, though their pieces need not end at the same rows.

A *masked* row is one that is empty or unreadable. `row_counts.py` decides whether it is paired or dropped first.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, islice, takewhile

from ..._errors import UsageError
from ..._integers import ceil_div
from ..._wording import named_sources, quoted
from ..partition import pieces_of
from ..scan import Scan
from ..source import Piece, SizedSource
from .composite import CompositeSource
from .joined_pieces import JoinedPieceReader, JoinedRows, MemberPiece, MemberSlice
from .row_counts import CountedPiece, RowCounts, masked_rows_have_partners


class ZipSource(CompositeSource):
    """The columns of several sources that have equally many rows."""

    def __init__(self, members: Sequence[SizedSource]) -> None:
        super().__init__(members)
        self.types = {}
        owners: dict[str, SizedSource] = {}
        for member in members:
            for name, inferred in member.types.items():
                if name in owners:
                    raise UsageError(
                        f"{owners[name].label} and {member.label} both have {quoted(name)}.",
                        f"Give each source a name of its own, as {named_sources({'NAME': 'PATH'})}, "
                        "or one name to read them end to end.",
                    )
                self.types[name] = inferred
                owners[name] = member
        self._reader = JoinedPieceReader()
        #: The latest scan whose rows were all counted, and the counts of the members that it reads.
        self._counted: tuple[Scan, list[RowCounts]] | None = None

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        """Yield pieces that join the members which have wanted columns. Their rows are counted once for each scan."""
        members = [member for member in self.members if not scan.columns.isdisjoint(member.types)]
        if len(members) == 1:
            yield from pieces_of(members[0], scan)
            return
        yielded_count = 0
        if self._counted is None or self._counted[0] != scan:
            counts = [RowCounts(member, scan) for member in members]
            for piece in self._count(counts, scan):
                yield piece
                yielded_count += 1
            self._counted = (scan, counts)
        _, counts = self._counted
        keeps_masked_rows = masked_rows_have_partners(counts)
        counted_pieces = [member_counts.counted_pieces() for member_counts in counts]
        # The pieces that `_count` has yielded already are skipped.
        yield from islice(self._join(counts, counted_pieces, scan, keeps_masked_rows), yielded_count, None)

    def _count(self, counts: list[RowCounts], scan: Scan) -> Iterator[Piece]:
        """Count the rows of all the members, and yield the first joined pieces on the way if that saves a pass.

        Up to the first masked row, rows pair up in only one way. So a preliminary pass over a CSV file need not wait
        for the count, and the two share one read of the file.
        """
        largest = max(counts, key=lambda member_counts: member_counts.source.size_bytes)
        with ExitStack() as closers:
            counters = []
            for member_counts in counts:
                # In a preliminary pass all are counted at once, so only one may spend memory on reading ahead.
                reads_ahead = member_counts is largest or not scan.is_preliminary
                counters.append(closers.enter_context(closing(member_counts.count(reads_ahead=reads_ahead))))
            if scan.is_preliminary:
                firsts = [list(islice(counter, 1)) for counter in counters]
                if any(member_counts.needs_reading for member_counts in counts):
                    streams = map(chain, firsts, counters)
                    unmasked = [takewhile(lambda piece: piece.kept_rows == piece.rows, stream) for stream in streams]
                    yield from self._join(counts, unmasked, scan, keeps_masked_rows=False)
            for counter in counters:
                deque(counter, maxlen=0)  # This runs the count to its end.

    def _join(
        self, counts: list[RowCounts], pieces: Sequence[Iterable[CountedPiece]], scan: Scan, keeps_masked_rows: bool
    ) -> Iterator[Piece]:
        """Yield pieces that take the same rows from each member, until one of the members' `pieces` run out."""
        streams = [
            _member_pieces(member_counts.source, member_pieces, keeps_masked_rows)
            for member_counts, member_pieces in zip(counts, pieces, strict=True)
        ]
        slices = _advanced([None] * len(streams), 0, streams)
        while slices:
            piece, rows = self._joined_piece(slices, scan, keeps_masked_rows)
            yield piece
            slices = _advanced(slices, rows, streams)

    def _joined_piece(self, slices: list[MemberSlice], scan: Scan, keeps_masked_rows: bool) -> tuple[Piece, int]:
        """Return the piece that starts at these rows of the members' pieces, and how many rows it takes of each."""
        # Each member's size includes the overhead of a whole record, which a joined row has only once.
        row_bytes = sum(member.piece.record_bytes / member.rows for member, _ in slices)
        row_bytes -= (len(slices) - 1) * scan.row_overhead_bytes
        available_rows = min(member.rows - start for member, start in slices)
        piece_count = max(1, round(available_rows * row_bytes / scan.piece_bytes))
        rows = ceil_div(available_rows, piece_count)
        piece = Piece(
            source=self._reader,
            key=JoinedRows(slices, rows),
            rows=None if keeps_masked_rows else rows,
            record_bytes=int(rows * row_bytes),
            source_bytes=sum(member.piece.source_bytes * rows / member.rows for member, _ in slices),
            follows=all(member.piece.follows for member, _ in slices),
        )
        return piece, rows


def _member_pieces(
    member: SizedSource, pieces: Iterable[CountedPiece], keeps_masked_rows: bool
) -> Iterator[MemberPiece]:
    """Yield those of a member's pieces that have rows to join, with the last one marked."""
    columns = frozenset(member.types)
    previous = None
    for piece, all_rows, kept_rows in pieces:
        rows = all_rows if keeps_masked_rows else kept_rows
        if not rows:
            continue
        if previous:
            yield previous
        previous = MemberPiece(piece, columns, rows, drops_masked_rows=not keeps_masked_rows)
    if previous:
        yield replace(previous, is_last=True)


def _advanced(
    slices: Sequence[MemberSlice | None], rows: int, streams: list[Iterator[MemberPiece]]
) -> list[MemberSlice]:
    """Move each member on by so many rows, to its next piece if need be. Return nothing once a member has ended."""
    advanced = []
    for current, stream in zip(slices, streams, strict=True):
        if current and current.start + rows < current.member.rows:
            advanced.append(MemberSlice(current.member, current.start + rows))
            continue
        member = next(stream, None)
        if member is None:
            return []
        advanced.append(MemberSlice(member, 0))
    return advanced
