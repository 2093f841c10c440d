"""Merging the statistics of some rows with those of others."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .count_limits import distinct_limit
from .features import FeatureStatistics
from .moments import Moments, merge_moments, merge_pairs


def merge_statistics(pairs: Iterable[tuple[FeatureStatistics, FeatureStatistics, int]]) -> None:
    """For each (total, later, limit), add `later` to `total` in place. `limit` is the feature's `distinct_limit`."""
    # A NumPy call costs more than one feature's moments do, so all those of one dtype are merged at once.
    totals_by_dtype: dict[np.dtype, list[FeatureStatistics]] = {}
    moments_by_dtype: dict[np.dtype, list[tuple[Moments, Moments]]] = {}
    for total, later, limit in pairs:
        _add_all_but_moments(total, later, limit)
        if total.moments is None:
            total.moments = later.moments
        elif later.moments is not None:
            dtype = total.moments.min.dtype
            totals_by_dtype.setdefault(dtype, []).append(total)
            moments_by_dtype.setdefault(dtype, []).append(_with_equal_channels(total.moments, later.moments))
    for dtype, totals in totals_by_dtype.items():
        for total, moments in zip(totals, merge_pairs(moments_by_dtype[dtype]), strict=True):
            total.moments = moments


def merge_splits(
    features: Sequence[Feature],
    splits: Sequence[dict[str, dict[str, Any]]],
    labels: tuple[str, ...],
    counted: Container[str],
) -> dict[str, dict[str, Any]]:
    """Return the stored statistics of several splits as those of one. Only the `counted` features keep their counts."""

    def restore(feature: Feature, split: dict[str, dict[str, Any]]) -> FeatureStatistics:
        document = split.get(feature.name, {})
        return FeatureStatistics.from_json(feature, document, with_counts=feature.name in counted)

    limits = [distinct_limit(feature, labels) for feature in features]
    totals = [restore(feature, splits[0]) for feature in features]
    for split in splits[1:]:
        later = (restore(feature, split) for feature in features)
        merge_statistics(zip(totals, later, limits, strict=True))
    return {
        feature.name: total.to_json(feature, limit)
        for feature, total, limit in zip(features, totals, limits, strict=True)
    }


def merged_statistics(
    profile: DataProfile, parts: Sequence[SplitStatistics], counted: Container[str] | None = None
) -> SplitStatistics:
    """Return the statistics of several sets of rows as one. A feature that one of them does not know is left out.

    Merging the counts of each value is slow, so only the `counted` features keep theirs. By default the labels do.
    """
    if len(parts) == 1:
        return parts[0]
    features = [feature for feature in profile.features if all(part.knows(feature) for part in parts)]
    counted = profile.labels if counted is None else counted
    documents = merge_splits(features, [part.documents for part in parts], profile.labels, counted)
    return SplitStatistics(sum(part.rows for part in parts), documents)


def _add_all_but_moments(total: FeatureStatistics, later: FeatureStatistics, limit: int) -> None:
    total.missing += later.missing
    total.size_bytes += later.size_bytes
    total.nan += later.nan
    total.infinite += later.infinite
    total.measured = total.measured and later.measured
    if total.counts and later.counts:
        total.counts.add(later.counts)
        if total.counts.is_known_to_exceed(limit):
            total.counts = None
    else:
        total.counts = None
    if total.media and later.media:
        total.media = total.media.merge(later.media)
    else:
        total.media = None


def _with_equal_channels(first: Moments, second: Moments) -> tuple[Moments, Moments]:
    """Merge each side's channels into one if their numbers differ.

    That happens because releases before 2.0 stored one set of moments for an array with very many channels.
    """
    if first.channels == second.channels:
        return first, second
    return merge_moments([first], 1), merge_moments([second], 1)
