"""Warnings of values that will hurt training."""

from collections.abc import Iterator

from ..._format.profile.classes import is_dense_range
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics, Statistics
from ..._wording import as_flags, counted, listed, option, quoted
from ..totals import pool_channels

# A label with more distinct numbers than this is taken for amounts.
_MOST_CLASSES = 1000


def training_warnings(profile: DataProfile, split: SplitStatistics) -> list[str]:
    """Return a sentence for each kind of problem in a split's features, and then for each problem of a label."""
    with_nan = []
    infinite = []
    constant = []
    empty = []
    label_warnings: list[str] = []
    for feature in profile.features:
        if feature.name in profile.ids:
            continue
        statistics = split.of(feature)
        is_label = feature.name in profile.labels
        if is_label:
            label_warnings += _label_warnings(feature, statistics)
        if feature.is_optional and statistics.missing == split.rows:
            empty.append(feature.name)
        elif statistics.has_missing_values and not is_label and not feature.is_text:
            with_nan.append(feature.name)
        if statistics.infinite:
            infinite.append(feature.name)
        else:
            constant += _constant_columns(feature, statistics)
    names_by_problem = {
        'NaN or missing values, which load() refuses unless they are filled (missing="mean" or encode=True)': with_nan,
        "Infinite values, which load() refuses, since they make the loss NaN": infinite,
        "One value throughout, so nothing to learn from": constant,
        "No value at all": empty,
    }
    feature_warnings = [f"{problem}: {listed(names)}." for problem, names in names_by_problem.items() if names]
    return feature_warnings + label_warnings


def _label_warnings(label: Feature, statistics: Statistics) -> Iterator[str]:
    name = quoted(label.name)
    if statistics.missing:
        yield f"The label {name} has {counted(statistics.missing, 'missing value')}, which load() refuses."
    elif statistics.nan:
        nan_values = counted(statistics.nan, "NaN value")
        yield f'The label {name} has {nan_values}, which load() refuses unless it has missing="nan".'
    # A label that is one-hot, marked categorical or named by its source can be loaded as class ids from 0 as it is.
    loads_as_stored = label.is_integer and not (label.classes or label.categorical or label.value_names)
    if not loads_as_stored:
        return
    values = list(statistics.value_counts)  # These are the distinct values, in ascending order.
    look_like_classes = 1 < len(values) <= _MOST_CLASSES and is_dense_range(values)
    if look_like_classes and values[0] != 0:
        fix = as_flags(option("categorical", label.name))
        yield f"The label {name} starts at {values[0]}, and class ids count from 0. For those, convert with {fix}."


def _constant_columns(feature: Feature, statistics: Statistics) -> list[str]:
    """Return the feature's name if it has one value throughout.

    For a pack, which is a vector made of several columns (its `members`), return the names of the constant columns.
    """
    if feature.members and isinstance(statistics.std, list):
        return [member for member, std in zip(feature.members, statistics.std, strict=False) if std == 0]
    return [feature.name] if _is_constant(feature, statistics) else []


def _is_constant(feature: Feature, statistics: Statistics) -> bool:
    if feature.is_text:
        return len(statistics.counts or ()) == 1
    return pool_channels(statistics).std == 0
