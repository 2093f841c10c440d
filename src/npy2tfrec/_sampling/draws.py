"""Draws: the form in which every order hands an epoch to the loader.

A *draw* is the next stretch of an epoch's items (rows, or sliding windows), such as one shuffle buffer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

#: A loader's memory holds this many draws. Up to four are being read or used, and batches keep earlier draws alive.
DRAWS_PER_MEMORY = 8


class DrawnItems(NamedTuple):
    """The numbers of some items, sorted for reading. The epoch gives them as `ascending[order]`."""

    ascending: np.ndarray
    order: np.ndarray

    @classmethod
    def only(cls, ascending: np.ndarray, order: np.ndarray) -> "DrawnItems":
        """Arrange `ascending[order]`, where `order` may leave some items out. Those are then not read."""
        if len(order) == len(ascending):
            return cls(ascending, order)
        is_kept = np.zeros(len(ascending), bool)
        is_kept[order] = True
        new_positions = np.cumsum(is_kept) - 1
        return cls(ascending[is_kept], new_positions[order])


@dataclass(frozen=True)
class Draw:
    """Consecutive items of an epoch, which are read together."""

    size: int
    #: Roughly the memory that the items take.
    memory_bytes: int
    #: Works out which items they are. That takes time, so the thread that reads them calls it.
    items: Callable[[], DrawnItems]
