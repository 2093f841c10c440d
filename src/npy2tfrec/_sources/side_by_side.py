"""Sources whose rows line up, read as one. Their pieces need not end at the same rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

from .._errors import SourceError, UsageError, counted, quoted
from .._threads import ordered_map, usable_cores
from .combine import SourceGroup
from .findings import Findings, merge_findings
from .protocol import Chunk, Cursors, Fetched, Piece, Request, Source, Spellings

Result = TypeVar("Result")


class _Shared(Fetched):
    """A piece that several joined pieces take rows from. It is read once, by whichever comes first."""

    def __init__(self, fetched: Fetched, columns: frozenset[str]) -> None:
        self._fetched, self.columns = fetched, columns
        self._lock, self._results = threading.Lock(), dict[str, object]()

    def _once(self, method: Callable[[Spellings], Result], spellings: Spellings) -> Result:
        with self._lock:
            if method.__name__ not in self._results:
                self._results[method.__name__] = method({n: spellings[n] for n in spellings if n in self.columns})
            return self._results[method.__name__]  # type: ignore[return-value]

    def read(self, spellings: Spellings) -> Chunk:
        return self._once(self._fetched.read, spellings)

    def observe(self, spellings: Spellings) -> tuple[int, Findings]:
        return self._once(self._fetched.observe, spellings)


@dataclass(frozen=True)
class _Slice:
    piece: Piece
    columns: frozenset[str]
    start: int


@dataclass
class _Joined(Fetched):
    slices: list[tuple[_Shared, int]]
    rows: int

    def read(self, spellings: Spellings) -> Chunk:
        homes: dict[str, tuple[Chunk, int]] = {}
        joined = Chunk(self.rows, {}, lambda name, row: homes[name][0].place(name, homes[name][1] + row))
        for shared, start in self.slices:
            if shared.columns.isdisjoint(spellings):
                continue
            chunk = shared.read(spellings)
            for name, found in chunk.columns.items():
                homes[name] = chunk, start
                whole = chunk.rows == self.rows
                joined.columns[name] = (
                    found if whole else replace(found, column=found.column.slice(start, start + self.rows))
                )
            if start == 0:
                joined.remarks += chunk.remarks
                joined.rejects += chunk.rejects
        return joined

    def observe(self, spellings: Spellings) -> tuple[int, Findings]:
        observed = (shared.observe(spellings)[1] for shared, start in self.slices if start == 0)
        return self.rows, reduce(merge_findings, observed, {})


@dataclass(kw_only=True)
class _JoinedPiece(Piece):
    slices: list[_Slice]
    rows: int

    def fetch(self, cursors: Cursors) -> Fetched:
        fetched = []
        for part in self.slices:
            key = id(part.piece)
            # The piece is kept with its entry, so that its id cannot be taken by another.
            shared, _ = cursors.get(key, lambda p=part: (_Shared(p.piece.fetch(cursors), p.columns), p.piece))  # type: ignore[misc]
            fetched.append((shared, part.start))
            if part.start + self.rows == part.piece.rows:
                cursors.release(key)
        return _Joined(fetched, self.rows)

    def forget_data(self) -> None:
        for part in self.slices:
            part.piece.forget_data()


class SideBySide(SourceGroup):
    def __init__(self, members: Sequence[Source]) -> None:
        super().__init__(members)
        self.findings, homes = {}, dict[str, Source]()
        for member in members:
            for name, finding in member.findings.items():
                if name in homes:
                    raise UsageError(
                        f"{homes[name].label} and {member.label} both have {quoted(name)}.",
                        "Give each source a name of its own, as NAME=PATH, or one name to read them end to end.",
                    )
                self.findings[name], homes[name] = finding, member
        self._piece_rows: dict[tuple, list[int]] = {}

    def pieces(self, request: Request) -> Iterator[Piece]:
        members = [member for member in self.members if not request.columns.isdisjoint(member.findings)]
        if len(members) == 1:
            yield from members[0].pieces(request)
            return
        rows = [self._count(member, request) for member in members]
        for member, own_rows in zip(members, rows, strict=True):
            if sum(own_rows) != sum(rows[0]):
                raise SourceError(
                    f"{members[0].label} has {counted(sum(rows[0]), 'row')}, but {member.label} has {sum(own_rows):,}.",
                    "Sources side by side must line up. Choose some that do with --select, "
                    "or read them end to end by giving them one name, as NAME=PATH NAME=PATH.",
                )
        streams = [self._counted_pieces(m, request, own_rows) for m, own_rows in zip(members, rows, strict=True)]
        columns = [frozenset(member.findings) for member in members]
        current = [
            _Slice(piece, names, 0) for s, names in zip(streams, columns, strict=True) if (piece := next(s, None))
        ]
        while current:
            piece_rows = [part.piece.rows or 0 for part in current]
            step = min(total - part.start for part, total in zip(current, piece_rows, strict=True))
            row_weight = sum(part.piece.weight / total for part, total in zip(current, piece_rows, strict=True))
            row_weight -= (len(current) - 1) * request.row_overhead_bytes
            step = -(-step // max(1, round(step * row_weight / request.part_bytes)))
            yield _JoinedPiece(
                slices=current,
                rows=step,
                weight=int(step * row_weight),
                source_bytes=sum(p.piece.source_bytes * step / n for p, n in zip(current, piece_rows, strict=True)),
                follows=all(part.piece.follows for part in current),
            )
            moved = []
            for part, stream in zip(current, streams, strict=True):
                if part.start + step != part.piece.rows:
                    moved.append(_Slice(part.piece, part.columns, part.start + step))
                elif piece := next(stream, None):
                    moved.append(_Slice(piece, part.columns, 0))
            current = moved

    @staticmethod
    def _counted_pieces(member: Source, request: Request, rows: list[int]) -> Iterator[Piece]:
        for piece, count in zip(member.pieces(request), rows, strict=True):
            piece.rows = count
            if count:
                yield piece

    def _count(self, member: Source, request: Request) -> list[int]:
        """The rows of each piece. A CSV has to be read for them, once."""

        def count(item: tuple[int | None, Fetched | None]) -> int:
            rows, fetched = item
            return fetched.observe({})[0] if fetched else rows or 0

        key = (self.members.index(member), request.columns, request.row_overhead_bytes, request.measure_rows)
        if key not in self._piece_rows:
            with closing(Cursors(0)) as cursors:
                items = ((p.rows, p.fetch(cursors) if p.rows is None else None) for p in member.pieces(request))
                counts = map(count, items) if member.knows_rows else ordered_map(count, items, min(4, usable_cores()))
                self._piece_rows[key] = list(counts)
        return self._piece_rows[key]
