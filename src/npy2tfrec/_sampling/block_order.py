"""The stored order and the block shuffle. This is integer arithmetic alone, and touches no file.

All blocks are put in one order, stored or permuted. Each rank takes a stretch of that order, and cuts it into shuffle
buffers that fit in memory. Within a buffer the items (rows, or sliding windows) are permuted.

A state from `state_dict()` holds only a position in this order, so changing any detail would make it resume wrongly.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial

import numpy as np

from .._columns.buffers import offsets_of, ranges
from .._integers import arange, ceil_div
from .._permutation import derive_key, permute, shuffled_range
from .._store.block_table import ROW_OVERHEAD_BYTES, BlockTable
from .draws import DRAWS_PER_MEMORY, Draw, DrawnItems
from .items import Items

# The order is worked out for this many blocks at a time, so that its memory does not grow with the dataset.
_BLOCKS_PER_STEP = 1 << 15
# A block is unusual if it has more or fewer rows than most. See `_blocks_to_skip`.
_MAX_UNUSUAL_BLOCKS = 1 << 21

# What `_blocks_of_share` says of each block: one row of its array for each of these.
_BUFFER, _FIRST_ITEM, _ITEMS, _MEMORY_BYTES = range(4)


def share_of_rank(items: int, rank: int, world_size: int) -> range:
    """Return the stretch of an epoch that a rank takes."""
    return range(items * rank // world_size, items * (rank + 1) // world_size)


def buffers_per_rank(all_blocks_bytes: int, memory_bytes: int, world_size: int) -> int:
    """Return how many shuffle buffers each rank fills in an epoch."""
    largest_buffer_bytes = max(1, memory_bytes // DRAWS_PER_MEMORY)
    return ceil_div(all_blocks_bytes // world_size + 1, largest_buffer_bytes)


def block_draws(
    table: BlockTable,
    items: Items,
    memory_bytes: int,
    seed: int | None = None,
    epoch: int = 0,
    rank: int = 0,
    world_size: int = 1,
    start: int = 0,
) -> Iterator[Draw]:
    """Yield a rank's shuffle buffers, from its item number `start` on. Without a seed, nothing is shuffled."""
    block_key = None if seed is None else derive_key("blocks", seed, epoch)
    share = share_of_rank(items.count, rank, world_size)
    buffer_bytes = _buffer_bytes(table.memory_bytes(items.span - 1), memory_bytes, world_size)
    items_before = 0
    for blocks in _whole_buffers(_blocks_of_share(table, items, share, block_key, buffer_bytes)):
        size = int(blocks[_ITEMS].sum())
        skipped = max(0, start - items_before)
        items_before += size
        if skipped >= size:
            continue
        number = int(blocks[_BUFFER, 0])
        key = None if seed is None else derive_key("rows", seed, epoch, rank, world_size, number)
        find_items = partial(_shuffle_buffer, blocks[_FIRST_ITEM], blocks[_ITEMS], key, skipped)
        yield Draw(size - skipped, int(blocks[_MEMORY_BYTES].sum()), find_items)


def _buffer_bytes(all_blocks_bytes: int, memory_bytes: int, world_size: int) -> int:
    """Return the size of a shuffle buffer. All are equal, since a short last one would be poorly mixed."""
    buffers = buffers_per_rank(all_blocks_bytes, memory_bytes, world_size)
    equal_bytes = (all_blocks_bytes // world_size + 1) // buffers
    slack_bytes = equal_bytes // 256 + 1  # It absorbs shares that are a little uneven.
    return equal_bytes + slack_bytes


def _blocks_of_share(
    table: BlockTable, items: Items, share: range, key: int | None, buffer_bytes: int
) -> Iterator[np.ndarray]:
    """Yield the blocks that hold a rank's items, in the order of `key`, many at a time.

    Each array has a column for each block, and the rows _BUFFER, _FIRST_ITEM, _ITEMS and _MEMORY_BYTES. Blocks at the
    ends of the share are cut to it.
    """
    first_block = position = 0
    if key is not None and items.are_rows:
        first_block, position = _blocks_to_skip(table, share.start, key)
    bytes_before = 0
    for step_start in range(first_block, table.count, _BLOCKS_PER_STEP):
        numbers = arange(step_start, min(step_start + _BLOCKS_PER_STEP, table.count))
        if key is not None:
            numbers = permute(numbers, table.count, key)
        blocks = table.describe(numbers)
        # A block has the items that start in it. `positions` says where those stand in the epoch.
        first_items = items.count_before(blocks.first_rows)
        stop_items = items.count_before(blocks.first_rows + blocks.rows)
        positions = position + offsets_of(stop_items - first_items)
        position = int(positions[-1])
        if position <= share.start:
            continue
        positions_in_share = np.clip(positions, share.start, share.stop)
        first_items = first_items + positions_in_share[:-1] - positions[:-1]
        counts = np.diff(positions_in_share)
        used = np.flatnonzero(counts)
        rows_to_read = blocks.rows[used] + items.span - 1
        block_bytes = rows_to_read * (blocks.row_bytes[used] + ROW_OVERHEAD_BYTES)
        byte_offsets = bytes_before + offsets_of(block_bytes)
        bytes_before = int(byte_offsets[-1])
        yield np.stack([byte_offsets[:-1] // buffer_bytes, first_items[used], counts[used], block_bytes])
        if position >= share.stop:
            return


def _whole_buffers(steps: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Cut and join the arrays of `_blocks_of_share`, so that each has the blocks of one buffer."""
    unfinished = np.empty((4, 0), np.int64)
    for blocks in steps:
        blocks = np.concatenate([unfinished, blocks], axis=1)
        buffer_starts = np.flatnonzero(np.diff(blocks[_BUFFER])) + 1
        *finished, unfinished = np.split(blocks, buffer_starts, axis=1)
        yield from finished
    yield unfinished


def _blocks_to_skip(table: BlockTable, rows: int, key: int) -> tuple[int, int]:
    """Return how many leading blocks of the order `key` hold at most `rows` rows, and how many rows they hold.

    A rank whose share lies late in a huge dataset thus starts at once. Only blocks of an unusual size are looked at,
    and if those are very many, nothing is skipped.
    """
    sizes = table.unusual_blocks(_MAX_UNUSUAL_BLOCKS) if rows else None
    if sizes is None:
        return 0, 0
    usual_rows, unusual_blocks = sizes
    positions = permute(unusual_blocks, table.count, key, inverse=True)
    extra_rows = table.describe(unusual_blocks).rows - usual_rows

    def rows_before(position: int) -> int:
        return position * usual_rows + int(extra_rows @ (positions < position))

    blocks = bisect_right(range(table.count), rows, key=rows_before) - 1
    return blocks, rows_before(blocks)


def _shuffle_buffer(first_items: np.ndarray, counts: np.ndarray, key: int | None, skipped: int) -> DrawnItems:
    """Return the items of some blocks in the order of `key`, without the first `skipped` of that order."""
    stored_order = np.argsort(first_items)
    ascending = ranges(first_items[stored_order], counts[stored_order])
    order = arange(len(ascending)) if key is None else shuffled_range(len(ascending), key)
    return DrawnItems.only(ascending, order[skipped:])
