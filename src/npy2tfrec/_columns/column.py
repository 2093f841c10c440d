"""Some rows of one feature, as they travel between a source, the records and a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from .._format.schema import Feature
from .._integers import arange
from .buffers import allocate, make_strings, offsets_of, ranges, string_parts, strings_from, to_arrow, to_numpy

Key = TypeVar("Key")


@dataclass(frozen=True)
class Column:
    #: Numbers, with the rows (or, if ragged, the items) on the first axis; or a flat Arrow binary array.
    values: Any
    #: For each ragged axis, outermost first, the length of each list on it.
    lengths: tuple[np.ndarray, ...] = ()
    #: Which rows have a value, or None for all. The others hold zeros, empty strings or empty lists.
    valid: np.ndarray | None = None
    #: The fixed axes of text, which Arrow cannot hold.
    text_shape: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.lengths[0]) if self.lengths else len(self.values) // self._values_per_item

    @property
    def _values_per_item(self) -> int:
        return math.prod(self.text_shape)

    @property
    def is_text(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def missing(self) -> int:
        return 0 if self.valid is None else len(self.valid) - int(np.count_nonzero(self.valid))

    @property
    def size_bytes(self) -> int:
        return len(string_parts(self.values)[0]) if self.is_text else self.values.nbytes

    def bounds(self) -> list[np.ndarray]:
        """Where each row starts in each of `lengths`, and last in `values`."""
        bounds = [arange(len(self) + 1)]
        for lengths in self.lengths:
            bounds.append(offsets_of(lengths)[bounds[-1]])
        bounds[-1] = bounds[-1] * self._values_per_item
        return bounds

    def row_of(self, position: int) -> int:
        """The row that holds a position on the first axis of `values`."""
        return int(np.searchsorted(self.bounds()[-1], position, side="right")) - 1

    def positions_on(self, axis: int) -> np.ndarray:
        """Return for each item of `values` its position on one of the ragged axes."""
        positions = ranges(np.zeros(len(self.lengths[axis]), np.int64), self.lengths[axis])
        for lengths in self.lengths[axis + 1 :]:
            positions = np.repeat(positions, lengths)
        return positions

    def slice(self, start: int, stop: int) -> "Column":
        valid = None if self.valid is None else self.valid[start:stop]
        levels = []
        for lengths in self.lengths:
            levels.append(lengths[start:stop])
            start = int(lengths[:start].sum())
            stop = start + int(levels[-1].sum())
        values = self.values[start * self._values_per_item : stop * self._values_per_item]
        return Column(values, tuple(levels), valid, self.text_shape)

    def take(self, rows: np.ndarray) -> "Column":
        valid = None if self.valid is None else self.valid[rows]
        levels = []
        for lengths in self.lengths:
            levels.append(lengths[rows])
            rows = ranges(offsets_of(lengths)[rows], levels[-1])
        if self.text_shape:
            rows = (rows[:, None] * self._values_per_item + arange(self._values_per_item)).ravel()
        values = self.values.take(to_arrow(rows)) if self.is_text else self.values[rows]
        return Column(values, tuple(levels), valid, self.text_shape)

    def spread(self, valid: np.ndarray | None) -> "Column":
        """These rows in the places where `valid` is true, and gaps in the others."""
        if valid is None or valid.all():
            return self

        def scatter(rows: np.ndarray) -> np.ndarray:
            full = np.zeros((len(valid), *rows.shape[1:]), rows.dtype)
            full[valid] = rows
            return full

        if self.lengths:
            return Column(self.values, (scatter(self.lengths[0]), *self.lengths[1:]), valid, self.text_shape)
        if not self.is_text:
            return Column(scatter(self.values), valid=valid)
        data, offsets = string_parts(self.values)
        lengths = scatter(np.diff(offsets).reshape(-1, self._values_per_item))
        return Column(make_strings(data, offsets_of(lengths.ravel())), (), valid, self.text_shape)

    def factorize(self) -> tuple[list[Any], np.ndarray]:
        """The distinct values (text as bytes), and each value's position among them."""
        if self.is_text:
            encoded = self.values.dictionary_encode()
            return encoded.dictionary.to_pylist(), to_numpy(encoded.indices, np.int32)
        distinct, positions = np.unique(self.values.ravel(), return_inverse=True)
        return distinct.tolist(), positions


def absent(feature: Feature, rows: int) -> Column:
    """A column of nothing but gaps."""
    lengths = tuple(np.zeros(0, np.int64) for _ in range(feature.ragged_rank))
    if feature.is_text:
        empty = Column(strings_from([]), lengths, text_shape=feature.item_shape)
    else:
        empty = Column(np.zeros((0, *feature.item_shape), feature.dtype), lengths)
    return empty.spread(np.zeros(rows, bool))


def concatenate(columns: Sequence[Column]) -> Column:
    first = columns[0]
    if len(columns) == 1:
        return first
    parts = [column.values for column in columns]
    if first.is_text:
        values = pa.concat_arrays(parts)
    else:
        values = np.concatenate(
            parts, out=allocate((sum(map(len, parts)), *first.values.shape[1:]), first.values.dtype)
        )
    lengths = tuple(map(np.concatenate, zip(*(column.lengths for column in columns), strict=True)))
    valid = None
    if any(column.valid is not None for column in columns):
        valid = np.concatenate([np.ones(len(c), bool) if c.valid is None else c.valid for c in columns])
    return Column(values, lengths, valid, first.text_shape)


def concatenate_each(tables: Sequence[dict[Key, Column]]) -> dict[Key, Column]:
    return {name: concatenate([table[name] for table in tables]) for name in tables[0]}
