"""From an epoch's draws to decoded columns, in groups of whole batches. One pool of threads reads, and one decodes."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._columns.buffers import BufferPool, ranges
from .._columns.column import Column, concatenate_each
from .._errors import DatasetError
from .._integers import arange
from .._sampling.block_order import BUFFERS_PER_MEMORY, Draw, Windows
from .._store.shards.fetch import RowFetch, RowReader
from .._store.shards.store import View
from .._threads import ordered_map, usable_cores

Result = TypeVar("Result")

# Groups are large enough to spread Python's cost, and a small share of the memory.
_GROUP_BYTES = 16 << 20
_GROUPS_PER_MEMORY = 16
_MAX_THREADS = 3
# Copying values straight to their shuffled places saves a pass over the records, but misses the cache for each value.
_SCATTERED_KEYS = 4


@dataclass(frozen=True)
class Pick:
    """Of one feature, the row at an offset in each item, or the rows at several."""

    name: str
    offsets: int | range | tuple[int, ...] = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return () if isinstance(self.offsets, int) else (len(self.offsets),)

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The first offset and the length of each run of rows."""
        if isinstance(self.offsets, range):
            return [(self.offsets.start, len(self.offsets))]
        return [(offset, 1) for offset in np.ravel(self.offsets).tolist()]


@dataclass(frozen=True)
class BatchGroup:
    """A whole number of batches, or the short last one."""

    items: int
    columns: dict[Pick, Column]


@dataclass(frozen=True)
class _Fetched:
    #: For each item in turn, what `decode` finds it by.
    handles: np.ndarray | range
    decode: Callable[[Any], dict[Pick, Column]]
    item_bytes: int


@dataclass(frozen=True)
class _Job:
    """The items of one group, which may come from several draws."""

    number: int
    pieces: list[tuple[_Fetched, np.ndarray | range]]
    items: int
    item_bytes: int


class ColumnStream:
    def __init__(self, view: View, picks: Iterable[Pick], windows: Windows, memory_bytes: int) -> None:
        self._picks, self._windows, self._memory_bytes = list(dict.fromkeys(picks)), windows, memory_bytes
        self._reader, self._pool = RowReader(view, {pick.name for pick in self._picks}), BufferPool(2)
        self._spans = sorted({span for pick in self._picks for span in pick.spans})
        #: How many rows are read for an item that shares none with others.
        self.rows_per_item = min(windows.span, sum(length for _, length in self._spans))
        keys = self._reader.decoder.parser.keys
        is_worth_it = len(keys) <= _SCATTERED_KEYS + sum(key.fixed_bytes or 0 for key in keys) // 64
        self._scatters = is_worth_it and self._reader.decoder.is_fixed and not view.is_reordered

    def _fetch(self, draw: Draw) -> _Fetched:
        items, order = draw.items()
        firsts, reader = self._windows.first_rows(items), self._reader
        if self._windows.span == 1 and self._scatters:
            columns = self._scattered(reader.view.stored(firsts), order)
            return _Fetched(range(len(order)), partial(self._slice, columns), draw.cost // draw.size)
        if self._windows.span == 1:
            data, starts = reader.records(firsts, self._pool.allocate)
            return _Fetched(starts[order], partial(self._decode, data), len(data) // len(starts))
        # Windows overlap, so each row is decoded once and then copied. Rows that no pick needs are never read.
        gaps = np.append(np.diff(firsts), self._windows.span)
        needed = [ranges(firsts + offset, np.minimum(gaps, length)) for offset, length in self._spans]
        rows = needed[0] if len(needed) == 1 else np.unique(np.concatenate(needed))
        data, starts = reader.records(rows, self._pool.allocate)
        take = partial(self._take, reader.decode(data, starts), rows)
        return _Fetched(firsts[order], take, len(data) * self.rows_per_item // len(rows))

    def _scattered(self, rows: np.ndarray, order: np.ndarray) -> dict[str, Column]:
        places, files, decoder = np.empty(len(rows), np.int64), self._reader.view.files, self._reader.decoder
        places[order] = arange(len(rows))
        memory = self._pool.allocate(decoder.parser.memory_bytes(len(rows)))
        with files.decoding():
            for records, wanted in RowFetch(files, rows, decoder.record_bytes).chunks():
                starts = records.offsets[wanted]
                decoder.parser.scatter(records.data, starts, places[: len(starts)], memory, len(rows))
                places = places[len(starts) :]
        return decoder.fixed_columns(memory, len(rows))

    def _slice(self, columns: dict[str, Column], rows: range) -> dict[Pick, Column]:
        return {pick: columns[pick.name].slice(rows.start, rows.stop) for pick in self._picks}

    def _decode(self, data: np.ndarray, starts: np.ndarray) -> dict[Pick, Column]:
        columns = self._reader.decode(data, starts)
        return {pick: columns[pick.name] for pick in self._picks}

    def _take(self, columns: dict[str, Column], rows: np.ndarray, firsts: np.ndarray) -> dict[Pick, Column]:
        def places(spans: list[tuple[int, int]]) -> np.ndarray:
            return np.hstack([np.searchsorted(rows, firsts + at)[:, None] + arange(n) for at, n in spans]).ravel()

        taken = {offsets: places(Pick("", offsets).spans) for offsets in {pick.offsets for pick in self._picks}}
        return {pick: columns[pick.name].take(taken[pick.offsets]) for pick in self._picks}

    def _jobs(self, draws: Iterable[Draw], size: int, items: int, item_bytes: int, exact: bool) -> Iterator[_Job]:
        """Each has a multiple of `size` items, or just `size` if `exact`, and the last has the rest."""
        group_bytes = min(_GROUP_BYTES, self._memory_bytes // _GROUPS_PER_MEMORY)
        threads, budget_bytes = min(_MAX_THREADS, usable_cores()), self._memory_bytes * 5 // 8
        pieces: list[tuple[_Fetched, np.ndarray | range]] = []
        done = given = number = 0
        results = ordered_map(self._fetch, draws, threads, budget_bytes=budget_bytes, cost_bytes=lambda draw: draw.cost)
        with closing(results):
            for fetched in results if items else ():
                handles, cost = fetched.handles[: items - done], max(1, item_bytes, fetched.item_bytes)
                step = size if exact else max(1, group_bytes // cost // size) * size
                while len(handles):
                    count = -done % size or min(step, len(handles) // size * size) or size
                    pieces.append((fetched, handles[:count]))
                    done, handles = done + len(handles[:count]), handles[count:]
                    if done % size == 0 or done == items:
                        yield _Job(number, pieces, done - given, cost)
                        pieces, given, number = [], done, number + 1
                if pieces:  # Decoded now, the rest of this draw does not keep all of its memory alive.
                    pieces[-1] = _decoded(*pieces[-1])
                del fetched
                if done == items:
                    break
        self._pool.clear()
        if done != items:
            folder = self._reader.view.files.folder
            raise DatasetError(f"{folder} gave {done:,} rows where its manifest promises {items:,}.")

    def groups(
        self,
        draws: Iterable[Draw],
        size: int,
        items: int,
        item_bytes: int,
        finish: Callable[[int, BatchGroup], Result],
        exact: bool = False,
    ) -> Generator[Result, None, None]:
        """`finish` of each group of the first `items`, and its number. One takes `item_bytes` when it is finished."""

        def decode(job: _Job) -> Result:
            columns = concatenate_each([fetched.decode(handles) for fetched, handles in job.pieces])
            job.pieces.clear()
            return finish(job.number, BatchGroup(job.items, columns))

        return ordered_map(
            decode,
            self._jobs(draws, size, items, item_bytes, exact),
            min(_MAX_THREADS, usable_cores()),
            budget_bytes=2 * self._memory_bytes // BUFFERS_PER_MEMORY,
            cost_bytes=lambda job: job.items * job.item_bytes,
        )


def _decoded(fetched: _Fetched, handles: np.ndarray | range) -> tuple[_Fetched, np.ndarray | range]:
    columns = fetched.decode(handles)
    return _Fetched(handles, lambda _: columns, fetched.item_bytes), handles
