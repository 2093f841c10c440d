"""How a mask, some boxes or another label follows the input that it lies on, which is its *leader*."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..._errors import UsageError
from ..._format.profile.coordinates import Resemblance, resemblance_of
from ..._format.schema import ITEM_BYTES, Feature
from ..._media.media_type import Extent
from ..._options.allow import Check
from ..._wording import quoted
from .label_values import greatest_value, has_few_values
from .transform import RowType, is_decoded, is_picture

# One picture may be larger than another by a ratio such as 2 or 3/2.
_GREATEST_DENOMINATOR = 8


@dataclass(frozen=True)
class Follower:
    """A feature that moves with a leader."""

    name: str
    #: Whether resizing may blend its values. It must not if they are classes.
    blends: bool = False
    #: How many times as large as its leader's its result is. A pair for super-resolution keeps its ratio.
    scale: float = 1
    #: Whether each row must have its leader's size. Otherwise it shows the same at any size.
    needs_same_size: bool = False
    #: For boxes: the features that have an item for each box, such as their classes.
    companions: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.companions


def lies_on(array: Feature, media: Feature, axes: int) -> bool:
    """Whether an array is a mask, or has the size of some images or sounds on its leading axes."""
    if array.mask:
        return is_picture(media)
    leading = array.shape[:axes]
    # Ragged lists beside a sound are more often its words than a value for each sample.
    return leading == media.shape[:axes] and (axes > 1 or None not in leading)


def pixels_follower(feature: Feature, leader: Feature, axes: int, row_type: RowType) -> Follower:
    """Return how an image, a sound or an array follows a leader."""
    blends = not _holds_classes(feature, leader, axes, row_type)
    if is_picture(leader) and feature.mask:
        return Follower(feature.name)
    scale = _scale_between(_extents(feature, axes, row_type), _extents(leader, axes, row_type))
    if is_picture(feature):
        return Follower(feature.name, blends, scale or 1)
    if scale and axes > 1:
        return Follower(feature.name, blends, scale)
    sizes = zip(feature.shape[:axes], leader.shape[:axes], strict=True)
    if any(None not in pair and pair[0] != pair[1] for pair in sizes):
        raise sizes_differ(feature.name, feature.shape, leader.name, leader.shape, "")
    return Follower(feature.name, blends, needs_same_size=True)


def sizes_differ(name: str, shape: Sequence, leader: str, leader_shape: Sequence, where: str) -> UsageError:
    """Return the error for a feature that has enough axes to follow a leader, and does not fit it."""
    return UsageError(
        f"{quoted(name)} has the shape {tuple(shape)}{where} and {quoted(leader)} has {tuple(leader_shape)}, "
        "so they cannot be moved alike.",
        f"To move only one, give the transform features={quoted(leader)}.",
    )


def is_declared_as_classes(feature: Feature) -> bool:
    """Whether a feature's type says that its values are classes, which must never be blended."""
    return bool(feature.mask) or feature.categorical or feature.dtype == "bool"


def _holds_classes(feature: Feature, leader: Feature, axes: int, row_type: RowType) -> bool:
    """Whether a follower may hold classes. It does not if it is a picture like its leader, as in denoising."""
    if is_declared_as_classes(feature):
        return True
    if is_decoded(feature) or row_type.is_input(feature):
        return False
    is_like_leader = feature.dtype == leader.dtype and feature.shape[axes:] == leader.shape[axes:]
    return not is_like_leader or has_few_values(feature, row_type)


def _extents(feature: Feature, axes: int, row_type: RowType) -> list[Extent] | None:
    """Return the range of a feature's sizes on each leading axis, or None if that is not known."""
    sizes = [size for size in feature.shape[:axes] if size]
    if len(sizes) == axes:
        return [Extent(size, size) for size in sizes]
    statistics = row_type.statistics.of(feature).media if is_picture(feature) else None
    return list(statistics.extents()) if statistics else None


def _scale_between(extents: list[Extent] | None, leader_extents: list[Extent] | None) -> float | None:
    """Return the one ratio of all these sizes to the leader's, to within a pixel, or None if there is none."""
    if not extents or not leader_extents:
        return None
    sizes = np.ravel(extents)
    leader_sizes = np.ravel(leader_extents)
    ratio = Fraction(int(sizes.sum()), int(leader_sizes.sum()))
    scale = float(ratio.limit_denominator(_GREATEST_DENOMINATOR))
    if not scale:
        return None
    # Sizes were rounded when the smaller picture was made, so a whole ratio that fits is the likelier one.
    whole_scale = round(scale) if scale >= 1 else 1 / round(1 / scale)
    for candidate in (whole_scale, scale):
        errors = np.abs(sizes - candidate * leader_sizes)
        if (errors < max(candidate, 1)).all():
            return candidate
    return None


def boxes_follower(boxes: Feature, row_type: RowType, named: list[Feature] | None) -> Follower:
    """Return how boxes follow their picture. `named` are the features that the user chose, if any."""
    if not boxes.ragged_rank:
        return Follower(boxes.name)
    lists = [feature for feature in named or () if _may_be_companion(feature)]
    if not lists:
        lists = [
            feature
            for feature in row_type.features.values()
            if _may_be_companion(feature) and _has_item_for_each_box(feature, boxes, row_type)
        ]
    return Follower(boxes.name, companions=tuple(feature.name for feature in lists))


def _may_be_companion(feature: Feature) -> bool:
    return feature.ragged_rank == 1 and not (feature.media or feature.boxes_of or feature.mask)


def _has_item_for_each_box(feature: Feature, boxes: Feature, row_type: RowType) -> bool:
    """Whether a ragged feature has as many items as there are boxes. If that is not known, a label or an id has."""
    items = _item_count(feature, row_type)
    box_count = _item_count(boxes, row_type)
    if items is None or box_count is None:
        return not row_type.is_input(feature)
    return items == box_count


def _item_count(feature: Feature, row_type: RowType) -> int | None:
    """Return the sum of the lengths of a ragged feature's rows, if the statistics tell."""
    stored = row_type.profile.by_name.get(feature.name)
    if stored is None or not row_type.statistics.documents.get(feature.name):
        return None
    statistics = row_type.statistics.of(stored)
    item_size = max(1, int(np.prod(stored.item_shape)))
    if stored.is_text:
        return sum(statistics.value_counts.values()) // item_size if statistics.counts else None
    return statistics.size_bytes // (item_size * ITEM_BYTES[stored.dtype])


def check_may_stay(label: Feature, leader: Feature, row_type: RowType, *, only_resizes: bool) -> None:
    """Refuse to move a picture and leave a label where it is, if the label seems to lie on the picture."""
    if label.name in row_type.rewritten or Check.UNMOVED_LABEL in row_type.allow:
        return
    looks = resemblance_of(label, greatest_value(label, row_type), only_resized=only_resizes)
    if looks is not Resemblance.NONE:
        raise UsageError(*looks.refusal(label.name, f"{quoted(leader.name)} is cropped, flipped or resized"))
