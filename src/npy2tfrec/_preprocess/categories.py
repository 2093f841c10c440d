"""Transforms between classes as values, as ids and as one-hot vectors."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._columns.buffers import strings_from, to_numpy, valid_of
from .._columns.column import Column
from .._errors import DatasetError
from .._format.classes import unknown_class
from .._format.schema import Feature
from .fills import filled
from .tensors import Transform


class Vocabulary:
    """The values of a category, in the order of their ids."""

    def __init__(self, feature: Feature, values: Sequence[Any], for_gaps: Any = None) -> None:
        self._values = [value.encode() for value in values] if feature.is_text else list(values)
        self._gap = self._values.index(for_gaps) if for_gaps is not None and for_gaps in self._values else -1
        if feature.is_text:
            self._array = strings_from(self._values)
        else:
            numbers = np.array(values, feature.dtype)
            self._sorted_places = np.argsort(numbers).astype(np.int32)
            self._array = numbers[self._sorted_places]

    def __len__(self) -> int:
        return len(self._values)

    def positions(self, column: Column) -> np.ndarray:
        """Each value's place, or -1, in the shape that the column's numbers would have."""
        if column.is_text:
            import pyarrow.compute as pc

            found = pc.index_in(column.values, value_set=self._array)
            positions, known = to_numpy(found, np.int32), valid_of(found)
            positions = (positions if known is None else np.where(known, positions, -1)).reshape(-1, *column.text_shape)
        else:
            positions = np.where(column.values != column.values, self._gap, -1).astype(np.int32)
            if len(self):
                nearest = np.minimum(np.searchsorted(self._array, column.values), len(self) - 1)
                positions = np.where(self._array[nearest] == column.values, self._sorted_places[nearest], positions)
        return filled(Column(positions, column.lengths, column.valid), self._gap, "int32").values

    def ids(self, column: Column) -> Column:
        """From 1, with 0 for any other value."""
        return Column(self.positions(column) + 1, column.lengths)

    def one_hot(self, column: Column) -> Column:
        """With one more class, the last, for any other value."""
        return Column(expanded(self.positions(column) % (len(self) + 1), len(self) + 1, "float32"))


def stored_ids(column: Column) -> Column:
    return filled(column, -1, "int32")


def expanded(ids: np.ndarray, classes: int, dtype: str) -> np.ndarray:
    ones = np.zeros((*ids.shape, classes), dtype)
    hot = np.flatnonzero((ids >= 0) & (ids < classes))
    ones.reshape(-1, classes)[hot, ids.ravel()[hot]] = 1
    return ones


def label_ids(label: Feature, names: Sequence[Any], known_values: Iterable[Any]) -> Transform:
    """A class that is not among `names` is refused: at once if it is among `known_values`, or else when it comes."""
    vocabulary = Vocabulary(label, names)

    def unseen(value: object) -> DatasetError:
        return DatasetError(*unknown_class(label, value))

    def transform(column: Column) -> Column:
        ids = vocabulary.positions(column)
        if (ids < 0).any():
            at = int(ids.argmin())
            raise unseen(column.values[at].as_py() if column.is_text else column.values.flat[at])
        return Column(ids.astype(np.int64), column.lengths)

    if strangers := set(known_values) - set(names):
        raise unseen(min(strangers))
    return transform
