"""Which keys some Examples have, and what each holds."""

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

NEVER = np.iinfo(np.int64).max


class KeyFacts(NamedTuple):
    """The `Facts` of survey.c. A first or least that was never set is NEVER. Item k is the first row of kind k."""

    rows: int
    first_bytes: int
    first_float: int
    first_int64: int
    empty_kind: int
    fewest_values: int
    most_values: int
    fewest_steps: int
    most_steps: int
    shortest_bytes: int
    longest_bytes: int
    is_binary: int

    def merge(self, other: "KeyFacts") -> "KeyFacts":
        joined = (
            min(a, b) if name in _LEAST else max(a, b) for name, a, b in zip(self._fields, self, other, strict=True)
        )
        return KeyFacts(*joined)._replace(rows=self.rows + other.rows)


_FACTS = np.dtype([(name, np.int64) for name in KeyFacts._fields])
_LEAST = [name for name in KeyFacts._fields if name.startswith(("first", "fewest", "shortest"))]


@dataclass(frozen=True)
class Surveyed:
    #: By each key's name, and whether it is among the feature lists.
    keys: dict[tuple[str, bool], KeyFacts]
    #: How many protobuf fields were skipped as no part of an Example.
    unknown_fields: int


def survey(records: Records, first_row: int) -> Surveyed:
    """Raises BadRecord. `first_row` is the number of the first of the records."""
    starts = int64s(records.offsets[:-1])
    for room in (256, 4096, MAX_COLUMNS):
        keys, facts, slots = np.zeros(room, native.KEY), np.zeros(room, _FACTS), native.empty_slots(room)
        for name in _LEAST:
            facts[name] = NEVER
        table = native.key_table(keys, 0, slots)
        status = native.survey_records(
            address(records.data), len(records.data), address(starts), len(starts), address(table), address(facts)
        )
        if status != native.TOO_MANY_KEYS:
            break
    if status:
        too_many = f"brings the keys past their limit of {MAX_COLUMNS:,}"
        raise BadRecord(int(table["row"][0]), "is not an Example" if status == native.MALFORMED else too_many)
    for name in _LEAST[:3]:
        facts[name][facts[name] != NEVER] += first_row
    found, count = {}, int(table["count"][0])
    for (name_at, size, is_list, seen, *_), own in zip(keys[:count].tolist(), facts[:count].tolist(), strict=True):
        try:
            found[ctypes.string_at(name_at, size).decode(), bool(is_list)] = KeyFacts(*own)
        except UnicodeDecodeError:
            raise BadRecord(seen - 1, "is not an Example") from None
    return Surveyed(found, int(table["unknown_fields"][0]))
