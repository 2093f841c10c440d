"""Decodes the features of other tools' records, whose shapes follow from the lengths of their lists.

A feature's `stored_as` says how the records hold it. With `steps`, its key is a feature list of a SequenceExample.
With `listed`, the values of each list form an axis. Otherwise each list has one value.
"""

import numpy as np

from .._columns.buffers import make_strings
from .._columns.column import Column
from .._format.schema import Feature, Shape
from .._native import BYTES_LIST, FLOAT_LIST, INT64_LIST
from .._wording import quoted
from . import embedded
from .parsing import Key, Lists

_KINDS_BY_ENCODING = {
    "int64": INT64_LIST,
    "float": FLOAT_LIST,
    "bytes": BYTES_LIST,
    "raw": BYTES_LIST,
    "tensor": BYTES_LIST,
}


def key_of(feature: Feature) -> Key:
    """Describe to the parser the key that holds a foreign feature."""
    stored = feature.stored_as
    assert stored
    # The parser can copy a row straight to its place only from one list of numbers, or from one string of raw bytes.
    is_one_piece = stored.encoding in ("int64", "float") or (stored.encoding == "raw" and not stored.listed)
    return Key(
        stored.key,
        _KINDS_BY_ENCODING[stored.encoding],
        fixed_bytes=feature.row_bytes if is_one_piece and not stored.steps else None,
        is_optional=feature.is_optional,
        is_feature_list=stored.steps,
    )


def column_of(feature: Feature, lists: Lists) -> Column:
    """Return what a key holds as a column. Raise ValueError if it does not have the feature's type and shape.

    The feature's axes are the steps of a feature list, the values of each list, and the axes of an array inside each
    value, in that order. Any of the three may be absent.
    """
    stored = feature.stored_as
    assert stored
    present = slice(None) if lists.valid is None else lists.valid
    levels = []  # For each axis so far, these are the lengths of all lists on it.
    if stored.steps:
        levels.append(lists.steps[present])
        counts = lists.counts
        rows = len(levels[0])
    else:
        counts = lists.counts[present]
        rows = len(counts)
    if stored.listed:
        levels.append(counts)

    data, shapes = _embedded_arrays(feature, lists, feature.shape[len(levels) :])
    if not stored.listed and (counts != 1).any():
        raise _mismatch(feature)
    for expected_size, sizes in zip(feature.shape, [*levels, *shapes.T], strict=True):
        if expected_size is not None and (sizes != expected_size).any():
            raise _mismatch(feature)

    # The ragged axes may reach into the embedded arrays. An array of shape (2, 3) has the lengths [2] and [3, 3].
    for axis in range(feature.ragged_rank - len(levels)):
        levels.append(np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)))
    lengths = tuple(levels[: feature.ragged_rank])

    if feature.is_text:
        column = Column(make_strings(data, lists.offsets), lengths, text_shape=feature.item_shape)
    else:
        item_count = int(lengths[-1].sum()) if lengths else rows
        column = Column(data.view(feature.dtype).reshape(item_count, *feature.item_shape), lengths)
    return column.spread(lists.valid)


def _embedded_arrays(feature: Feature, lists: Lists, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of all elements, and the shape of the array in each string, if the strings hold arrays."""
    assert feature.stored_as
    encoding = feature.stored_as.encoding
    has_strings = len(lists.offsets) > 1
    try:
        if encoding == "raw":
            return lists.data, embedded.raw_shapes(np.diff(lists.offsets), feature.dtype, shape)
        if encoding != "tensor" or not has_strings:
            return lists.data, np.zeros((0, len(shape)), np.int64)
        dtype, shapes, data = embedded.tensors(lists.data, lists.offsets)
    except ValueError as error:
        raise ValueError(f"{quoted(feature.name)} {error}") from None
    if dtype != feature.dtype or shapes.shape[1] != len(shape):
        raise _mismatch(feature)
    return data, shapes


def _mismatch(feature: Feature) -> ValueError:
    return ValueError(f"{quoted(feature.name)} has another type or shape than was found before")
