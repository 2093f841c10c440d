"""Telling which axes of an array are positions in space or time, and which holds its channels."""

from dataclasses import replace

from ..._format.schema import NO_CHANNELS, Feature
from .transform import is_decoded

# So short an axis surely holds channels. A longer one may, if the other axes are several times as long.
_FEW_CHANNELS = 4
_MOST_CHANNELS = 16
_LEAST_POSITIONS_PER_CHANNEL = 4


def has_channels_first(feature: Feature) -> bool:
    """Whether a feature's first axis is known or likely to hold its channels."""
    if len(feature.shape) < 2:
        return False
    if feature.channel_axis is not None or is_decoded(feature):
        return feature.channel_axis == 0
    first = feature.shape[0]
    last = feature.shape[-1]
    return first is not None and first <= _FEW_CHANNELS and (last is None or last > _MOST_CHANNELS)


def with_known_channels(feature: Feature) -> Feature:
    """Return an array with the channel axis that its shape tells, which its shape after a crop may not."""
    if len(feature.shape) < 2 or feature.channel_axis is not None or feature.media or has_channels_first(feature):
        return feature
    has_channels = has_channels_last(feature)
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
