"""A column as one array for each row, where the rows may differ in shape but each is rectangular."""

import math
from collections.abc import Sequence

import numpy as np

from .._format.schema import Feature
from .._integers import arange, int64s
from .._memory import allocate
from .buffers import offsets_of, strings_from
from .column import Column


class JaggedRow(ValueError):
    """The lists on one axis of a row differ in length, so the row is no array."""


def row_shapes(column: Column, feature: Feature) -> np.ndarray:
    """Return a matrix with the shape of each row, or raise JaggedRow."""
    shapes = np.zeros((len(column), len(feature.shape)), np.int64)
    shapes[:, feature.ragged_rank :] = feature.item_shape
    rows = arange(len(column))  # This is the row of each list on the current axis.
    for axis, lengths in enumerate(column.lengths):
        shapes[rows, axis] = lengths
        if (shapes[rows, axis] != lengths).any():
            raise JaggedRow
        if axis + 1 < len(column.lengths):
            rows = np.repeat(rows, lengths)
    return shapes


def _lengths_of(shapes: np.ndarray, ragged_rank: int) -> tuple[np.ndarray, ...]:
    """Return the lengths of the lists on each ragged axis of rows that have these shapes."""
    return tuple(np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)) for axis in range(ragged_rank))


def empty_column(shapes: np.ndarray, feature: Feature) -> Column:
    """Return a column of uninitialised numbers, whose rows have these shapes."""
    items = int(shapes[:, : feature.ragged_rank].prod(axis=1).sum())
    return Column(allocate((items, *feature.item_shape), feature.dtype), _lengths_of(shapes, feature.ragged_rank))


def row_views(column: Column, shapes: np.ndarray) -> Sequence[np.ndarray]:
    """Return each row of a column of contiguous numbers as a view that has its shape."""
    if not column.lengths:
        return column.values
    flat = column.values.reshape(-1)
    starts = offsets_of(shapes.prod(axis=1)).tolist()
    return [
        flat[start : start + math.prod(shape)].reshape(shape)
        for start, shape in zip(starts, shapes.tolist(), strict=False)
    ]


def column_of_rows(rows: Sequence[np.ndarray], feature: Feature) -> Column:
    """Return arrays that have a feature's type as a column. Text is arrays of bytes objects."""
    shapes = int64s([row.shape for row in rows]).reshape(len(rows), len(feature.shape))
    if feature.is_text:
        strings = strings_from(text for row in rows for text in row.flat)
        return Column(strings, _lengths_of(shapes, feature.ragged_rank), text_shape=feature.item_shape)
    column = empty_column(shapes, feature)
    if rows:
        np.concatenate([row.reshape(-1) for row in rows], out=column.values.reshape(-1))
    return column
