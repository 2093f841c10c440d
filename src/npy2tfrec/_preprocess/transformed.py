"""What is known of the features once a chain has decoded and transformed them, and checks of that."""

from collections.abc import Iterable
from dataclasses import replace

from .._errors import UsageError
from .._format.profile.data_profile import DataProfile
from .._format.schema import NO_CHANNELS, Feature
from .._format.statistics import SplitStatistics
from .._options.load import ReadOptions
from .._options.load_values import names_in
from .._wording import option, quoted
from .roles import Roles
from .scaling import is_amount
from .transforms.chain import Chain, has_function
from .transforms.transform import is_picture


def transformed_profile(chain: Chain, options: ReadOptions) -> DataProfile:
    """Return the profile with the features that the chain gives. A user's function may add some, and drop some."""
    stored = chain.row_type.profile
    features = chain.row_type.features
    if not chain:
        return stored
    if not has_function(options):
        return replace(stored, features=tuple((stored.by_name | features).values()))
    labels = stored.labels if options.label is None else names_in(options.label)
    for name in (*labels, *names_in(options.features), *names_in(options.sample_weight)):
        if name in stored.by_name and name not in features:
            raise UsageError(
                f"The transform does not return {quoted(name)}.", "Keep the other keys, as {**row, ...} does."
            )
    renewed = _of_another_kind(chain)
    return replace(
        stored,
        features=tuple(features.values()),
        labels=tuple(name for name in stored.labels if name in features),
        splits={name: _without(split, renewed) for name, split in stored.splits.items()},
        training={name: constants for name, constants in stored.training.items() if name not in renewed},
    )


def transformed_statistics(chain: Chain) -> SplitStatistics:
    """Return the statistics that still hold. The floats that a function makes are checked as they come instead."""
    row_type = chain.row_type
    unknown = _of_another_kind(chain)
    if chain.calls_a_function:
        floats = [feature for feature in row_type.features.values() if feature.is_float and not feature.media]
        for feature in floats:
            # What a function handed back in the sample, it may change in other rows, or may have changed in place.
            if feature.name in row_type.rewritten or not row_type.statistics.of(feature).has_missing_values:
                unknown.add(feature.name)
    return _without(row_type.statistics, unknown)


def _of_another_kind(chain: Chain) -> set[str]:
    """Return the features that a function has made numbers of text, or text of numbers, or that it has added."""
    stored = chain.row_type.profile.by_name
    names = set()
    for name, feature in chain.row_type.features.items():
        if name in chain.row_type.rewritten and not feature.media:
            earlier = stored.get(name)
            if earlier is None or earlier.is_text != feature.is_text or earlier.classes:
                names.add(name)
    return names


def _without(statistics: SplitStatistics, names: set[str]) -> SplitStatistics:
    if not names:
        return statistics
    return replace(
        statistics, documents={name: item for name, item in statistics.documents.items() if name not in names}
    )


def check_pictures_have_one_size(features: Iterable[Feature], chain: Chain) -> None:
    """Refuse images that cannot be stacked."""
    for feature in filter(is_picture, features):
        if feature.ragged_rank:
            statistics = chain.row_type.statistics.of(feature).media
            assert statistics
            height, width = statistics.extents()
            raise UsageError(
                f"The images of {quoted(feature.name)} differ in size: they are stored "
                f"{height.least:,} to {height.greatest:,} high, and {width.least:,} to {width.greatest:,} wide.",
                "Pass image_size=(height, width), a crop in transform=, pad=True, or decode=False for their bytes.",
            )


def _needing_means(roles: Roles, profile: DataProfile, options: ReadOptions) -> list[Feature]:
    """Return the features that the options scale, or fill with their means."""
    features = []
    if options.normalize or options.encode in (True, "ids"):
        features += roles.inputs
    elif options.missing == "mean":
        features += [feature for feature in roles.inputs if feature.gaps or profile.holds_nan(feature)]
    if options.normalize_label:
        features += roles.labels
    return features


def check_scaling_fits(roles: Roles, chain: Chain, options: ReadOptions) -> None:
    """Refuse to scale or fill a feature by its stored means if a transform has changed its channels or its scale."""
    if not options.transform:
        return
    profile = chain.row_type.profile
    for feature in filter(is_amount, _needing_means(roles, profile, options)):
        stored = profile.by_name.get(feature.name)
        if feature.media or stored is None:
            continue
        if feature.name in chain.row_type.normalized:
            raise UsageError(
                f"{quoted(feature.name)} would be scaled by Normalize, so its stored mean does not fit it.",
                "Leave out Normalize, or the option that uses the mean.",
            )
        if stored.channels not in (None, feature.channels):
            one_mean = option("channel_axis", {feature.name: NO_CHANNELS})
            raise UsageError(
                f"{quoted(feature.name)} has a mean for each of its {stored.channels:,} channels, "
                f"on axis {stored.scaled_axis} of {stored.shape}, and they do not fit it once it is transformed.",
                f"Convert it with {one_mean} for one mean, or with the axis that does hold its channels. "
                "Or scale it with transforms.Normalize.",
            )
