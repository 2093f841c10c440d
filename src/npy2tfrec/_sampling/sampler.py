"""Which items a rank gets in an epoch, and in what order. The options choose one of three orders.

They are the balanced order of `balance=` and of a mix, the permutation of `shuffle="rows"`, and blocks, shuffled or as
stored.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from .._integers import arange
from .._options.load import ReadOptions
from .._store.block_table import ROW_OVERHEAD_BYTES, BlockTable
from .balanced_order import BalancedOrder
from .block_order import block_draws, share_of_rank
from .draws import DRAWS_PER_MEMORY, Draw
from .items import Items
from .row_order import ItemOrder, row_draws, uniform_order

# Working out an order item by item takes this much memory for each item, in a dozen temporary arrays.
_ORDER_BYTES = 96
_SAMPLED_ITEMS = 1024


@dataclass(frozen=True)
class Sampler:
    """The order of one rank's items in any epoch. It is a pure function of its fields, the seed and the epoch."""

    blocks: BlockTable
    items: Items
    options: ReadOptions
    balanced_order: BalancedOrder | None
    #: How many rows are read for an item that shares none with others.
    rows_per_item: int

    @property
    def length(self) -> int:
        """How many items an epoch has, for all ranks together. A mix may draw more or fewer than there are."""
        return self.balanced_order.length if self.balanced_order else self.items.count

    def positions(self, offset: int) -> range:
        """Return the rank's positions in an epoch.

        `offset` is how many items all the ranks took before a state was resumed with another `batch_size` or
        `world_size`. It is 0 unless `shuffle="rows"`.
        """
        options = self.options
        if options.shuffle == "rows":
            return range(offset + options.rank, self.length, options.world_size)
        return share_of_rank(self.length, options.rank, options.world_size)

    def draws(self, seed: int | None, epoch: int, offset: int, start: int) -> Iterator[Draw]:
        """Return the rank's draws, from its item number `start` to the end of the epoch."""
        options = self.options
        if self.balanced_order:
            order: ItemOrder = partial(self.balanced_order.items_at, seed, epoch)
        elif options.shuffle == "rows" and seed is not None:
            order = uniform_order(self.items.count, seed, epoch)
        else:
            return block_draws(
                self.blocks, self.items, options.memory_bytes, seed, epoch, options.rank, options.world_size, start
            )
        positions = self.positions(offset)[start:]
        # A balanced order is worked out for the other ranks' positions too.
        order_bytes = _ORDER_BYTES * positions.step if self.balanced_order else _ORDER_BYTES
        item_bytes = self._mean_row_bytes(order) * self.rows_per_item + order_bytes
        return row_draws(order, positions, item_bytes, options.memory_bytes // DRAWS_PER_MEMORY)

    def _mean_row_bytes(self, order: ItemOrder) -> int:
        """Return the memory of a row as this order draws them. Balanced classes may differ in their rows' size."""
        first_items = order(arange(min(_SAMPLED_ITEMS, self.length)))
        record_bytes = self.blocks.row_bytes_near(self.items.first_rows(first_items))
        return int(record_bytes.mean()) + ROW_OVERHEAD_BYTES
