"""Statistics of a feature that merge, and that come back from their JSON unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._format.manifest import MAX_DISTINCT
from .._format.schema import Feature
from .._records.buffers import to_arrow
from .._records.columns import Column
from .counts import Counts, count_numbers, count_text
from .moments import Moments, extremes, measure, merge_moments

MAX_DISTINCT_LABELS = 100_000
#: A longer last axis is pooled, to keep the manifest small. A pack never is.
MAX_POSITIONS = 16_384
_TOGETHER_FROM_COLUMNS = 8
_NEAR_UNIQUE = 0.9
_NEAR_UNIQUE_FROM_ROWS = 20


def _positions(feature: Feature) -> int | None:
    """The length of the last axis, if statistics are kept for each position on it."""
    last = feature.item_shape[-1] if feature.item_shape and not feature.classes else 0
    return last if 0 < last <= MAX_POSITIONS or (last and feature.members) else None


def _measured_dtype(feature: Feature) -> np.dtype:
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(feature.dtype, feature.dtype))


@dataclass
class Tally:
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

    def merge(self, other: "Tally", limit: int) -> None:
        self.missing += other.missing
        self.size_bytes += other.size_bytes
        self.nan += other.nan
        self.infinite += other.infinite
        self.measured &= other.measured
        if self.moments and other.moments:
            self.moments = merge_moments([self.moments, other.moments], len(self.moments.count))
        self.moments = self.moments or other.moments
        self.counts = self.counts and other.counts and self.counts.add(other.counts, limit)

    def to_json(self, feature: Feature, limit: int) -> dict[str, Any]:
        document: dict[str, Any] = {"missing": self.missing}
        if feature.row_bytes is None:
            document["bytes"] = self.size_bytes
        if not self.measured:
            return document
        document["measured"] = True
        if feature.is_float:
            document |= {"nan": self.nan, "infinite": self.infinite}
        if self.moments:
            for key, values in vars(self.moments).items():
                known = np.isfinite(values) & ((self.moments.count > 0) | (key == "count"))
                numbers = np.where(known, values.astype(object), np.array(None)).tolist()
                document[key] = numbers if _positions(feature) else numbers[0]
        if self.counts and (pairs := self.counts.to_json(limit)) is not None:
            document["counts"] = pairs
        return document

    @classmethod
    def from_json(cls, feature: Feature, document: dict[str, Any]) -> "Tally":
        moments = counts = None
        if all(key in document for key in ("count", "min", "max", "mean", "std")):
            dtype = _measured_dtype(feature)

            def array(key: str, kind: Any, unknown: Any) -> np.ndarray:
                values = document[key] if isinstance(document[key], list) else [document[key]]
                return np.array([unknown if value is None else value for value in values], kind)

            count, (no_min, no_max) = array("count", np.int64, 0), extremes(dtype)
            mean, std = (np.where(count > 0, array(key, np.float64, np.nan), 0) for key in ("mean", "std"))
            moments = Moments(count, array("min", dtype, no_min), array("max", dtype, no_max), mean, std)
        if "counts" in document:
            counts = Counts.from_json(feature, document["counts"])
        numbers = (document.get(key, 0) for key in ("missing", "bytes", "nan", "infinite"))
        return cls(*numbers, bool(document.get("measured")), moments, counts)  # type: ignore[call-arg]


def distinct_limit(feature: Feature, labels: tuple[str, ...]) -> int:
    """How many distinct values are counted. Arrays are not counted at all, unless they are labels."""
    if feature.name in labels and (feature.is_integer or not feature.shape or feature.is_text):
        return MAX_DISTINCT_LABELS
    return 0 if feature.shape or feature.time else MAX_DISTINCT


def tallies(
    features: Sequence[Feature], columns: dict[str, Column], labels: tuple[str, ...], measured: bool
) -> dict[str, Tally]:
    alike: dict[str, list[Feature]] = {}
    for feature in features if measured else ():
        if (feature.is_integer or feature.is_float) and not feature.shape and columns[feature.name].valid is None:
            alike.setdefault(feature.dtype, []).append(feature)
    # Many columns of one dtype are measured as one matrix, since each call costs more than a short column does.
    known: dict[str, Moments] = {}
    for group in (group for group in alike.values() if len(group) >= _TOGETHER_FROM_COLUMNS):
        matrix = np.ascontiguousarray(np.stack([columns[f.name].values for f in group]).T, _measured_dtype(group[0]))
        arrays = vars(measure(matrix)).values()
        known |= {f.name: Moments(*(array[i : i + 1] for array in arrays)) for i, f in enumerate(group)}
    return {
        f.name: _tally(f, columns[f.name], distinct_limit(f, labels), measured, known.get(f.name)) for f in features
    }


def _tally(feature: Feature, column: Column, limit: int, measured: bool, moments: Moments | None) -> Tally:
    result = Tally(column.missing, column.size_bytes if feature.row_bytes is None else 0, measured=measured)
    if feature.members and feature.is_float and not measured:
        result.missing = int(np.count_nonzero(np.isnan(column.values)))
    if not measured or feature.dtype == "binary" or feature.dtype.startswith("complex"):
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
        result.counts = count_text(values, limit) if limit else None
        return result
    if values.size:
        numbers = values.view(np.uint8) if values.dtype == bool else values.astype(_measured_dtype(feature), copy=False)
        result.moments = moments or measure(numbers.reshape(-1, _positions(feature) or 1))
        if not_finite := values.size - int(result.moments.count.sum()):
            result.nan = int(np.count_nonzero(np.isnan(values)))
            result.infinite = not_finite - result.nan
            result.missing += result.nan if feature.members else 0
    if limit:
        finite = values[np.isfinite(values)] if result.nan or result.infinite else values.reshape(-1)
        low, high = (result.moments.min.min().item(), result.moments.max.max().item()) if result.moments else (0, 0)
        result.counts = count_numbers(finite, low, high, limit)
    return result


def training_constants(feature: Feature, statistics: dict[str, Any], is_label: bool) -> dict[str, Any]:
    """What must never shift under a trained model: the vocabulary and the scaling."""
    constants: dict[str, Any] = {key: statistics[key] for key in ("mean", "std") if key in statistics}
    if "counts" in statistics and (feature.is_text or is_label):
        constants["vocabulary"] = [value for value, _ in statistics["counts"]]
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
