"""Statistics of a feature that merge, and that come back from their JSON unchanged."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from .._columns.buffers import to_arrow
from .._columns.column import Column
from .._format.schema import Feature
from .._format.statistics import MAX_DISTINCT, Statistics
from .._media.media_type import MediaStatistics
from .counts import Counts, count_numbers, count_text
from .moments import Moments, apart, measure, measure_groups, merge_each, merge_moments

MAX_DISTINCT_LABELS = 100_000
MAX_CATEGORIES = 1_000_000
# How many distinct values a split's labels, its other text and its other numbers may have counted in all.
_COUNT_BUDGETS = {"labels": 500_000, "text": 500_000, "numbers": 200_000}
_TOGETHER_FROM_COLUMNS = 8
_NEAR_UNIQUE = 0.9
_NEAR_UNIQUE_FROM_ROWS = 20


def _measured_dtype(feature: Feature) -> np.dtype:
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(feature.dtype, feature.dtype))


@dataclass
class FeatureStatistics:
    """Of one feature in some rows of one split."""

    missing: int = 0
    #: Of the values in memory, for text and ragged features.
    size_bytes: int = 0
    nan: int = 0
    infinite: int = 0
    #: False if any rows were left unmeasured, so that the fields below say nothing.
    measured: bool = True
    moments: Moments | None = None
    #: None once there are too many distinct values.
    counts: Counts | None = None
    media: MediaStatistics | None = None

    def to_json(self, feature: Feature, limit: int) -> dict[str, Any]:
        document: dict[str, Any] = {"missing": self.missing}
        if feature.row_bytes is None:
            document["bytes"] = self.size_bytes
        if self.media and feature.media_type:
            document[feature.media_type.plural] = self.media.to_json()
        if not self.measured:
            return document | ({"nan": self.nan} if self.nan else {})
        document["measured"] = True
        if feature.is_float or self.nan:
            document |= {"nan": self.nan, "infinite": self.infinite}
        if self.moments:
            for key, values in vars(self.moments).items():
                known = np.isfinite(values) & ((self.moments.count > 0) | (key == "count"))
                numbers = np.where(known, values.astype(object), np.array(None)).tolist()
                document[key] = numbers if len(numbers) == feature.channels else numbers[0]
        if self.counts and (pairs := self.counts.to_json(limit)) is not None:
            document["counts"] = pairs
        return document

    @classmethod
    def from_json(cls, feature: Feature, document: dict[str, Any]) -> "FeatureStatistics":
        stored = Statistics.from_json(feature, document)
        restored = cls(
            stored.missing, stored.size_bytes, stored.nan, stored.infinite, stored.measured, media=stored.media
        )
        if all(key in document for key in ("count", "min", "max", "mean", "std")):
            restored.moments = Moments.from_json(document, _measured_dtype(feature))
        if "counts" in document:
            restored.counts = Counts.from_json(feature, document["counts"])
        return restored


def distinct_limit(feature: Feature, labels: tuple[str, ...]) -> int:
    """How many distinct values are counted. Arrays are not counted at all, unless they are labels."""
    if feature.categorical:
        return MAX_CATEGORIES
    if feature.name in labels and (feature.is_integer or not feature.shape or feature.is_text):
        return MAX_DISTINCT_LABELS
    return 0 if feature.shape or feature.time else MAX_DISTINCT


def keep_counts_in_budget(
    statistics: dict[str, FeatureStatistics], features: Sequence[Feature], labels: tuple[str, ...], exactly: bool
) -> None:
    """Give up the counts of the features with the most distinct values, until the rest fit their budget.

    A feature that was given up still takes its share. So more rows can only lower the limit, and the counts
    that remain at the end are the same however often this was called on the way.
    """
    tiers: dict[str, list[tuple[FeatureStatistics, int]]] = {}
    for feature in features:
        if (limit := distinct_limit(feature, labels)) and not feature.categorical:
            tier = "labels" if feature.name in labels else "text" if feature.is_text else "numbers"
            tiers.setdefault(tier, []).append((statistics[feature.name], limit))
    for tier, members in tiers.items():
        budget, most = _COUNT_BUDGETS[tier], max(limit for _, limit in members)
        if len(members) * most > budget:
            sizes = np.array([own.counts.distinct(exactly) if own.counts else most for own, _ in members])
            limit = bisect_right(range(most + 1), budget, key=lambda cap: np.minimum(sizes, cap).sum()) - 1
            for (own, _), size in zip(members, sizes, strict=True):
                own.counts = own.counts if size <= limit else None


def merge_statistics(pairs: Iterable[tuple[FeatureStatistics, FeatureStatistics, int]]) -> None:
    """Add the second item of each pair to the first. With each pair comes its limit of distinct values."""
    alike: dict[np.dtype, list[tuple[FeatureStatistics, Moments, Moments]]] = {}
    for ours, theirs, limit in pairs:
        ours.missing += theirs.missing
        ours.size_bytes += theirs.size_bytes
        ours.nan += theirs.nan
        ours.infinite += theirs.infinite
        ours.measured &= theirs.measured
        ours.counts = ours.counts and theirs.counts and ours.counts.add(theirs.counts, limit)
        ours.media = ours.media.merge(theirs.media) if ours.media and theirs.media else None
        if ours.moments and theirs.moments:
            pair = [ours.moments, theirs.moments]
            if len(ours.moments.count) != len(theirs.moments.count):  # Releases before 2.0 pooled wide arrays.
                pair = [merge_moments([moments], 1) for moments in pair]
            alike.setdefault(ours.moments.min.dtype, []).append((ours, pair[0], pair[1]))
        ours.moments = ours.moments or theirs.moments
    for group in alike.values():
        owners, *moments = zip(*group, strict=True)
        for owner, merged in zip(owners, merge_each(*moments), strict=True):
            owner.moments = merged


def merge_splits(
    features: Sequence[Feature],
    splits: Sequence[dict[str, dict[str, Any]]],
    labels: tuple[str, ...],
    counted: Container[str],
) -> dict[str, dict[str, Any]]:
    """The statistics of several splits as those of one. Only the `counted` features keep their counts."""

    def restored(feature: Feature, split: dict[str, dict[str, Any]]) -> FeatureStatistics:
        facts = dict(split.get(feature.name, {}))
        if feature.name not in counted:
            facts.pop("counts", None)
        return FeatureStatistics.from_json(feature, facts)

    merged = [restored(feature, splits[0]) for feature in features]
    limits = [distinct_limit(feature, labels) for feature in features]
    for split in splits[1:]:
        merge_statistics(zip(merged, (restored(feature, split) for feature in features), limits, strict=True))
    return {f.name: own.to_json(f, limit) for f, own, limit in zip(features, merged, limits, strict=True)}


def measure_features(
    features: Sequence[Feature], columns: dict[str, Column], labels: tuple[str, ...], measured: bool
) -> dict[str, FeatureStatistics]:
    alike: dict[tuple[str, int], list[Feature]] = {}
    for feature in features if measured else ():
        if (feature.is_integer or feature.is_float) and not feature.shape and columns[feature.name].valid is None:
            alike.setdefault((feature.dtype, distinct_limit(feature, labels)), []).append(feature)
    known: dict[str, FeatureStatistics] = {}
    for (_, limit), group in alike.items():
        if len(group) >= _TOGETHER_FROM_COLUMNS:
            known |= _measure_together(group, np.stack([columns[feature.name].values for feature in group]), limit)
    found = {
        f.name: known.get(f.name) or _measure_one(f, columns[f.name], distinct_limit(f, labels), measured)
        for f in features
    }
    keep_counts_in_budget(found, features, labels, exactly=False)
    return found


def _measure_together(features: list[Feature], lines: np.ndarray, limit: int) -> dict[str, FeatureStatistics]:
    """Each call costs more than a short column does. Columns with values that are not finite are left out."""
    moments = measure(np.ascontiguousarray(lines.T, _measured_dtype(features[0])))
    finite = moments.count == lines.shape[1]
    counts = count_numbers(lines if finite.all() else lines[finite], moments.min[finite], moments.max[finite], limit)
    chosen = compress(zip(features, apart(moments, [1] * len(features)), strict=True), finite)
    return {
        f.name: FeatureStatistics(moments=own, counts=found) for (f, own), found in zip(chosen, counts, strict=True)
    }


def _measure_one(feature: Feature, column: Column, limit: int, measured: bool) -> FeatureStatistics:
    result = FeatureStatistics(column.missing, column.size_bytes if feature.row_bytes is None else 0, measured=measured)
    if feature.media_type:
        result.media = feature.media_type.measure(value.as_py() for value in column.values)
    is_complex = feature.dtype.startswith("complex")
    if is_complex or (feature.is_float and not measured):  # The loader must know of NaN in any case.
        result.nan = int(np.count_nonzero(np.isnan(column.values)))
        result.missing += result.nan if feature.members else 0
    if not measured or feature.dtype == "binary" or is_complex:
        return result
    values = column.values
    if result.missing and not column.lengths:
        assert column.valid is not None
        values = (
            values.filter(to_arrow(np.repeat(column.valid, len(values) // len(column))))
            if column.is_text
            else values[column.valid]
        )
    if feature.is_text:
        result.counts = count_text(values, limit)
        return result
    low = high = np.zeros(1)
    if values.size:
        numbers = values.view(np.uint8) if values.dtype == bool else values.astype(_measured_dtype(feature), copy=False)
        result.moments = moments = _measure_channels(feature, column, numbers)
        low, high = moments.min.min(keepdims=True), moments.max.max(keepdims=True)
        if not_finite := values.size - int(moments.count.sum()):
            result.nan = int(np.count_nonzero(np.isnan(values)))
            result.infinite = not_finite - result.nan
            result.missing += result.nan if feature.members else 0
    if limit:
        finite = values[np.isfinite(values)] if result.nan or result.infinite else values
        [result.counts] = count_numbers(finite.reshape(1, -1), low, high, limit)
    return result


def _measure_channels(feature: Feature, column: Column, numbers: np.ndarray) -> Moments:
    """`numbers` are the column's values, without those of missing rows."""
    axis = feature.scaled_axis
    if axis is None or not feature.channels:
        return measure(numbers.reshape(-1, 1))
    if axis < feature.ragged_rank:
        return measure_groups(numbers, column.positions_on(axis), feature.channels)
    channels_last = np.moveaxis(numbers, 1 + axis - feature.ragged_rank, -1)
    return measure(channels_last.reshape(-1, feature.channels))


def training_constants(feature: Feature, statistics: dict[str, Any], is_label: bool) -> dict[str, Any]:
    """What must never shift under a trained model: the vocabulary and the scaling."""
    constants: dict[str, Any] = {key: statistics[key] for key in ("mean", "std") if key in statistics}
    if "counts" in statistics and (feature.is_category or is_label):
        values = [value for value, _ in statistics["counts"]]
        declared = feature.value_names if feature.is_text else None
        constants["vocabulary"] = sorted({*values, *declared}) if declared else values
        present = sum(count for _, count in statistics["counts"])
        if (
            feature.is_text
            and present >= _NEAR_UNIQUE_FROM_ROWS
            and len(statistics["counts"]) >= _NEAR_UNIQUE * present
        ):
            constants["near_unique"] = True
    elif feature.is_text and statistics.get("measured"):
        constants["many_values"] = True
    return constants
