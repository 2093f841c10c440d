"""`bucket_by=`: consecutive batches of an epoch form a pool, whose items are dealt out again by their lengths."""

import numpy as np

from .._columns.buffers import offsets_of, string_parts
from .._columns.column import Column
from .._columns.items import BatchGroup, ColumnSelection
from .._errors import UsageError
from .._format.schema import Feature
from .._integers import ceil_div
from .._permutation import shuffled_range
from .._wording import quoted

# With more batches in a pool there is hardly less padding.
_MOST_BATCHES = 1024


class Buckets:
    """Arranges a pool so that the items of each batch are about equally long in one feature."""

    def __init__(self, feature: Feature, batch_size: int, row_bytes: int, pool_bytes: int) -> None:
        if feature.row_bytes is not None:
            raise UsageError(f"bucket_by: {quoted(feature.name)} has one length in every row.")
        self.selection = ColumnSelection(feature.name)
        self._media_type = feature.media_type
        self._batch_size = batch_size
        self._most_batches = max(1, min(_MOST_BATCHES, pool_bytes // (batch_size * row_bytes)))

    def batches_per_pool(self, items: int) -> int:
        """Return the size of a rank's pools. They are equal, since a small last one would be poorly sorted."""
        batches = ceil_div(items, self._batch_size)
        pools = ceil_div(batches, self._most_batches)
        return ceil_div(batches, pools)

    def order(self, pool: BatchGroup, key: int) -> np.ndarray:
        """Return the pool's items batch by batch. The batches are in the order of `key`, and a short one is last."""
        by_length = np.argsort(self._lengths_in(pool.columns[self.selection]), kind="stable")
        whole_batches = pool.items // self._batch_size
        # The short batch takes the longest items, whose lengths differ most.
        in_whole_batches, in_short_batch = np.split(by_length, [whole_batches * self._batch_size])
        batches = in_whole_batches.reshape(whole_batches, self._batch_size)[shuffled_range(whole_batches, key)]
        return np.concatenate([batches.ravel(), in_short_batch])

    def _lengths_in(self, column: Column) -> np.ndarray:
        if self._media_type:  # The size of a compressed file says little of its length.
            return np.array([self._media_type.length_of(file.as_py() or b"") for file in column.values])
        return _lengths(column)


def _lengths(column: Column) -> np.ndarray:
    """Return how many values each row has. For text that is not ragged, return how many bytes."""
    row_bounds = column.bounds()
    if column.lengths:  # The innermost lists' lengths are summed. row_bounds[-2] says which lists each row has.
        return np.diff(offsets_of(column.lengths[-1])[row_bounds[-2]])
    _, byte_offsets = string_parts(column.values)
    return np.diff(byte_offsets[row_bounds[-1]])
