"""Marking the axis of an array on which each position is a channel, with statistics of its own."""

from collections.abc import Collection
from dataclasses import replace

from ..._errors import UsageError
from ..._format.schema import MAX_CHANNELS, NO_CHANNELS, Feature
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._options.values import channel_axes
from ..._wording import option, quoted


def with_channel_axes(features: Collection[Feature], options: Options) -> list[Feature]:
    """Return the features with the channel axes that the options give them."""
    names = [feature.name for feature in features]
    axes: dict[str, int | str] = {}
    for spec, axis in channel_axes(options.channel_axis).items():
        axes |= dict.fromkeys(ColumnSelector([spec]).require(names, "channel_axis"), axis)
    marked = []
    for feature in features:
        if feature.name in axes:
            feature = replace(feature, channel_axis=_checked_axis(feature, axes[feature.name]))
        marked.append(feature)
    return marked


def _checked_axis(feature: Feature, axis: int | str) -> int | str:
    """Return the axis as counted from 0, or NO_CHANNELS. Refuse an axis that cannot hold the feature's channels."""
    subject = f"{option('channel_axis')}: {quoted(feature.name)}"
    if feature.is_text or feature.classes or not feature.shape:
        raise UsageError(f"{subject} is not an array of numbers.", "Leave it out.")
    if isinstance(axis, str):
        return axis
    rank = len(feature.shape)
    if not -rank <= axis < rank:
        raise UsageError(
            f"{subject} has rows of the shape {feature.shape}, and so no axis {axis}.",
            "Count the axes of one row, from 0.",
        )
    channels = feature.shape[axis]
    if not channels or channels > MAX_CHANNELS:
        raise UsageError(
            f"{subject} has rows of the shape {feature.shape}, and channels need an axis that has one length in "
            f"every row, from 1 to {MAX_CHANNELS:,}.",
            f"Choose another, or {option('channel_axis', {feature.name: NO_CHANNELS})}.",
        )
    return axis % rank
