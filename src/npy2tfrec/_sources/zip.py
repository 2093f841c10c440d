"""Sources whose rows line up, read as one. Their parts need not end at the same rows."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from .._columns.batch import Batch, Remarks
from .._columns.evidence import InferredType, Types
from .._errors import SourceError, UsageError, counted, named_sources, option, quoted
from .._threads import ordered_map, usable_cores
from .base import Columns, Cursors, Part, Scan, Source
from .concat import CompositeSource


@dataclass
class _Shared:
    """A member's part, from which several joined parts take rows. It is read once, by whichever comes first."""

    part: Part
    columns: frozenset[str]
    rows: int
    #: Whether its masked rows have no partners, and so go before the join.
    drops_masked: bool
    batches: dict[tuple, Batch] = field(default_factory=dict)
    lock: "threading.Lock | None" = None

    def batch(self, method: str, columns: Columns) -> Batch:
        own = {name: hints for name, hints in columns.items() if name in self.columns}
        assert self.lock
        with self.lock:
            if (key := (method, *own)) not in self.batches:
                batch = getattr(self.part, method)(own)
                self.batches[key] = batch.without_masked_rows() if self.drops_masked else batch
            return self.batches[key]


@dataclass(kw_only=True)
class _ZipPart(Part):
    #: Each member's part, and the first of its rows to take.
    slices: list[tuple[_Shared, int]]
    count: int

    def fetch(self, cursors: Cursors) -> Part:
        fetched = []
        for shared, start in self.slices:
            # The original stays in the entry, so that no other object can take its id.
            own, _ = cursors.get(id(shared), lambda one=shared: (_fetched(one, cursors), one))  # type: ignore[misc]
            fetched.append((own, start))
            if start + self.count == shared.rows:
                cursors.release(id(shared))
        return replace(self, slices=fetched)

    def without_data(self) -> Part:
        for shared, _ in self.slices:  # In place, since joined parts know a shared part by its identity.
            shared.part = shared.part.without_data()
        return self

    def read(self, columns: Columns) -> Batch:
        return self._joined("read", columns)

    def infer(self, columns: Columns) -> Batch:
        return self._joined("infer", columns)

    def _joined(self, method: str, columns: Columns) -> Batch:
        batches = [(shared.batch(method, columns), start) for shared, start in self.slices]
        homes = {name: home for (shared, _), home in zip(self.slices, batches, strict=True) for name in shared.columns}

        def locate(name: str, row: int) -> str:
            batch, start = homes.get(name, batches[0])
            return batch.locate(name, start + row)

        def mask(kind: str) -> np.ndarray:
            masks = ((getattr(batch, kind), start) for batch, start in batches)
            return np.array([np.zeros(self.count, bool) if m is None else m[at:][: self.count] for m, at in masks])

        arrays = {name: a.slice(start, self.count) for batch, start in batches for name, a in batch.columns.items()}
        types: Types = {}
        for batch, start in batches:  # A part's types and remarks are passed on once, with its first rows.
            types |= batch.types if start == 0 else dict.fromkeys(batch.types, InferredType())
        firsts = [batch for batch, start in batches if start == 0]
        remarks, rejects = sum((b.remarks for b in firsts), Remarks()), [r for b in firsts for r in b.rejects]
        joined = Batch(arrays, self.count, locate, rejects=rejects, remarks=remarks, types=types)
        if any(batch.after_break is not None for batch, _ in batches):
            joined = replace(joined, after_break=np.any(mask("after_break"), axis=0))
        if self.rows is not None:
            return joined
        # A rejected row takes its partners with it. An empty row is a row of gaps, unless its partners are empty too.
        empty = mask("empty")
        for (batch, _), own in zip(batches, empty, strict=True):
            if (own & ~empty.all(axis=0)).any():
                types |= {name: replace(types[name], has_gaps=True) for name in batch.types}
        return replace(joined, empty=np.all(empty, axis=0), rejected=np.any(mask("rejected"), axis=0))


def _fetched(shared: _Shared, cursors: Cursors) -> _Shared:
    return replace(shared, part=shared.part.fetch(cursors), batches={}, lock=threading.Lock())


@dataclass
class _RowCounts:
    """The rows of each part of a member, with and without those that are masked."""

    rows: list[int] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    #: How many rows there are up to the last one that is not masked.
    end: int = 0
    #: Where the first masked row is.
    first_masked: str = ""


def _count_rows(member: Source, scan: Scan) -> _RowCounts:
    """A CSV has to be read for this, once."""

    def batch_of(part: Part) -> Batch:
        return part.infer({}) if part.rows is None else Batch({}, part.rows, lambda name, row: "")

    counts, before = _RowCounts(), 0
    with closing(Cursors(0)) as cursors:
        parts = (part.fetch(cursors) if part.rows is None else part for part in member.parts(scan))
        for first in parts:
            rest, threads = chain([first], parts), min(4, usable_cores())
            for batch in ordered_map(batch_of, rest, threads) if first.rows is None else map(batch_of, rest):
                kept = range(batch.rows) if (mask := batch.kept) is None else np.flatnonzero(mask)
                if mask is not None and len(kept) < batch.rows:
                    counts.first_masked = counts.first_masked or batch.locate("", int(mask.argmin()))
                counts.rows.append(batch.rows)
                counts.kept.append(len(kept))
                counts.end = before + int(kept[-1]) + 1 if len(kept) else counts.end
                before += batch.rows
    return counts


def _masked_rows_have_partners(members: Sequence[Source], counts: Sequence[_RowCounts]) -> bool:
    """Whether empty and rejected rows stand beside rows of the other members, or are only litter in their file."""
    kept, inside = [sum(own.kept) for own in counts], [own.end > sum(own.kept) for own in counts]
    as_litter = len(set(kept)) == 1 and sum(inside) <= 1
    as_partners = max(own.end for own in counts) <= min(sum(own.rows) for own in counts)
    if as_litter and not (as_partners and any(inside)):
        return False
    if as_partners and not as_litter:
        return True
    places = " and ".join(own.first_masked for own in counts if own.first_masked)
    if len(set(kept)) == 1:
        raise SourceError(
            f"Cannot tell which rows belong together, because of the empty or unreadable rows at {places}.",
            "Mend or remove them, so that each source has one row for each example.",
        )
    other = next(number for number, rows in enumerate(kept) if rows != kept[0])
    raise SourceError(
        f"{members[0].label} has {counted(kept[0], 'row')}, but {members[other].label} has {kept[other]:,}"
        f"{f', without empty or unreadable ones such as {places}' * bool(places)}.",
        f"Sources side by side must line up. Choose some that do with {option('select')}, "
        f"or read them end to end by giving them one name, as {named_sources({'NAME': ['PATH', 'PATH']})}.",
    )


class ZipSource(CompositeSource):
    def __init__(self, members: Sequence[Source]) -> None:
        super().__init__(members)
        self.types, homes = {}, dict[str, Source]()
        for member in members:
            for name, inferred in member.types.items():
                if name in homes:
                    raise UsageError(
                        f"{homes[name].label} and {member.label} both have {quoted(name)}.",
                        f"Give each source a name of its own, as {named_sources({'NAME': 'PATH'})}, "
                        "or one name to read them end to end.",
                    )
                self.types[name], homes[name] = inferred, member
        self._counted: tuple[Scan, list[_RowCounts]] | None = None

    def parts(self, scan: Scan) -> Iterator[Part]:
        members = [member for member in self.members if not scan.columns.isdisjoint(member.types)]
        if len(members) == 1:
            yield from members[0].parts(scan)
            return
        if self._counted is None or self._counted[0] != scan:
            self._counted = scan, [_count_rows(member, scan) for member in members]
        counts = self._counted[1]
        keeps_masked = _masked_rows_have_partners(members, counts)
        streams = [
            _shared_parts(member, scan, own.rows if keeps_masked else own.kept, not keeps_masked)
            for member, own in zip(members, counts, strict=True)
        ]
        current = [(shared, 0) for stream in streams if (shared := next(stream, None))]
        while len(current) == len(members):
            count = min(shared.rows - start for shared, start in current)
            row_bytes = sum(shared.part.record_bytes / shared.rows for shared, _ in current)
            row_bytes -= (len(current) - 1) * scan.row_overhead_bytes
            count = -(-count // max(1, round(count * row_bytes / scan.part_bytes)))
            yield _ZipPart(
                slices=current,
                count=count,
                rows=None if keeps_masked else count,
                record_bytes=int(count * row_bytes),
                source_bytes=sum(shared.part.source_bytes * count / shared.rows for shared, _ in current),
                follows=all(shared.part.follows for shared, _ in current),
            )
            moved = []
            for (shared, start), stream in zip(current, streams, strict=True):
                if start + count < shared.rows:
                    moved.append((shared, start + count))
                elif following := next(stream, None):
                    moved.append((following, 0))
            current = moved


def _shared_parts(member: Source, scan: Scan, rows: list[int], drops_masked: bool) -> Iterator[_Shared]:
    columns = frozenset(member.types)
    for part, count in zip(member.parts(scan), rows, strict=True):
        if count:
            yield _Shared(part, columns, count, drops_masked)
