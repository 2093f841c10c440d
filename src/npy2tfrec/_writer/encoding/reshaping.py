"""Giving a column the shape of the feature that it is stored as, where the two differ in which axes are ragged."""

import numpy as np

from ..._columns.casting import BadValue
from ..._columns.column import Column
from ..._columns.evidence import shape_text
from ..._format.schema import Feature
from ..._integers import arange


def reshaped(column: Column, source: Feature, target: Feature) -> Column:
    """Return a column with lengths for the target's ragged axes, and for no others.

    Raises:
        BadValue: A row does not have the target's shape.
    """
    if source.shape == target.shape:
        return column
    if len(source.shape) != len(target.shape):
        raise BadValue(0, f"its shape is {shape_text(source.shape)}, not {shape_text(target.shape)}")
    if column.valid is None:
        rows = arange(len(column))
        present = column
    else:
        rows = np.flatnonzero(column.valid)
        present = column.take(rows)

    lengths = tuple(_checked_lengths(present, rows, source, target)[: target.ragged_rank])
    if present.is_text:
        with_target_shape = Column(present.values, lengths, text_shape=target.item_shape)
    else:
        items = int(lengths[-1].sum()) if lengths else len(present)
        with_target_shape = Column(present.values.reshape(items, *target.item_shape), lengths)
    return with_target_shape.spread(column.valid)


def _checked_lengths(column: Column, rows: np.ndarray, source: Feature, target: Feature) -> list[np.ndarray]:
    """Return the lengths of the lists on each axis, and check them against the target's shape.

    The column has no missing values, and `rows` holds the numbers of its rows for errors. An axis that has the right
    length in every row and is not needed as a ragged axis gets an empty array.
    """
    lengths_by_axis = list(column.lengths)
    list_count = len(column)  # This is the number of lists on the current axis.
    for axis, (source_length, target_length) in enumerate(zip(source.shape, target.shape, strict=True)):
        is_fixed_in_source = axis >= len(column.lengths)
        if is_fixed_in_source and axis >= target.ragged_rank and source_length == target_length:
            lengths_by_axis.append(np.empty(0, np.int64))
            list_count *= source_length or 0
            continue
        if is_fixed_in_source:
            lengths_by_axis.append(np.full(list_count, source_length, np.int64))
        lengths = lengths_by_axis[axis]
        if target_length is not None:
            is_wrong = lengths != target_length
            if is_wrong.any():
                position = int(is_wrong.argmax())
                row = _row_of_list(position, lengths_by_axis[:axis])
                raise BadValue(int(rows[row]), f"axis {axis} has length {lengths[position]}, not {target_length}")
        list_count = int(lengths.sum())
    return lengths_by_axis


def _row_of_list(position: int, outer_lengths: list[np.ndarray]) -> int:
    """Return the row that holds a list, from its position on its axis and the lengths on the axes outside that."""
    for lengths in reversed(outer_lengths):
        if not len(lengths):  # The axis is fixed, so every row has the same fault.
            return 0
        position = int(np.searchsorted(np.cumsum(lengths), position, side="right"))
    return position
