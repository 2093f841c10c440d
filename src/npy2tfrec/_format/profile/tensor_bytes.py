"""How much memory rows take once they are tensors."""

import math
from collections.abc import Sequence
from functools import reduce

from ..schema import ITEM_BYTES, Feature
from ..split_expressions import SplitSlice
from .data_profile import DataProfile


def tensor_bytes(profile: DataProfile, slices: Sequence[SplitSlice], batch_size: int | None) -> int:
    """Return the bytes of the inputs and labels in one batch of these rows. Without `batch_size`, all rows count."""
    rows = sum(split_slice.rows for split_slice in slices)
    features = map(profile.feature, profile.inputs + profile.labels)
    row_bytes = sum(_row_bytes(profile, feature, slices) for feature in features)
    return round(row_bytes * min(batch_size or rows, rows))


def _row_bytes(profile: DataProfile, feature: Feature, slices: Sequence[SplitSlice]) -> float:
    elements = math.prod(feature.item_shape)
    if feature.one_hot_dtype and feature.classes:
        return elements * feature.classes * ITEM_BYTES[feature.one_hot_dtype]
    if feature.media:
        by_split = [profile.splits[split_slice.split].of(feature).media for split_slice in slices]
        return reduce(lambda first, second: first.merge(second), filter(None, by_split)).decoded_bytes()
    if feature.row_bytes is None:
        return _mean_row_bytes(profile, feature, slices)
    if feature.widens_for_gaps:
        return elements * ITEM_BYTES["float64"]
    return feature.row_bytes


def _mean_row_bytes(profile: DataProfile, feature: Feature, slices: Sequence[SplitSlice]) -> float:
    """Return the mean size of a row of text or of a ragged feature."""
    size_bytes = 0.0
    for split_slice in slices:
        split = profile.splits[split_slice.split]
        size_bytes += split.of(feature).size_bytes / split.rows * split_slice.rows
    return size_bytes / sum(split_slice.rows for split_slice in slices)
