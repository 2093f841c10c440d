"""What some consecutive parts add up to. Totals merge in part order, wherever the parts were converted."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .schema import Schema
from .statistics import Tally, distinct_limit, keep_counts_in_budget, merge_tallies

_MAX_STRETCHES = 10_000

#: A split, and how many consecutive rows went to it.
Stretch = tuple[str, int]


def stretches_of(splits: list[str], choices: np.ndarray) -> list[Stretch] | None:
    """From each row's place among `splits`. None if they are too many to record."""
    starts = np.flatnonzero(np.append(len(choices) > 0, choices[1:] != choices[:-1]))
    if len(starts) > _MAX_STRETCHES:
        return None
    rows = np.diff(starts, append=len(choices)).tolist()
    return [(splits[choice], count) for choice, count in zip(choices[starts].tolist(), rows, strict=True)]


def _joined(first: list[Stretch] | None, second: list[Stretch] | None) -> list[Stretch] | None:
    if first is None or second is None or len(first) + len(second) > _MAX_STRETCHES:
        return None
    if first and second and first[-1][0] == second[0][0]:
        return [*first[:-1], (first[-1][0], first[-1][1] + second[0][1]), *second[1:]]
    return first + second


@dataclass
class SplitTotals:
    first_part: int
    rows: int
    tallies: dict[str, Tally]


@dataclass
class Totals:
    #: The number of the part after the last one counted here.
    next_part: int = 0
    splits: dict[str, SplitTotals] = field(default_factory=dict)
    largest_record_bytes: int = 0
    rejected_rows: int = 0
    remarks: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: Where the rows went, in the order of the sources; None if they were scattered.
    stretches: list[Stretch] | None = field(default_factory=list)

    def merge(self, later: "Totals", schema: Schema) -> None:
        self.next_part = later.next_part
        self.largest_record_bytes = max(self.largest_record_bytes, later.largest_record_bytes)
        self.rejected_rows += later.rejected_rows
        self.remarks.update(later.remarks)
        self.stretches = _joined(self.stretches, later.stretches)
        for name, theirs in later.splits.items():
            ours = self.splits.setdefault(name, theirs)
            if ours is not theirs:
                ours.rows += theirs.rows
                merge_tallies(
                    (ours.tallies[f.name], theirs.tallies[f.name], distinct_limit(f, schema.labels))
                    for f in schema.features
                )
                keep_counts_in_budget(ours.tallies, schema.features, schema.labels, exactly=False)

    def statistics(self, split: str, schema: Schema) -> dict[str, dict[str, Any]]:
        tallies = self.splits[split].tallies
        keep_counts_in_budget(tallies, schema.features, schema.labels, exactly=True)
        return {f.name: tallies[f.name].to_json(f, distinct_limit(f, schema.labels)) for f in schema.features}

    def to_json(self, schema: Schema) -> dict[str, Any]:
        splits = {name: [s.first_part, s.rows, self.statistics(name, schema)] for name, s in self.splits.items()}
        return vars(self) | {"splits": splits, "remarks": [[*key, count] for key, count in self.remarks.items()]}

    @classmethod
    def from_json(cls, document: dict[str, Any], schema: Schema) -> "Totals":
        splits = {name: split_totals(schema, *facts) for name, facts in document["splits"].items()}
        remarks = Counter({(label, kind): count for label, kind, count in document["remarks"]})
        return replace(cls(**document), splits=splits, remarks=remarks)


def split_totals(schema: Schema, first_part: int, rows: int, statistics: dict[str, Any]) -> SplitTotals:
    return SplitTotals(
        first_part, rows, {f.name: Tally.from_json(f, statistics.get(f.name, {})) for f in schema.features}
    )
