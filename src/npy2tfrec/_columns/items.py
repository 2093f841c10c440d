"""What a loader's batches are made of.

An *item* is what a batch has `batch_size` of. Usually it is one row. With `window=`, it is several consecutive rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._integers import arange, int64s
from .column import Column


class RowSpan(NamedTuple):
    """Some consecutive rows of an item, counted from its first row."""

    offset: int
    length: int


@dataclass(frozen=True)
class ColumnSelection:
    """A feature, and which of an item's rows it is taken from."""

    name: str
    #: One offset gives a value for each item. Several give each item one more axis, as the steps of a window do.
    offsets: int | range | tuple[int, ...] = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The axis that the offsets add, if any."""
        return () if isinstance(self.offsets, int) else (len(self.offsets),)

    @property
    def row_offsets(self) -> np.ndarray:
        """The offsets as an array, even if there is only one."""
        return int64s(np.ravel(self.offsets))

    @property
    def extent(self) -> RowSpan:
        """The rows from the least offset to the greatest."""
        offsets = self.row_offsets
        return RowSpan(int(offsets.min()), int(np.ptp(offsets)) + 1)

    @property
    def spans(self) -> list[RowSpan]:
        """The same rows as `offsets`, as ascending spans of consecutive rows."""
        offsets = np.unique(self.row_offsets)
        runs = np.split(offsets, np.flatnonzero(np.diff(offsets) > 1) + 1)
        return [RowSpan(int(run[0]), len(run)) for run in runs]


@dataclass(frozen=True)
class BatchGroup:
    """The columns of several whole batches end to end, or of one short batch.

    A loader works on groups and not on single batches, so that Python's cost is spread over many rows.
    """

    #: How many items there are. A column has a row for each item and each offset of its selection, item by item.
    items: int
    columns: dict[ColumnSelection, Column]

    def take(self, items: np.ndarray) -> "BatchGroup":
        """Return a group of the items that have these numbers, in this order."""
        columns = {}
        for selection, column in self.columns.items():
            rows = items
            if selection.shape:
                steps = selection.shape[0]
                rows = (items[:, None] * steps + arange(steps)).ravel()
            columns[selection] = column.take(rows)
        return BatchGroup(len(items), columns)

    def replacing(self, columns: dict[ColumnSelection, Column]) -> "BatchGroup":
        """Return the same items with some of their columns replaced."""
        return BatchGroup(self.items, self.columns | columns)
