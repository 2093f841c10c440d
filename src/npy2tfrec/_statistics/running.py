"""Statistics that grow piece by piece, for code that reads rows and writes none."""

from collections.abc import Sequence
from typing import Any

from .._format.schema import Feature
from .count_limits import distinct_limit, keep_counts_in_budget
from .features import FeatureStatistics
from .merging import merge_statistics


class RunningStatistics:
    """The statistics of some features in the pieces of rows that have been added so far."""

    def __init__(self, features: Sequence[Feature], labels: tuple[str, ...]) -> None:
        self._features = features
        self._labels = labels
        self._totals: dict[str, FeatureStatistics] = {}

    def add(self, piece: dict[str, FeatureStatistics]) -> None:
        """Add what `measure_features` gave for the next rows. An empty dict stands for no rows."""
        if not self._totals or not piece:
            self._totals = self._totals or piece
            return
        merge_statistics(
            (self._totals[feature.name], piece[feature.name], distinct_limit(feature, self._labels))
            for feature in self._features
        )
        keep_counts_in_budget(self._totals, self._features, self._labels, exactly=False)

    def documents(self) -> dict[str, dict[str, Any]]:
        """Return the statistics as a manifest holds them. Some rows must have been added."""
        keep_counts_in_budget(self._totals, self._features, self._labels, exactly=True)
        return {
            feature.name: self._totals[feature.name].to_json(feature, distinct_limit(feature, self._labels))
            for feature in self._features
        }
