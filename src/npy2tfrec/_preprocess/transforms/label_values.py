"""What a label's values tell of its meaning. The statistics know them, and otherwise the first rows stand for all."""

import math

import numpy as np

from ..._format.schema import Feature
from .transform import RowType

#: An array with no more distinct values than this holds classes.
MOST_CLASSES = 32
# Scores may have been rounded to a few digits.
_SCORE_TOLERANCE = 0.01
_MOST_SAMPLE_ROWS = 256
_SAMPLE_BYTES = 1 << 20


def greatest_value(label: Feature, row_type: RowType) -> float | None:
    """Return the greatest of a label's values, or None if that is not known."""
    sample = _sample_of(label, row_type)
    if sample is not None:
        return float(np.nanmax(sample.astype(np.float64), initial=0))
    maxima = np.ravel(row_type.statistics.of(label).max)
    return max((value for value in maxima if value is not None), default=None)


def has_few_values(label: Feature, row_type: RowType) -> bool:
    """Whether a label has so few distinct values that they are most likely classes."""
    sample = _sample_of(label, row_type)
    distinct = row_type.statistics.of(label).counts if sample is None else np.unique(sample)
    return distinct is not None and 0 < len(distinct) <= MOST_CLASSES


def holds_class_scores(array: Feature, row_type: RowType) -> bool:
    """Whether an array is a label of shares that add up to 1, as one-hot vectors and probabilities do."""
    if array.name not in row_type.targets or len(array.shape) != 1 or array.ragged_rank:
        return False
    sample = _sample_of(array, row_type)
    if sample is None:
        statistics = row_type.statistics.of(array)
        least = np.array(statistics.min, np.float64).min()  # What is not known becomes NaN.
        mean_sum = np.array(statistics.mean, np.float64).sum()
    else:
        least = sample.min()
        mean_sum = sample.sum(dtype=np.float64) / len(sample)
    return bool(least >= 0) and math.isclose(mean_sum, 1, abs_tol=_SCORE_TOLERANCE)


def _sample_of(label: Feature, row_type: RowType) -> np.ndarray | None:
    """Return the values in the first rows, if a label is an array of real numbers that has no statistics."""
    stored = row_type.profile.by_name.get(label.name)
    if stored is None or not stored.shape or stored.is_text or stored.is_complex:
        return None
    if row_type.read_sample is None or row_type.statistics.of(stored).measured:
        return None
    rows = _SAMPLE_BYTES // (stored.row_bytes or _SAMPLE_BYTES)
    values = row_type.read_sample([label.name], min(max(rows, 1), _MOST_SAMPLE_ROWS))[label.name].values
    return values if values.size else None
