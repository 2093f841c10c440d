"""`where=`: finding the rows of a store that match a condition. One pass finds them, and each takes 4 bytes."""

from collections.abc import Collection, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from .._columns.buffers import numbers_where
from .._errors import UsageError
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._permutation import derive_key
from .._statistics.clusters import Cluster, Clusters
from .._statistics.features import FeatureStatistics
from .._statistics.measuring import measure_features
from .._statistics.running import RunningStatistics
from .._store.reordered import ReorderedStore
from .._store.row_store import Columns, RowStore
from .._store.scan import map_pieces
from .._wording import counted, option


class NoRowMatches(UsageError):
    """A condition leaves none of a store's rows."""


class FilteredStore(ReorderedStore):
    """The rows of the store `whole` that match a condition. `matching_rows` are their ascending numbers there."""

    def __init__(self, whole: RowStore, condition: str, matching_rows: np.ndarray, statistics: SplitStatistics) -> None:
        super().__init__(whole, matching_rows)
        self.whole = whole
        self.matching_rows = matching_rows
        self.statistics = statistics
        self._condition = condition

    def fingerprint(self) -> int:
        return derive_key(self.whole.fingerprint(), self._condition)

    def clusters(self, label: Feature) -> Clusters:
        clusters = {}
        for value, cluster in self.whole.clusters(label).items():
            edges = np.searchsorted(self.matching_rows, np.array(cluster.spans, self.matching_rows.dtype))
            spans = [[start, stop] for start, stop in edges.tolist() if start < stop]
            clusters[value] = Cluster(cluster.rows, cluster.blocks, spans)
        return clusters


class _MatchesInPiece(NamedTuple):
    """Which of some consecutive rows match, as bits, and the statistics of those that do."""

    rows: int
    bits: np.ndarray
    statistics: dict[str, FeatureStatistics]


def filter_rows(store: RowStore, text: str, measured: Collection[str]) -> FilteredStore:
    """Read a store, and return the rows that match a condition.

    The features in `measured` get the statistics of those rows. The others keep those of all the rows.
    """
    from .._expressions.condition import Condition  # Arrow's kernels take a while to import.

    profile = store.profile
    condition = Condition(text, profile.by_name)
    condition.check(profile.by_name)
    features = [profile.feature(name) for name in measured]

    def find_matches(columns: Columns) -> _MatchesInPiece:
        is_match = condition.matches(profile.by_name, columns)
        return _MatchesInPiece(len(is_match), np.packbits(is_match), _measure(features, columns, is_match, store))

    running = RunningStatistics(features, profile.labels)
    masks = []
    with closing(map_pieces(find_matches, store, {*condition.columns, *measured})) as pieces:
        for piece in pieces:
            masks.append((piece.rows, piece.bits))
            running.add(piece.statistics)
    matching_rows = numbers_where(masks)
    if not len(matching_rows):
        rows = f"{counted(store.rows, 'row')} of {store.name} in {profile.name}"
        raise NoRowMatches(f"{option('where')} leaves none of the {rows}.")
    documents: dict[str, Any] = store.statistics.documents | running.documents()
    return FilteredStore(store, text, matching_rows, SplitStatistics(len(matching_rows), documents))


def _measure(
    features: Sequence[Feature], columns: Columns, is_match: np.ndarray, store: RowStore
) -> dict[str, FeatureStatistics]:
    if not features or not is_match.any():
        return {}
    rows = np.flatnonzero(is_match)
    matching = {feature.name: columns[feature.name].take(rows) for feature in features}
    return measure_features(features, matching, store.profile.labels, measured=True)


def features_with_faults(store: RowStore, targets: Collection[str]) -> list[str]:
    """Return the features whose statistics a loader may refuse. A filter may well be there to leave those rows out.

    `targets` are the labels and the weight, whose classes and signs are checked too.
    """
    names = []
    for feature in store.profile.features:
        statistics = store.statistics.of(feature)
        is_checked_target = feature.name in targets and (statistics.counts or statistics.has_negative_values)
        if statistics.has_missing_values or statistics.infinite or is_checked_target:
            names.append(feature.name)
    return names
