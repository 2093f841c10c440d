"""`Transform`: one step from batches to batches, between decoding the records and making the tensors.

To add one, such as a flip, write a subclass in this package and add it to the list in `Pipeline`:

    class Flip(Transform):
        def __call__(self, group, context):
            column = group.columns[self.selection]
            is_flipped = scramble(context.positions, derive_key("flip", context.seed, context.epoch)) % 2 == 1
            values = np.where(is_flipped[:, None, None, None], column.values[:, :, ::-1], column.values)
            return group.replacing({self.selection: Column(values)})

It sees all the columns of an item together, so an image's mask and boxes can move with it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._columns.items import BatchGroup, ColumnSelection
from .._format.schema import Feature


@dataclass(frozen=True)
class Context:
    """Where in training a group of batches stands.

    Randomness that is drawn from this alone is the same with any number of threads or workers, and after resuming.
    """

    #: The seed of the epoch's order. It is None if the rows are not shuffled.
    seed: int | None
    epoch: int
    #: The position at which each item was drawn, among all the items of the epoch and of every rank.
    positions: np.ndarray


class Transform(ABC):
    """Changes some columns of a group of batches. Several threads call it at once."""

    #: The columns that it needs, even if the user asked for none of their features.
    extra_columns: Sequence[ColumnSelection] = ()

    def output_feature(self, feature: Feature) -> Feature:
        """Return a feature with the dtype and shape that it has afterwards. They are known before any row is read."""
        return feature

    @abstractmethod
    def __call__(self, group: BatchGroup, context: Context) -> BatchGroup:
        """Return the group with its columns changed. The arrays that it came with must stay as they are."""
