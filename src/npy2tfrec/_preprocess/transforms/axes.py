"""Telling which axes of an array are positions in space or time, and which holds its channels."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from ..._format.profile.coordinates import NAME_OF_MASKS
from ..._format.schema import NO_CHANNELS, Feature, Shape
from .label_values import MOST_CLASSES, has_few_values
from .transform import RowType, is_array, is_decoded

# So short an axis surely holds channels. A longer one may, if the other axes are several times as long.
_FEW_CHANNELS = 4
_MOST_CHANNELS = 16
_LEAST_POSITIONS_PER_CHANNEL = 4
_SUM_TOLERANCE = 1e-6

#: An axis, NO_CHANNELS, or None if it is not known.
ChannelAxis = int | str | None


def has_channels_first(feature: Feature) -> bool:
    """Whether a feature's first axis is known or likely to hold its channels."""
    if len(feature.shape) < 2:
        return False
    if feature.channel_axis is not None or is_decoded(feature):
        return feature.channel_axis == 0
    first = feature.shape[0]
    last = feature.shape[-1]
    return first is not None and first <= _FEW_CHANNELS and (last is None or last > _MOST_CHANNELS)


def with_channels_told_by_labels(row_type: RowType) -> RowType:
    """Return a type in which each input array, and each label that lies on it, has the channel axis that they tell.

    Labels that are not loaded count too, so that an input has the same axes in training and in prediction.
    """
    arrays = [feature for feature in row_type.profile.features if is_array(feature) and len(feature.shape) >= 2]
    inputs = list(filter(row_type.is_input, arrays))
    labels = [array for array in arrays if array.name in row_type.targets or array.mask]
    for label, picture in product(labels, inputs):
        axes = _channel_axes_of_pair(picture, label, row_type)
        for feature, axis in zip((picture, label), axes, strict=True):
            if axis is not None and feature.channel_axis is None and feature.name in row_type.features:
                row_type = row_type.replacing([replace(feature, channel_axis=axis)])
    return row_type


def _channel_axes_of_pair(picture: Feature, label: Feature, row_type: RowType) -> tuple[ChannelAxis, ChannelAxis]:
    """Return the channel axes of an input and of a label, where their shapes tell. A mask has no channels."""
    shape = picture.shape
    if label.shape == shape:
        has_many_slices = len(shape) > 2 and min(shape[0] or math.inf, shape[-1] or math.inf) > _FEW_CHANNELS
        if picture.channel_axis is None and has_many_slices and _is_mask(label, row_type):
            return NO_CHANNELS, NO_CHANNELS
        return None, picture.channel_axis
    is_last = shape[-1] is not None and label.shape == shape[:-1]
    is_first = shape[0] is not None and label.shape == shape[1:]
    if is_last == is_first:
        return None, None
    return len(shape) - 1 if is_last else 0, NO_CHANNELS


def _is_mask(label: Feature, row_type: RowType) -> bool:
    """Whether a label with its input's shape holds class ids: it is not one-hot, nor a picture as in denoising."""
    constants = row_type.profile.constants(label)
    shares_of_classes = np.array(constants.mean, np.float64)  # What is not known becomes NaN.
    if shares_of_classes.ndim and math.isclose(shares_of_classes.sum(), 1, rel_tol=_SUM_TOLERANCE):
        return False
    if label.mask or label.dtype == "bool" or NAME_OF_MASKS.search(label.name):
        return True
    if constants.vocabulary:
        return len(constants.vocabulary) <= MOST_CLASSES
    return label.name in row_type.features and has_few_values(label, row_type)


def with_known_channels(feature: Feature, new_shape: Shape) -> Feature:
    """Return an array with the channel axis that its shape tells, which its new shape after a crop may not."""
    if len(feature.shape) < 2 or feature.channel_axis is not None or feature.media or has_channels_first(feature):
        return feature
    has_channels = has_channels_last(feature) if new_shape[-1] == feature.shape[-1] else False
    if has_channels is None:
        return feature
    return replace(feature, channel_axis=len(feature.shape) - 1 if has_channels else NO_CHANNELS)


def has_rows_and_columns(feature: Feature) -> bool:
    """Whether a feature may be a picture or a volume, and is no signal with channels."""
    axes = len(feature.shape)
    return axes > 2 or (axes == 2 and has_channels_last(feature) is False and not has_channels_first(feature))


def has_channels_last(feature: Feature) -> bool | None:
    """Whether a feature's last axis holds its channels, or None if its shape does not tell."""
    if len(feature.shape) < 2 or has_channels_first(feature) or feature.channel_axis == NO_CHANNELS:
        return False
    if is_decoded(feature) or feature.channel_axis is not None:
        return feature.channel_axis in (None, len(feature.shape) - 1)
    *leading, last = feature.shape
    if last is None or (last == leading[-1] and last > _FEW_CHANNELS):
        return False
    are_long = all(size is None or size >= _LEAST_POSITIONS_PER_CHANNEL * last for size in leading)
    if last <= _FEW_CHANNELS or (last <= _MOST_CHANNELS and are_long):
        return True
    return None
