"""What a manifest records of a feature's values: the statistics of each split, and the constants for training.

The statistics change with each append. The constants are the mean, deviation and vocabulary that loading applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._media.media_type import MediaStatistics
from .schema import Feature

#: How many distinct values can be one-hot encoded. No more are counted, except in a label or a `categorical` feature.
MAX_DISTINCT = 1000

#: Pairs of a value and how often it occurs, sorted by value.
ValueCounts = Sequence[Sequence[Any]]
#: One number, or a list with one for each channel. None stands where there is no value, or where float64 overflows.
PerChannel = Any


@dataclass(frozen=True)
class Statistics:
    """The statistics of one feature in one split, as they are stored.

    `FeatureStatistics` accumulates them during a conversion, and writes the JSON that this class reads.
    """

    #: How many rows have no value. In a pack (columns stored as one vector), how many elements are NaN.
    missing: int = 0
    #: The size of all the values, if they are text or ragged.
    size_bytes: int = 0
    nan: int = 0
    infinite: int = 0
    #: False if some rows were converted without statistics. The fields from `count` to `counts` are then unknown.
    measured: bool = False
    #: These five describe the finite values.
    count: PerChannel = None
    min: PerChannel = None
    max: PerChannel = None
    mean: PerChannel = None
    std: PerChannel = None
    #: None if the values are not counted, as when too many are distinct.
    counts: ValueCounts | None = None
    #: What is known of the files, if the feature holds media.
    media: MediaStatistics | None = None

    @classmethod
    def from_json(cls, feature: Feature, document: dict[str, Any]) -> "Statistics":
        media = None
        if feature.media_type:
            media = feature.media_type.read_statistics(document.get(feature.media_type.plural))
        return cls(
            missing=document.get("missing", 0),
            size_bytes=document.get("bytes", 0),
            nan=document.get("nan", 0),
            infinite=document.get("infinite", 0),
            measured=bool(document.get("measured")),
            count=document.get("count"),
            min=document.get("min"),
            max=document.get("max"),
            mean=document.get("mean"),
            std=document.get("std"),
            counts=document.get("counts"),
            media=media,
        )

    @property
    def value_counts(self) -> dict[Any, int]:
        """How often each value occurs. It is empty if the values are not counted."""
        return dict(self.counts or ())  # type: ignore[arg-type]

    @property
    def has_missing_values(self) -> bool:
        """Whether a row has no value, or an element is NaN."""
        return bool(self.missing or self.nan)

    @property
    def has_negative_values(self) -> bool:
        minima = self.min if isinstance(self.min, list) else [self.min]
        return any(least is not None and least < 0 for least in minima)


@dataclass(frozen=True)
class SplitStatistics:
    """The statistics of every feature in a split, or in several splits taken as one."""

    rows: int
    #: The statistics as JSON, by feature name. A table may be very wide, so each is read only when it is asked for.
    documents: dict[str, dict[str, Any]]

    def of(self, feature: Feature) -> Statistics:
        return Statistics.from_json(feature, self.documents.get(feature.name, {}))

    def knows(self, feature: Feature) -> bool:
        """Whether a feature's values have been looked at. Those of an array are not, unless an option needs that."""
        return feature.name in self.documents

    def has_nan(self, feature: Feature) -> bool:
        """Whether a feature holds NaN. For every column of a wide table, this is much faster than `of`."""
        return bool(self.documents.get(feature.name, {}).get("nan"))


@dataclass(frozen=True)
class TrainingConstants:
    """The scaling and the class ids of one feature. They come from the train split, and never shift under a model."""

    #: Whether anything was recorded for the feature.
    are_known: bool = False
    has_scaling: bool = False
    mean: PerChannel = None
    std: PerChannel = None
    #: Whether each fold has a scaling of its own, which leaves that fold out.
    differ_by_fold: bool = False
    #: The values that have an id, in the order of their ids.
    vocabulary: list[Any] | None = None
    #: Whether it is text that seldom repeats, so that ids would tell a model little.
    near_unique: bool = False
    #: The greys or colours of a mask, in the order of their class ids. It is None if they are class ids already.
    mask_classes: list[Any] | None = None

    @classmethod
    def from_json(cls, document: dict[str, Any], held_out_fold: int | None = None) -> "TrainingConstants":
        """Read the constants that hold while `held_out_fold` is not trained on, or else those of all folds."""
        if held_out_fold is not None and "folds" in document:
            document = document | document["folds"][held_out_fold]
        return cls(
            are_known=bool(document),
            has_scaling="mean" in document,
            mean=document.get("mean"),
            std=document.get("std"),
            differ_by_fold="folds" in document,
            vocabulary=document.get("vocabulary"),
            near_unique=bool(document.get("near_unique")),
            mask_classes=document.get("mask_classes"),
        )
