"""The features of other tools' records. Their lists' own lengths give the shapes."""

import numpy as np

from .._columns.buffers import make_strings
from .._columns.column import Column
from .._errors import quoted
from .._format.schema import Feature
from .._native import BYTES_LIST, FLOAT_LIST, INT64_LIST
from . import embedded
from .parsing import Key, Lists

KINDS = {"int64": INT64_LIST, "float": FLOAT_LIST, "bytes": BYTES_LIST, "raw": BYTES_LIST, "tensor": BYTES_LIST}


def key_of(feature: Feature) -> Key:
    stored = feature.stored_as
    assert stored
    is_one_piece = stored.encoding in ("int64", "float") or (stored.encoding == "raw" and not stored.listed)
    fixed_bytes = feature.row_bytes if is_one_piece and not stored.steps else None
    return Key(stored.key, KINDS[stored.encoding], fixed_bytes, feature.is_optional, is_feature_list=stored.steps)


def column_of(feature: Feature, lists: Lists) -> Column:
    """Raises ValueError if the lists do not have the feature's shape."""
    stored, present = feature.stored_as, slice(None) if lists.valid is None else lists.valid
    assert stored
    levels, counts = ([lists.steps[present]], lists.counts) if stored.steps else ([], lists.counts[present])
    rows, inner = len((levels or [counts])[0]), feature.shape[stored.steps + stored.listed :]
    is_sound, data, shapes = stored.listed or (counts == 1).all(), lists.data, np.zeros((0, len(inner)), np.int64)
    levels += [counts] * stored.listed
    try:
        if stored.encoding == "raw":
            shapes = embedded.raw_shapes(np.diff(lists.offsets), feature.dtype, inner)
        elif stored.encoding == "tensor" and len(lists.offsets) > 1:
            dtype, shapes, data = embedded.tensors(data, lists.offsets)
            is_sound &= dtype == feature.dtype and shapes.shape[1] == len(inner)
    except ValueError as error:
        raise ValueError(f"{quoted(feature.name)} {error}") from None
    if not is_sound or any(
        size is not None and (found != size).any()
        for size, found in zip(feature.shape, [*levels, *shapes.T], strict=True)
    ):
        raise ValueError(f"{quoted(feature.name)} has another type or shape than was found before")
    for axis in range(feature.ragged_rank - len(levels)):
        levels.append(np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)))
    lengths = tuple(levels[: feature.ragged_rank])
    if feature.is_text:
        return Column(make_strings(data, lists.offsets), lengths, text_shape=feature.item_shape).spread(lists.valid)
    items = int(lengths[-1].sum()) if lengths else rows
    return Column(data.view(feature.dtype).reshape(items, *feature.item_shape), lengths).spread(lists.valid)
