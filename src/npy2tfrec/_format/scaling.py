"""The means and deviations by which a feature is scaled: one of each for every channel."""

from typing import Any

from .._errors import UsageError, option, quoted
from .schema import MAX_CHANNELS, NO_CHANNELS, Feature


def scaling_of(feature: Feature, constants: dict[str, Any], purpose: str) -> tuple[Any, Any]:
    """Return the mean and the deviation, shaped to broadcast against a row. Unknown ones are 0 and 1.

    `constants` are the feature's training constants, and `purpose` is the option that needs them.
    """
    import numpy as np

    _check_channels_are_known(feature, constants, purpose)
    mean, std = (np.array(constants.get(key), np.float64) for key in ("mean", "std"))
    if (np.isnan(std) & ~np.isnan(mean)).any():
        raise UsageError(f"{purpose} cannot use {quoted(feature.name)}: its variance overflows float64.")
    mean = np.nan_to_num(mean)
    std = np.where(std > 0, std, 1.0)
    if feature.scaled_axis is None or not mean.ndim:
        return mean, std
    later_axes = len(feature.shape) - 1 - feature.scaled_axis
    shape = (-1,) + (1,) * later_axes
    return mean.reshape(shape), std.reshape(shape)


def is_pooled(feature: Feature, constants: dict[str, Any]) -> bool:
    """Whether a feature with channels has one mean for all, as wide ones got before release 2.0."""
    return (feature.channels or 0) > 1 and "mean" in constants and not isinstance(constants["mean"], list)


def _check_channels_are_known(feature: Feature, constants: dict[str, Any], purpose: str) -> None:
    if feature.channel_axis == NO_CHANNELS or not feature.shape:
        return
    name = feature.name
    problem = f"{purpose} takes one mean for each channel of {quoted(name)}"
    for_all = f"{option('channel_axis', {name: NO_CHANNELS})} for one mean of all values"
    if feature.channel_axis is None and feature.has_doubtful_channels:
        raise UsageError(
            f"{problem}, and its shape {feature.shape} does not tell which axis they are on.",
            f"Convert it again, from the dataset itself if you like, with {for_all}, as in a grey image or a volume; "
            f"{option('channel_axis', {name: 0})} if channels come first; or {option('channel_axis', {name: -1})}. "
            f"If it was converted with {option('like')}, give that to the first dataset.",
        )
    if (feature.shape[-1] or 0) > MAX_CHANNELS and feature.channels is None:
        raise UsageError(
            f"{problem}, which has {feature.shape[-1]:,}, and the limit is {MAX_CHANNELS:,}.",
            f"Convert it again with {for_all}, or scale it in the model.",
        )
    if is_pooled(feature, constants):
        raise UsageError(
            f"{problem}, and an earlier release kept only one for all {feature.channels:,}.",
            f"Convert it again, from the dataset itself if you like: as it is, or with {for_all}.",
        )
