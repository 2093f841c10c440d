"""How often each value of a feature occurs, for as long as the values are few."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from .._columns.buffers import offsets_of, string_parts, strings_from, to_numpy
from .._format.schema import Feature
from .._format.statistics import ValueCounts
from .._integers import EXACT_IN_FLOAT64

#: Text is not counted if any string is longer.
_MAX_TEXT_BYTES = 1000
# A `Counts` keeps what is added to it as separate parts. Merging those is costly, so it waits for this many.
_MAX_UNMERGED_PARTS = 16
#: This many values go into a histogram at a time. It is also the most bins that one column may get.
_STEP_VALUES = 1 << 18
#: Even a short column may get this many bins.
_BINS_ALWAYS_ALLOWED = 256


class Counts:
    """Distinct values, as a NumPy or an Arrow binary array, and the count of each."""

    def __init__(self, values: Any, counts: np.ndarray) -> None:
        #: Each part has distinct values, but parts may have values in common.
        self._parts = [(values, counts)]

    @classmethod
    def empty(cls, dtype: np.dtype) -> "Counts":
        """Return the counts of no numbers."""
        return cls(np.zeros(0, dtype), np.zeros(0, np.int64))

    def add(self, other: "Counts") -> None:
        self._parts += other._parts

    def distinct_count(self) -> int:
        _, counts = self._merge()
        return len(counts)

    def least_distinct_count(self) -> int:
        """Return a lower bound of the number of distinct values, which costs nothing."""
        return max(len(counts) for _, counts in self._parts)

    def is_known_to_exceed(self, limit: int) -> bool:
        """Whether more than `limit` values are distinct. It is False until enough parts have gathered for a merge."""
        return len(self._parts) >= _MAX_UNMERGED_PARTS and self.distinct_count() > limit

    def to_json(self) -> list[list[Any]]:
        """Return pairs of a value and its count, sorted by value. Text is sorted by its UTF-8 bytes."""
        values, counts = self._merge()
        if isinstance(values, np.ndarray):
            return list(map(list, zip(values.tolist(), counts.tolist(), strict=True)))
        pairs = sorted(zip(values.to_pylist(), counts.tolist(), strict=True))
        return [[text.decode(), count] for text, count in pairs]

    @classmethod
    def from_json(cls, feature: Feature, pairs: ValueCounts) -> "Counts":
        values = [value for value, _ in pairs]
        counts = np.array([count for _, count in pairs], np.int64)
        if feature.is_text:
            return cls(strings_from(map(str.encode, values)), counts)
        return cls(np.array(values, feature.dtype), counts)

    def _merge(self) -> tuple[Any, np.ndarray]:
        """Add the parts up into one, and return its values and counts."""
        if len(self._parts) > 1:
            part_values, part_counts = zip(*self._parts, strict=True)
            if isinstance(part_values[0], np.ndarray):
                distinct, indices = np.unique(np.concatenate(part_values), return_inverse=True)
            else:
                encoded = pa.concat_arrays(part_values).dictionary_encode()
                distinct = encoded.dictionary
                indices = to_numpy(encoded.indices, np.int32)
            totals = np.zeros(len(distinct), np.int64)
            np.add.at(totals, indices, np.concatenate(part_counts))
            self._parts = [(distinct, totals)]
        return self._parts[0]


def count_text(strings: pa.Array, limit: int) -> Counts | None:
    """Count strings, or return None if one is long or more than `limit` are distinct."""
    if not limit or _longest_string_bytes(strings) > _MAX_TEXT_BYTES:
        return None
    sample_size = _sample_size(len(strings), limit)
    if sample_size and len(strings[:sample_size].unique()) > limit:
        return None
    values, counts = strings.value_counts().flatten()
    if len(values) > limit:
        return None
    return Counts(values, to_numpy(counts, np.int64))


def _longest_string_bytes(strings: pa.Array) -> int:
    offsets = string_parts(strings)[1]
    return np.diff(offsets).max(initial=0)


def _sample_size(length: int, limit: int) -> int:
    """Return how many first values to look at for a sign of too many distinct ones, or 0 if that would not pay."""
    sample_size = 2 * limit
    return sample_size if length > 2 * sample_size else 0


def count_numbers(columns: np.ndarray, minima: np.ndarray, maxima: np.ndarray, limit: int) -> list[Counts | None]:
    """Count the values of each column `columns[i]`, which are finite and lie from `minima[i]` to `maxima[i]`.

    A column gets None if more than `limit` values are distinct, or if it has fractions, which cannot be classes.
    """
    all_counts: list[Counts | None] = [None] * len(columns)
    if not limit:
        return all_counts
    if not columns.size:
        return [Counts.empty(columns.dtype) for _ in columns]

    minima = minima.astype(np.float64)
    maxima = maxima.astype(np.float64)
    is_whole = _are_whole(columns, minima, maxima)
    # A histogram pays while it is no longer than the column.
    most_bins = min(max(columns.shape[1], _BINS_ALWAYS_ALLOWED), _STEP_VALUES)
    is_exact = np.maximum(-minima, maxima) < EXACT_IN_FLOAT64
    fits_histogram = is_whole & is_exact & (maxima < minima + most_bins)

    histograms = _count_in_bins(columns[fits_histogram], minima[fits_histogram], maxima[fits_histogram])
    for position in np.flatnonzero(is_whole).tolist():
        counts = next(histograms) if fits_histogram[position] else _count_by_sorting(columns[position], limit)
        if counts and counts.distinct_count() <= limit:
            all_counts[position] = counts
    return all_counts


def _are_whole(columns: np.ndarray, minima: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """Return whether each column has only whole numbers. One whose minimum or maximum has a fraction is not read."""
    is_whole = (minima % 1 == 0) & (maxima % 1 == 0)
    if columns.dtype.kind == "f":
        candidates = columns[is_whole]
        is_whole[is_whole] = (candidates == np.trunc(candidates)).all(axis=1)
    return is_whole


def _count_in_bins(columns: np.ndarray, minima: np.ndarray, maxima: np.ndarray) -> Iterator[Counts]:
    """Yield the counts of each column. The columns share one histogram, in which each has its own range of bins."""
    minima = minima.astype(np.int64)
    maxima = maxima.astype(np.int64)
    bin_offsets = offsets_of(maxima + 1 - minima)
    # A value's bin is the value plus the shift of its column.
    shifts = bin_offsets[:-1] - minima

    histogram = np.zeros(bin_offsets[-1], np.int64)
    step_rows = max(1, _STEP_VALUES // len(columns))
    for start in range(0, columns.shape[1], step_rows):
        bins = np.add(columns[:, start : start + step_rows], shifts[:, None], dtype=np.int64, casting="unsafe")
        histogram += np.bincount(bins.ravel(), minlength=len(histogram))

    filled_bins = np.flatnonzero(histogram)
    column_offsets = np.searchsorted(filled_bins, bin_offsets)
    values = (filled_bins - np.repeat(shifts, np.diff(column_offsets))).astype(columns.dtype)
    counts = histogram[filled_bins]
    del histogram
    for start, stop in pairwise(column_offsets.tolist()):
        yield Counts(values[start:stop], counts[start:stop])


def _count_by_sorting(values: np.ndarray, limit: int) -> Counts | None:
    """Count any numbers, or return None if the first ones show already that more than `limit` are distinct."""
    sample_size = _sample_size(len(values), limit)
    if sample_size:
        distinct_in_sample = 1 + np.count_nonzero(np.diff(np.sort(values[:sample_size])))
        if distinct_in_sample > limit:
            return None
    return Counts(*np.unique(values, return_counts=True))
