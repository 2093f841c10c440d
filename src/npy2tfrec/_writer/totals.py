"""What some consecutive chunks add up to. Totals merge in chunk order, wherever the chunks were converted."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from .._columns.batch import Remarks
from .._columns.column import Column
from .._errors import SourceError, option, quoted
from .._statistics.clusters import Clusters, add_clusters, clusters_from_json, clusters_to_json, find_clusters
from .._statistics.count_limits import MAX_CATEGORIES, distinct_limit, keep_counts_in_budget
from .._statistics.features import FeatureStatistics
from .._statistics.measuring import measure_features
from .._statistics.merging import merge_statistics
from .column_plan import Schema
from .neighbours import Hole, Stretch, joined_holes, joined_stretches


def _check_categories(schema: Schema, uncounted: set[str]) -> None:
    for name in (feature.name for feature in schema.features if feature.categorical and feature.name in uncounted):
        raise SourceError(
            f"{quoted(name)} cannot be a category: it has fractions, text of over 1,000 bytes, "
            f"or more than {MAX_CATEGORIES:,} values.",
            f"Leave it out of {option('categorical')}. If its source makes it one, give it a {option('dtype')}.",
        )


@dataclass
class SplitTotals:
    first_chunk: int
    rows: int
    features: dict[str, FeatureStatistics]
    #: For each label that is counted: where its classes lie together.
    clusters: dict[str, Clusters]

    @classmethod
    def of_rows(
        cls, chunk: int, schema: Schema, columns: dict[str, Column], record_bytes: int, measured: bool
    ) -> "SplitTotals":
        """Measure some consecutive rows, which take `record_bytes` as records."""
        features = measure_features(schema.features, columns, schema.labels, measured)
        clusters = {}
        for label in (feature for feature in schema.features if feature.name in schema.labels):
            own = features[label.name]
            if label.has_one_value and own.counts and not (own.missing or own.nan or own.infinite):
                clusters[label.name] = find_clusters(columns[label.name], record_bytes)
        return cls(chunk, len(columns[schema.features[0].name]), features, clusters)

    @classmethod
    def from_json(
        cls, schema: Schema, first_chunk: int, rows: int, statistics: dict[str, Any], clusters: dict[str, Any] | None
    ) -> "SplitTotals":
        features = {f.name: FeatureStatistics.from_json(f, statistics.get(f.name, {})) for f in schema.features}
        return cls(
            first_chunk, rows, features, {name: clusters_from_json(own) for name, own in (clusters or {}).items()}
        )

    def add(self, later: "SplitTotals", schema: Schema) -> None:
        merge_statistics(
            (self.features[f.name], later.features[f.name], distinct_limit(f, schema.labels)) for f in schema.features
        )
        keep_counts_in_budget(self.features, schema.features, schema.labels, exactly=False)
        for label, clusters in later.clusters.items():
            add_clusters(self.clusters.setdefault(label, {}), clusters, self.rows)
        self.clusters = {label: own for label, own in self.clusters.items() if self.features[label].counts}
        self.rows += later.rows

    def clusters_to_json(self) -> dict[str, Any]:
        return {label: clusters_to_json(own) for label, own in self.clusters.items() if own}


@dataclass
class Totals:
    #: The number of the chunk after the last one counted here.
    next_chunk: int = 0
    splits: dict[str, SplitTotals] = field(default_factory=dict)
    largest_record_bytes: int = 0
    rejected_rows: int = 0
    remarks: Remarks = field(default_factory=Counter)
    #: Where the rows went, in the order of the sources; None if they were scattered.
    stretches: list[Stretch] | None = field(default_factory=list)
    #: Where rows were dropped; None if that happened too often to record.
    dropped: list[Hole] | None = field(default_factory=list)

    def merge(self, later: "Totals", schema: Schema) -> None:
        self.next_chunk = later.next_chunk
        self.largest_record_bytes = max(self.largest_record_bytes, later.largest_record_bytes)
        self.rejected_rows += later.rejected_rows
        self.remarks.update(later.remarks)
        self.stretches = joined_stretches(self.stretches, later.stretches)
        self.dropped = joined_holes(self.dropped, later.dropped, {name: own.rows for name, own in self.splits.items()})
        for name, theirs in later.splits.items():
            ours = self.splits.setdefault(name, theirs)
            if ours is not theirs:
                ours.add(theirs, schema)
            _check_categories(schema, {name for name, own in ours.features.items() if own.measured and not own.counts})

    def statistics(self, split: str, schema: Schema) -> dict[str, dict[str, Any]]:
        features = self.splits[split].features
        keep_counts_in_budget(features, schema.features, schema.labels, exactly=True)
        found = {f.name: features[f.name].to_json(f, distinct_limit(f, schema.labels)) for f in schema.features}
        _check_categories(schema, {name for name, own in found.items() if "measured" in own and "counts" not in own})
        return found

    def to_json(self, schema: Schema) -> dict[str, Any]:
        splits = {
            name: [s.first_chunk, s.rows, self.statistics(name, schema), s.clusters_to_json()]
            for name, s in self.splits.items()
        }
        return vars(self) | {"splits": splits, "remarks": [[*key, count] for key, count in self.remarks.items()]}

    @classmethod
    def from_json(cls, document: dict[str, Any], schema: Schema) -> "Totals":
        splits = {name: SplitTotals.from_json(schema, *facts) for name, facts in document["splits"].items()}
        remarks = Counter({(label, kind): count for label, kind, count in document["remarks"]})
        return replace(cls(**document), splits=splits, remarks=remarks)
