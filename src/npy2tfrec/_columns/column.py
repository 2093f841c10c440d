"""The form in which the values of a feature travel between a source, the records and a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from .._format.schema import Feature
from .._integers import arange
from .._memory import allocate
from .buffers import make_strings, offsets_of, ranges, string_parts, strings_from, to_arrow, to_numpy

Key = TypeVar("Key")


@dataclass(frozen=True)
class Column:
    """The values of one feature in some rows.

    An *item* is what lies inside all ragged axes, and has a fixed shape. Without ragged axes, each row is one item.
    The rows `[1, 2]`, `[]` and `[3]` have the `values` `[1, 2, 3]` and the `lengths` `([2, 0, 1],)`.
    """

    #: Numbers are a NumPy array with the items on its first axis. Text is a flat Arrow binary array.
    values: Any
    #: For each ragged axis, outermost first, the length of each list on it.
    lengths: tuple[np.ndarray, ...] = ()
    #: Which rows have a value, or None for all. The others hold zeros, empty strings or empty lists.
    valid: np.ndarray | None = None
    #: The shape of an item of text, which Arrow's flat array does not record. For numbers, it is ().
    text_shape: tuple[int, ...] = ()

    def __len__(self) -> int:
        if self.lengths:
            return len(self.lengths[0])
        return len(self.values) // self._values_per_item

    @property
    def _values_per_item(self) -> int:
        """How many positions on the first axis of `values` one item takes. For numbers, that is 1."""
        return math.prod(self.text_shape)

    @property
    def is_text(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def missing(self) -> int:
        """The number of rows without a value."""
        if self.valid is None:
            return 0
        return len(self.valid) - int(np.count_nonzero(self.valid))

    def missing_or_nan(self) -> np.ndarray:
        """Return a mask of the rows that have no value, or that hold a NaN."""
        is_missing = np.zeros(len(self), bool) if self.valid is None else ~self.valid
        if self.is_text or self.values.dtype.kind not in "fc":
            return is_missing
        item_has_nan = np.isnan(self.values).any(axis=tuple(range(1, self.values.ndim)))
        if not self.lengths:
            return is_missing | item_has_nan
        nan_before_each_row = offsets_of(item_has_nan)[self.bounds()[-1]]
        return is_missing | (np.diff(nan_before_each_row) > 0)

    @property
    def size_bytes(self) -> int:
        """The size of the numbers or the text, without their lengths."""
        if self.is_text:
            data, _ = string_parts(self.values)
            return len(data)
        return self.values.nbytes

    def bounds(self) -> list[np.ndarray]:
        """Return the offsets of the rows in each array of `lengths`, followed by their offsets in `values`.

        For the rows `[1, 2]`, `[]` and `[3]`, these are `[0, 1, 2, 3]` and `[0, 2, 2, 3]`.
        """
        bounds = [arange(len(self) + 1)]
        for lengths in self.lengths:
            bounds.append(offsets_of(lengths)[bounds[-1]])
        bounds[-1] = bounds[-1] * self._values_per_item
        return bounds

    def row_of(self, position: int) -> int:
        """Return the row that holds a position on the first axis of `values`."""
        value_bounds = self.bounds()[-1]
        return int(np.searchsorted(value_bounds, position, side="right")) - 1

    def positions_on(self, axis: int) -> np.ndarray:
        """Return for each item of `values` its position on one of the ragged axes."""
        axis_lengths = self.lengths[axis]
        positions = ranges(np.zeros(len(axis_lengths), np.int64), axis_lengths)
        for inner_lengths in self.lengths[axis + 1 :]:
            positions = np.repeat(positions, inner_lengths)
        return positions

    def slice(self, start: int, stop: int) -> "Column":
        """Return a range of the rows, without copying them."""
        valid = None if self.valid is None else self.valid[start:stop]
        sliced_lengths = []
        for lengths in self.lengths:
            # The range of lists on this axis gives the range on the next one.
            kept_lengths = lengths[start:stop]
            sliced_lengths.append(kept_lengths)
            start = int(lengths[:start].sum())
            stop = start + int(kept_lengths.sum())
        values = self.values[start * self._values_per_item : stop * self._values_per_item]
        return Column(values, tuple(sliced_lengths), valid, self.text_shape)

    def take(self, rows: np.ndarray) -> "Column":
        """Return a copy of the rows with the given numbers, in that order."""
        valid = None if self.valid is None else self.valid[rows]
        positions = rows
        taken_lengths = []
        for lengths in self.lengths:
            # The lists taken on this axis give the positions to take on the next one.
            kept_lengths = lengths[positions]
            taken_lengths.append(kept_lengths)
            positions = ranges(offsets_of(lengths)[positions], kept_lengths)
        if self.text_shape:
            positions = (positions[:, None] * self._values_per_item + arange(self._values_per_item)).ravel()
        values = self.values.take(to_arrow(positions)) if self.is_text else self.values[positions]
        return Column(values, tuple(taken_lengths), valid, self.text_shape)

    def spread(self, valid: np.ndarray | None) -> "Column":
        """Return a longer column that has these rows where `valid` is true, and missing values elsewhere."""
        if valid is None or valid.all():
            return self
        if self.lengths:
            row_lengths = _spread_among_zeros(self.lengths[0], valid)
            return Column(self.values, (row_lengths, *self.lengths[1:]), valid, self.text_shape)
        if not self.is_text:
            return Column(_spread_among_zeros(self.values, valid), valid=valid)
        data, offsets = string_parts(self.values)
        string_lengths = _spread_among_zeros(np.diff(offsets).reshape(-1, self._values_per_item), valid)
        strings = make_strings(data, offsets_of(string_lengths.ravel()))
        return Column(strings, valid=valid, text_shape=self.text_shape)

    def factorize(self) -> tuple[list[Any], np.ndarray]:
        """Return the distinct values, with text as bytes, and each value's position among them."""
        if self.is_text:
            encoded = self.values.dictionary_encode()
            return encoded.dictionary.to_pylist(), to_numpy(encoded.indices, np.int32)
        distinct, positions = np.unique(self.values.ravel(), return_inverse=True)
        return distinct.tolist(), positions


def _spread_among_zeros(rows: np.ndarray, valid: np.ndarray) -> np.ndarray:
    result = np.zeros((len(valid), *rows.shape[1:]), rows.dtype)
    result[valid] = rows
    return result


def absent(feature: Feature, rows: int) -> Column:
    """Return a column in which every row's value is missing."""
    lengths = tuple(np.zeros(0, np.int64) for _ in range(feature.ragged_rank))
    if feature.is_text:
        no_rows = Column(strings_from([]), lengths, text_shape=feature.item_shape)
    else:
        no_rows = Column(np.zeros((0, *feature.item_shape), feature.dtype), lengths)
    return no_rows.spread(np.zeros(rows, bool))


def concatenate(columns: Sequence[Column]) -> Column:
    """Join the rows of one or more columns of the same feature."""
    first = columns[0]
    if len(columns) == 1:
        return first

    parts = [column.values for column in columns]
    if first.is_text:
        values = pa.concat_arrays(parts)
    else:
        item_count = sum(map(len, parts))
        values = allocate((item_count, *first.values.shape[1:]), first.values.dtype)
        np.concatenate(parts, out=values)

    lengths_by_axis = zip(*(column.lengths for column in columns), strict=True)
    lengths = tuple(map(np.concatenate, lengths_by_axis))

    valid = None
    if any(column.valid is not None for column in columns):
        valid = np.concatenate([_valid_mask(column) for column in columns])
    return Column(values, lengths, valid, first.text_shape)


def _valid_mask(column: Column) -> np.ndarray:
    return np.ones(len(column), bool) if column.valid is None else column.valid


def concatenate_each(tables: Sequence[dict[Key, Column]]) -> dict[Key, Column]:
    """Join the rows of tables that have the same columns."""
    return {name: concatenate([table[name] for table in tables]) for name in tables[0]}
