"""The statistics of one feature while they are being accumulated."""

from dataclasses import dataclass
from typing import Any

from .._format.schema import Feature
from .._format.statistics import Statistics
from .._media.media_type import MediaStatistics
from .counts import Counts
from .moments import MOMENT_KEYS, Moments, measured_dtype


@dataclass
class FeatureStatistics:
    """The statistics of one feature in some rows of one split, in the form that is being accumulated.

    `Statistics` is the stored form, for code that only reads. This form holds arrays, so that more rows can be merged
    into it. It comes back from its JSON unchanged, so an append or a resumed run can go on from there.
    """

    missing: int = 0
    #: The size of the values in memory, if they are text or ragged.
    size_bytes: int = 0
    nan: int = 0
    infinite: int = 0
    #: False if any rows were left unmeasured, so that `moments` and `counts` say nothing.
    measured: bool = True
    moments: Moments | None = None
    #: None once there are too many distinct values.
    counts: Counts | None = None
    media: MediaStatistics | None = None

    def to_json(self, feature: Feature, limit: int) -> dict[str, Any]:
        """Return the statistics as a manifest has them. Counts of more than `limit` distinct values are left out."""
        document: dict[str, Any] = {"missing": self.missing}
        if feature.row_bytes is None:
            document["bytes"] = self.size_bytes
        if self.media and feature.media_type:
            document[feature.media_type.plural] = self.media.to_json()
        if not self.measured:
            if self.nan:
                document["nan"] = self.nan
            return document

        document["measured"] = True
        if feature.is_float or self.nan:
            document["nan"] = self.nan
            document["infinite"] = self.infinite
        if self.moments:
            document |= self.moments.to_json(feature.channels)
        if self.counts and self.counts.distinct_count() <= limit:
            document["counts"] = self.counts.to_json()
        return document

    @classmethod
    def from_json(cls, feature: Feature, document: dict[str, Any], *, with_counts: bool = True) -> "FeatureStatistics":
        stored = Statistics.from_json(feature, document)
        statistics = cls(
            missing=stored.missing,
            size_bytes=stored.size_bytes,
            nan=stored.nan,
            infinite=stored.infinite,
            measured=stored.measured,
            media=stored.media,
        )
        # `stored` has None both for a moment that is absent and for one that is null, so the JSON is asked.
        if all(key in document for key in MOMENT_KEYS):
            statistics.moments = Moments.from_json(document, measured_dtype(feature))
        if with_counts and stored.counts is not None:
            statistics.counts = Counts.from_json(feature, stored.counts)
        return statistics
