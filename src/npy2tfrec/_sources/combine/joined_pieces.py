"""Reading a joined piece: the same range of rows from several sources that lie side by side.

Those sources are the *members*. A row's *partners* are the rows at the same position in the other members. A *masked*
row is one that is empty or unreadable, and `row_counts.py` decides whether such rows have partners.
"""

import threading
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._columns.batch import Batch, NoteCounts
from ..._columns.evidence import InferredType, Types
from ..partition import Fetcher
from ..scan import WantedColumns
from ..source import Piece, PieceCursor, Request, SizedSource


@dataclass(frozen=True, eq=False)
class MemberPiece:
    """A piece of one of the sources. Several joined pieces may take rows from it."""

    piece: Piece
    #: The names of all its source's columns.
    columns: frozenset[str]
    #: How many of its rows have partners.
    rows: int
    #: Whether its empty and unreadable rows have no partners, and so go before the join.
    drops_masked_rows: bool
    #: Whether no more of its source's pieces follow.
    is_last: bool = False


class MemberSlice(NamedTuple):
    """A member's piece, and the first row that is taken from it."""

    member: MemberPiece
    start: int


class JoinedRows(NamedTuple):
    """The key of a joined piece: where it starts in each source, and how many rows it takes."""

    slices: list[MemberSlice]
    rows: int


class _FetchedMember:
    """A member's piece with its data. It is read once, by whichever thread needs it first."""

    def __init__(self, member: MemberPiece, fetched_piece: Piece) -> None:
        self.member = member
        self._piece = fetched_piece
        self._batches: dict[tuple, Batch] = {}
        self._lock = threading.Lock()

    def read(self, columns: WantedColumns, types_only: bool) -> Batch:
        wanted = {name: hints for name, hints in columns.items() if name in self.member.columns}
        key = (types_only, *wanted)
        with self._lock:
            if key not in self._batches:
                batch = self._piece.read(wanted, types_only=types_only)
                self._batches[key] = batch.without_masked_rows() if self.member.drops_masked_rows else batch
            return self._batches[key]


class _JoinCursor:
    """Fetches each source's pieces in order, and each piece only once."""

    def __init__(self, spare_bytes: int) -> None:
        self._spare_bytes = spare_bytes
        #: By each source's position among the sources: its fetcher, and its piece that still has rows to give.
        self._fetchers: dict[int, Fetcher] = {}
        self._unfinished: dict[int, _FetchedMember] = {}

    def fetch(self, piece: Piece) -> list[_FetchedMember]:
        slices, rows = piece.key
        members = []
        for number, (member, start) in enumerate(slices):
            fetched = self._unfinished.pop(number, None)
            if fetched is None or fetched.member is not member:
                fetcher = self._fetchers.setdefault(number, Fetcher(self._spare_bytes))
                fetched = _FetchedMember(member, fetcher.fetch(member.piece))
                if member.is_last:  # An NPZ file may have more members than a process may have open files.
                    fetcher.close()
            if start + rows < member.rows:
                self._unfinished[number] = fetched
            members.append(fetched)
        return members

    def close(self) -> None:
        for fetcher in self._fetchers.values():
            fetcher.close()


class _BatchSlice(NamedTuple):
    """The rows of one source's batch that a joined piece takes."""

    batch: Batch
    start: int
    rows: int

    def cut(self, mask: np.ndarray | None) -> np.ndarray:
        """Return one of the batch's masks for just these rows."""
        if mask is None:
            return np.zeros(self.rows, bool)
        return mask[self.start : self.start + self.rows]


class JoinedPieceReader(SizedSource):
    """The source of a `ZipSource`'s pieces. It holds nothing, so that a cluster's task gets only its own rows."""

    def __init__(self) -> None:
        """It has no path."""

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        return _JoinCursor(spare_bytes)

    def read(self, request: Request) -> Batch:
        piece = request.piece
        member_slices, rows = piece.key
        slices = []
        slice_of_column: dict[str, _BatchSlice] = {}
        for fetched, (member, start) in zip(piece.data, member_slices, strict=True):
            slices.append(_BatchSlice(fetched.read(request.columns, request.types_only), start, rows))
            slice_of_column |= dict.fromkeys(member.columns, slices[-1])

        def locate(name: str, row: int) -> str:
            batch, start, _ = slice_of_column.get(name, slices[0])
            return batch.locate(name, start + row)

        arrays = {name: array.slice(start, rows) for batch, start, _ in slices for name, array in batch.columns.items()}
        # Several joined pieces may share a member's batch. Only the first passes on its rejects, note counts and types.
        starting = [batch for batch, start, _ in slices if start == 0]
        types: Types = {}
        for batch, start, _ in slices:
            types |= batch.types if start == 0 else dict.fromkeys(batch.types, InferredType())
        joined = Batch(
            arrays,
            rows,
            locate,
            rejects=[reject for batch in starting for reject in batch.rejects],
            note_counts=sum((batch.note_counts for batch in starting), NoteCounts()),
            types=types,
        )
        if any(batch.after_break is not None for batch, _, _ in slices):
            after_break = np.any([side.cut(side.batch.after_break) for side in slices], axis=0)
            joined = replace(joined, after_break=after_break)
        keeps_masked_rows = not member_slices[0].member.drops_masked_rows
        return _with_joined_masks(joined, slices) if keeps_masked_rows else joined


def _with_joined_masks(joined: Batch, slices: list[_BatchSlice]) -> Batch:
    """Return the batch with its masks. A rejected row takes its partners with it.

    An empty row is a row of missing values, unless its partners are empty too.
    """
    is_rejected = np.any([side.cut(side.batch.rejected) for side in slices], axis=0)
    is_empty_in_each = [side.cut(side.batch.empty) for side in slices]
    is_empty = np.all(is_empty_in_each, axis=0)
    types = dict(joined.types)
    for side, is_empty_here in zip(slices, is_empty_in_each, strict=True):
        if (is_empty_here & ~is_empty).any():
            types |= {name: replace(types[name], has_missing=True) for name in side.batch.types}
    return replace(joined, types=types, empty=is_empty, rejected=is_rejected)
