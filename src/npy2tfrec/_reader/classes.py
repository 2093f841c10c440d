"""Transforms between classes as text, as ids and as one-hot vectors."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._codec.buffers import strings_from, to_numpy, valid_of
from .._codec.columns import Column
from .._errors import DatasetError, option, quoted
from .fills import filled
from .tensors import Transform


def _positions(column: Column, vocabulary: Any) -> np.ndarray:
    """Each text's place in a vocabulary, or -1."""
    import pyarrow.compute as pc

    found = pc.index_in(column.values, value_set=vocabulary)
    positions, known = to_numpy(found, np.int32), valid_of(found)
    positions = positions if known is None else np.where(known, positions, -1)
    if column.valid is None or column.lengths or column.text_shape:
        return positions
    return np.where(column.valid, positions, -1)


def stored_ids(column: Column) -> Column:
    return filled(column, -1, "int32")


def expanded(ids: np.ndarray, classes: int, dtype: str) -> np.ndarray:
    ones = np.zeros((*ids.shape, classes), dtype)
    hot = np.flatnonzero((ids >= 0) & (ids < classes))
    ones.reshape(-1, classes)[hot, ids.ravel()[hot]] = 1
    return ones


def label_ids(label: str, names: Sequence[str], known_values: Iterable[str]) -> Transform:
    """A class that is not among `names` is refused: at once if it is among `known_values`, or else when it comes."""
    vocabulary = strings_from(name.encode() for name in names)

    def unseen(value: object) -> DatasetError:
        return DatasetError(
            f"The label {quoted(label)} has the class {quoted(value)}, which the train split had not when its class "
            "ids were fixed.",
            f"Convert all the rows at once with {option('stratify')}, so that every class is in train, "
            "or load with label=False.",
        )

    def transform(column: Column) -> Column:
        ids = _positions(column, vocabulary)
        if (ids < 0).any():
            raise unseen(column.values[int(ids.argmin())].as_py())
        return Column(ids.astype(np.int64).reshape(-1, *column.text_shape), column.lengths)

    if strangers := set(known_values) - set(names):
        raise unseen(min(strangers))
    return transform


def text_one_hot(values: Sequence[str], fill: bytes | None) -> Transform:
    """With one more class, the last, for any other text. A gap counts as `fill`."""
    encoded, unknown = [value.encode() for value in values], len(values)
    vocabulary, for_gaps = strings_from(encoded), encoded.index(fill) if fill in encoded else unknown

    def transform(column: Column) -> Column:
        positions = _positions(column, vocabulary)
        positions = np.where(positions < 0, unknown, positions)
        if column.valid is not None:
            positions = np.where(column.valid, positions, for_gaps)
        return Column(expanded(positions, unknown + 1, "float32"))

    return transform
