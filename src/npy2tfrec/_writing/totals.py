"""What some consecutive parts add up to. Totals merge in part order, wherever the parts were converted."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from .schema import Schema
from .statistics import Tally, distinct_limit, merge_tallies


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

    def merge(self, later: "Totals", schema: Schema) -> None:
        self.next_part = later.next_part
        self.largest_record_bytes = max(self.largest_record_bytes, later.largest_record_bytes)
        self.rejected_rows += later.rejected_rows
        self.remarks.update(later.remarks)
        for name, theirs in later.splits.items():
            ours = self.splits.setdefault(name, theirs)
            if ours is not theirs:
                ours.rows += theirs.rows
                merge_tallies(
                    (ours.tallies[f.name], theirs.tallies[f.name], distinct_limit(f, schema.labels))
                    for f in schema.features
                )

    def statistics(self, split: str, schema: Schema) -> dict[str, dict[str, Any]]:
        tallies = self.splits[split].tallies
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
