"""The number that stands for a group. It is hashed to choose the group's split, so it must never change.

A group's *key* is its value in the column that `group=` names. A later file may hold the same key in another type, such
as "7" for 7, so the number follows the type that the key had when the dataset was first split.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..._codec.framing import crc32c
from ..._columns.column import Column
from ..._errors import SourceError
from ..._format.schema import Feature
from ..._wording import option, quoted

# An integer of up to 18 digits always fits an int64.
_SHORT_INTEGER = re.compile(rb"-?\d{1,18}")
_BOOLS = {b"false": 0, b"true": 1}


def group_numbers(key: Column, key_type: Feature, first_type: Feature | None) -> np.ndarray:
    """Return the number of each row's group.

    Args:
        key: Each row's group.
        key_type: The type that the key has in these rows.
        first_type: The type that it had when the dataset was first split, or None if the dataset does not record that.
    """
    if first_type is None:  # The dataset is from the first release, whose numbers these are.
        if key.is_text:
            return _for_each_value(key, _of_text)
        return _of_numbers(key.values, rounds_to_float32=True)

    numbers = _numbers_as_first_type(key, key_type, first_type)
    if numbers is not None:
        return numbers
    if key.missing == len(key):  # A column without values has no type to disagree with.
        return np.zeros(len(key), np.int64)
    raise SourceError(
        f"{option('group')}: {quoted(first_type.name)} is {key_type.type_name} here and was {first_type.type_name} "
        "when the dataset was split, so its groups cannot be matched.",
        f"Give it as {first_type.type_name}, or name one split with {option('split')}.",
    )


def _numbers_as_first_type(key: Column, key_type: Feature, first_type: Feature) -> np.ndarray | None:
    """Return the numbers that the groups would have in their first type, or None if that cannot be told."""
    if first_type.time:
        are_comparable = key_type.time and _clock(key_type) == _clock(first_type)
        return _of_times(key.values, key_type, first_type) if are_comparable else None
    if key_type.is_text:
        return _for_each_value(key, _of_text if first_type.is_text else _of_written_number)
    if key_type.time:
        return None
    if not first_type.is_text:
        return _of_numbers(key.values)
    # An integer has only one spelling as text, while a float may have been written as 1 or as 1.0.
    if key.values.dtype.kind in "iu":
        return _for_each_value(key, lambda integer: _of_text(b"%d" % integer))
    return None


def _for_each_value(key: Column, number_of: Callable[[Any], int]) -> np.ndarray:
    """Return each row's number, from a function that is called once for each distinct value."""
    values, positions = key.factorize()
    return np.array(list(map(number_of, values)), np.int64)[positions]


def _of_numbers(values: np.ndarray, *, rounds_to_float32: bool = False) -> np.ndarray:
    """Return numbers that do not depend on the dtype: 7 and 7.0 are alike, as are 0.1 in float32 and in float64.

    A whole number stands for itself, and a fraction's number is its bits as a float32. A fraction that a float32 cannot
    stand for has its bits as a float64, unless `rounds_to_float32` is set.
    """
    if values.dtype.kind != "f":
        return values
    distinct, positions = np.unique(values, return_inverse=True)
    with np.errstate(all="ignore"):
        as_integers = distinct.astype(np.int64)
        as_float32 = distinct.astype(np.float32)
        numbers = np.where(as_integers == distinct, as_integers, as_float32.view(np.int32))
    if distinct.dtype == np.float64 and not rounds_to_float32:
        inexact = np.flatnonzero((as_integers != distinct) & (as_float32 != distinct) & ~np.isnan(distinct))
        # A float32 stands for the shortest decimal that gives it, such as 0.1.
        as_decimals = as_float32[inexact].astype(str).astype(np.float64)
        too_precise = inexact[as_decimals != distinct[inexact]]
        numbers[too_precise] = distinct[too_precise].view(np.int64)
    return numbers[positions]


def _clock(feature: Feature) -> tuple[str | None, bool]:
    """Return what two types of time must agree in to be comparable: their kind, and whether they have a time zone."""
    kind = "datetime" if feature.time == "date" else feature.time
    return kind, feature.zone is not None


def _of_times(counts: np.ndarray, key_type: Feature, first_type: Feature) -> np.ndarray:
    """Return times as counts of `first_type`'s unit. A time too fine for that unit is a new group, in nanoseconds."""
    if key_type.unit == first_type.unit:
        return counts
    numpy_type = "datetime64" if key_type.time in ("date", "datetime") else "timedelta64"
    times = counts.view(f"{numpy_type}[{key_type.unit}]")
    in_first_unit = times.astype(f"{numpy_type}[{first_type.unit}]")
    is_exact = in_first_unit.astype(times.dtype) == times
    in_nanoseconds = times.astype(f"{numpy_type}[ns]")
    return np.where(is_exact, in_first_unit.view(np.int64), in_nanoseconds.view(np.int64))


def _of_text(text: bytes) -> int:
    """Return the number for a key whose first type was text: the integer that it spells, or else its checksum."""
    return int(text) if _SHORT_INTEGER.fullmatch(text) else crc32c(text)


def _of_written_number(text: bytes) -> int:
    """Return the number for a key that is text here, and was first a number or a bool."""
    with suppress(ValueError):
        return _wrapped_to_int64(int(text))
    with suppress(ValueError):
        return int(_of_numbers(np.array([float(text)]))[0])
    return _BOOLS.get(text.strip().lower(), crc32c(text))


def _wrapped_to_int64(integer: int) -> int:
    """Return the int64 that has the same low 64 bits, so that a uint64 hashes as it did when it was a number."""
    return (integer + 2**63) % 2**64 - 2**63
