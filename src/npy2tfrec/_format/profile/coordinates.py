"""Noticing a label that seems to lie on a picture, and so would be wrong if only the picture were moved."""

import re
from enum import Enum

from ..._wording import option, quoted
from ..schema import Feature

_NAME_OF_COORDINATES = re.compile(r"box|keypoint|landmark|(^|\W|_)([xy]_?(min|max)|(min|max)_?[xy])$", re.IGNORECASE)
#: An array that is only called "label" may hold anything.
NAME_OF_MASKS = re.compile("(?<![a-z])(masks?|seg|segmentations?)(?![a-z])", re.IGNORECASE)
_BOX_NUMBERS = 4
# An array looks like a picture if its first two axes are longer than this.
_SHORTEST_SIDE = 4


class Resemblance(Enum):
    """What a label looks like, in the words of a message."""

    NONE = ""
    BOXES = "boxes"
    POINTS = "coordinates"
    MASK = "a mask"

    def refusal(self, name: str, change: str) -> tuple[str, str]:
        """Return the problem and the hint of the error for such a label. `change` says what happens to its picture."""
        pack_as_box = f"{option('pack')} and {option('boxes')}"
        fixes = {
            Resemblance.BOXES: f"If it is xmin, ymin, xmax and ymax in pixels, convert with {option('boxes', name)}.",
            Resemblance.POINTS: f"For a box, convert with {pack_as_box}. Move points in a function.",
            Resemblance.MASK: f"If it is one, convert with {option('mask', name)}.",
        }
        return (
            f"The label {quoted(name)} looks like {self.value}, and would stay as it is while {change}.",
            f"{fixes[self]} If that is right, use {option('allow', 'unmoved-label')}.",
        )


def resemblance_of(label: Feature, greatest: float | None, *, only_resized: bool) -> Resemblance:
    """Return what a label looks like, given its greatest value if that is known.

    Coordinates from 0 to 1 stay right if their picture is `only_resized`, and then look like nothing.
    """
    if label.is_text or label.classes or label.time:
        return Resemblance.NONE
    shape = label.shape
    if len(shape) >= 2 and all(size is None or size > _SHORTEST_SIDE for size in shape[:2]):
        return Resemblance.MASK
    are_shares = greatest is not None and greatest <= 1
    if are_shares and only_resized:
        return Resemblance.NONE
    has_telling_name = any(map(_NAME_OF_COORDINATES.search, [label.name, *(label.members or ())]))
    if shape[-1:] == (_BOX_NUMBERS,) and (len(shape) == 2 or has_telling_name or not are_shares):
        return Resemblance.BOXES
    if has_telling_name or (len(shape) == 2 and shape[1] in (2, 3) and not are_shares):
        return Resemblance.POINTS
    return Resemblance.NONE
