"""Finds which keys some Examples have, and what each of them holds."""

import ctypes
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _native as native
from .._format.schema import MAX_COLUMNS
from .._integers import int64s
from .._native import address
from .framing import Records
from .parsing import BadRecord

#: A field of `KeySummary` that is a first row or a minimum has this value until a record sets it.
NEVER = np.iinfo(np.int64).max
_FIRST_ROWS = ("first_bytes", "first_float", "first_int64")
_MINIMUMS = (*_FIRST_ROWS, "fewest_values", "fewest_steps", "shortest_bytes")
# The library allocates nothing, so a survey starts again with more room if it meets too many keys.
_KEY_CAPACITIES = (256, 4096, MAX_COLUMNS)


class KeySummary(NamedTuple):
    """What one key holds in some records. The fields are those of `Facts` in survey.c, in the same order."""

    #: The number of rows that have a value.
    rows: int
    #: The number of the first row that has each kind of list, or NEVER.
    #: These lie at positions 1 to 3, so `summary[BYTES_LIST]` is `first_bytes`, and so on.
    first_bytes: int
    first_float: int
    first_int64: int
    #: The kind of an empty list. It matters only if the key has no values in any row.
    empty_kind: int
    #: The range of the number of values in a list.
    fewest_values: int
    most_values: int
    #: The range of the number of steps in a feature list.
    fewest_steps: int
    most_steps: int
    #: The range of the size of a string.
    shortest_bytes: int
    longest_bytes: int
    #: Whether any string is not UTF-8.
    is_binary: int

    def merge(self, other: "KeySummary") -> "KeySummary":
        """Return what the key holds in both sets of records together."""
        merged = {}
        for name, first, second in zip(self._fields, self, other, strict=True):
            if name == "rows":
                merged[name] = first + second
            elif name in _MINIMUMS:
                merged[name] = min(first, second)
            else:
                merged[name] = max(first, second)
        return KeySummary(**merged)


_FACTS_STRUCT = np.dtype([(name, np.int64) for name in KeySummary._fields])


@dataclass(frozen=True)
class KeySurvey:
    """The result of a survey of some records."""

    #: What each key holds, by its name and whether it is among the feature lists.
    keys: dict[tuple[str, bool], KeySummary]
    #: How many protobuf fields were skipped as no part of an Example.
    unknown_fields: int


def survey(records: Records, first_row: int) -> KeySurvey:
    """Return what the records hold, or raise BadRecord. In the result, their rows are numbered from `first_row`."""
    starts = int64s(records.offsets[:-1])
    for capacity in _KEY_CAPACITIES:
        keys = np.zeros(capacity, native.KEY)
        summary = _initial_summaries(capacity)
        slots = native.empty_slots(capacity)
        table = native.key_table(keys, 0, slots)
        status = native.survey_records(
            address(records.data), len(records.data), address(starts), len(starts), address(table), address(summary)
        )
        if status != native.TOO_MANY_KEYS:
            break
    if status == native.MALFORMED:
        raise BadRecord(int(table["row"][0]), "is not an Example")
    if status:
        raise BadRecord(int(table["row"][0]), f"brings the keys past their limit of {MAX_COLUMNS:,}")

    for name in _FIRST_ROWS:
        rows = summary[name]
        rows[rows != NEVER] += first_row
    key_count = int(table["count"][0])
    return KeySurvey(_summaries_by_key(keys[:key_count], summary[:key_count]), int(table["unknown_fields"][0]))


def _initial_summaries(key_count: int) -> np.ndarray:
    summary = np.zeros(key_count, _FACTS_STRUCT)
    for name in _MINIMUMS:
        summary[name] = NEVER
    return summary


def _summaries_by_key(keys: np.ndarray, summary: np.ndarray) -> dict[tuple[str, bool], KeySummary]:
    """Convert the library's structs to Python's values. The keys' names point into the records."""
    summaries_by_key = {}
    key_members = keys[["name", "name_bytes", "is_feature_list", "seen"]].tolist()
    for (name_address, name_bytes, is_feature_list, seen), summary_fields in zip(
        key_members, summary.tolist(), strict=True
    ):
        try:
            name = ctypes.string_at(name_address, name_bytes).decode()
        except UnicodeDecodeError:
            last_row = seen - 1  # `seen` is the last row that had the key, counted from 1.
            raise BadRecord(last_row, "is not an Example") from None
        summaries_by_key[name, bool(is_feature_list)] = KeySummary(*summary_fields)
    return summaries_by_key
