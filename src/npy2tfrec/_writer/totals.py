"""What some consecutive chunks add up to. Totals merge in chunk order, wherever the chunks were converted."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .._columns.batch import NoteCounts
from .._columns.column import Column
from .._errors import SourceError
from .._statistics.clusters import Clusters, add_clusters, clusters_from_json, clusters_to_json, find_clusters
from .._statistics.count_limits import MAX_CATEGORIES, distinct_limit, keep_counts_in_budget
from .._statistics.features import FeatureStatistics
from .._statistics.measuring import measure_features
from .._statistics.merging import merge_statistics
from .._wording import option, quoted
from .column_plan import Schema
from .neighbours import Hole, Stretch, joined_holes, joined_stretches


@dataclass
class SplitTotals:
    """The number and the statistics of some consecutive rows of one split."""

    #: The chunk that holds the first of the rows.
    first_chunk: int
    rows: int
    features: dict[str, FeatureStatistics]
    #: For each label whose values are counted, where the rows of a class lie together.
    clusters: dict[str, Clusters]

    @classmethod
    def of_rows(
        cls, chunk: int, schema: Schema, columns: dict[str, Column], record_bytes: int, measured: bool
    ) -> "SplitTotals":
        """Measure some consecutive rows, which take `record_bytes` as records. `measured` is the option `stats`."""
        features = measure_features(schema.features, columns, schema.labels, measured)
        labels = [feature for feature in schema.features if feature.name in schema.labels]
        clusters = {}
        for label in labels:
            statistics = features[label.name]
            has_rows_without_class = statistics.missing or statistics.nan or statistics.infinite
            if label.has_one_value and statistics.counts and not has_rows_without_class:
                clusters[label.name] = find_clusters(columns[label.name], record_bytes)
        rows = len(columns[schema.features[0].name])
        return cls(chunk, rows, features, clusters)

    @classmethod
    def from_json(
        cls, schema: Schema, first_chunk: int, rows: int, statistics: dict[str, Any], clusters: dict[str, Any] | None
    ) -> "SplitTotals":
        """Restore the totals of a split from its statistics and clusters, as a manifest holds them."""
        features = {
            feature.name: FeatureStatistics.from_json(feature, statistics.get(feature.name, {}))
            for feature in schema.features
        }
        clusters_by_label = {label: clusters_from_json(document) for label, document in (clusters or {}).items()}
        return cls(first_chunk, rows, features, clusters_by_label)

    def add(self, later: "SplitTotals", schema: Schema) -> None:
        """Add the rows that come next in the split."""
        merge_statistics(
            (self.features[feature.name], later.features[feature.name], distinct_limit(feature, schema.labels))
            for feature in schema.features
        )
        keep_counts_in_budget(self.features, schema.features, schema.labels, exactly=False)
        for label, clusters in later.clusters.items():
            add_clusters(self.clusters.setdefault(label, {}), clusters, self.rows)
        # A label that has come to have too many values to count has no classes.
        self.clusters = {label: clusters for label, clusters in self.clusters.items() if self.features[label].counts}
        self.rows += later.rows

    def clusters_to_json(self) -> dict[str, Any]:
        return {label: clusters_to_json(clusters) for label, clusters in self.clusters.items() if clusters}


@dataclass
class Totals:
    """All that a manifest needs to know of the rows of some consecutive chunks."""

    #: The number of the chunk after the last one counted here.
    next_chunk: int = 0
    splits: dict[str, SplitTotals] = field(default_factory=dict)
    largest_record_bytes: int = 0
    rejected_rows: int = 0
    note_counts: NoteCounts = field(default_factory=Counter)
    #: The splits that the rows went to, in the order of the sources, as in [("train", 80), ("val", 20)]. It is None if
    #: the rows were scattered.
    stretches: list[Stretch] | None = field(default_factory=list)
    #: Where rows were dropped. It is None if that happened too often to record.
    dropped: list[Hole] | None = field(default_factory=list)

    @property
    def last_chunk(self) -> int:
        return self.next_chunk - 1

    def merge(self, later: "Totals", schema: Schema) -> None:
        """Add the chunks that come next. Parts of `later` become parts of these totals, and are not copied."""
        rows_by_split = {name: split.rows for name, split in self.splits.items()}
        self.next_chunk = later.next_chunk
        self.largest_record_bytes = max(self.largest_record_bytes, later.largest_record_bytes)
        self.rejected_rows += later.rejected_rows
        self.note_counts.update(later.note_counts)
        self.stretches = joined_stretches(self.stretches, later.stretches)
        self.dropped = joined_holes(self.dropped, later.dropped, rows_by_split)
        for split, later_totals in later.splits.items():
            if split in self.splits:
                self.splits[split].add(later_totals, schema)
            else:
                self.splits[split] = later_totals
            features = self.splits[split].features
            uncounted = {name for name, statistics in features.items() if statistics.measured and not statistics.counts}
            check_categories_are_counted(schema, uncounted)

    def statistics(self, split: str, schema: Schema) -> dict[str, dict[str, Any]]:
        """Return a split's statistics as a manifest holds them. Counts that would take too much room are dropped."""
        features = self.splits[split].features
        keep_counts_in_budget(features, schema.features, schema.labels, exactly=True)
        documents = {
            feature.name: features[feature.name].to_json(feature, distinct_limit(feature, schema.labels))
            for feature in schema.features
        }
        # The limit on distinct values is applied exactly only in the JSON, so look there for counts that were dropped.
        uncounted = {name for name, keys in documents.items() if "measured" in keys and "counts" not in keys}
        check_categories_are_counted(schema, uncounted)
        return documents

    def to_json(self, schema: Schema) -> dict[str, Any]:
        """Return the totals as the journal holds them, and as a cluster's workers send them."""
        splits = {
            name: [split.first_chunk, split.rows, self.statistics(name, schema), split.clusters_to_json()]
            for name, split in self.splits.items()
        }
        note_counts = [[*key, count] for key, count in self.note_counts.items()]
        return vars(self) | {"splits": splits, "note_counts": note_counts}

    @classmethod
    def from_json(cls, document: dict[str, Any], schema: Schema) -> "Totals":
        totals = cls(**document)
        totals.splits = {name: SplitTotals.from_json(schema, *fields) for name, fields in document["splits"].items()}
        totals.note_counts = Counter({(name, kind): count for name, kind, count in document["note_counts"]})
        return totals


def check_categories_are_counted(schema: Schema, uncounted: set[str]) -> None:
    """Refuse a categorical feature whose values are not counted, since it could have no vocabulary."""
    refused = [feature.name for feature in schema.features if feature.categorical and feature.name in uncounted]
    if refused:
        raise SourceError(
            f"{quoted(refused[0])} cannot be a category: it has fractions, text of over 1,000 bytes, "
            f"or more than {MAX_CATEGORIES:,} values.",
            f"Leave it out of {option('categorical')}. If its source makes it one, give it a {option('dtype')}.",
        )
