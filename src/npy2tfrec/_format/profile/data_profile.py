"""The features of some data and their statistics, without the rows.

The *training constants* are each feature's mean, deviation and vocabulary. They come from the train split, or from
another dataset if this one was converted with `like=`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..._errors import UsageError
from ..._wording import option, quoted, suggestion
from ..conventions import ReadingRules
from ..schema import Feature
from ..split_expressions import SplitSlice, parse_splits
from ..statistics import SplitStatistics, Statistics, TrainingConstants


@dataclass(frozen=True)
class DataProfile:
    """All that is known of a dataset's values. It is enough to preprocess rows, wherever they come from."""

    #: What messages call the data, such as a dataset's folder.
    name: str
    features: tuple[Feature, ...]
    labels: tuple[str, ...]
    #: The features that are not fed to a model (`id=`). They are unrelated to class ids.
    ids: tuple[str, ...]
    splits: Mapping[str, SplitStatistics]
    #: The `TrainingConstants` as JSON, by feature name. It is empty if no train split was measured.
    training: Mapping[str, dict[str, Any]]
    #: The feature that says which time series a row belongs to, and the one by which the rows are in order.
    series: str | None = None
    time: str | None = None
    #: The feature that `group=` named. Rows with the same value in it were put in the same split.
    group_key: str | None = None
    #: The names of the folds. With `like=`, they are the other dataset's folds.
    folds: tuple[str, ...] = ()
    #: The fold that the scaling leaves out. See `for_fold`.
    held_out_fold: int | None = None
    #: Whether the training constants are those of another dataset, which `like=` named.
    is_like_another: bool = False
    #: The features that hold NaN in that other dataset.
    inherited_nan: frozenset[str] = frozenset()
    was_appended_to: bool = False
    #: Whether all its sources were CSV files, whose columns get their types from their text.
    is_from_csv: bool = False
    #: How a hint begins that asks for another option of `convert`, such as `channel_axis=`.
    how_to_redo: str = "Convert it again, from the dataset itself if you like,"
    reading: ReadingRules = field(default_factory=ReadingRules)

    @cached_property
    def by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    def feature(self, name: str) -> Feature:
        """Return the feature of this name, or raise an error that suggests another."""
        if name in self.by_name:
            return self.by_name[name]
        hint = suggestion(name, self.by_name)
        packs = [feature.name for feature in self.features if name in (feature.members or ())]
        if packs:
            hint = f"It is part of the pack {quoted(packs[0])}."
        raise UsageError(f"{self.name} has no feature {quoted(name)}.", hint)

    def label(self, name: str | None) -> Feature:
        """Return the feature of this name, or without a name the only label."""
        if name is not None:
            return self.feature(name)
        if len(self.labels) != 1:
            raise UsageError(f"{self.name} has {len(self.labels) or 'no'} labels.", "Name the feature to use.")
        return self.feature(self.labels[0])

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of all features but the labels and ids."""
        others = {*self.labels, *self.ids}
        return tuple(name for name in self.by_name if name not in others)

    def default_inputs(self, labels: Sequence[str], *, in_windows: bool) -> list[str]:
        """Return the features that a model gets to predict `labels`, unless the user names others."""
        left_out = set(self.ids)
        if not in_windows:  # In a window, the label's earlier values are an input too.
            left_out.update(labels)
            if set(labels) & set(self.labels):  # Choosing one of several labels does not make inputs of the others.
                left_out.update(self.labels)
        return [name for name in self.by_name if name not in left_out]

    @property
    def has_folds(self) -> bool:
        """Whether the folds are splits of this dataset, and not only of the one that `like=` named."""
        return bool(self.folds) and self.splits.keys() >= set(self.folds)

    def for_fold(self, fold: int | None) -> "DataProfile":
        """Return the profile whose scaling is that of the folds that are trained on while `fold` is held out."""
        if fold is None:
            return self
        if not self.folds:
            raise UsageError(f"fold={fold}: {self.name} has no folds.", f"Convert it with {option('folds', 5)}.")
        if fold not in range(len(self.folds)):
            raise UsageError(f"fold={fold!r}: the folds of {self.name} are 0 to {len(self.folds) - 1}.")
        return replace(self, held_out_fold=fold)

    def split_name(self, split: str | None) -> str:
        """Return the split that was named, or by default the only one, or else train."""
        if split is not None:
            return split
        return next(iter(self.splits)) if len(self.splits) == 1 else "train"

    def slices(self, split: str | None) -> list[SplitSlice]:
        """Return the rows that an expression such as "train[:10%]+val" names."""
        rows = {name: statistics.rows for name, statistics in self.splits.items()}
        return parse_splits(self.split_name(split), rows, self.groups_of_folds, self.name)

    @property
    def groups_of_folds(self) -> dict[str, list[str]]:
        """The folds that "train" stands for, and while one is held out, the fold that is "val"."""
        if self.has_folds and self.held_out_fold is not None:
            held_out = self.folds[self.held_out_fold]
            return {"train": [name for name in self.folds if name != held_out], "val": [held_out]}
        if self.has_folds and "train" not in self.splits:
            return {"train": list(self.folds)}
        return {}

    def constants(self, feature: Feature) -> TrainingConstants:
        return TrainingConstants.from_json(self.training.get(feature.name, {}), self.held_out_fold)

    def check_has_constants(self, purpose: str) -> None:
        """Refuse the option `purpose`, which needs training constants, if there are none."""
        if not self.training:
            raise UsageError(
                f"{purpose} needs statistics of a train split, and {self.name} has none.",
                f"Convert a split named train without {option('stats', False)}, "
                f"or use {option('like')} with a dataset that has one.",
            )

    def statistics_in_each_split(self, feature: Feature) -> list[Statistics]:
        return [split.of(feature) for split in self.splits.values()]

    def holds_nan(self, feature: Feature) -> bool:
        """Whether a feature has NaN in any split, or in the dataset that `like=` named.

        All of those count, so that the feature loads in the same form from each of them.
        """
        in_a_split = any(split.has_nan(feature) for split in self.splits.values())
        return in_a_split or feature.name in self.inherited_nan

    def counted_values(self, feature: Feature) -> set[Any]:
        """Return a feature's values in all the splits that count them."""
        return {value for statistics in self.statistics_in_each_split(feature) for value in statistics.value_counts}

    def training_counts(self, feature: Feature) -> Counter[Any]:
        """Return how often each value occurs in the train split, or in all the folds."""
        counts = Counter[Any]()
        trained_on = self.folds if self.has_folds else ("train",)
        for name in trained_on:
            if name in self.splits:
                counts.update(self.splits[name].of(feature).value_counts)
        return counts
