"""How many distinct values are counted: for one feature, and for all the features of a split together."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from .._format.schema import Feature
from .._format.statistics import MAX_DISTINCT
from .features import FeatureStatistics

MAX_DISTINCT_LABELS = 100_000
MAX_CATEGORIES = 1_000_000
#: How many distinct values a split's labels, its other text and its other numbers may have counted in all.
_BUDGETS = {"labels": 500_000, "text": 500_000, "numbers": 200_000}


def distinct_limit(feature: Feature, labels: tuple[str, ...]) -> int:
    """Return how many distinct values of a feature are counted, or 0 if it is not counted at all.

    Arrays and times are counted only if they are labels or `categorical`.
    """
    if feature.categorical:
        return MAX_CATEGORIES
    if feature.name in labels and (feature.is_integer or feature.is_text or not feature.shape):
        return MAX_DISTINCT_LABELS
    if feature.shape or feature.time:
        return 0
    return MAX_DISTINCT


def keep_counts_in_budget(
    statistics: dict[str, FeatureStatistics], features: Sequence[Feature], labels: tuple[str, ...], exactly: bool
) -> None:
    """Give up the counts of the features with the most distinct values, until the rest fit their budget.

    The features of one budget get a common limit of distinct values, and one that was given up is still charged that
    limit. So more rows can only lower the limit, and the counts that remain at the end are the same however often this
    was called on the way. Only the last call needs to judge `exactly`. The others can use a lower bound of each
    feature's distinct values, which costs nothing.
    """
    members: dict[str, list[FeatureStatistics]] = {name: [] for name in _BUDGETS}
    largest_limits = dict.fromkeys(_BUDGETS, 0)
    for feature in features:
        limit = distinct_limit(feature, labels)
        if limit and not feature.categorical:
            name = _budget_name(feature, labels)
            members[name].append(statistics[feature.name])
            largest_limits[name] = max(largest_limits[name], limit)
    for name, budget in _BUDGETS.items():
        _share_budget(members[name], budget, largest_limits[name], exactly=exactly)


def _budget_name(feature: Feature, labels: tuple[str, ...]) -> str:
    if feature.name in labels:
        return "labels"
    return "text" if feature.is_text else "numbers"


def _share_budget(members: list[FeatureStatistics], budget: int, largest_limit: int, *, exactly: bool) -> None:
    """Find the highest limit that the budget can allow every member, and give up the counts of those above it."""
    if len(members) * largest_limit <= budget:
        return

    def distinct_values(member: FeatureStatistics) -> int:
        if member.counts is None:
            return largest_limit
        return member.counts.distinct_count() if exactly else member.counts.least_distinct_count()

    sizes = np.array([distinct_values(member) for member in members])

    def cost(limit: int) -> int:
        return np.minimum(sizes, limit).sum()

    # The cost grows with the limit, so a binary search finds the highest limit whose cost is within the budget.
    shared_limit = bisect_right(range(largest_limit + 1), budget, key=cost) - 1
    for member, size in zip(members, sizes, strict=True):
        if size > shared_limit:
            member.counts = None
