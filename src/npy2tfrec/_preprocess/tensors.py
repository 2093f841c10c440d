"""What a batch holds: its tensors, nested in tuples and dicts, and their values for a group of batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .._columns.buffers import offsets_of
from .._columns.column import Column
from .._columns.items import BatchGroup
from .._format.schema import ITEM_BYTES, Shape
from .._integers import arange
from .padding import Padding

#: One step in making a tensor, such as filling or scaling. Unlike a transform, it sees only one column.
ColumnStep = Callable[[Column], Column]

# A short bytes object, and the pointer to it, take about this much.
_TEXT_BYTES = 48


@dataclass(frozen=True)
class Tensor:
    """One array of a batch: its type, which is known beforehand, and how it is made."""

    dtype: str
    #: The shape of one item, without the batch's axis.
    shape: Shape
    #: Gives its values for a whole group of batches, before any padding.
    make: Callable[[BatchGroup], Column]
    ragged_rank: int = 0
    #: How each batch is padded, if the feature is ragged and is delivered dense.
    padding: Padding | None = None
    #: The mean size of a row's text, if it is text.
    text_bytes: float = 0

    @property
    def item_bytes(self) -> int:
        """Roughly the memory of one item. A ragged axis counts as one long."""
        return math.prod(size or 1 for size in self.shape) * ITEM_BYTES.get(self.dtype, _TEXT_BYTES)

    def split(self, group: BatchGroup, batch_size: int) -> Iterator[Column]:
        """Yield its value in each batch of a group, with text as NumPy objects."""
        column = as_objects(self.make(group))
        first_items = np.append(arange(0, group.items, batch_size), group.items)
        for batch in _slices(column, first_items):
            yield Column(self.padding.apply(batch, self.shape)) if self.padding else batch

    def arrays(self, group: BatchGroup, batch_size: int) -> list[np.ndarray]:
        """Return its value in each batch of a group as one NumPy array, as `as_array` gives it."""
        if self.padding:
            return [batch.values for batch in self.split(group, batch_size)]
        whole = as_array(as_objects(self.make(group)))
        return [whole[start : start + batch_size] for start in range(0, group.items, batch_size)]


def _slices(column: Column, row_bounds: np.ndarray) -> Iterator[Column]:
    """Yield the rows between each two bounds. Unlike `Column.slice`, this sums the lengths only once."""
    if not column.lengths:
        for start, stop in pairwise(row_bounds.tolist()):
            yield Column(column.values[start:stop])
        return
    arrays = (*column.lengths, column.values)
    bounds_in_arrays = [bounds[row_bounds].tolist() for bounds in column.bounds()]
    for number in range(len(row_bounds) - 1):
        *lengths, values = [
            array[bounds[number] : bounds[number + 1]] for array, bounds in zip(arrays, bounds_in_arrays, strict=True)
        ]
        yield Column(values, tuple(lengths))


def as_objects(column: Column) -> Column:
    """Return text as a NumPy array of bytes objects. Numbers stay as they are."""
    if not column.is_text:
        return column
    objects = column.values.to_numpy(zero_copy_only=False)
    return Column(objects.reshape(-1, *column.text_shape), column.lengths)


def as_array(column: Column) -> np.ndarray:
    """Return a column as one array. If it is ragged, that is an object array with an array for each row."""
    if not column.lengths:
        return column.values
    if len(column.lengths) == 1:
        offsets = offsets_of(column.lengths[0]).tolist()
        # These iterators run in C, so there is no Python loop over the rows.
        views = map(column.values.__getitem__, map(slice, offsets, offsets[1:]))
        return np.fromiter(views, object, len(column))
    rows = np.empty(len(column), object)
    inner_lists = Column(column.values, column.lengths[1:])
    for number, row in enumerate(_slices(inner_lists, offsets_of(column.lengths[0]))):
        rows[number] = _dense_if_possible(row)
    return rows


def _dense_if_possible(column: Column) -> np.ndarray:
    """Return the lists inside one ragged row as one dense array if they have one length, and else as `as_array`."""
    if all(len(lengths) and lengths.min() == lengths.max() for lengths in column.lengths):
        sizes = [int(lengths[0]) for lengths in column.lengths]
        return column.values.reshape(len(column), *sizes, *column.values.shape[1:])
    return as_array(column)


def flatten(nest: Any) -> list[Tensor]:
    """Return the tensors in a nest of tuples and dicts, in order."""
    if isinstance(nest, Tensor):
        return [nest]
    members = nest.values() if isinstance(nest, dict) else nest
    return [tensor for member in members for tensor in flatten(member)]


def rebuild(nest: Any, values: Iterator[Any]) -> Any:
    """Return the nest with the next of `values` in the place of each tensor."""
    if isinstance(nest, Tensor):
        return next(values)
    if isinstance(nest, dict):
        return {key: rebuild(member, values) for key, member in nest.items()}
    return tuple(rebuild(member, values) for member in nest)
