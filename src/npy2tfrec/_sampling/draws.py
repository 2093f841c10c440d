"""Draws: the form in which every order hands an epoch to the loader.

A *draw* is the next stretch of an epoch's items (rows, or sliding windows), such as one shuffle buffer.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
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


def joined_draws(draws: Iterable[Draw], fewest_items: int) -> Iterator[Draw]:
    """Join consecutive draws until they have so many items, for a reader that does not hold them in memory at once."""
    waiting: list[Draw] = []
    size = 0
    for draw in draws:
        waiting.append(draw)
        size += draw.size
        if size >= fewest_items:
            yield _joined(waiting)
            waiting = []
            size = 0
    if waiting:
        yield _joined(waiting)


def _joined(draws: list[Draw]) -> Draw:
    if len(draws) == 1:
        return draws[0]
    size = sum(draw.size for draw in draws)
    return Draw(size, max(draw.memory_bytes for draw in draws), partial(_items_of_all, draws))


def _items_of_all(draws: list[Draw]) -> DrawnItems:
    drawn = [draw.items() for draw in draws]
    in_order = np.concatenate([items.ascending[items.order] for items in drawn])
    return DrawnItems(*np.unique(in_order, return_inverse=True))
