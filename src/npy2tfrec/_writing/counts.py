"""How often each value of a feature occurs, for as long as the values are few."""

from typing import Any

import numpy as np
import pyarrow as pa

from .._format.schema import Feature
from .._records.buffers import string_parts, strings_from, to_numpy

_MAX_TEXT_BYTES = 1000
# Parts are added up only now and then, since that costs far more than keeping them.
_UNMERGED_PARTS = 16
_STEP_VALUES = 1 << 18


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
    if np.diff(string_parts(strings)[1]).max(initial=0) > _MAX_TEXT_BYTES:
        return None
    if len(strings) > 4 * limit and len(strings[: 2 * limit].unique()) > limit:
        return None
    values, counts = strings.value_counts().flatten()
    return Counts(values, to_numpy(counts, np.int64)) if len(values) <= limit else None


def count_numbers(values: np.ndarray, low: float, high: float, limit: int) -> Counts | None:
    """Of finite values from `low` to `high`. Floats count only while whole, as only then can they be classes."""
    if not values.size:
        return Counts(values, np.zeros(0, np.int64))
    if values.dtype.kind == "f" and (low % 1 or high % 1 or (values != np.trunc(values)).any()):
        return None
    if high - low <= max(limit, 4096) and max(-low, high) < 2**53:
        counts = np.zeros(int(high - low) + 1, np.int64)
        for start in range(0, len(values), _STEP_VALUES):
            counts += np.bincount(
                values[start : start + _STEP_VALUES].astype(np.int64) - int(low), minlength=len(counts)
            )
        distinct, counts = (np.flatnonzero(counts) + int(low)).astype(values.dtype), counts[counts > 0]
    elif len(values) > 4 * limit and np.count_nonzero(np.diff(np.sort(values[: 2 * limit]))) >= limit:
        return None
    else:
        distinct, counts = np.unique(values, return_counts=True)
    return Counts(distinct, counts) if len(distinct) <= limit else None
