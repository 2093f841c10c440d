"""The classes within which a split's shares are kept: the values of the column to stratify by, or the series."""

from typing import Any

import numpy as np

from ..._columns.column import Column

MAX_CLASSES = 100_000
#: The class of every row when nothing is stratified, and of a missing value when something is.
NO_CLASS = ""


def class_name(value: Any) -> str:
    """Return the name of a value's class. Text must be given as bytes.

    The name seeds the shuffle that divides the class among the splits, so its spelling must never change.
    """
    if isinstance(value, float):
        value += 0  # This turns -0.0 into 0.0.
    return repr(value)


def classes_of(column: Column | None, rows: int) -> tuple[list[str], np.ndarray]:
    """Return the names of the classes, and each row's position among them. The last name is always NO_CLASS."""
    if column is None:
        return [NO_CLASS], np.zeros(rows, np.int64)
    values, positions = column.factorize()
    if column.valid is not None:
        positions = np.where(column.valid, positions, len(values))
    return [*map(class_name, values), NO_CLASS], positions


def count_classes(column: Column | None, rows: int) -> dict[str, int]:
    """Return the number of rows of each class that has any."""
    names, positions = classes_of(column, rows)
    counts = np.bincount(positions).tolist()
    return {name: count for name, count in zip(names, counts, strict=False) if count}
