"""What a batch holds: its tensors, nested in tuples and dicts, and their values for a group of batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .._columns.column import Column
from .._format.schema import ITEM_BYTES, Shape
from .._integers import arange
from .._loader.stream import BatchGroup
from .padding import Padding

Transform = Callable[[Column], Column]


@dataclass(frozen=True)
class Tensor:
    dtype: str
    #: Without the batch axis.
    shape: Shape
    make: Callable[[BatchGroup], Column]
    ragged_rank: int = 0
    #: For a ragged feature that is delivered dense.
    padding: Padding | None = None
    #: The mean size of a row's text, if it is text.
    text_bytes: float = 0

    @property
    def item_bytes(self) -> int:
        return math.prod(size or 1 for size in self.shape) * ITEM_BYTES.get(self.dtype, 48)

    def split(self, group: BatchGroup, batch_size: int) -> Iterator[Column]:
        """Its value in each batch of a group, with text as NumPy objects."""
        column = as_objects(self.make(group))
        edges = np.append(arange(0, group.items, batch_size), group.items)
        bounds = [level[edges].tolist() for level in column.bounds()] if column.lengths else [edges.tolist()]
        for number in range(len(edges) - 1):
            *lengths, values = (
                array[level[number] : level[number + 1]]
                for array, level in zip((*column.lengths, column.values), bounds, strict=True)
            )
            batch = Column(values, tuple(lengths))
            yield Column(self.padding.apply(batch, self.shape)) if self.padding else batch


def as_objects(column: Column) -> Column:
    """Text as a NumPy array of bytes objects. Numbers stay as they are."""
    if not column.is_text:
        return column
    return Column(column.values.to_numpy(zero_copy_only=False).reshape(-1, *column.text_shape), column.lengths)


def leaves(nest: Any) -> list[Tensor]:
    if isinstance(nest, Tensor):
        return [nest]
    return [leaf for item in (nest.values() if isinstance(nest, dict) else nest) for leaf in leaves(item)]


def rebuild(nest: Any, values: Iterator[Any]) -> Any:
    """`nest` with the next of `values` in place of each tensor."""
    if isinstance(nest, Tensor):
        return next(values)
    if isinstance(nest, dict):
        return {key: rebuild(item, values) for key, item in nest.items()}
    return tuple(rebuild(item, values) for item in nest)


def as_array(column: Column) -> np.ndarray:
    """Ragged values as an object array with an array for each row."""
    if not column.lengths:
        return column.values

    def nested(values: np.ndarray, lengths: tuple[np.ndarray, ...], may_stack: bool) -> np.ndarray:
        if may_stack and all(len(level) and level.min() == level.max() for level in lengths):
            return values.reshape(len(lengths[0]), *(int(level[0]) for level in lengths), *values.shape[1:])
        rows = np.empty(len(lengths[0]), object)
        bounds = [list(pairwise(level.tolist())) for level in Column(values, lengths).bounds()[1:]]
        for row, spans in enumerate(zip(*bounds, strict=True)):
            *inner, own = (
                array[start:stop] for array, (start, stop) in zip((*lengths[1:], values), spans, strict=True)
            )
            rows[row] = nested(own, tuple(inner), True) if inner else own
        return rows

    return nested(column.values, column.lengths, False)
