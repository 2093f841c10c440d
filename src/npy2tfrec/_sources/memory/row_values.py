"""Making one Arrow column of the values that rows, written as dicts, have under one key.

The values are snapshots: copies from `snapshots.py`, whose containers are all lists, dicts or NumPy arrays.
"""

import datetime as dt
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._columns.nesting import lists_of, with_nulls
from ..._integers import EXACT_IN_FLOAT64
from ..arrays.conversion import numpy_to_arrow
from ..arrays.python_values import arrow_array

# Arrow has no complex numbers, so those go through NumPy too.
_JOINED_BY_NUMPY = (np.ndarray, np.number, np.bool_, np.datetime64, complex)
# Arrow finds the right common type within each family, but not across them: a number beside a time becomes a time.
_FAMILIES: tuple[Any, ...] = (bool, int | float, str | bytes, list, dict, dt.date, dt.time, dt.timedelta, Decimal)
# These need none of the checks of `arrow_array`.
_SIMPLE_CLASSES = {bool, int, float, str, bytes}
# NumPy joins dtypes within each of these sets of kinds rightly: bools and integers, numbers, text, and bytes.
_JOINABLE_KINDS = (set("biu"), set("iufc"), {"U"}, {"S"})


def values_by_key(rows: list[dict[Any, Any]]) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each key that any row has, with its value in every row. That is None where a row lacks it."""
    for key in dict.fromkeys(chain.from_iterable(rows)):
        yield key, [row.get(key) for row in rows]


def column_of(values: list[Any]) -> pa.Array:
    """Return snapshots as one array. Raise one of `FAILURES` if they have no common type; a shorter list still may."""
    classes = set(map(type, values)) - {type(None)}
    if not classes:
        return pa.nulls(len(values))
    has_bools_among_numbers = bool in classes and (int in classes or float in classes)
    if has_bools_among_numbers or any(issubclass(value_class, _JOINED_BY_NUMPY) for value_class in classes):
        return _column_by_numpy(values, classes)
    if len(set(map(_family_of, classes))) > 1:
        raise TypeError("its values are of several types")
    if classes == {dict}:
        return _column_of_dicts(values)
    if classes <= _SIMPLE_CLASSES:
        return pa.array(values)
    return arrow_array(values)


def _family_of(value_class: type) -> Any:
    for family in _FAMILIES:
        if issubclass(value_class, family):
            return family
    return value_class


def _column_of_dicts(values: list[dict[Any, Any] | None]) -> pa.Array:
    """Return dicts as structs, or as nulls if none has a key. A missing dict is one whose values are all missing."""
    names = []
    children = []
    for key, child_values in values_by_key([value or {} for value in values]):
        names.append(str(key))
        children.append(column_of(child_values))
    if not children:
        return pa.nulls(len(values))
    return pa.StructArray.from_arrays(children, names)


def _column_by_numpy(values: list[Any], classes: set[type]) -> pa.Array:
    """Return NumPy arrays and scalars, with Python's numbers among them, in the dtype that holds them all."""
    present = [value for value in values if value is not None]
    valid = None
    if len(present) < len(values):
        valid = np.array([value is not None for value in values])
    if _is_one_numpy_number_class(classes):
        return with_nulls(numpy_to_arrow(np.array(present)), valid)

    # An empty list may stand for an empty array of any dtype.
    if list in classes and any(value for value in present if type(value) is list):
        raise TypeError("some of its values are lists, and some are not")
    arrays = list(map(_as_array, present))
    if any(map(np.ma.isMaskedArray, arrays)):
        if len({array.dtype for array in arrays}) > 1:
            raise TypeError("its masked arrays are of several types")
        return arrow_array(values)
    dtypes = {array.dtype for array, value in zip(arrays, present, strict=True) if type(value) is not list}
    return with_nulls(_join_arrays(arrays, _common_dtype(arrays, dtypes)), valid)


def _is_one_numpy_number_class(classes: set[type]) -> bool:
    """Return whether values of these classes are NumPy scalars that are sure to have one dtype."""
    if len(classes) != 1:
        return False
    (only_class,) = classes
    # NumPy counts timedelta64 among its numbers, but each has a unit of its own.
    return issubclass(only_class, np.number | np.bool_) and only_class is not np.timedelta64


def _as_array(value: Any) -> np.ndarray:
    if type(value) is int and abs(value) < 2**63:  # Left to itself, NumPy 1 may give it only 32 bits.
        return np.asanyarray(value, np.int64)
    return np.asanyarray(value)


def _common_dtype(arrays: list[np.ndarray], dtypes: set[np.dtype]) -> np.dtype:
    """Return the dtype that holds all of `dtypes`. Refuse arrays that cannot be joined in it unchanged."""
    kinds = {dtype.kind for dtype in dtypes}
    ranks = {array.ndim for array in arrays}
    if len(ranks) > 1 or "O" in kinds or "V" in kinds:
        raise TypeError("its values are not arrays of one rank and of a plain dtype")
    if len(dtypes) > 1 and not any(kinds <= joinable for joinable in _JOINABLE_KINDS):
        raise TypeError("its values are of several types")
    common = np.result_type(*dtypes)
    if common.kind in "fc":
        integer_arrays = (array for array in arrays if array.dtype.kind in "iu" and array.size)
        if any(_largest_magnitude(array) > EXACT_IN_FLOAT64 for array in integer_arrays):
            raise ValueError(f"{common} might round its integers")
    return common


def _largest_magnitude(integers: np.ndarray) -> int:
    return max(int(integers.max()), -int(integers.min()))


def _join_arrays(arrays: list[np.ndarray], dtype: np.dtype) -> pa.Array:
    """Return arrays of one rank as the rows of a column.

    The axes up to the last one whose size varies become nested lists. The axes after it become one fixed shape.
    """
    shapes = np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), -1)
    varying_axes = np.flatnonzero(shapes.min(axis=0) != shapes.max(axis=0))
    list_axes = varying_axes[-1] + 1 if len(varying_axes) else 0
    tensor_shape = shapes[0, list_axes:]
    tensor_count = shapes[:, :list_axes].prod(axis=1).sum()

    items = np.concatenate([array.ravel().astype(dtype, copy=False) for array in arrays])
    column = numpy_to_arrow(items.reshape(tensor_count, *tensor_shape))
    for axis in reversed(range(list_axes)):
        lists_per_row = shapes[:, :axis].prod(axis=1)
        column = lists_of(column, lengths=np.repeat(shapes[:, axis], lists_per_row))
    return column
