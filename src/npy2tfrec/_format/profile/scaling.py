"""The means and deviations by which a feature is scaled: one of each for every channel."""

from typing import Any, Literal

from ..._errors import UsageError
from ..._wording import option, quoted
from ..schema import MAX_CHANNELS, NO_CHANNELS, Feature
from ..statistics import TrainingConstants
from .data_profile import DataProfile


def scaling_of(profile: DataProfile, feature: Feature, purpose: str) -> tuple[Any, Any]:
    """Return the train mean and deviation as arrays that broadcast against a row. Unknown ones are 0 and 1.

    Errors name `purpose`, which is the option that needs the scaling.
    """
    import numpy as np

    profile.check_has_constants(purpose)
    constants = profile.constants(feature)
    _check_channels_are_known(profile, feature, purpose)
    mean = np.array(constants.mean, np.float64)
    std = np.array(constants.std, np.float64)
    # None has become NaN. A channel without values lacks both numbers, so a deviation that alone is NaN overflowed.
    if (np.isnan(std) & ~np.isnan(mean)).any():
        raise UsageError(f"{purpose} cannot use {quoted(feature.name)}: its variance overflows float64.")
    mean = np.nan_to_num(mean)
    std = np.where(std > 0, std, 1.0)
    if feature.scaled_axis is None or not mean.ndim:
        return mean, std
    later_axes = len(feature.shape) - 1 - feature.scaled_axis
    shape = (-1,) + (1,) * later_axes
    return mean.reshape(shape), std.reshape(shape)


def unscale(profile: DataProfile, label: Feature, values: Any, fold: int | Literal["all"] | None) -> Any:
    """Return scaled values of a label in its own units, as a float64 array."""
    import numpy as np

    if label.is_category or label.classes:
        raise UsageError(f"The label {quoted(label.name)} holds classes, which are never scaled.")
    if fold is None and profile.constants(label).differ_by_fold:
        raise UsageError(
            f"{profile.name} has folds, and each scales {quoted(label.name)} in its own way.",
            'Give unscale() the fold= that the model was trained with, or fold="all" if it had none.',
        )
    if fold != "all":
        profile = profile.for_fold(fold)
    mean, std = scaling_of(profile, label, "unscale()")
    if hasattr(values, "detach"):  # A PyTorch tensor may need gradients, or lie on a GPU.
        values = values.detach().cpu()
    return np.asarray(values, np.float64) * std + mean


def is_pooled(feature: Feature, constants: TrainingConstants) -> bool:
    """Whether a feature's channels share one mean. Releases before 2.0 stored only one if the channels were many."""
    return (feature.channels or 0) > 1 and constants.has_scaling and not isinstance(constants.mean, list)


def _check_channels_are_known(profile: DataProfile, feature: Feature, purpose: str) -> None:
    """Refuse to scale an array whose channel axis is in doubt, or whose channels have no mean each."""
    if feature.channel_axis == NO_CHANNELS or not feature.shape:
        return
    name = feature.name
    problem = f"{purpose} takes one mean for each channel of {quoted(name)}"
    for_all = f"{option('channel_axis', {name: NO_CHANNELS})} for one mean of all values"
    if feature.channel_axis is None and feature.has_doubtful_channels:
        raise UsageError(
            f"{problem}, and its shape {feature.shape} does not tell which axis they are on.",
            f"{profile.how_to_redo} with {for_all}, as in a grey image or a volume; "
            f"{option('channel_axis', {name: 0})} if channels come first; or {option('channel_axis', {name: -1})}. "
            f"If it was converted with {option('like')}, give that to the first dataset.",
        )
    if (feature.shape[-1] or 0) > MAX_CHANNELS and feature.channels is None:
        raise UsageError(
            f"{problem}, which has {feature.shape[-1]:,}, and the limit is {MAX_CHANNELS:,}.",
            f"Convert it again with {for_all}, or scale it in the model.",
        )
    if is_pooled(feature, profile.constants(feature)):
        raise UsageError(
            f"{problem}, and an earlier release kept only one for all {feature.channels:,}.",
            f"Convert it again, from the dataset itself if you like: as it is, or with {for_all}.",
        )
