"""Whether a feature of one dataset holds the same kind of values as that of another."""

from ..._wording import listed
from ..schema import Feature


def difference_between(first: Feature, second: Feature, here: str = "one", there: str = "the other") -> str | None:
    """Return how two features differ, in words that follow their name, or None if a model could take either.

    `here` and `there` are what the words call the places of the two.
    """
    if first.type_name != second.type_name:
        return f"is {first.type_name} in {here}, and {second.type_name} in {there}"
    if first.shape != second.shape:
        return f"has the shape {first.shape} in {here}, and {second.shape} in {there}"
    if first.members != second.members:
        return f"packs {listed(first.members or ()) or 'nothing'} in {here}, and other columns in {there}"
    if first.classes != second.classes or first.one_hot_dtype != second.one_hot_dtype:
        return "is not one-hot in the same way in both"
    if first.numbers_differ_from(second):
        return "has numbers that stand for other classes"
    if first.boxes_of != second.boxes_of:
        return "does not hold boxes of the same image in both"
    if {first.mask, second.mask} == {True, False}:
        return "is a mask in one, and a photo in the other"
    return None
