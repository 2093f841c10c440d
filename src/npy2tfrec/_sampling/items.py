"""Which rows make each item of an epoch: one row each, or the rows of a sliding window."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._columns.buffers import offsets_of
from .._integers import arange, ceil_div


@dataclass(frozen=True)
class Items:
    """The items of a store, numbered from 0. An item is `span` consecutive rows, and one starts every `stride` rows."""

    rows: int
    span: int = 1
    stride: int = 1
    #: Ascending rows that no item may share with the row before. They cut the rows into *segments*.
    breaks: Sequence[int] | np.ndarray = ()
    #: The ascending numbers of items that are left out. The others are numbered without them.
    skipped: Sequence[int] | np.ndarray = ()

    @cached_property
    def _segment_rows(self) -> np.ndarray:
        """The first row of each segment, and the number of rows last."""
        return np.concatenate([[0], np.asarray(self.breaks, np.int64), [self.rows]])

    @cached_property
    def _segment_items(self) -> np.ndarray:
        """The first item of each segment, and the number of items last, before any are skipped."""
        items_in_each = (np.diff(self._segment_rows) - self.span) // self.stride + 1
        return offsets_of(np.maximum(0, items_in_each))

    @cached_property
    def _kept_before_skipped(self) -> np.ndarray:
        """For each skipped item, how many items that are kept come before it."""
        return np.asarray(self.skipped, np.int64) - arange(len(self.skipped))

    @property
    def count(self) -> int:
        return int(self._segment_items[-1]) - len(self.skipped)

    @property
    def are_rows(self) -> bool:
        """Whether item `n` is simply row `n`."""
        return self.span == self.stride == 1 and not len(self.skipped)

    def count_before(self, rows: np.ndarray) -> np.ndarray:
        """Return how many items start before each of these rows."""
        segments = np.searchsorted(self._segment_rows[1:-1], rows, side="right")
        starts_in_segment = ceil_div(rows - self._segment_rows[segments], self.stride)
        items = np.minimum(self._segment_items[segments] + starts_in_segment, self._segment_items[segments + 1])
        if len(self.skipped):
            items -= np.searchsorted(self.skipped, items)
        return items

    def first_rows(self, items: np.ndarray) -> np.ndarray:
        """Return the row at which each of these items starts."""
        if self.are_rows:
            return items
        if len(self.skipped):
            items = items + np.searchsorted(self._kept_before_skipped, items, side="right")
        segments = np.searchsorted(self._segment_items[1:-1], items, side="right")
        return self._segment_rows[segments] + (items - self._segment_items[segments]) * self.stride
