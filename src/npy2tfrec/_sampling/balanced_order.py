"""The order of `balance=`, in which each class has a fixed number of positions, spread evenly through the epoch."""

from dataclasses import dataclass

import numpy as np

from .._columns.buffers import offsets_of, ranges
from .._integers import arange, int64s
from .._permutation import derive_key, permute, scramble

# This many random bits place a turn within its slot. See `BalancedOrder._turns`.
_FRACTION_BITS = 24


@dataclass(frozen=True)
class BalancedOrder:
    """The items of each class, and how many of them an epoch draws. Each draw of a class is one of its *turns*."""

    #: The items of class 0, then those of class 1, and so on. None if the items are numbered in that order already.
    items: np.ndarray | None
    #: For each class: how many items it has, and how many turns it has in an epoch.
    sizes: np.ndarray
    quotas: np.ndarray

    @property
    def length(self) -> int:
        """How many turns an epoch has."""
        return int(self.quotas.sum())

    def items_at(self, seed: int | None, epoch: int, positions: np.ndarray) -> np.ndarray:
        """Return the items at some ascending positions of an epoch.

        Each class goes round and round one order of its items, and an epoch starts where the last one stopped. So all
        of a class's items are used before one repeats.
        """
        first = int(positions[0])
        classes, turns = self._turns(first, int(positions[-1]) + 1, derive_key("turns", seed, epoch))
        classes = classes[positions - first]
        turns = turns[positions - first]
        quotas_and_sizes = zip(self.quotas.tolist(), self.sizes.tolist(), strict=True)
        # This is where in its order each class starts the epoch. Python's integers keep the product from overflowing.
        starts = int64s([epoch * quota % size for quota, size in quotas_and_sizes])[classes]
        sizes = self.sizes[classes]
        if seed is None:
            within_class = (starts + turns) % sizes
        else:
            turns = self._shuffle_turns(classes, turns, starts, derive_key("within", seed, epoch))
            within_class = permute((starts + turns) % sizes, sizes, scramble(classes, derive_key("class", seed)))
        by_class = offsets_of(self.sizes)[classes] + within_class
        return by_class if self.items is None else self.items[by_class].astype(np.int64)

    def _turns(self, first: int, stop: int, key: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the class at each position from `first` to `stop`, and which of its turns that is.

        Each class cuts the epoch into as many equal slots as its quota, and comes at a random time in each.
        """
        quotas = self.quotas
        all_turns = self.length
        # A turn's position differs from its time by less than one for each class.
        margin = len(quotas) + 2
        first_turns = np.floor(quotas * (max(0, first - margin) / all_turns)).astype(np.int64)
        stop_turns = np.minimum(quotas, np.ceil(quotas * ((stop + margin) / all_turns)).astype(np.int64))
        classes = np.repeat(arange(len(quotas)), stop_turns - first_turns)
        turns = ranges(first_turns, stop_turns - first_turns)
        random_bits = scramble(turns * len(quotas) + classes, key) >> np.uint64(64 - _FRACTION_BITS)
        times = (turns + random_bits / 2.0**_FRACTION_BITS) / quotas[classes]
        earlier_turns = first_turns.sum()
        wanted = np.argsort(times, kind="stable")[first - earlier_turns : stop - earlier_turns]
        return classes[wanted], turns[wanted]

    def _shuffle_turns(self, classes: np.ndarray, turns: np.ndarray, starts: np.ndarray, key: int) -> np.ndarray:
        """Permute each class's turns, but never across a point at which all its items have been used.

        Such a point comes after every `size` turns of this epoch, and also where the class's order wraps round.
        """
        sizes = self.sizes[classes]
        round_starts = turns - turns % sizes
        wraps = round_starts + sizes - starts
        is_before_wrap = turns < wraps
        first_turns = np.where(is_before_wrap, round_starts, wraps)
        stop_turns = np.minimum(np.where(is_before_wrap, wraps, round_starts + sizes), self.quotas[classes])
        keys = scramble(first_turns * len(self.sizes) + classes, key)
        return first_turns + permute(turns - first_turns, stop_turns - first_turns, keys)
