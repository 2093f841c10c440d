"""Encoding categories and classes, as ids and as one-hot vectors.

A *category* is an input whose values are names. Its ids count from 1, so that 0 can stand for an unknown value. The
*classes* of a label or of a one-hot feature count from 0.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._columns.buffers import strings_from, to_numpy, valid_of
from .._columns.column import Column
from .._columns.one_hot import to_one_hot
from .._errors import DatasetError
from .._format.profile.classes import unknown_class
from .._format.schema import Feature
from .fills import filled
from .tensors import ColumnStep

_UNKNOWN = -1


class Vocabulary:
    """Looks values up among those of a category. A missing value counts as `fill`, or else as unknown."""

    def __init__(self, feature: Feature, values: Sequence[Any], fill: Any = None) -> None:
        self._values = [value.encode() for value in values] if feature.is_text else list(values)
        self._position_of_missing = _UNKNOWN
        if fill is not None and fill in self._values:
            self._position_of_missing = self._values.index(fill)
        if feature.is_text:
            self._strings = strings_from(self._values)
        else:
            numbers = np.array(values, feature.dtype)
            self._sorter = np.argsort(numbers).astype(np.int32)
            self._sorted_numbers = numbers[self._sorter]

    def __len__(self) -> int:
        return len(self._values)

    def positions(self, column: Column) -> np.ndarray:
        """Return each value's position in the vocabulary, or -1, in the shape that the column's values have."""
        positions = self._positions_of_text(column) if column.is_text else self._positions_of_numbers(column.values)
        return filled(Column(positions, column.lengths, column.valid), self._position_of_missing, "int32").values

    def _positions_of_text(self, column: Column) -> np.ndarray:
        import pyarrow.compute as pc

        matches = pc.index_in(column.values, value_set=self._strings)
        positions = to_numpy(matches, np.int32)
        is_known = valid_of(matches)
        if is_known is not None:
            positions = np.where(is_known, positions, _UNKNOWN)
        return positions.reshape(-1, *column.text_shape)

    def _positions_of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        is_nan = numbers != numbers
        positions = np.where(is_nan, self._position_of_missing, _UNKNOWN).astype(np.int32)
        if not self._values:
            return positions
        nearest = np.minimum(np.searchsorted(self._sorted_numbers, numbers), len(self) - 1)
        return np.where(self._sorted_numbers[nearest] == numbers, self._sorter[nearest], positions)

    def ids(self, column: Column) -> Column:
        """Return each value's id. They count from 1, and 0 stands for an unknown value."""
        return Column(self.positions(column) + 1, column.lengths)

    def one_hot(self, column: Column) -> Column:
        """Return a vector for each value. It has one more position, the last, for an unknown value."""
        width = len(self) + 1
        return Column(to_one_hot(self.positions(column) % width, width, "float32"))


def stored_class_ids(column: Column) -> Column:
    """Return the ids in which a one-hot feature is stored, with -1 for a missing row."""
    return filled(column, _UNKNOWN, "int32")


def looking_up_classes(label: Feature, classes: Sequence[Any], counted_values: Iterable[Any]) -> ColumnStep:
    """Return a step that gives each value's position among a label's `classes`.

    Any other value is refused: now if it is among the `counted_values` of the rows, and otherwise when it comes.
    """
    without_id = set(counted_values) - set(classes)
    if without_id:
        raise DatasetError(*unknown_class(label, min(without_id)))
    vocabulary = Vocabulary(label, classes)

    def look_up(column: Column) -> Column:
        ids = vocabulary.positions(column)
        if (ids == _UNKNOWN).any():
            position = int(ids.argmin())
            value = column.values[position].as_py() if column.is_text else column.values.flat[position]
            raise DatasetError(*unknown_class(label, value))
        return Column(ids.astype(np.int64), column.lengths)

    return look_up
