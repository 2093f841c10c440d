"""The Python values of single rows, and the Arrow column that the values under one key make."""

import datetime as dt
import sys
from collections.abc import Mapping
from decimal import Decimal
from operator import length_hint
from typing import Any

import numpy as np
import pyarrow as pa

from ..._columns.nesting import lists_of, with_gaps
from ..._format.schema import MAX_RANK
from ..arrays.conversion import numpy_to_arrow
from ..arrays.python_values import arrow_array
from ..arrays.tensors import as_numpy, is_array_like, is_mapping

_IMMUTABLE = frozenset(
    {type(None), bool, int, float, complex, str, bytes, Decimal, dt.date, dt.datetime, dt.time, dt.timedelta}
    | set(np.sctypeDict.values()) - {np.void, np.object_}
)
_OBJECT_BYTES = 40
_NUMPY = (np.ndarray, np.number, np.bool_, np.datetime64, complex)
# Arrow joins the types within each of these rightly. Across them it may not: it takes a number beside a time for one.
_FAMILIES: tuple[Any, ...] = (bool, int | float, str | bytes, list, dict, dt.date, dt.time, dt.timedelta, Decimal)


def snapshot(value: Any, depth: int = 0) -> tuple[Any, int]:
    """A copy that the caller cannot change, and roughly the memory that it takes."""
    if (isinstance(value, list | tuple) or is_mapping(value)) and depth <= 2 * MAX_RANK:
        items = list(value.values() if isinstance(value, Mapping) else value)
        if _IMMUTABLE.issuperset(map(type, items)):
            size_bytes = sum(map(length_hint, items))
        else:
            items, sizes = map(list, zip(*(snapshot(item, depth + 1) for item in items), strict=True))
            size_bytes = sum(sizes)
        copy = dict(zip(value, items, strict=True)) if isinstance(value, Mapping) else items
        return copy, size_bytes + _OBJECT_BYTES * (1 + len(items))
    if type(value) in _IMMUTABLE:
        return value, length_hint(value)
    if isinstance(value, bytearray | memoryview):
        return (data := bytes(value)), len(data)
    pandas = sys.modules.get("pandas")
    if value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None, 0
    if not is_array_like(value) or depth > 2 * MAX_RANK:
        return value, 0
    array = as_numpy(value)
    if array.dtype.names and not array.ndim:
        return snapshot({name: array[name] for name in array.dtype.names}, depth + 1)
    if array.dtype.hasobject:
        return snapshot(array.tolist(), depth + 1)
    if array.shape == (0,) and array.dtype == np.float64:  # np.array([]) has this dtype only for want of a value.
        return [], 0
    return (array.copy() if array.ndim else array[()]), array.nbytes + 3 * _OBJECT_BYTES


def column_of(values: list[Any]) -> pa.Array:
    """Of snapshots. Raises one of `FAILURES` if they have no one type, although fewer of them may."""
    kinds = set(map(type, values)) - {type(None)}
    is_numpy = [issubclass(kind, _NUMPY) for kind in kinds]
    if any(is_numpy) or (bool in kinds and kinds & {int, float}):
        return _from_arrays(values, kinds)
    if len({next((f for f in _FAMILIES if issubclass(kind, f)), kind) for kind in kinds}) > 1:
        raise TypeError("its values are of several types")
    if kinds == {dict} and (keys := dict.fromkeys(key for value in values for key in value or ())):
        children = [column_of([value.get(key) if value else None for value in values]) for key in keys]
        return pa.StructArray.from_arrays(children, list(map(str, keys)))
    if kinds <= {dict}:
        return pa.nulls(len(values))
    return arrow_array(values) if kinds - {bool, int, float, str, bytes} else pa.array(values)


def _from_arrays(values: list[Any], kinds: set[type]) -> pa.Array:
    """NumPy arrays and scalars, with Python's numbers among them, in the dtype that holds them all."""
    present = [value for value in values if value is not None]
    valid = None if len(present) == len(values) else np.array([value is not None for value in values])
    if len(kinds) == 1 and issubclass(next(iter(kinds)), np.number | np.bool_) and np.timedelta64 not in kinds:
        return with_gaps(numpy_to_arrow(np.array(present)), valid)
    if list in kinds and any(value for value in present if type(value) is list):
        raise TypeError("some of its values are lists, and some are not")
    arrays = [
        np.asanyarray(value, np.int64 if type(value) is int and abs(value) < 2**63 else None) for value in present
    ]
    if any(map(np.ma.isMaskedArray, arrays)):
        if len({array.dtype for array in arrays}) > 1:
            raise TypeError("its masked arrays are of several types")
        return arrow_array(values)
    dtypes = {array.dtype for array, value in zip(arrays, present, strict=True) if type(value) is not list}
    letters = {dtype.kind for dtype in dtypes}
    if len({array.ndim for array in arrays}) > 1 or letters & set("OV"):
        raise TypeError("its values are not arrays of one rank and of a plain dtype")
    if len(dtypes) > 1 and not (letters <= set("biu") or letters <= set("iufc") or letters in ({"U"}, {"S"})):
        raise TypeError("its values are of several types")
    dtype = np.result_type(*dtypes)
    integers = (array for array in arrays if array.dtype.kind in "iu" and array.size)
    if dtype.kind in "fc" and any(max(int(array.max()), -int(array.min())) > 2**53 for array in integers):
        raise ValueError(f"{dtype} might round its integers")
    shapes = np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), -1)
    ragged_rank = max(np.flatnonzero(shapes.min(axis=0) != shapes.max(axis=0)) + 1, default=0)
    items = np.concatenate([array.ravel().astype(dtype, copy=False) for array in arrays])
    column = numpy_to_arrow(items.reshape(shapes[:, :ragged_rank].prod(axis=1).sum(), *shapes[0, ragged_rank:]))
    for axis in reversed(range(ragged_rank)):
        column = lists_of(column, np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)))
    return with_gaps(column, valid)
