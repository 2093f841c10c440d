"""Choosing a dataset's training constants: the class ids and the scaling, which never shift under a trained model."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from ..._format.manifest import Manifest, Split
from ..._format.names import fold_name
from ..._format.profile.categories import new_categories, owns_vocabulary
from ..._format.profile.data_profile import DataProfile
from ..._format.profile.scaling import is_pooled
from ..._format.schema import Feature
from ..._format.statistics import TrainingConstants
from ..._options.convert import Options
from ..._statistics.folds import scalings_without_each_fold
from ..._statistics.merging import merge_splits
from ..._statistics.training import training_constants
from .lineage import Lineage

#: Statistics or training constants as a manifest holds them: a JSON object for each feature's name.
Documents = dict[str, dict[str, Any]]

# Constants hold for a feature only while all of these stay the same.
_meaning_of = attrgetter("is_text", "is_category", "is_integer", "shape", "members", "classes", "unit", "scaled_axis")


class Training(NamedTuple):
    """The training constants of a dataset, and how many folds they were made for, if any."""

    constants: Documents
    fold_count: int


def choose_training(
    features: Sequence[Feature], labels: tuple[str, ...], splits: dict[str, Split], lineage: Lineage, options: Options
) -> Training:
    """Return the constants of an earlier dataset where they still hold, or else those of the training rows."""
    training = _inherit_or_measure(features, labels, splits, lineage, options)
    if lineage.copied and options.stats:
        return _prefer_copied(training, features, labels, lineage.copied)
    return training


def _inherit_or_measure(
    features: Sequence[Feature], labels: tuple[str, ...], splits: dict[str, Split], lineage: Lineage, options: Options
) -> Training:
    """Return the constants of the dataset that is appended to or that `like=` names, or else measure new ones.

    They are measured on the train split, or on the folds. With `like=`, nothing is ever measured.
    """
    base = lineage.base
    inherited: Documents = {}
    if base:
        names = {feature.name for feature in features}
        inherited = {name: constants for name, constants in base.training.items() if name in names}
        if base._profile.folds:
            return Training(inherited, fold_count=len(base._profile.folds))

    is_copy_of_folds = lineage.copied is not None and lineage.copied._profile.has_folds
    if "train" in splits and not inherited and options.like is None and not is_copy_of_folds:
        return Training(_constants_of(features, splits["train"].statistics, labels), fold_count=0)

    folds = _statistics_of_folds(splits)
    if base is None and len(folds) > 1:
        return Training(_constants_of_folds(features, folds, labels), fold_count=len(folds))
    return Training(inherited, fold_count=0)


def _statistics_of_folds(splits: dict[str, Split]) -> list[Documents]:
    folds: list[Documents] = []
    while fold_name(len(folds)) in splits:
        folds.append(splits[fold_name(len(folds))].statistics)
    return folds


def _constants_of(features: Sequence[Feature], statistics: Documents, labels: tuple[str, ...]) -> Documents:
    """Return the constants that follow from the statistics of some rows, for the features that have any."""
    by_name = {}
    for feature in features:
        constants = training_constants(feature, statistics[feature.name], is_label=feature.name in labels)
        if constants:
            by_name[feature.name] = constants
    return by_name


def _constants_of_folds(features: Sequence[Feature], folds: list[Documents], labels: tuple[str, ...]) -> Documents:
    """Return the constants of all folds together, so that the class ids are the same whichever fold is held out.

    A scaled feature also gets "folds": for each fold, the mean and the standard deviation of all the other folds.
    """
    all_names = {feature.name for feature in features}
    constants = _constants_of(features, merge_splits(features, folds, labels, counted=all_names), labels)
    scaled = [
        feature for feature in features if TrainingConstants.from_json(constants.get(feature.name, {})).has_scaling
    ]
    for name, scalings in scalings_without_each_fold(scaled, folds).items():
        constants[name]["folds"] = scalings
    return constants


def _prefer_copied(
    training: Training, features: Sequence[Feature], labels: tuple[str, ...], copied: Manifest
) -> Training:
    """Put the constants of a dataset that is converted again in place of the measured ones, where they still hold."""
    copied_fold_count = len(copied._profile.folds)
    if training.fold_count not in (0, copied_fold_count):  # The old constants were not made for these folds.
        return training
    unchanged = [feature.name for feature in features if _means_the_same(feature, labels, copied._profile)]
    if not training.constants and len(unchanged) < len(features):
        return training  # Nothing was measured, so the features that have changed would have no constants.
    constants = dict(training.constants)
    for name in unchanged:
        if name in copied.training:
            constants[name] = constants.get(name, {}) | copied.training[name]
    return Training(constants, copied_fold_count)


def _means_the_same(feature: Feature, labels: tuple[str, ...], dataset: DataProfile) -> bool:
    """Whether a dataset's class ids and scaling hold for a feature that was made from it."""
    earlier = dataset.by_name.get(feature.name)
    if earlier is None:
        return False
    has_same_role = (feature.name in labels) == (feature.name in dataset.labels)
    if not has_same_role or _meaning_of(feature) != _meaning_of(earlier):
        return False
    # Releases before 2.0 gave a wide feature one mean for all its channels. Such a scaling is not carried over.
    return not is_pooled(earlier, dataset.constants(earlier))


def with_new_categories(manifest: Manifest) -> Manifest:
    """Return the manifest with ids for the training rows' categories that have none. The existing ids do not change."""
    profile = manifest._profile
    training = dict(manifest.training)
    for feature in manifest.features:
        vocabulary = _growing_vocabulary(profile, feature)
        if vocabulary is None:
            continue
        counts = sorted(profile.training_counts(feature).items())
        grown = vocabulary + new_categories(counts, vocabulary)
        training[feature.name] = training[feature.name] | {"vocabulary": grown}
    return replace(manifest, training=training)


def _growing_vocabulary(profile: DataProfile, feature: Feature) -> list[Any] | None:
    """Return a feature's vocabulary, or None unless it has one that new values may join."""
    if not feature.is_category:
        return None
    constants = profile.constants(feature)
    is_free_text = constants.near_unique and not feature.categorical and feature.name not in profile.labels
    if constants.vocabulary is None or is_free_text or not owns_vocabulary(profile, feature):
        return None
    return constants.vocabulary
