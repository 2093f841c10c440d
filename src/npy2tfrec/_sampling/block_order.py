"""The stored order and the block shuffle. Pure integer arithmetic on the manifest: no file is touched.

The split's blocks are put in one order, stored or permuted. Each worker takes a stretch of that order, and
cuts it into shuffle buffers that fit in memory. Within a buffer the items are permuted.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._columns.buffers import offsets_of, ranges
from .._format.manifest import BlockRun
from .._integers import arange
from .._permutation import derive_key, permute, shuffled_range

#: A shuffle buffer is this share of the memory: up to four are read or in use, and batches keep earlier ones alive.
BUFFERS_PER_MEMORY = 8
# What a buffer holds for each row beside its record: its position, its rank in the order, its item number.
ROW_OVERHEAD_BYTES = 32
_BLOCKS_PER_STEP = 1 << 15
_MAX_ODD_BLOCKS = 1 << 21


class BlockTable:
    """Where each of a split's blocks is and how many rows it has, worked out from the manifest's runs."""

    def __init__(self, shards: Sequence[Sequence[BlockRun]]) -> None:
        runs = np.array([run for shard in shards for run in shard], np.int64)
        self._rows, self._rows_per_block, run_bytes = runs.T
        self._row_bytes = -(-run_bytes // self._rows)
        self._first_rows = offsets_of(self._rows)
        self._first_blocks = offsets_of(-(-self._rows // self._rows_per_block))
        #: The first block of each shard, and the number of blocks last.
        self.shard_starts = self._first_blocks[offsets_of(np.array([len(shard) for shard in shards]))]
        self.blocks, self.rows = int(self._first_blocks[-1]), int(self._first_rows[-1])
        #: The mean size of a record.
        self.row_bytes = -(-sum(run_bytes.tolist()) // self.rows)

    def describe(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each block's first row, its rows, and the mean size of a record near it."""
        run = np.searchsorted(self._first_blocks, blocks, side="right") - 1
        before = (blocks - self._first_blocks[run]) * self._rows_per_block[run]
        return (
            self._first_rows[run] + before,
            np.minimum(self._rows_per_block[run], self._rows[run] - before),
            self._row_bytes[run],
        )

    def block_of(self, rows: np.ndarray) -> np.ndarray:
        run = np.searchsorted(self._first_rows, rows, side="right") - 1
        return self._first_blocks[run] + (rows - self._first_rows[run]) // self._rows_per_block[run]

    def runs(self, start: int, stop: int) -> Iterator[BlockRun]:
        """The blocks of some rows. Those at the ends are cut short, and the others stay as they are."""
        for run in range(bisect_right(self._first_rows, start) - 1, bisect_left(self._first_rows, stop)):
            (first, end), each = self._first_rows[run : run + 2].tolist(), int(self._rows_per_block[run])
            low, high = max(first, start), min(end, stop)
            lead = min(high - low, (first - low) % each)
            yield from ((n, min(n, each), n * int(self._row_bytes[run])) for n in (lead, high - low - lead) if n)

    def skip(self, rows: int, key: int) -> tuple[int, int]:
        """Leading blocks of the order `key` that hold at most `rows`: how many, and their rows.

        Only blocks of an unusual size are looked at. Where those are most, nothing is skipped.
        """
        counts = np.diff(self._first_blocks)
        sizes, size_of_run = np.unique(self._rows_per_block, return_inverse=True)
        usual = int(sizes[np.bincount(size_of_run, counts).argmax()])
        odd_counts = np.where(self._rows_per_block == usual, self._rows % usual > 0, counts)
        if not rows or odd_counts.sum() > _MAX_ODD_BLOCKS:
            return 0, 0
        odd = ranges(self._first_blocks[1:] - odd_counts, odd_counts)
        places, excess = permute(odd, self.blocks, key, inverse=True), self.describe(odd)[1] - usual

        def rows_before(place: int) -> int:
            return place * usual + int(excess @ (places < place))

        place = bisect_right(range(self.blocks), rows, key=rows_before) - 1
        return place, rows_before(place)

    def cost(self, extra_rows: int) -> int:
        """The memory that all blocks take, each with so many more rows."""
        rows = self._rows + extra_rows * np.diff(self._first_blocks)
        return sum((rows * (self._row_bytes + ROW_OVERHEAD_BYTES)).tolist())


@dataclass(frozen=True)
class Windows:
    """What a batch is made of. An item is `span` rows, and one starts every `stride` rows; usually it is one row."""

    rows: int
    span: int = 1
    stride: int = 1
    #: Ascending rows that no item may share with the row before. Strides count anew from each.
    breaks: Sequence[int] | np.ndarray = ()
    #: The ascending numbers of items that are left out. The others are numbered without them.
    skipped: Sequence[int] | np.ndarray = ()

    @cached_property
    def _segments(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row and the first item of each stretch between breaks, and the totals last."""
        edges = np.concatenate([[0], np.asarray(self.breaks, np.int64), [self.rows]])
        return edges, offsets_of(np.maximum(0, (np.diff(edges) - self.span) // self.stride + 1))

    @cached_property
    def _kept_before_skipped(self) -> np.ndarray:
        """For each skipped item, how many items that are kept come before it."""
        return np.asarray(self.skipped, np.int64) - arange(len(self.skipped))

    @property
    def items(self) -> int:
        return int(self._segments[1][-1]) - len(self.skipped)

    @property
    def are_rows(self) -> bool:
        return self.span == self.stride == 1 and not len(self.skipped)

    def items_before(self, positions: np.ndarray) -> np.ndarray:
        """How many items start before each of some rows."""
        edges, firsts = self._segments
        segment = np.searchsorted(edges[1:-1], positions, side="right")
        items = np.minimum(firsts[segment] - (edges[segment] - positions) // self.stride, firsts[segment + 1])
        if len(self.skipped):
            items -= np.searchsorted(self.skipped, items)
        return items

    def first_rows(self, items: np.ndarray) -> np.ndarray:
        if self.are_rows:
            return items
        if len(self.skipped):
            items = items + np.searchsorted(self._kept_before_skipped, items, side="right")
        edges, firsts = self._segments
        segment = np.searchsorted(firsts[1:-1], items, side="right")
        return edges[segment] + (items - firsts[segment]) * self.stride


@dataclass(frozen=True)
class Draw:
    """Consecutive items of an epoch, which are read together. Every sampler yields these."""

    size: int
    #: Roughly the memory that they take.
    cost: int
    #: Gives the items in ascending order, and their positions there in the order of the epoch. Any thread may call it.
    items: Callable[[], tuple[np.ndarray, np.ndarray]]


def _shuffle_buffer(
    firsts: np.ndarray, counts: np.ndarray, key: int | None, skip: int
) -> tuple[np.ndarray, np.ndarray]:
    stored = np.argsort(firsts)
    items = ranges(firsts[stored], counts[stored])
    return chosen(items, (arange(len(items)) if key is None else shuffled_range(len(items), key))[skip:])


def chosen(items: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the items that `order` leaves out."""
    if len(order) == len(items):
        return items, order
    is_kept = np.zeros(len(items), bool)
    is_kept[order] = True
    return items[is_kept], (np.cumsum(is_kept) - 1)[order]


def share(items: int, rank: int, world_size: int) -> range:
    return range(items * rank // world_size, items * (rank + 1) // world_size)


def buffers_per_worker(cost: int, memory_bytes: int, world_size: int) -> int:
    """Return how many shuffle buffers each worker fills in an epoch, if all blocks together take `cost` bytes."""
    return -(-(cost // world_size + 1) // max(1, memory_bytes // BUFFERS_PER_MEMORY))


def block_draws(
    table: BlockTable,
    windows: Windows,
    memory_bytes: int,
    seed: int | None = None,
    epoch: int = 0,
    rank: int = 0,
    world_size: int = 1,
    start: int = 0,
) -> Iterator[Draw]:
    """A worker's buffers from its item number `start` on. Without a seed, in stored order."""
    total = windows.items
    own = share(total, rank, world_size)
    cost = table.cost(windows.span - 1)
    # Equal buffers, since a short last one would be poorly mixed. The slack absorbs uneven shares.
    buffer_cost = (cost // world_size + 1) // buffers_per_worker(cost, memory_bytes, world_size)
    buffer_cost += buffer_cost // 256 + 1
    first_block = position = cost_before = delivered = 0
    if seed is not None and windows.are_rows:
        first_block, position = table.skip(own.start, derive_key("blocks", seed, epoch))
    waiting = np.empty((4, 0), np.int64)
    for step in range(first_block, table.blocks, _BLOCKS_PER_STEP):
        blocks = arange(step, min(step + _BLOCKS_PER_STEP, table.blocks))
        if seed is not None:
            blocks = permute(blocks, table.blocks, derive_key("blocks", seed, epoch))
        first_rows, rows, row_bytes = table.describe(blocks)
        firsts, stops = (windows.items_before(row) for row in (first_rows, first_rows + rows))
        positions = position + offsets_of(stops - firsts)
        position = int(positions[-1])
        if position <= own.start:
            continue
        bounds = np.clip(positions, own.start, own.stop)
        counts = np.diff(bounds)
        used = np.flatnonzero(counts)
        costs = (rows[used] + windows.span - 1) * (row_bytes[used] + ROW_OVERHEAD_BYTES)
        before = cost_before + offsets_of(costs)
        cost_before = int(before[-1])
        found = [before[:-1] // buffer_cost, (firsts + bounds[:-1] - positions[:-1])[used], counts[used], costs]
        waiting = np.concatenate([waiting, found], axis=1)
        buffers = np.split(waiting, np.flatnonzero(np.diff(waiting[0])) + 1, axis=1)
        if position < own.stop:
            waiting = buffers.pop()
        for numbers, buffer_firsts, buffer_counts, buffer_costs in buffers:
            skip, delivered = max(0, start - delivered), delivered + int(buffer_counts.sum())
            if delivered > start and len(numbers):
                key = None if seed is None else derive_key("rows", seed, epoch, rank, world_size, int(numbers[0]))
                items = partial(_shuffle_buffer, buffer_firsts, buffer_counts, key, skip)
                yield Draw(int(buffer_counts.sum()) - skip, int(buffer_costs.sum()), items)
        if position >= own.stop:
            return
