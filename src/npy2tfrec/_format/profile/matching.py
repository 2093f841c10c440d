"""Whether a feature of one dataset holds the same kind of values as that of another."""

from ..._wording import listed
from ..schema import Feature


def difference_between(first: Feature, second: Feature) -> str | None:
    """Return how two features differ, in words that follow their name, or None if a model could take either."""
    if first.type_name != second.type_name:
        return f"is {first.type_name} in one, and {second.type_name} in the other"
    if first.shape != second.shape:
        return f"has the shape {first.shape} in one, and {second.shape} in the other"
    if first.members != second.members:
        return f"packs {listed(first.members or ()) or 'nothing'} in one, and other columns in the other"
    if first.classes != second.classes or first.one_hot_dtype != second.one_hot_dtype:
        return "is not one-hot in the same way in both"
    if first.numbers_differ_from(second):
        return "has numbers that stand for other classes"
    if first.boxes_of != second.boxes_of:
        return "does not hold boxes of the same image in both"
    if {first.mask, second.mask} == {True, False}:
        return "is a mask in one, and a photo in the other"
    return None
