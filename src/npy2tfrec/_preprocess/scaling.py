"""Standardising numbers by the mean and deviation of the train split."""

from dataclasses import replace

import numpy as np

from .._columns.column import Column
from .._format.profile.data_profile import DataProfile
from .._format.profile.scaling import scaling_of
from .._format.schema import Feature
from .._memory import allocate
from .tensors import ColumnStep

# If the mean is within this many deviations of 0, subtracting it in float32 is accurate enough for a float32 result.
_FLOAT32_OFFSET = 4
# Deviations between these bounds are far from underflowing or overflowing float32.
_FLOAT32_DEVIATIONS = (1e-30, 1e30)


def is_amount(feature: Feature) -> bool:
    """Whether a feature holds real numbers that may be scaled."""
    holds_classes = feature.is_category or feature.classes
    return not (holds_classes or feature.is_text or feature.boxes_of or feature.is_complex)


def broadcastable(by_channel: np.ndarray, feature: Feature, column: Column) -> np.ndarray:
    """Return a number for each channel, such as its mean, in a shape that broadcasts against a column's values."""
    axis = feature.scaled_axis
    if axis is None or axis >= feature.ragged_rank or not by_channel.ndim:
        return by_channel
    # The values of ragged axes are stored flat, so each is looked up by its position on the channel axis.
    for_each_value = by_channel.ravel()[column.positions_on(axis)]
    return for_each_value.reshape(-1, *[1] * len(feature.item_shape))


def standardising(profile: DataProfile, feature: Feature, purpose: str) -> ColumnStep:
    """Return a step that gives float32, with the train mean at 0 and the train deviation at 1.

    Errors name `purpose`, which is the option that asked for it.
    """
    mean, std = scaling_of(profile, feature, purpose)
    least_std, greatest_std = _FLOAT32_DEVIATIONS
    is_near_zero = (np.abs(mean) <= _FLOAT32_OFFSET * std).all()
    fits_float32 = is_near_zero and least_std < std.min() and std.max() < greatest_std
    working_dtype = np.float32 if fits_float32 else np.float64
    mean = mean.astype(working_dtype)
    std = std.astype(working_dtype)

    def standardise(column: Column) -> Column:
        centred = np.subtract(column.values, broadcastable(mean, feature, column), dtype=working_dtype)
        scaled = np.divide(centred, broadcastable(std, feature, column), out=allocate(centred.shape, np.float32))
        return replace(column, values=scaled)

    return standardise
