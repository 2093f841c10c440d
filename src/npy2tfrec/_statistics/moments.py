"""Count, range, mean and spread of the finite values in each channel of an array."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

# NumPy reduces fastest along long lines, so short rows are laid side by side up to this many values.
_LINE_VALUES = 2048
_TILE_VALUES = 1 << 18
# So many 8-bit numbers add up exactly in int16, and their squares in float32.
_EXACT_BYTE_TERMS = 128
# A plain sum of squares leaves the variance about nine digits at this ratio, and fewer below it.
_LEAST_VARIANCE_TO_SQUARE = 1e-6
# Short sums in float32 are three times as fast. At this ratio they leave six digits, which is all that float32 has.
_FLOAT32_TERMS = 16
_LEAST_VARIANCE_IN_FLOAT32 = 0.05
_UNDERFLOW = 1e-30


@dataclass(frozen=True)
class Moments:
    count: np.ndarray
    min: np.ndarray
    max: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def from_json(cls, document: dict[str, Any], dtype: np.dtype) -> "Moments":
        """From a feature's statistics in a manifest. `dtype` is that of `min` and `max`."""

        def array(key: str, kind: Any, unknown: Any) -> np.ndarray:
            values = document[key] if isinstance(document[key], list) else [document[key]]
            return np.array([unknown if value is None else value for value in values], kind)

        count, (no_min, no_max) = array("count", np.int64, 0), extremes(dtype)
        mean, std = (np.where(count > 0, array(key, np.float64, np.nan), 0) for key in ("mean", "std"))
        return cls(count, array("min", dtype, no_min), array("max", dtype, no_max), mean, std)


def extremes(dtype: np.dtype) -> tuple[float, float]:
    """What `min` and `max` hold where nothing was counted."""
    return (np.inf, -np.inf) if dtype.kind == "f" else (np.iinfo(dtype).max, np.iinfo(dtype).min)


@np.errstate(all="ignore")
def merge_moments(many: Sequence[Moments], width: int) -> Moments:
    """End to end, the positions of `many` go round `width` of them any number of times."""
    count, low, high, mean, std = (
        np.concatenate(arrays).reshape(-1, width) for arrays in zip(*(vars(m).values() for m in many), strict=True)
    )
    total, low, high = count.sum(axis=0), low.min(axis=0), high.max(axis=0)
    weights = count / np.maximum(total, 1)
    # Measured from a value of the data, a large offset costs no digits, and a constant stays one.
    origin = np.where(total > 0, low, 0).astype(np.float64)
    offsets = np.where(count > 0, mean - origin, 0)
    shift = (weights * offsets).sum(axis=0)
    spread = np.sqrt((weights * (std**2 + (offsets - shift) ** 2)).sum(axis=0))
    return Moments(total, low, high, origin + shift, spread)


def apart(moments: Moments, widths: Iterable[int]) -> Iterator[Moments]:
    """The moments of consecutive stretches of positions."""
    for start, stop in pairwise(accumulate(widths, initial=0)):
        yield Moments(*[array[start:stop] for array in vars(moments).values()])


def merge_each(ours: Sequence[Moments], theirs: Sequence[Moments]) -> Iterator[Moments]:
    """Pair by pair, for the price of one merge. All have one dtype."""
    widths = [len(moments.count) for moments in ours]
    return apart(merge_moments([*ours, *theirs], sum(widths)), widths)


def _lines(values: np.ndarray) -> Iterator[np.ndarray]:
    rows, width = values.shape
    side_by_side = 1 if width == 1 else max(1, min(_LINE_VALUES // width, rows // 16))
    whole = rows - rows % side_by_side
    yield values[:whole].reshape(-1, side_by_side * width)
    if whole < rows:
        yield values[whole:]


def _tiles(lines: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _TILE_VALUES // lines.shape[1])
    return (lines[start : start + step] for start in range(0, len(lines), step))


def _short_sums(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums of values and of their squares: a few at a time in a narrow type, and then in float64."""
    is_bytes = lines.itemsize == 1
    terms = _EXACT_BYTE_TERMS if is_bytes else _FLOAT32_TERMS
    whole = len(lines) - len(lines) % terms
    total, squares = _wide_sums(lines[whole:])
    runs = lines[:whole].reshape(-1, terms, lines.shape[1])
    # Each sum is one call, since every return to Python waits for the GIL.
    total += np.einsum("aij->aj", runs, dtype=np.int16 if is_bytes else np.float32).sum(axis=0, dtype=np.float64)
    squares += np.einsum("aij,aij->aj", runs, runs, dtype=np.float32).sum(axis=0, dtype=np.float64)
    return total, squares


def _wide_sums(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total, squares = np.zeros((2, lines.shape[1]))
    for tile in _tiles(lines):
        wide = tile.astype(np.float64, copy=False)
        total += np.einsum("ij->j", wide)
        squares += np.einsum("ij,ij->j", wide, wide)
    return total, squares


def _quick(lines: np.ndarray) -> Moments | None:
    """From plain sums, unless a value is not finite or the sums cancel."""
    low, high = lines.min(axis=0), lines.max(axis=0)
    if not np.isfinite(high - low.astype(np.float64)).all():
        return None
    constant, ways = low == high, [(_wide_sums, _LEAST_VARIANCE_TO_SQUARE)]
    if lines.size >= _TILE_VALUES and (lines.itemsize == 1 or lines.dtype == np.float32):
        ways.insert(0, (_short_sums, _LEAST_VARIANCE_TO_SQUARE if lines.itemsize == 1 else _LEAST_VARIANCE_IN_FLOAT32))
    for sums, least in ways:
        mean, mean_square = (total / len(lines) for total in sums(lines))
        variance = mean_square - mean * mean
        if (constant | (variance > least * mean_square + _UNDERFLOW)).all():
            variance[constant], mean[constant] = 0, low[constant]
            return Moments(np.full(len(mean), len(lines), np.int64), low, high, mean, np.sqrt(variance))
    return None


def _careful(tile: np.ndarray) -> Moments:
    finite = np.isfinite(tile)
    count, (no_min, no_max) = finite.sum(axis=0, dtype=np.int64), extremes(tile.dtype)
    low, high = np.where(finite, tile, no_min).min(axis=0), np.where(finite, tile, no_max).max(axis=0)
    origin = np.where(count > 0, low, 0).astype(np.float64)
    centred = np.where(finite, tile - origin, 0)
    shift = centred.sum(axis=0) / np.maximum(count, 1)
    centred -= shift
    centred *= finite
    return Moments(
        count, low, high, origin + shift, np.sqrt(np.einsum("ij,ij->j", centred, centred) / np.maximum(count, 1))
    )


@np.errstate(all="ignore")
def measure(values: np.ndarray) -> Moments:
    """`values` has one row or more, and a column for each position."""
    found: list[Moments] = []
    for lines in _lines(values):
        quick = _quick(lines)
        found += [quick] if quick else map(_careful, _tiles(lines))
    is_whole = len(found) == 1 and len(found[0].count) == values.shape[1]
    return found[0] if is_whole else merge_moments(found, values.shape[1])


def measure_groups(values: np.ndarray, groups: np.ndarray, count: int) -> Moments:
    """Return a position for each of `count` groups. `groups` says which each item on the first axis is in."""
    no_min, no_max = extremes(values.dtype)
    nothing = Moments(
        np.zeros(1, np.int64), np.full(1, no_min, values.dtype), np.full(1, no_max, values.dtype), *np.zeros((2, 1))
    )
    ends = np.cumsum(np.bincount(groups, minlength=count))
    by_group = np.split(values[np.argsort(groups, kind="stable")], ends[:-1])
    return merge_moments([measure(own.reshape(-1, 1)) if own.size else nothing for own in by_group], count)
