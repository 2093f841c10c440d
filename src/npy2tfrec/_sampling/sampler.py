"""Which items a worker gets in an epoch, and in what order: the options choose one of the orders."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._integers import arange
from .._options.load import ReadOptions
from .block_order import BUFFERS_PER_MEMORY, ROW_OVERHEAD_BYTES, BlockTable, Draw, Windows, block_draws, chosen, share
from .row_order import Classes, Order, permutation, row_draws

# Computing the order of single items takes a dozen arrays of numbers for a while.
_ORDER_BYTES = 96
_SAMPLED_ITEMS = 1024


@dataclass(frozen=True)
class Sampler:
    table: BlockTable
    windows: Windows
    options: ReadOptions
    classes: Classes | None
    rows_per_item: int

    def positions(self, rank: int, offset: int) -> range:
        """A worker's places in an epoch of which the first `offset` were taken before."""
        if self.options.shuffle == "rows":
            return range(offset + rank, self.windows.items, self.options.world_size)
        return share(self.windows.items, rank, self.options.world_size)

    def draws(self, seed: int | None, epoch: int, offset: int, start: int) -> Iterator[Draw]:
        """From the worker's item number `start` on."""
        options = self.options
        if self.classes:
            order: Order = partial(self.classes.order, seed, epoch)
        elif options.shuffle == "rows" and seed is not None:
            order = permutation(self.windows.items, seed, epoch)
        else:
            shares = options.rank, options.world_size
            return block_draws(self.table, self.windows, options.memory_bytes, seed, epoch, *shares, start)
        # The classes may differ in the size of their rows.
        sampled = self.windows.first_rows(order(arange(min(_SAMPLED_ITEMS, self.windows.items))))
        row_bytes = int(self.table.describe(self.table.block_of(sampled))[2].mean()) + ROW_OVERHEAD_BYTES
        positions = self.positions(options.rank, offset)[start:]
        item_bytes = row_bytes * self.rows_per_item + _ORDER_BYTES * (positions.step if self.classes else 1)
        return row_draws(order, positions, item_bytes, options.memory_bytes // BUFFERS_PER_MEMORY)


def _of_batches(draw: Draw, first: int, size: int, every: int) -> tuple[np.ndarray, np.ndarray]:
    items, order = draw.items()
    return chosen(items, order[arange(first, first + draw.size) // size % every == 0])


def items_in_turns(items: int, size: int, every: int) -> int:
    """Return how many of the first `items` are in the first batch and in every n-th after it."""
    rounds, rest = divmod(items, size * every)
    return rounds * size + min(size, rest)


def in_turns(draws: Iterator[Draw], size: int, every: int) -> Iterator[Draw]:
    """Keep only the items of the first batch and of every n-th after it."""
    first = 0
    for draw in draws:
        kept = items_in_turns(first + draw.size, size, every) - items_in_turns(first, size, every)
        if kept:
            yield Draw(kept, draw.cost, partial(_of_batches, draw, first, size, every))
        first += draw.size
