"""Which of a rank's items one pass reads, and how they become its batches.

A *pass* is one iteration over the batches, from some batch to the end of its epoch.

A rank's items are cut into *pools* of whole batches. A pool is one batch, unless `bucket_by` deals several out again.
A pass reads the pools that hold its batches, and then leaves out any other batches that those hold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._integers import arange, ceil_div
from .draws import Draw, DrawnItems


@dataclass(frozen=True)
class Schedule:
    """The batches of one pass: number `first_batch` of a rank's epoch, and every n-th after it.

    An item has a *number* among all the rank's items, and a *place* among those that this pass reads.
    """

    #: How many items the rank has in the epoch.
    items: int
    batch_size: int
    batches_per_pool: int
    #: Whether the items of each pool are put in another order before they are cut into batches.
    is_dealt_again: bool
    #: Whether the last item is a batch by itself. `Shares` says why.
    divides_last_batch: bool
    first_batch: int
    #: The n of "every n-th batch". A DataLoader's workers take the batches in turn, so it is the number of workers.
    every: int

    @property
    def items_per_pool(self) -> int:
        return self.batches_per_pool * self.batch_size

    @property
    def _last_pool(self) -> int:
        return ceil_div(self.items, self.items_per_pool) - 1

    @property
    def _first_pool(self) -> int:
        return min(self.first_batch // self.batches_per_pool, self._last_pool)

    @property
    def _pool_step(self) -> int:
        """The pass reads every n-th pool. It also reads a last pool that is divided, since that holds a batch more."""
        return self.every if self.batches_per_pool == 1 else 1

    @property
    def first_item(self) -> int:
        """The number of the first item that the pass reads."""
        return self._first_pool * self.items_per_pool

    @property
    def items_to_read(self) -> int:
        return self._read_before(self.items)

    def pool_at(self, places: Any) -> Any:
        """Return the pool that is read at a place, or at each of an array of places."""
        pools_read = places // self.items_per_pool
        return np.minimum(self._first_pool + pools_read * self._pool_step, self._last_pool)

    def numbers_at(self, places: np.ndarray) -> np.ndarray:
        """Return the number of the item that is read at each place."""
        return self.pool_at(places) * self.items_per_pool + places % self.items_per_pool

    def draws_to_read(self, draws: Iterator[Draw]) -> Iterator[Draw]:
        """Cut the rank's draws, which start at `first_item`, down to the pools that the pass reads."""
        if self._pool_step == 1:
            yield from draws
            return
        start = self.first_item
        for draw in draws:
            stop = start + draw.size
            size = self._read_before(stop) - self._read_before(start)
            if size:
                yield Draw(size, draw.memory_bytes, partial(self._items_to_read, draw, start))
            start = stop

    @property
    def _first_always_read(self) -> int:
        """The number from which items are read whether or not it is their pool's turn."""
        return self._last_pool * self.items_per_pool if self.divides_last_batch else self.items

    def _read_before(self, number: int) -> int:
        """Return how many items the pass reads before the item that has this number."""
        always_read = max(0, min(number, self.items) - self._first_always_read)
        taking_turns = min(number, self._first_always_read) - self.first_item
        rounds, rest = divmod(taking_turns, self.items_per_pool * self._pool_step)
        return rounds * self.items_per_pool + min(rest, self.items_per_pool) + always_read

    def _items_to_read(self, draw: Draw, first_number: int) -> DrawnItems:
        numbers = arange(first_number, first_number + draw.size)
        is_read = (numbers // self.items_per_pool - self._first_pool) % self._pool_step == 0
        is_read |= numbers >= self._first_always_read
        is_read &= numbers < self.items
        ascending, order = draw.items()
        return DrawnItems.only(ascending, order[is_read])

    def gives_as_read(self, places: range) -> bool:
        """Whether the whole pools at these places can be given just as they are read, without `groups_among`."""
        is_last = places.stop == self.items_to_read
        return not self.is_dealt_again and not (is_last and self.divides_last_batch)

    def groups_among(self, places: range) -> list[np.ndarray]:
        """Return the batches that the pass gives from whole pools at these places, counting from the first place.

        The first array has all whole batches end to end, and each later one has a short batch.
        """
        numbers = self.numbers_at(arange(places.start, places.stop))
        batches = numbers // self.batch_size
        if self.divides_last_batch:
            batches[numbers == self.items - 1] += 1
        turns = batches - self.first_batch
        wanted = np.flatnonzero((turns >= 0) & (turns % self.every == 0))
        # Only the last batches of an epoch can be short.
        _, sizes = np.unique(batches[wanted], return_counts=True)
        is_short = sizes < self.batch_size
        short_starts = (np.cumsum(sizes) - sizes)[is_short]
        return [group for group in np.split(wanted, short_starts) if len(group)]
