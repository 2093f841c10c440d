"""Orders of single items: a uniform permutation, and balanced classes. Any position is computed without the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._columns.buffers import offsets_of, ranges
from .._integers import arange, int64s
from .._permutation import derive_key, permute, scramble
from .block_order import Draw

#: From ascending positions in an epoch to the items that stand there.
Order = Callable[[np.ndarray], np.ndarray]


def permutation(items: int, seed: int, epoch: int) -> Order:
    return partial(permute, size=items, key=derive_key("row order", seed, epoch))


@dataclass(frozen=True)
class Classes:
    #: The items of each class, end to end, and how many each has.
    items: np.ndarray
    sizes: np.ndarray
    #: How many of each an epoch draws.
    quotas: np.ndarray

    def _turns(self, first: int, stop: int, key: int) -> tuple[np.ndarray, np.ndarray]:
        """For a range of positions: the class, and how many of that class came before.

        Each class cuts the epoch into as many equal slots as its quota, and comes at a random time in each.
        """
        quotas, total = self.quotas, int(self.quotas.sum())
        margin = len(quotas) + 2
        low = np.floor(quotas * (max(0, first - margin) / total)).astype(np.int64)
        high = np.minimum(quotas, np.ceil(quotas * ((stop + margin) / total)).astype(np.int64))
        classes, turns = np.repeat(arange(len(quotas)), high - low), ranges(low, high - low)
        within = (scramble(turns * len(quotas) + classes, key) >> np.uint64(40)) / 2.0**24
        by_time = np.argsort((turns + within) / quotas[classes], kind="stable")
        wanted = by_time[first - low.sum() : stop - low.sum()]
        return classes[wanted], turns[wanted]

    def order(self, seed: int | None, epoch: int, positions: np.ndarray) -> np.ndarray:
        """Each class goes round and round one order of its items, and an epoch starts where the last one stopped."""
        first = int(positions[0])
        found = self._turns(first, int(positions[-1]) + 1, derive_key("turns", seed, epoch))
        classes, turns = (array[positions - first] for array in found)
        starts = int64s([epoch * q % n for q, n in zip(self.quotas.tolist(), self.sizes.tolist(), strict=True)])
        sizes, starts = self.sizes[classes], starts[classes]
        if seed is None:
            return self.items[offsets_of(self.sizes)[classes] + (starts + turns) % sizes].astype(np.int64)
        # Turns are shuffled only between the points at which all items have been used, in this epoch or in all.
        offsets, wrap = turns % sizes, sizes - starts
        low = turns - offsets + np.where(offsets < wrap, 0, wrap)
        high = np.minimum(turns - offsets + np.where(offsets < wrap, wrap, sizes), self.quotas[classes])
        keys = scramble(low * len(self.sizes) + classes, derive_key("within", seed, epoch))
        places = (starts + low + permute(turns - low, high - low, keys)) % sizes
        places = permute(places, sizes, scramble(classes, derive_key("class", seed)))
        return self.items[offsets_of(self.sizes)[classes] + places].astype(np.int64)


def _ascending(order: Order, positions: range) -> tuple[np.ndarray, np.ndarray]:
    items = order(arange(positions.start, positions.stop, positions.step))
    by_item, places = np.argsort(items), np.empty(len(items), np.int64)
    places[by_item] = arange(len(items))
    return items[by_item], places


def row_draws(order: Order, positions: range, item_bytes: int, draw_bytes: int) -> Iterator[Draw]:
    step = max(1, draw_bytes // item_bytes)
    for start in range(0, len(positions), step):
        own = positions[start : start + step]
        yield Draw(len(own), len(own) * item_bytes, partial(_ascending, order, own))
