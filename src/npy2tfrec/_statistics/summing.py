"""Measuring the moments of an array, by the quickest sums that leave enough digits.

The variance is the mean square less the square of the mean. Where the two are nearly equal, that subtraction loses
digits. So each way to add up has a least ratio of variance to mean square, below which a slower way is used.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .byte_moments import measure_bytes
from .moments import Moments, empty_range, merge_moments

# NumPy reduces fastest along long rows, so short ones are laid side by side, up to this many values.
_WIDE_ROW_VALUES = 2048
# Rows are joined only so far that this many wide rows remain.
_FEWEST_WIDE_ROWS = 16
#: A tile is the rows that are widened to float64 at a time.
_TILE_VALUES = 1 << 18

# A plain sum of squares leaves the variance about nine digits at this ratio to the mean square, and fewer below it.
_LEAST_VARIANCE_RATIO = 1e-6
# Short sums in float32 are three times as fast. At this ratio they leave six digits, which is all that float32 has.
_FLOAT32_TERMS = 16
_LEAST_VARIANCE_RATIO_IN_FLOAT32 = 0.05
# A smaller variance may come from squares that underflowed.
_LEAST_VARIANCE = 1e-30

#: The sum of each column's values, and the sum of their squares.
_Sums = tuple[np.ndarray, np.ndarray]


class _SumMethod(NamedTuple):
    """A way to add up columns, and the least ratio of variance to mean square at which it is precise enough."""

    add_up: Callable[[np.ndarray], _Sums]
    least_variance_ratio: float


@np.errstate(all="ignore")
def measure_moments(values: np.ndarray) -> Moments:
    """Return the moments of an array that has one row or more, and a column for each channel."""
    if values.itemsize == 1:
        return measure_bytes(values)
    channels = values.shape[1]
    parts: list[Moments] = []
    for table in _with_wide_rows(values):
        moments = _measure_by_sums(table)
        if moments is None:
            parts.extend(_measure_by_deviations(tile) for tile in _tiles(table))
        else:
            parts.append(moments)
    if len(parts) == 1 and parts[0].channels == channels:
        return parts[0]
    return merge_moments(parts, channels)  # This also folds the columns of wide rows back into their channels.


def measure_groups(values: np.ndarray, groups: np.ndarray, group_count: int) -> Moments:
    """Return moments with a channel for each group. `groups` has the group of each item on the first axis."""
    group_ends = np.cumsum(np.bincount(groups, minlength=group_count))
    sorted_values = values[np.argsort(groups, kind="stable")]
    empty = Moments.empty(values.dtype)
    parts = []
    for group_values in np.split(sorted_values, group_ends[:-1]):
        if group_values.size:
            parts.append(measure_moments(group_values.reshape(-1, 1)))
        else:
            parts.append(empty)
    return merge_moments(parts, group_count)


def _with_wide_rows(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the values with several rows laid side by side, and then any rows that are left over."""
    rows, channels = values.shape
    side_by_side = 1
    if channels != 1:
        side_by_side = max(1, min(_WIDE_ROW_VALUES // channels, rows // _FEWEST_WIDE_ROWS))
    joined_rows = rows - rows % side_by_side
    yield values[:joined_rows].reshape(-1, side_by_side * channels)
    if joined_rows < rows:
        yield values[joined_rows:]


def _tiles(table: np.ndarray) -> Iterator[np.ndarray]:
    tile_rows = max(1, _TILE_VALUES // table.shape[1])
    for start in range(0, len(table), tile_rows):
        yield table[start : start + tile_rows]


def _measure_by_sums(table: np.ndarray) -> Moments | None:
    """Return each column's moments from plain sums, or None if a value is not finite or too many digits are lost."""
    rows, columns = table.shape
    minimum = table.min(axis=0)
    maximum = table.max(axis=0)
    if not np.isfinite(maximum - minimum.astype(np.float64)).all():
        return None
    is_constant = minimum == maximum
    for method in _sum_methods(table):
        total, squares = method.add_up(table)
        mean = total / rows
        mean_square = squares / rows
        variance = mean_square - mean * mean
        is_precise = variance > method.least_variance_ratio * mean_square + _LEAST_VARIANCE
        if (is_constant | is_precise).all():
            variance[is_constant] = 0
            mean[is_constant] = minimum[is_constant]
            return Moments(np.full(columns, rows, np.int64), minimum, maximum, mean, np.sqrt(variance))
    return None


def _sum_methods(table: np.ndarray) -> list[_SumMethod]:
    """Return the ways to add up a table that are worth trying, the quickest first."""
    in_float64 = _SumMethod(_sums_in_float64, _LEAST_VARIANCE_RATIO)
    if table.size >= _TILE_VALUES and table.dtype == np.float32:
        return [_SumMethod(_sums_in_float32, _LEAST_VARIANCE_RATIO_IN_FLOAT32), in_float64]
    return [in_float64]


def _sums_in_float32(table: np.ndarray) -> _Sums:
    """Add up short runs of rows in float32, and then their results in float64."""
    rows_in_runs = len(table) - len(table) % _FLOAT32_TERMS
    total, squares = _sums_in_float64(table[rows_in_runs:])
    runs = table[:rows_in_runs].reshape(-1, _FLOAT32_TERMS, table.shape[1])
    # Each sum is one call, since every return to Python waits for the GIL.
    total += np.einsum("aij->aj", runs).sum(axis=0, dtype=np.float64)
    squares += np.einsum("aij,aij->aj", runs, runs).sum(axis=0, dtype=np.float64)
    return total, squares


def _sums_in_float64(table: np.ndarray) -> _Sums:
    total, squares = np.zeros((2, table.shape[1]))
    for tile in _tiles(table):
        widened = tile.astype(np.float64, copy=False)
        total += np.einsum("ij->j", widened)
        squares += np.einsum("ij,ij->j", widened, widened)
    return total, squares


def _measure_by_deviations(tile: np.ndarray) -> Moments:
    """Return the moments of each column's finite values from their distances to the mean, which is slow but precise."""
    is_finite = np.isfinite(tile)
    count = is_finite.sum(axis=0, dtype=np.int64)
    divisor = np.maximum(count, 1)
    empty_min, empty_max = empty_range(tile.dtype)
    minimum = np.where(is_finite, tile, empty_min).min(axis=0)
    maximum = np.where(is_finite, tile, empty_max).max(axis=0)

    # The minimum is subtracted first, so that values far from zero lose no digits.
    origin = np.where(count > 0, minimum, 0).astype(np.float64)
    deviations = np.where(is_finite, tile - origin, 0)
    mean_offset = deviations.sum(axis=0) / divisor
    deviations -= mean_offset
    deviations *= is_finite
    variance = np.einsum("ij,ij->j", deviations, deviations) / divisor
    return Moments(count, minimum, maximum, origin + mean_offset, np.sqrt(variance))
