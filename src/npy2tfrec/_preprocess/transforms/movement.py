"""Choosing the features that a geometric transform moves.

A *leader* is an input, such as an image, whose size decides where a crop falls. Its *followers* are the masks, boxes
and labels that lie on it. Leaders of one size move alike, since they get the same random numbers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._errors import UsageError
from ..._format.schema import NO_CHANNELS, Feature
from ..._wording import option, quoted
from .axes import has_channels_first, has_channels_last, has_rows_and_columns
from .followers import Follower, boxes_follower, check_may_stay, lies_on, pixels_follower
from .geometry import Geometric, RandomFlip
from .label_values import holds_class_scores
from .transform import RowType, is_array, is_decoded, is_picture, no_target

_PICTURE_AXES = 2
_COORDINATES_IN_A_POINT_OR_BOX = (2, 3, 4)
# A ragged axis counts as this long when arrays are compared by size.
_RAGGED_SIZE = 2**16
# So small an array, such as a camera's pose, is no picture.
_LONGEST_SIDE_OF_A_MATRIX = 4


@dataclass(frozen=True)
class Movement:
    """What a transform moves: so many leading axes of each leader and of its followers."""

    axes: int = 0
    followers_by_leader: dict[str, list[Follower]] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """The names of all the features that move."""
        names = set(self.followers_by_leader)
        for followers in self.followers_by_leader.values():
            for follower in followers:
                names.update(follower.names)
        return names


def plan_movement(transform: Geometric, row_type: RowType, *, moves_input_arrays: bool = True) -> Movement:
    """Return what a transform moves in rows of a type, or raise a UsageError if that is in doubt.

    `moves_input_arrays` says whether inputs that are arrays follow an image of their size, as labels always do.
    """
    named = transform._named_features(row_type)
    all_but_ids = [feature for name, feature in row_type.features.items() if name not in row_type.profile.ids]
    candidates = named or all_but_ids
    media = _media_to_move(transform, candidates)
    arrays = list(filter(is_array, candidates))
    if media:
        axes = _axes_of_media(transform, media[0])
        leaders = list(filter(row_type.is_input, media)) or media[:1]
        others = [feature for feature in media if feature not in leaders]
        for array in arrays:
            may_move = moves_input_arrays or not row_type.is_input(array)
            if named or (may_move and lies_on(array, leaders[0], axes)):
                others.append(array)
    else:
        axes, leaders, others = _among_arrays(transform, arrays, row_type, are_named=bool(named))

    followers: dict[str, list[Follower]] = {leader.name: [] for leader in leaders}
    for feature in (*leaders, *others):
        _check_has_axes(transform, feature, axes)
    followers[leaders[0].name] += [pixels_follower(feature, leaders[0], axes, row_type) for feature in others]
    for boxes in candidates:
        if boxes.boxes_of in followers:
            followers[boxes.boxes_of].append(boxes_follower(boxes, row_type, named))

    movement = Movement(axes, followers)
    moved_names = movement.names
    is_picture_like = axes >= _PICTURE_AXES or has_rows_and_columns(leaders[0])
    for feature in candidates:
        if feature.name in moved_names:
            continue
        if named:
            raise UsageError(f"{transform._name} cannot move {quoted(feature.name)}, which is {_type_text(feature)}.")
        if is_picture_like and feature.name in row_type.targets:
            check_may_stay(feature, leaders[0], row_type, only_resizes=transform._steps == "r")
    return movement


def _media_to_move(transform: Geometric, candidates: list[Feature]) -> list[Feature]:
    """Return the images, or else the sounds. Beside images, a size for one axis chooses the sounds."""
    pictures = list(filter(is_picture, candidates))
    sounds = [feature for feature in candidates if is_decoded(feature) and not is_picture(feature)]
    is_for_sounds = transform._axes == 1 and not isinstance(transform, RandomFlip)
    if is_for_sounds and sounds:
        return sounds
    return pictures or sounds


def _type_text(feature: Feature) -> str:
    return f"{feature.type_name} of the shape {feature.shape}"


def _axes_of_media(transform: Geometric, media: Feature) -> int:
    """Return the number of axes before the channels of an image or a sound, if the transform suits that."""
    axes = len(media.shape) - 1
    wanted = transform._axes or axes
    if wanted > axes or (wanted < axes and not isinstance(transform, RandomFlip)):
        raise UsageError(
            f"{transform!r} is for {wanted} of the axes, and {quoted(media.name)} has {axes} before its channels."
        )
    return axes


def _check_has_axes(transform: Geometric, feature: Feature, axes: int) -> None:
    """Refuse a feature whose leading axes are too few, or hold its channels."""
    name = quoted(feature.name)
    if len(feature.shape) < axes:
        raise UsageError(f"{transform!r} is for {axes} axes, and {name} has the shape {feature.shape}.")
    if has_channels_first(feature):
        keeps_channels = transform._sizes[:1] == feature.shape[:1] and transform._axes == axes
        is_other_flip = isinstance(transform, RandomFlip) and not is_decoded(feature) and axes == len(feature.shape)
        if not keeps_channels and not is_other_flip:
            raise UsageError(
                f"{transform!r} applies to the leading axes, and {name}, of the shape {feature.shape}, "
                "has its channels first.",
                "Put ChannelsFirst last in the list. For an array that is stored so, put ChannelsLast first.",
            )
    elif isinstance(transform, RandomFlip) and axes == len(feature.shape):
        is_square = feature.shape[-2:-1] == feature.shape[-1:]
        if has_channels_last(feature) and not is_square:
            raise UsageError(
                f"{transform!r} would reverse the channels of {name}, which has the shape {feature.shape}.",
                "Name another axis, as in RandomFlip(axis=0). "
                f"If it is a volume, convert it with {option('channel_axis', {feature.name: NO_CHANNELS})}.",
            )


def _among_arrays(
    transform: Geometric, arrays: list[Feature], row_type: RowType, *, are_named: bool
) -> tuple[int, list[Feature], list[Feature]]:
    """Return the number of axes to move, the leaders, and the followers of the first, which is the largest input."""
    inputs = list(filter(row_type.is_input, arrays)) or arrays
    least_axes = transform._axes or 1
    largest = max((array for array in inputs if len(array.shape) >= least_axes), key=_size_rank, default=None)
    if largest is None:
        raise no_target(transform, f"image, sound or array with {least_axes} or more axes")
    axes = transform._axes or _axes_before_channels(transform, largest)
    leaders = [largest]
    followers: list[Feature] = []
    for array in arrays:
        if array is largest:
            continue
        if not are_named and _is_something_else(array, largest, axes, transform, row_type):
            continue
        if row_type.is_input(array):
            leaders.append(array)
        else:
            followers.append(array)
    if not are_named and largest.shape[0] is None and axes == 1:
        _check_no_text_runs_along(transform, largest, row_type)
    return axes, leaders, followers


def _size_rank(array: Feature) -> tuple[bool, bool, int]:
    """Return a key that sorts vectors first, then signals, and then pictures, each by its size."""
    sizes = [size or _RAGGED_SIZE for size in array.shape]
    is_picture_like = has_rows_and_columns(array) and min(sizes[:2]) > _LONGEST_SIDE_OF_A_MATRIX
    is_signal_like = len(array.shape) > 1 or None in array.shape
    return is_picture_like, is_signal_like, math.prod(sizes)


def _axes_before_channels(transform: Geometric, array: Feature) -> int:
    has_channels = has_channels_last(array)
    if has_channels is None:
        rank = len(array.shape)
        choices = " or ".join(str(transform._sizes * axes) for axes in (rank - 1, rank))
        raise UsageError(
            f"{transform!r}: the shape {array.shape} of {quoted(array.name)} "
            "does not tell whether its last axis holds channels.",
            f"Give a size for each leading axis: {choices}.",
        )
    return len(array.shape) - 1 if has_channels else len(array.shape)


def _is_something_else(array: Feature, largest: Feature, axes: int, transform: Geometric, row_type: RowType) -> bool:
    """Whether an array surely does not lie along the axes that are moved, as class scores and boxes do not."""
    leading = array.shape[:axes]
    if len(leading) < axes:
        return True
    if array.mask:
        return False
    is_beside_picture = has_rows_and_columns(largest)
    has_same_size = leading == largest.shape[:axes]
    # Along a signal of their length, scores tell when something happens.
    if (is_beside_picture or not has_same_size) and holds_class_scores(array, row_type):
        return True
    if is_beside_picture and array.shape[:2] != largest.shape[:2] and _is_list_of_coordinates(array):
        return True
    if has_same_size:
        return False
    if None in leading:
        return False
    if array.name in row_type.targets and len(array.shape) > 1:
        return False
    return _are_smaller(leading, transform._sizes)


def _is_list_of_coordinates(array: Feature) -> bool:
    return len(array.shape) == 2 and array.shape[1] in _COORDINATES_IN_A_POINT_OR_BOX


def _are_smaller(sizes: Sequence[int | None], crop_sizes: tuple[int, ...]) -> bool:
    return max(size or 0 for size in sizes) < min(crop_sizes, default=math.inf)


def _check_no_text_runs_along(transform: Geometric, sequence: Feature, row_type: RowType) -> None:
    """Refuse to crop a ragged sequence beside lists of text, which may have an item for each of its steps."""
    for feature in row_type.features.values():
        if feature.is_text and feature.ragged_rank and feature.name not in row_type.profile.ids:
            raise UsageError(
                f"{transform!r} would move {quoted(sequence.name)}, and cannot move the text {quoted(feature.name)}.",
                f"Crop both in a function, or pass features={quoted(sequence.name)} if they are not aligned.",
            )
