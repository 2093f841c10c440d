"""The number that stands for a group. It is hashed to choose the group's split, so it must never change.

A later file may hold the same key in another type, so the number follows the type that the key first had.
"""

import re
from contextlib import suppress

import numpy as np

from ..._codec.framing import crc32c
from ..._columns.column import Column
from ..._errors import SourceError, option, quoted
from ..._format.schema import Feature

_SHORT_INTEGER = re.compile(rb"-?\d{1,18}")
_BOOLS = {b"false": 0, b"true": 1}


def group_numbers(key: Column, own: Feature, first: Feature | None) -> np.ndarray:
    """`own` is the key's type now. `first` is None if the dataset does not record the type that it had."""
    if first is None:
        return _of_text(key, False) if key.is_text else _of_numbers(key.values, coarse=True)
    if own.time and first.time and _clock(own) == _clock(first):
        return _of_times(key.values, own, first)
    if own.is_text and not first.time:
        return _of_text(key, as_numbers=not first.is_text)
    if not (own.time or first.time or first.is_text):
        return _of_numbers(key.values)
    if first.is_text and not own.time and key.values.dtype.kind in "iu":  # A float may have been written as 1 or 1.0.
        values, positions = key.factorize()
        return np.array([_of_one_text(b"%d" % value) for value in values], np.int64)[positions]
    if key.missing == len(key):
        return np.zeros(len(key), np.int64)
    raise SourceError(
        f"{option('group')}: {quoted(first.name)} is {own.type_name} here and was {first.type_name} when the dataset "
        "was split, so its groups cannot be matched.",
        f"Give it as {first.type_name}, or name one split with {option('split')}.",
    )


def _clock(feature: Feature) -> tuple[str | None, bool]:
    """Times that agree in this can be compared."""
    return "datetime" if feature.time == "date" else feature.time, feature.zone is None


def _of_numbers(values: np.ndarray, coarse: bool = False) -> np.ndarray:
    """7 and 7.0 are alike, and so are 0.1 in float32 and in float64. `coarse` rounds every fraction to float32."""
    if values.dtype.kind != "f":
        return values
    distinct, positions = np.unique(values, return_inverse=True)
    with np.errstate(all="ignore"):
        whole, narrow = distinct.astype(np.int64), distinct.astype(np.float32)
        numbers = np.where(whole == distinct, whole, narrow.view(np.int32))
    if not coarse and distinct.dtype == np.float64:
        lossy = np.flatnonzero((whole != distinct) & (narrow != distinct) & ~np.isnan(distinct))
        lossy = lossy[narrow[lossy].astype(str).astype(np.float64) != distinct[lossy]]
        numbers[lossy] = distinct[lossy].view(np.int64)
    return numbers[positions]


def _of_times(counts: np.ndarray, own: Feature, first: Feature) -> np.ndarray:
    """In the first unit. A time that is too fine for it is a new group, and counts nanoseconds."""
    if own.unit == first.unit:
        return counts
    kind = "M" if _clock(own)[0] == "datetime" else "m"
    times = counts.view(f"{kind}8[{own.unit}]")
    rounded = times.astype(f"{kind}8[{first.unit}]")
    is_exact = rounded.astype(times.dtype) == times
    return np.where(is_exact, rounded.view(np.int64), times.astype(f"{kind}8[ns]").view(np.int64))


def _of_text(key: Column, as_numbers: bool) -> np.ndarray:
    values, positions = key.factorize()
    return np.array(list(map(_of_written_number if as_numbers else _of_one_text, values)), np.int64)[positions]


def _of_one_text(text: bytes) -> int:
    return int(text) if _SHORT_INTEGER.fullmatch(text) else crc32c(text)


def _of_written_number(text: bytes) -> int:
    with suppress(ValueError):
        return (int(text) + 2**63) % 2**64 - 2**63
    with suppress(ValueError):
        return int(_of_numbers(np.array([float(text)]))[0])
    return _BOOLS.get(text.strip().lower(), crc32c(text))
