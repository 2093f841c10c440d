"""How often each value of a feature occurs, for as long as the values are few."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from .._columns.buffers import offsets_of, string_parts, strings_from, to_numpy
from .._format.schema import Feature

_MAX_TEXT_BYTES = 1000
# Chunks are added up only now and then, since that costs far more than keeping them.
_UNMERGED_PARTS = 16
_STEP_VALUES = 1 << 18
_FEWEST_BINS = 256


class Counts:
    """Distinct values, as a NumPy or an Arrow binary array, and the count of each."""

    def __init__(self, values: Any, counts: np.ndarray) -> None:
        self._parts = [(values, counts)]

    @classmethod
    def from_json(cls, feature: Feature, pairs: list[list[Any]]) -> "Counts":
        values = [value for value, _ in pairs]
        distinct = strings_from(map(str.encode, values)) if feature.is_text else np.array(values, feature.dtype)
        return cls(distinct, np.array([count for _, count in pairs], np.int64))

    def add(self, other: "Counts", limit: int) -> "Counts | None":
        self._parts += other._parts
        return self if len(self._parts) < _UNMERGED_PARTS or len(self._merged()[1]) <= limit else None

    def distinct(self, exactly: bool) -> int:
        """How many values there are, or else a lower bound that costs nothing."""
        return len(self._merged()[1]) if exactly else max(len(counts) for _, counts in self._parts)

    @property
    def values(self) -> Any:
        return self._merged()[0]

    def _merged(self) -> tuple[Any, np.ndarray]:
        if len(self._parts) > 1:
            values, counts = zip(*self._parts, strict=True)
            if isinstance(values[0], np.ndarray):
                distinct, places = np.unique(np.concatenate(values), return_inverse=True)
            else:
                encoded = pa.concat_arrays(values).dictionary_encode()
                distinct, places = encoded.dictionary, to_numpy(encoded.indices, np.int32)
            totals = np.zeros(len(distinct), np.int64)
            np.add.at(totals, places, np.concatenate(counts))
            self._parts = [(distinct, totals)]
        return self._parts[0]

    def to_json(self, limit: int) -> list[list[Any]] | None:
        """Pairs of value and count, sorted: text by its UTF-8 bytes."""
        values, counts = self._merged()
        if len(counts) > limit:
            return None
        if isinstance(values, np.ndarray):
            return list(map(list, zip(values.tolist(), counts.tolist(), strict=True)))
        return [[text.decode(), count] for text, count in sorted(zip(values.to_pylist(), counts.tolist(), strict=True))]


def count_text(strings: pa.Array, limit: int) -> Counts | None:
    if not limit or np.diff(string_parts(strings)[1]).max(initial=0) > _MAX_TEXT_BYTES:
        return None
    if len(strings) > 4 * limit and len(strings[: 2 * limit].unique()) > limit:
        return None
    values, counts = strings.value_counts().flatten()
    return Counts(values, to_numpy(counts, np.int64)) if len(values) <= limit else None


def count_numbers(lines: np.ndarray, low: np.ndarray, high: np.ndarray, limit: int) -> list[Counts | None]:
    """Of each line of finite values, given its range. Floats count only while whole, when they may be classes."""
    if not limit or not lines.size:
        return [Counts(line, np.zeros(0, np.int64)) if limit else None for line in lines]
    low, high = low.astype(np.float64), high.astype(np.float64)
    whole = (low % 1 == 0) & (high % 1 == 0)
    if lines.dtype.kind == "f":
        whole[whole] = (lines[whole] == np.trunc(lines[whole])).all(axis=1)
    # A histogram pays while it is no longer than the line.
    bins = min(max(lines.shape[1], _FEWEST_BINS), _STEP_VALUES)
    narrow = whole & (np.maximum(-low, high) < 2**53) & (high < low + bins)
    binned = _count_in_bins(lines[narrow], low[narrow].astype(np.int64), high[narrow].astype(np.int64))
    found: list[Counts | None] = [None] * len(lines)
    for number in np.flatnonzero(whole).tolist():
        pairs = next(binned) if narrow[number] else _count_by_sorting(lines[number], limit)
        if pairs and len(pairs[0]) <= limit:
            found[number] = Counts(*pairs)
    return found


def _count_in_bins(lines: np.ndarray, low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The lines share one histogram, in which each has its own stretch of bins."""
    starts = offsets_of(high + 1 - low)
    shifts, counts = starts[:-1] - low, np.zeros(starts[-1], np.int64)
    step = max(1, _STEP_VALUES // len(lines))
    for first in range(0, lines.shape[1], step):
        bins = np.add(lines[:, first : first + step], shifts[:, None], dtype=np.int64, casting="unsafe")
        counts += np.bincount(bins.ravel(), minlength=len(counts))
    filled = np.flatnonzero(counts)
    edges = np.searchsorted(filled, starts)
    values, counts = (filled - np.repeat(shifts, np.diff(edges))).astype(lines.dtype), counts[filled]
    for start, stop in pairwise(edges.tolist()):
        yield values[start:stop], counts[start:stop]


def _count_by_sorting(values: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray] | None:
    """None if the first values show already that there are too many."""
    if len(values) > 4 * limit and np.count_nonzero(np.diff(np.sort(values[: 2 * limit]))) >= limit:
        return None
    return np.unique(values, return_counts=True)
