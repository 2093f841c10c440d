"""Recognising the labels that are array masks, and those whose two classes are not 0 and 1."""

import math

from ..._format.profile.classes import holds_classes
from ..._format.profile.coordinates import Resemblance, resemblance_of
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..totals import pool_channels

_WHITE = 255


def has_shape_of_mask(feature: Feature) -> bool:
    return resemblance_of(feature, None, only_resized=False) is Resemblance.MASK


def is_array_mask(profile: DataProfile, feature: Feature) -> bool:
    """Return whether a feature is an array that was declared a mask, or is a label of classes in the shape of one."""
    if feature.mask:
        return not feature.media
    if not has_shape_of_mask(feature) or feature.name not in profile.labels:
        return False
    return holds_classes(profile, feature) or _is_black_and_white(profile, feature)


def shade_of_two_class_mask(profile: DataProfile, feature: Feature) -> int | None:
    """Return the value beside 0 in a label that is an array mask of two classes, such as 1 or 255."""
    if feature.name not in profile.labels or feature.is_category or not is_array_mask(profile, feature):
        return None
    if _is_black_and_white(profile, feature):
        return _WHITE
    values = sorted(profile.counted_values(feature))
    return int(values[1]) if len(values) == 2 and values[0] == 0 else None


def shades_to_divide_by(profile: DataProfile) -> dict[str, int]:
    """Return the labels that are array masks of 0 and a value above 1, with that value."""
    shades = {name: shade_of_two_class_mask(profile, profile.feature(name)) for name in profile.labels}
    return {name: shade for name, shade in shades.items() if shade and shade > 1}


def _is_black_and_white(profile: DataProfile, feature: Feature) -> bool:
    """Return whether a feature is floats that are all 0 or 255.

    Floats are not counted. But only if all values lie at the ends of that range is the variance as large as it can be.
    """
    if not feature.is_float:
        return False
    by_split = [pool_channels(statistics) for statistics in profile.statistics_in_each_split(feature)]
    for moments in by_split:
        if moments.mean is None or moments.std is None or moments.min < 0 or moments.max > _WHITE:
            return False
        if not math.isclose(moments.std**2, moments.mean * (_WHITE - moments.mean)):
            return False
    return any(moments.std for moments in by_split)
