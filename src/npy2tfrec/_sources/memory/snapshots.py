"""Copies of the values in single rows, which are kept until there are enough to make columns of.

The caller may change or reuse a value as soon as its row is written. This runs for every row, so it must be quick.
"""

import datetime as dt
import sys
from collections.abc import Mapping
from decimal import Decimal
from operator import length_hint
from typing import Any

import numpy as np

from ..._format.schema import MAX_RANK
from ..arrays.tensors import as_numpy, is_array_like, is_mapping

_PYTHON_SCALARS = {type(None), bool, int, float, complex, str, bytes, Decimal}
_PYTHON_TIMES = {dt.date, dt.datetime, dt.time, dt.timedelta}
_NUMPY_SCALARS = set(np.sctypeDict.values()) - {np.void, np.object_}
_IMMUTABLE = frozenset(_PYTHON_SCALARS | _PYTHON_TIMES | _NUMPY_SCALARS)

# These are roughly what an object takes beside its content.
_OBJECT_BYTES = 40
_ARRAY_BYTES = 3 * _OBJECT_BYTES
# Each axis may be a list of dicts. Anything deeper cannot be stored, and may even contain itself.
_MAX_DEPTH = 2 * MAX_RANK


def snapshot(value: Any, depth: int = 0) -> tuple[Any, int]:
    """Return a copy that the caller cannot change, and roughly the bytes that it takes.

    Containers become lists and dicts, tensors become NumPy arrays, and every kind of missing value becomes None.
    """
    if type(value) in _IMMUTABLE:
        return value, length_hint(value)
    if (isinstance(value, list | tuple) or is_mapping(value)) and depth <= _MAX_DEPTH:
        return _snapshot_container(value, depth)
    if isinstance(value, bytearray | memoryview):
        data = bytes(value)
        return data, len(data)
    if _is_missing(value):
        return None, 0
    if is_array_like(value) and depth <= _MAX_DEPTH:
        return _snapshot_array(as_numpy(value), depth)
    return value, 0


def _snapshot_container(container: Any, depth: int) -> tuple[Any, int]:
    has_keys = isinstance(container, Mapping)
    items = list(container.values() if has_keys else container)
    size_bytes = _OBJECT_BYTES * (1 + len(items))
    if _IMMUTABLE.issuperset(map(type, items)):  # This spares a call for each item.
        size_bytes += sum(map(length_hint, items))
    else:
        for position, item in enumerate(items):
            items[position], item_bytes = snapshot(item, depth + 1)
            size_bytes += item_bytes
    if has_keys:
        return dict(zip(container, items, strict=True)), size_bytes
    return items, size_bytes


def _is_missing(value: Any) -> bool:
    if value is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def _snapshot_array(array: np.ndarray, depth: int) -> tuple[Any, int]:
    if array.dtype.names and not array.ndim:  # One record of a structured array is a dict of its fields.
        return snapshot({name: array[name] for name in array.dtype.names}, depth + 1)
    if array.dtype.hasobject:
        return snapshot(array.tolist(), depth + 1)
    if array.shape == (0,) and array.dtype == np.float64:  # np.array([]) has this dtype only for want of a value.
        return [], 0
    copy = array.copy() if array.ndim else array[()]
    return copy, array.nbytes + _ARRAY_BYTES
