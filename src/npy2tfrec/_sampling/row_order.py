"""Orders of single items. The item at any position of an epoch is computed without the others."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .._integers import arange
from .._permutation import derive_key, permute
from .draws import Draw, DrawnItems

#: Gives the items that stand at some ascending positions of an epoch.
ItemOrder = Callable[[np.ndarray], np.ndarray]


def uniform_order(items: int, seed: int, epoch: int) -> ItemOrder:
    """Return the order of `shuffle="rows"`, which is a random permutation of all the items."""
    return partial(permute, size=items, key=derive_key("row order", seed, epoch))


def row_draws(order: ItemOrder, positions: range, item_bytes: int, draw_bytes: int) -> Iterator[Draw]:
    """Yield the items at these positions of an order, as draws of about `draw_bytes`."""
    items_per_draw = max(1, draw_bytes // item_bytes)
    for start in range(0, len(positions), items_per_draw):
        drawn = positions[start : start + items_per_draw]
        yield Draw(len(drawn), len(drawn) * item_bytes, partial(_items_at, order, drawn))


def _items_at(order: ItemOrder, positions: range) -> DrawnItems:
    items = order(arange(positions.start, positions.stop, positions.step))
    sorter = np.argsort(items)
    inverse = np.empty(len(items), np.int64)
    inverse[sorter] = arange(len(items))
    return DrawnItems(items[sorter], inverse)
