"""How a feature's values are distributed: from exact counts where the manifest has them, and else from a sample."""

from dataclasses import dataclass

import numpy as np

from .._columns.buffers import string_parts
from .._columns.column import Column
from .._format.schema import Feature
from .._format.statistics import Statistics, ValueCounts
from .._integers import arange

_SAMPLED_VALUES = 200_000
# Larger values are left out, since the width of their range could overflow.
_LARGEST_VALUE = 1e300
# A range that is narrower than this, relative to its values, is too narrow to cut into bins.
_NARROWEST_RANGE = 1e-9
# In that comparison, values nearer to 0 count as this large.
_SMALLEST_SCALE = 1e-290
# Integers over a wider range are binned as floats are. That some bins then cover one integer more is too little to see.
_WIDEST_INTEGER_RANGE = 1e6


@dataclass(frozen=True)
class Histogram:
    """How many values lie in each of some bins. For text, the values are its lengths in bytes."""

    heights: np.ndarray
    edges: np.ndarray
    #: Whether each bin is a run of whole numbers.
    is_of_integers: bool = False


@dataclass(frozen=True)
class CommonestTexts:
    """The commonest values of a text feature, and how often each occurs."""

    heights: np.ndarray
    texts: list[str]


Distribution = Histogram | CommonestTexts


def distribution_of(feature: Feature, statistics: Statistics, sample: Column | None, bins: int) -> Distribution | None:
    """Return a feature's distribution in at most `bins` bars, or None if none of its values is known."""
    if statistics.counts and feature.is_text:
        return _commonest_texts(statistics.counts, bins)
    if statistics.counts:
        values, counts = np.array(statistics.counts, np.float64).T
        return _histogram(values, bins, weights=counts)
    if sample is None:
        return None
    return sample_histogram(sample, bins)


def _commonest_texts(counts: ValueCounts, limit: int) -> CommonestTexts:
    commonest = sorted(counts, key=lambda pair: -pair[1])[:limit]
    return CommonestTexts(np.array([count for _, count in commonest]), [text for text, _ in commonest])


def sample_histogram(sample: Column, bins: int) -> Histogram | None:
    """Return the histogram of a column's finite values, or None if it has none."""
    values = _finite_values(sample)
    return _histogram(values, bins) if len(values) else None


def _finite_values(sample: Column) -> np.ndarray:
    """Return some of a column's values as float64. Text gives its lengths, and complex numbers their magnitudes."""
    present = sample if sample.valid is None else sample.take(np.flatnonzero(sample.valid))
    if present.is_text:
        _, offsets = string_parts(present.values)
        values = np.diff(offsets)
    else:
        values = present.values.reshape(-1)
    # The channels of an array are interleaved in `values`, so an even step could sample only some of them.
    odd_step = (len(values) // _SAMPLED_VALUES) | 1
    values = values[::odd_step]
    with np.errstate(all="ignore"):
        if values.dtype.kind == "c":
            values = np.abs(values)
        values = values.astype(np.float64)
    return values[np.abs(values) < _LARGEST_VALUE]


def _histogram(values: np.ndarray, bins: int, weights: np.ndarray | None = None) -> Histogram:
    """Return at most `bins` bins. Values that are all but equal get a single bin of width 1, centred on them."""
    low = values.min()
    high = values.max()
    if high - low <= _NARROWEST_RANGE * max(abs(low), _SMALLEST_SCALE):
        height = len(values) if weights is None else weights.sum()
        return Histogram(np.array([height]), np.array([low - 0.5, low + 0.5]))
    is_of_integers = bool((values == np.floor(values)).all() and high - low < _WIDEST_INTEGER_RANGE)
    edges = _integer_edges(low, high, bins) if is_of_integers else np.linspace(low, high, bins + 1)
    heights, _ = np.histogram(values, edges, weights=weights)
    return Histogram(heights, edges, is_of_integers=is_of_integers)


def _integer_edges(low: float, high: float, most_bins: int) -> np.ndarray:
    """Return the edges of bins that each cover equally many whole numbers. Otherwise the bars' heights alternate."""
    numbers = high - low + 1
    width = np.ceil(numbers / most_bins)
    bins = int(np.ceil(numbers / width))
    return low - 0.5 + width * arange(bins + 1).astype(float)
