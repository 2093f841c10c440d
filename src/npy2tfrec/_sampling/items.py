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
    #: If some items are left out, the ascending numbers of the others. Those are then numbered from 0 again.
    kept: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Items"]) -> "Items":
        """Return the items of several stores that lie end to end. All must have the same span and stride."""
        breaks = []
        kept = []
        rows_before = items_before = 0
        leaves_out_items = any(part.kept is not None for part in parts)
        for part in parts:
            breaks.append(part._segment_rows[:-1] + rows_before)
            all_items = int(part._segment_items[-1])
            if leaves_out_items:
                kept.append(items_before + (arange(all_items) if part.kept is None else part.kept.astype(np.int64)))
            rows_before += part.rows
            items_before += all_items
        all_breaks = np.concatenate(breaks)[1:]
        return cls(rows_before, parts[0].span, parts[0].stride, all_breaks, np.concatenate(kept) if kept else None)

    @cached_property
    def _segment_rows(self) -> np.ndarray:
        """The first row of each segment, and the number of rows last."""
        return np.concatenate([[0], np.asarray(self.breaks, np.int64), [self.rows]])

    @cached_property
    def _segment_items(self) -> np.ndarray:
        """The first item of each segment, and the number of items last, before any are left out."""
        items_in_each = (np.diff(self._segment_rows) - self.span) // self.stride + 1
        return offsets_of(np.maximum(0, items_in_each))

    @property
    def count(self) -> int:
        return int(self._segment_items[-1]) if self.kept is None else len(self.kept)

    @property
    def are_rows(self) -> bool:
        """Whether item `n` is simply row `n`."""
        return self.span == self.stride == 1 and self.kept is None

    def count_before(self, rows: np.ndarray) -> np.ndarray:
        """Return how many items start before each of these rows."""
        segments = np.searchsorted(self._segment_rows[1:-1], rows, side="right")
        starts_in_segment = ceil_div(rows - self._segment_rows[segments], self.stride)
        items = np.minimum(self._segment_items[segments] + starts_in_segment, self._segment_items[segments + 1])
        if self.kept is None:
            return items
        return np.searchsorted(self.kept, items.astype(self.kept.dtype))  # With another dtype, NumPy would copy `kept`.

    def first_rows(self, items: np.ndarray) -> np.ndarray:
        """Return the row at which each of these items starts."""
        if self.are_rows:
            return items
        if self.kept is not None:
            items = self.kept[items].astype(np.int64)
        segments = np.searchsorted(self._segment_items[1:-1], items, side="right")
        return self._segment_rows[segments] + (items - self._segment_items[segments]) * self.stride
