"""The `raw=` option, which says that the strings of some keys are arrays.

A string holds either bare values, as `array.tobytes()` gives, or a tensor, as `tf.io.serialize_tensor` gives.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...._codec import embedded
from ...._codec.framing import Records
from ...._codec.parsing import Key, Parser
from ...._codec.survey import KeySummary
from ...._errors import SourceError, UsageError
from ...._format.schema import ITEM_BYTES, Shape
from ...._native import BYTES_LIST
from ...._options.selector import pattern_matches
from ...._options.values import RawType
from ...._wording import option, quoted, suggestion

#: The option's value: the type of array for each name or pattern.
RawTypes = Mapping[str, RawType]

_RAW_IS_FOR_FILES = "It is for bare values and the keys of TFRecords. In an indexed folder, name the files with a glob."


class EmbeddedArrayType(NamedTuple):
    """The type of the array that each string of a key holds."""

    dtype: str
    shape: Shape


def fixed_size(least: int, most: int) -> int | None:
    """Return the size of an axis whose lengths have this range, or None if it varies or is always empty."""
    return int(most) if least == most > 0 else None


def raw_type_of(raw: RawTypes, name: str) -> RawType | None:
    """Return the type that is given for a key's own name, or else for the first pattern that matches it."""
    if name in raw:
        return raw[name]
    for pattern, raw_type in raw.items():
        if pattern_matches(pattern, name):
            return raw_type
    return None


def check_raw_names(raw: RawTypes, names: list[str]) -> None:
    """Refuse a name or a pattern that matches none of the keys."""
    for pattern in raw:
        if not any(pattern_matches(pattern, name) for name in names):
            hint = suggestion(pattern, names) if names else _RAW_IS_FOR_FILES
            raise UsageError(f"{option('raw')}: there is no key {quoted(pattern)}.", hint)


def survey_tensors(records: Records, name: str, *, is_feature_list: bool) -> EmbeddedArrayType:
    """Return the type of the serialized tensors that a key holds. Raise ValueError if it holds anything else."""
    parser = Parser([Key(name, BYTES_LIST, is_optional=True, is_feature_list=is_feature_list)])
    [strings] = parser.parse(records.data, records.offsets[:-1])
    dtype, shapes, _ = embedded.tensors(strings.data, strings.offsets)
    return EmbeddedArrayType(dtype, tuple(map(fixed_size, shapes.min(axis=0), shapes.max(axis=0))))


def type_of_bare_values(raw_type: RawType, summary: KeySummary) -> EmbeddedArrayType:
    """Return the type of a key's strings as bare values. Raise ValueError if their sizes do not fit it."""
    shape = raw_type.shape
    if shape is None:
        shape = _shape_from_sizes(raw_type.dtype, summary)
    # This is called only to raise if the shortest or the longest string does not fit.
    embedded.raw_shapes(np.array([summary.shortest_bytes, summary.longest_bytes]), raw_type.dtype, shape)
    return EmbeddedArrayType(raw_type.dtype, shape)


def _shape_from_sizes(dtype: str, summary: KeySummary) -> Shape:
    """Return the shape of a scalar if every string has one item, and otherwise that of a vector."""
    size_bytes = fixed_size(summary.shortest_bytes, summary.longest_bytes)
    if size_bytes is None or size_bytes < ITEM_BYTES[dtype]:
        return (None,)
    items = size_bytes // ITEM_BYTES[dtype]
    return () if items == 1 else (items,)


def wrong_raw_type(place: str, name: str, problem: object) -> SourceError:
    """Return the error for a key whose strings are not what the option says."""
    return SourceError(
        f"{place}: {quoted(name)} {problem}.", f"Correct {option('raw')}, or leave it out to keep bytes."
    )
