"""The columns of the one matrix that `encode=True` makes of all the inputs."""

import math
from collections.abc import Iterable

from ..._errors import UsageError
from ..._wording import quoted
from ..schema import Feature
from .categories import values_to_encode
from .data_profile import DataProfile


def encoded_names(profile: DataProfile, features: Iterable[Feature]) -> list[str]:
    """Return the name of each column that these features make, or refuse a feature that makes none."""
    return [name for feature in features for name in _column_names(profile, feature)]


def _column_names(profile: DataProfile, feature: Feature) -> list[str]:
    _check_can_be_encoded(feature)
    if feature.is_category:
        values = [*values_to_encode(profile, feature, one_hot=True), "<unknown>"]
        return [f"{feature.name}={value}" for value in values]
    if feature.members:
        return list(feature.members)
    if feature.shape or feature.classes:
        size = math.prod(feature.item_shape) * (feature.classes or 1)
        return [f"{feature.name}[{position}]" for position in range(size)]
    return [feature.name]


def _check_can_be_encoded(feature: Feature) -> None:
    if feature.media_type:
        raise UsageError(
            f"encode=True makes one matrix, and {quoted(feature.name)} is {feature.media_type.noun}.",
            'For class ids, pass encode="labels".',
        )
    if feature.ragged_rank or (feature.is_category and feature.shape) or feature.is_complex:
        hint = "Leave it out with features=[...]."
        if feature.is_category:
            hint = 'Load with encode="ids", or leave it out with features=[...].'
        raise UsageError(
            f"Cannot encode {quoted(feature.name)}: it is not text or a fixed number of real numbers.", hint
        )
