"""The rows of a dataset that a split's name stands for."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..._columns.buffers import offsets_of
from ..._format.manifest import Manifest
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._integers import int64s
from ..._permutation import derive_key
from ..._statistics.clusters import Clusters, add_clusters
from ..._statistics.merging import merged_statistics
from ..adjacency import Adjacency
from ..block_table import BlockTable
from ..row_store import RowReader, RowStore
from .adjacency import RecordedAdjacency
from .clusters import clusters_of_split
from .files import ShardFiles
from .large_rows import LargeRowReader, has_large_rows
from .reader import ShardReader


class ShardStore(RowStore):
    """Slices of a dataset's splits, end to end, as an expression such as "train[:10%]+val" names them.

    `fold` is the fold that is held out. With `cache`, a folder and its limit in MiB, shards are read from local copies.
    """

    def __init__(
        self,
        manifest: Manifest,
        split: str | None,
        fold: int | None = None,
        cache: tuple[str, float | None] | None = None,
    ) -> None:
        self.manifest = manifest
        self._split = split
        self._fold = fold
        self._cache = cache
        self.profile = manifest._profile.for_fold(fold)
        self.name = self.profile.split_name(split)
        self._slices = self.profile.slices(split)
        split_of_each_slice = [split_slice.split for split_slice in self._slices]
        self.splits = list(dict.fromkeys(split_of_each_slice))

        # The files hold the whole split of each slice, end to end, so a row has one number here and another there.
        self._files = ShardFiles(manifest, split_of_each_slice, cache)
        split_rows = int64s([manifest.splits[name].rows for name in split_of_each_slice])
        starts_in_files = offsets_of(split_rows)[:-1] + [split_slice.start for split_slice in self._slices]
        self._slice_starts = offsets_of(int64s([split_slice.rows for split_slice in self._slices]))[:-1]
        self._shifts = starts_in_files - self._slice_starts
        self.blocks = self._blocks_of_slices(starts_in_files.tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the arguments, so that another process opens the files for itself."""
        return ShardStore, (self.manifest, self._split, self._fold, self._cache)

    def _blocks_of_slices(self, starts_in_files: list[int]) -> BlockTable:
        all_blocks = self._files.blocks
        if sum(split_slice.rows for split_slice in self._slices) == all_blocks.rows:
            return all_blocks
        slices = zip(starts_in_files, self._slices, strict=True)
        return BlockTable([list(all_blocks.runs(start, start + split_slice.rows)) for start, split_slice in slices])

    @cached_property
    def statistics(self) -> SplitStatistics:  # type: ignore[override]
        return merged_statistics(self.profile, [self.profile.splits[name] for name in self.splits])

    def _rows_in_files(self, rows: np.ndarray) -> np.ndarray:
        if not self._shifts.any():
            return rows
        slice_numbers = np.searchsorted(self._slice_starts[1:], rows, side="right")
        return rows + self._shifts[slice_numbers]

    def reader(self, names: Collection[str]) -> RowReader:
        features = self.profile.features
        reader_type = LargeRowReader if has_large_rows(self._files, features, names) else ShardReader
        return reader_type(self._files, features, names, self._rows_in_files)

    def of_splits(self, splits: Sequence[str]) -> "ShardStore":
        return ShardStore(self.manifest, "+".join(splits), cache=self._cache)

    def fingerprint(self) -> int:
        # Saved loader states hold this key. It is made from the repr of SplitSlice, which therefore must not change.
        return derive_key(self._slices, [shard.crc32c for shard in self._files.shards])

    def adjacency(self) -> Adjacency:
        return RecordedAdjacency(self.manifest, self._slices)

    def clusters(self, label: Feature) -> Clusters:
        clusters: Clusters = {}
        for split_slice, first_row in zip(self._slices, self._slice_starts.tolist(), strict=True):
            in_split = clusters_of_split(self.manifest, split_slice.split, label, self.of_splits)
            for cluster in in_split.values():
                cluster.spans = _clipped(cluster.spans, split_slice.start, split_slice.stop)
            add_clusters(clusters, in_split, first_row - split_slice.start)
        return clusters


def _clipped(spans: list[list[int]], first_row: int, stop_row: int) -> list[list[int]]:
    """Return the parts of some spans of rows that lie between two rows."""
    clipped = ([max(start, first_row), min(stop, stop_row)] for start, stop in spans)
    return [[start, stop] for start, stop in clipped if start < stop]
