"""From an epoch's buffers to decoded columns, in groups of whole batches, read ahead on threads."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._codec.buffers import BufferPool, allocate, offsets_of, ranges
from .._codec.columns import Column, concatenate_each
from .._codec.decoding import Decoder
from .._errors import DatasetError
from .._format.manifest import Manifest
from .._threads import ordered_map, usable_cores
from .blocks import BlockFetch
from .plan import BUFFERS_PER_MEMORY, ShuffleBuffer, WindowSampler
from .shards import ShardFiles

# Groups are large enough to spread Python's cost, and a small share of the memory.
_GROUP_BYTES = 16 << 20
_GROUPS_PER_MEMORY = 16
_MAX_THREADS = 3
# Copying values straight to their shuffled places saves a pass over the records, but misses the cache for each value.
_SCATTERED_KEYS = 4


@dataclass(frozen=True)
class ColumnSlice:
    """Of one feature, the row at `offset` in each item, or a window of rows from there."""

    name: str
    offset: int = 0
    window: int | None = None

    @property
    def rows(self) -> int:
        return self.window or 1

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.window,) if self.window else ()


@dataclass(frozen=True)
class BatchGroup:
    """A whole number of batches, or the short last one."""

    items: int
    columns: dict[ColumnSlice, Column]


_Decode = Callable[[Any], dict[ColumnSlice, Column]]


@dataclass(frozen=True)
class _FilledBuffer:
    #: For each item to deliver, what `decode` finds it by.
    handles: np.ndarray | range
    decode: _Decode
    item_bytes: int


class ColumnStream:
    def __init__(
        self, manifest: Manifest, split: str, picks: Iterable[ColumnSlice], sampler: WindowSampler, memory_bytes: int
    ) -> None:
        self.files = ShardFiles(manifest, split)
        self._picks, self._sampler, self._memory_bytes = list(dict.fromkeys(picks)), sampler, memory_bytes
        self._threads = min(_MAX_THREADS, usable_cores())
        self._decoder = Decoder(manifest.features, {pick.name for pick in self._picks})
        self._pool, keys = BufferPool(2), self._decoder.parser.keys
        lines = sum(key.fixed_bytes or 0 for key in keys) // 64
        self._scatters = self._decoder.is_fixed and sampler.span == 1 and len(keys) <= _SCATTERED_KEYS + lines

    def _blocks(self, buffer: ShuffleBuffer) -> np.ndarray:
        """Those that hold picked rows. The rows between a window and its label are never read."""
        table, found = self.files.table, []
        firsts = self._sampler.first_rows(buffer.firsts, table.rows)
        lasts = self._sampler.first_rows(buffer.firsts + buffer.counts - 1, table.rows)
        for offset, rows in {(pick.offset, pick.rows) for pick in self._picks}:
            first_blocks, last_blocks = table.block_of(firsts + offset), table.block_of(lasts + offset + rows - 1)
            first_blocks[1:] = np.maximum(first_blocks[1:], last_blocks[:-1] + 1)
            found.append(ranges(first_blocks, np.maximum(0, last_blocks + 1 - first_blocks)))
        return found[0] if len(found) == 1 else np.unique(np.concatenate(found))

    def _load(self, buffer: ShuffleBuffer) -> _FilledBuffer:
        table, blocks = self.files.table, self._blocks(buffer)
        first_rows, counts, _ = table.describe(blocks)
        bounds = offsets_of(counts)

        def fetched_rows(rows: np.ndarray) -> np.ndarray:
            """Where some rows of the split lie among the rows of these blocks."""
            home = np.searchsorted(first_rows, rows, side="right") - 1
            return rows + (bounds[:-1] - first_rows)[home]

        is_single = self._sampler.span == 1
        if is_single and buffer.counts.sum() == bounds[-1]:
            rows = buffer.order()
        else:
            rows = self._sampler.first_rows(buffer.items(), table.rows)
            rows = (fetched_rows(rows) if is_single else rows)[buffer.order()]
        fetch = BlockFetch(self.files, blocks)
        with self.files.decoding():
            if self._scatters:
                columns = self._scattered(fetch, int(bounds[-1]), rows)
                return _FilledBuffer(range(len(rows)), partial(self._slice, columns), fetch.size_bytes // bounds[-1])
            starts = fetch.whole(data := self._pool.allocate(fetch.size_bytes), self._decoder.record_bytes)
            item_bytes = len(data) * max(pick.rows for pick in self._picks) // len(starts)
            if is_single:
                return _FilledBuffer(starts[rows], partial(self._decode, data), item_bytes)
            # Items overlap, so each row is decoded once and then copied.
            return _FilledBuffer(
                rows, partial(self._take, self._decoder.decode(data, starts), fetched_rows), item_bytes
            )

    def _scattered(self, fetch: BlockFetch, fetched_rows: int, rows: np.ndarray) -> dict[str, Column]:
        """`rows` of the fetched ones, in that order, and a spare last row that takes all the others."""
        places, parser, room = allocate((fetched_rows,), np.int64), self._decoder.parser, len(rows) + 1
        places[...] = len(rows)
        places[rows] = np.arange(len(rows))
        memory = self._pool.allocate(parser.memory_bytes(room))
        for fetched in fetch.in_chunks():
            records = fetched.records(self._decoder.record_bytes)
            parser.scatter(records.data, records.offsets[:-1], places[: len(records)], memory, room)
            places = places[len(records) :]
        return self._decoder.fixed_columns(memory, room)

    def _slice(self, columns: dict[str, Column], rows: range) -> dict[ColumnSlice, Column]:
        return {pick: columns[pick.name].slice(rows.start, rows.stop) for pick in self._picks}

    def _decode(self, data: np.ndarray, starts: np.ndarray) -> dict[ColumnSlice, Column]:
        with self.files.decoding():
            columns = self._decoder.decode(data, starts)
        return {pick: columns[pick.name] for pick in self._picks}

    def _take(
        self, columns: dict[str, Column], fetched_rows: Callable[[np.ndarray], np.ndarray], rows: np.ndarray
    ) -> dict[ColumnSlice, Column]:
        shapes = {(pick.offset, pick.rows) for pick in self._picks}
        taken = {(at, n): (fetched_rows(rows + at)[:, None] + np.arange(n)).ravel() for at, n in shapes}
        return {pick: columns[pick.name].take(taken[pick.offset, pick.rows]) for pick in self._picks}

    def groups(
        self, buffers: Iterable[ShuffleBuffer], batch_size: int, items: int, item_bytes: int
    ) -> Generator[BatchGroup, None, None]:
        """The first `items` of the buffers. `item_bytes` is what one will take when it is ready for a model."""
        group_bytes = min(_GROUP_BYTES, self._memory_bytes // _GROUPS_PER_MEMORY)

        def slices() -> Iterator[tuple[_FilledBuffer, np.ndarray | range]]:
            """None crosses the end of a buffer, and only those that finish a batch begin inside one."""
            done = 0
            loaded_buffers = ordered_map(
                self._load,
                buffers,
                self._threads,
                budget_bytes=self._memory_bytes * 5 // 8,
                cost_bytes=lambda buffer: buffer.cost,
            )
            with closing(loaded_buffers):
                for loaded in loaded_buffers:
                    handles = loaded.handles[: items - done]
                    step = max(1, group_bytes // max(item_bytes, loaded.item_bytes) // batch_size) * batch_size
                    while len(handles):
                        count = -done % batch_size or min(step, len(handles) // batch_size * batch_size) or batch_size
                        yield loaded, handles[:count]
                        done, handles = done + len(handles[:count]), handles[count:]
                    del loaded
                    if done == items:
                        return

        decoded = ordered_map(
            lambda job: BatchGroup(len(job[1]), job[0].decode(job[1])),
            slices(),
            max(1, self._threads - 1),
            budget_bytes=self._memory_bytes // BUFFERS_PER_MEMORY,
            cost_bytes=lambda job: len(job[1]) * job[0].item_bytes,
        )
        waiting: list[BatchGroup] = []
        count = delivered = 0
        with closing(decoded):
            for group in decoded:
                waiting.append(group)
                count += group.items
                if count % batch_size == 0 or delivered + count == items:
                    group, waiting = BatchGroup(count, concatenate_each([part.columns for part in waiting])), []
                    delivered, count = delivered + count, 0
                    yield group
        self._pool.clear()
        if delivered != items:
            raise DatasetError(f"{self.files.folder} gave {delivered:,} rows where its manifest promises {items:,}.")
