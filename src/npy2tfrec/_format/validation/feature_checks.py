"""Checking the description of one feature."""

import math
from typing import Any

from ..._media.registry import MEDIA_TYPES
from ..._wording import quoted
from ..schema import DTYPES, ITEM_BYTES, MAX_RANK, MAX_RECORD_BYTES, NO_CHANNELS, TIME_KINDS, Feature
from .json_values import expect, expect_utf8, have_types, optional, required

_OPTIONAL_KEYS: dict[str, type] = {
    "gaps": bool,
    "cast": bool,
    "categorical": bool,
    "stored_as": dict,
    "members": list,
    "classes": int,
    **dict.fromkeys(MEDIA_TYPES, bool),
    "boxes_of": str,
    "mask": bool,
    "value_names": list,
    "one_hot_dtype": str,
    "time": str,
    "unit": str,
    "zone": str,
}
#: Even an empty string takes a tag and a length in a record.
_LEAST_STRING_BYTES = 2
#: For each kind of list in another tool's Example, the dtypes that its values can be read as.
_DTYPES_BY_LIST = {"int64": ("int64",), "float": ("float32",), "bytes": ("string", "binary")}


def parse_feature(document: Any) -> Feature:
    name = required(document, "name", str, "a feature")
    expect_utf8(name)
    where = f"feature {quoted(name)}"
    _check_keys(document, where)
    feature = Feature.from_json(document)

    item_bytes = ITEM_BYTES.get(feature.dtype, _LEAST_STRING_BYTES)
    expect(_fixed_elements(feature) * item_bytes <= MAX_RECORD_BYTES, f"{where} has an impossible shape")
    expect(document.get("encoding") == feature.encoding, f"{where} has an unknown encoding")
    if "stored_as" in document:
        expect(_can_be_stored_as_it_says(feature), f"{where} cannot be stored as it says")
    _check_meaning(feature, where)
    expect(_has_possible_channel_axis(feature), f"{where} has an impossible channel axis")
    if feature.members is not None:
        expect(_has_member_for_each_position(feature), f"{where} has wrong members")
    if feature.classes is not None or feature.one_hot_dtype is not None:
        expect(_can_be_one_hot(feature), f"{where} has impossible classes")
    return feature


def _check_keys(document: dict[str, Any], where: str) -> None:
    """Check each key by itself, so that a `Feature` can be made of them."""
    expect(required(document, "dtype", str, where) in DTYPES, f"{where} has an unknown dtype")
    shape = required(document, "shape", list, where)
    expect(len(shape) <= MAX_RANK and have_types(shape, int, type(None)), f"{where} has an impossible shape")
    expect(all(size is None or size >= 0 for size in shape), f"{where} has a negative size")
    for key, kind in _OPTIONAL_KEYS.items():
        optional(document, key, kind, where)


def _check_meaning(feature: Feature, where: str) -> None:
    """Check that a feature of times, media, boxes or named values has the type that these need."""
    if feature.time is not None:
        expect(feature.time in TIME_KINDS, f"{where} has an unknown kind of time")
        expect(feature.dtype == "int64" and feature.unit, f"{where} has no unit of time")
    if feature.media_type:
        expect(feature.dtype == "binary" and not feature.shape, f"{where} cannot be {feature.media_type.noun}")
    if feature.boxes_of:
        expect(feature.is_float and feature.shape in ((None, 4), (4,)), f"{where} cannot be boxes")
    if feature.value_names:
        expect(have_types(feature.value_names, str), f"{where} has wrong names of values")


def _fixed_elements(feature: Feature) -> int:
    """Return the number of elements in a row whose ragged and empty axes all have a length of 1."""
    return math.prod(size or 1 for size in feature.shape)


def _has_possible_channel_axis(feature: Feature) -> bool:
    axis = feature.channel_axis
    if type(axis) is int:
        return 0 <= axis < len(feature.shape) and bool(feature.shape[axis])
    return axis in (None, NO_CHANNELS)


def _has_member_for_each_position(pack: Feature) -> bool:
    """Whether a pack, which is columns stored as one vector, has one axis with a position for each of those columns.

    A one-hot pack is stored as a class id, so its `classes` stands in for that axis.
    """
    assert pack.members is not None
    shape = (*pack.shape, pack.classes) if pack.classes else pack.shape
    return have_types(pack.members, str) and shape == (len(pack.members),)


def _can_be_one_hot(feature: Feature) -> bool:
    holds_class_ids = feature.dtype.startswith("int") and not feature.ragged_rank
    one_hot_elements = _fixed_elements(feature) * (feature.classes or 0)
    return holds_class_ids and feature.one_hot_dtype in ITEM_BYTES and 0 < one_hot_elements <= MAX_RECORD_BYTES


def _can_be_stored_as_it_says(feature: Feature) -> bool:
    """Whether another tool's records can hold a feature in the way that its `stored_as` describes."""
    stored_as = feature.stored_as
    # The types are those of `key`, `encoding`, `steps` and `listed`, which nothing has checked yet.
    if not stored_as or list(map(type, stored_as)) != [str, str, bool, bool]:
        return False
    expect_utf8(stored_as.key)
    # The steps of a SequenceExample are one axis, and the values of a list are another.
    # Any further axes are those of the array in each byte string.
    list_axes = [stored_as.steps, stored_as.listed].count(True)
    if len(feature.shape) < list_axes or feature.members or feature.classes:
        return False
    array_shape = feature.shape[list_axes:]

    if stored_as.encoding in _DTYPES_BY_LIST:
        return feature.dtype in _DTYPES_BY_LIST[stored_as.encoding] and not array_shape and 0 not in feature.shape
    if feature.is_text:
        return False
    if stored_as.encoding == "raw":
        # Raw bytes have no shape, and their length can give only one axis.
        return array_shape.count(None) <= 1 and 0 not in array_shape
    return stored_as.encoding == "tensor"
