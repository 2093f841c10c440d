"""The statistics of a feature, taken over all its channels or over all the splits."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._format.statistics import PerChannel, Statistics
from .._media.media_type import MediaStatistics
from .._statistics.moments import Moments, merge_moments


@dataclass(frozen=True)
class PooledMoments:
    """The range, mean and spread of the finite values in all of a feature's channels. Each is None if it is unknown."""

    min: Any = None
    max: Any = None
    mean: float | None = None
    std: float | None = None


def pool_channels(statistics: Statistics) -> PooledMoments:
    """Return the moments of a feature's values, whichever channel they are in."""
    by_channel = {
        "count": statistics.count,
        "min": statistics.min,
        "max": statistics.max,
        "mean": statistics.mean,
        "std": statistics.std,
    }
    # A feature without channels has a single number for each statistic, and not a list, so there is nothing to pool.
    if not all(isinstance(values, list) for values in by_channel.values()):
        moments = (statistics.min, statistics.max, statistics.mean, statistics.std)
        return PooledMoments(*map(_single_number, moments))
    pooled = merge_moments([Moments.from_json(by_channel, np.dtype(np.float64))], width=1)
    if not pooled.count[0]:
        return PooledMoments()
    # The range is taken from the stored numbers, since float64 would round large integers.
    return PooledMoments(
        min=min((value for value in statistics.min if value is not None), default=0),
        max=max((value for value in statistics.max if value is not None), default=0),
        mean=float(pooled.mean[0]),
        std=float(pooled.std[0]),
    )


def _single_number(value: PerChannel) -> float | None:
    return None if isinstance(value, list) else value


def missing_cells(profile: DataProfile, feature: Feature) -> int:
    """Return how many of a feature's values are missing, in all the splits."""
    return sum(statistics.missing for statistics in profile.statistics_in_each_split(feature))


def media_statistics(profile: DataProfile) -> dict[Feature, MediaStatistics]:
    """Return the statistics of each feature that holds media, over all the splits."""
    merged = {}
    for feature in profile.features:
        if feature.media:
            by_split = [split.media for split in profile.statistics_in_each_split(feature) if split.media]
            merged[feature] = reduce(lambda first, second: first.merge(second), by_split)
    return merged
