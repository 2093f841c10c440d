"""The count, range, mean and spread of the finite values in each channel of an array, and how these merge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._format.schema import Feature

#: The keys that hold the moments in a feature's stored statistics.
MOMENT_KEYS = ("count", "min", "max", "mean", "std")

_WIDENED_DTYPES = {"bool": "uint8", "float16": "float32"}


@dataclass(frozen=True)
class Moments:
    """A summary of the finite values of an array. Each field has an element for each channel.

    A channel without values has the `empty_range` of its dtype, and 0 for its mean and deviation.
    """

    count: np.ndarray
    min: np.ndarray
    max: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def empty(cls, dtype: np.dtype) -> "Moments":
        """Return the moments of one channel that has no values."""
        empty_min, empty_max = empty_range(dtype)
        return cls(
            count=np.zeros(1, np.int64),
            min=np.full(1, empty_min, dtype),
            max=np.full(1, empty_max, dtype),
            mean=np.zeros(1),
            std=np.zeros(1),
        )

    @property
    def channels(self) -> int:
        return len(self.count)

    def to_json(self, feature_channels: int | None) -> dict[str, Any]:
        """Return each moment as a list if there is a value for each of the feature's channels, and else as one number.

        None stands where a channel has no values, or where float64 overflowed.
        """
        has_values = self.count > 0

        def known_numbers(values: np.ndarray) -> list[Any]:
            is_known = has_values & np.isfinite(values)
            return np.where(is_known, values.astype(object), np.array(None)).tolist()

        document = {
            "count": self.count.tolist(),
            "min": known_numbers(self.min),
            "max": known_numbers(self.max),
            "mean": known_numbers(self.mean),
            "std": known_numbers(self.std),
        }
        if self.channels == feature_channels:
            return document
        return {key: numbers[0] for key, numbers in document.items()}

    @classmethod
    def from_json(cls, document: dict[str, Any], dtype: np.dtype) -> "Moments":
        """Read the moments in a feature's stored statistics. `dtype` is that of `min` and `max`."""
        count = _read_array(document["count"], np.int64, unknown=0)
        mean = _read_array(document["mean"], np.float64, unknown=np.nan)
        std = _read_array(document["std"], np.float64, unknown=np.nan)
        has_values = count > 0
        empty_min, empty_max = empty_range(dtype)
        return cls(
            count=count,
            min=_read_array(document["min"], dtype, unknown=empty_min),
            max=_read_array(document["max"], dtype, unknown=empty_max),
            mean=np.where(has_values, mean, 0),
            std=np.where(has_values, std, 0),
        )


def _read_array(stored: Any, dtype: Any, unknown: float) -> np.ndarray:
    """Return one stored number, or a list of them, as an array with `unknown` in place of None."""
    numbers = stored if isinstance(stored, list) else [stored]
    return np.array([unknown if number is None else number for number in numbers], dtype)


def measured_dtype(feature: Feature) -> np.dtype:
    """Return the dtype in which a feature's numbers are measured."""
    return np.dtype(_WIDENED_DTYPES.get(feature.dtype, feature.dtype))


def empty_range(dtype: np.dtype) -> tuple[float, float]:
    """Return the minimum and the maximum of no values, which any value replaces."""
    if dtype.kind == "f":
        return np.inf, -np.inf
    limits = np.iinfo(dtype)
    return limits.max, limits.min


@np.errstate(all="ignore")
def merge_moments(many: Sequence[Moments], width: int) -> Moments:
    """Merge moments into `width` channels. With all their channels laid end to end, channel i goes to i % width.

    So moments that each have `width` channels are merged channel by channel, and a `width` of 1 pools all channels.
    """

    def as_table(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays).reshape(-1, width)

    counts = as_table([moments.count for moments in many])
    means = as_table([moments.mean for moments in many])
    stds = as_table([moments.std for moments in many])
    minimum = as_table([moments.min for moments in many]).min(axis=0)
    maximum = as_table([moments.max for moments in many]).max(axis=0)

    count = counts.sum(axis=0)
    weights = counts / np.maximum(count, 1)
    # The minimum is subtracted first, so that values far from zero lose no digits, and equal values keep a std of 0.
    origin = np.where(count > 0, minimum, 0).astype(np.float64)
    offsets = np.where(counts > 0, means - origin, 0)
    mean_offset = (weights * offsets).sum(axis=0)
    variance = (weights * (stds**2 + (offsets - mean_offset) ** 2)).sum(axis=0)
    return Moments(count, minimum, maximum, origin + mean_offset, np.sqrt(variance))


def merge_pairs(pairs: Sequence[tuple[Moments, Moments]]) -> Iterator[Moments]:
    """Merge the two moments of each pair, all for the price of one merge. They must have one dtype."""
    firsts, seconds = zip(*pairs, strict=True)
    widths = [moments.channels for moments in firsts]
    merged = merge_moments([*firsts, *seconds], sum(widths))
    return split_channels(merged, widths)


def split_channels(moments: Moments, widths: Iterable[int]) -> Iterator[Moments]:
    """Yield the moments of consecutive ranges of channels, of these widths."""
    for start, stop in pairwise(accumulate(widths, initial=0)):
        part = slice(start, stop)
        yield Moments(moments.count[part], moments.min[part], moments.max[part], moments.mean[part], moments.std[part])
