"""The rows that a split's name stands for: slices of splits, end to end, and where each row is stored."""

import numpy as np

from ..._columns.buffers import offsets_of
from ..._format.manifest import Manifest, Split
from ..._sampling.block_order import BlockTable
from ..._statistics.features import merge_splits
from .files import ShardFiles


class View:
    def __init__(
        self,
        manifest: Manifest,
        split: str | None,
        fold: int | None = None,
        cache: tuple[str, float | None] | None = None,
    ) -> None:
        self.manifest, self.name = manifest._for_fold(fold), manifest._split_name(split)
        self.slices = manifest._slices(split, fold)
        self.files = ShardFiles(manifest, [own.split for own in self.slices], cache)
        self._arguments = manifest, split, fold, cache
        split_starts = offsets_of(np.array([manifest.splits[own.split].rows for own in self.slices]))[:-1]
        firsts = split_starts + [own.start for own in self.slices]
        #: The first row of each slice, and the number of rows last.
        self.bounds = offsets_of(np.array([own.rows for own in self.slices]))
        self.rows, self._shifts = int(self.bounds[-1]), firsts - self.bounds[:-1]
        #: Its blocks, for a sampler to draw.
        self.table = self.files.table
        if self.rows < self.table.rows:
            spans = zip(firsts.tolist(), self.slices, strict=True)
            self.table = BlockTable([list(self.table.runs(first, first + own.rows)) for first, own in spans])
        self._order: np.ndarray | None = None

    def __reduce__(self) -> tuple[type, tuple]:
        return View, self._arguments

    def stored(self, rows: np.ndarray) -> np.ndarray:
        """The numbers that some of its rows have in `files`. They keep their order, unless it was `reordered`."""
        rows = rows if self._order is None else self._order[rows].astype(np.int64)
        if not self._shifts.any():
            return rows
        return rows + self._shifts[np.searchsorted(self.bounds[1:-1], rows, side="right")]

    @property
    def is_reordered(self) -> bool:
        return self._order is not None

    def reordered(self, order: np.ndarray) -> "View":
        other = object.__new__(View)
        vars(other).update(vars(self), _order=order)
        other.table = BlockTable([[(self.rows, -(-self.rows // self.table.blocks), self.rows * self.table.row_bytes)]])
        return other

    def of_splits(self, splits: list[str]) -> "View":
        """Return a view of other splits of its dataset, through the same cache."""
        manifest, _, _, cache = self._arguments
        return View(manifest, "+".join(splits), None, cache)

    def whole_splits(self, all_counts: bool = False) -> Split:
        """The splits that it has rows of, as one. Of several, only the labels' values are counted unless asked."""
        manifest = self.manifest
        splits = [manifest.splits[name] for name in dict.fromkeys(own.split for own in self.slices)]
        if len(splits) == 1:
            return splits[0]
        counted = manifest._by_name if all_counts else manifest.labels
        statistics = merge_splits(manifest.features, [split.statistics for split in splits], manifest.labels, counted)
        return Split(tuple(shard for split in splits for shard in split.shards), statistics)
