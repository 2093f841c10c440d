"""pandas columns and Python lists as Arrow arrays. `pa.array` alone goes by the first items, and ignores masks."""

import datetime as dt
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._format.schema import MAX_RANK

#: What `arrow_array` raises for values that have no one type.
FAILURES = (pa.ArrowException, OverflowError, TypeError, ValueError)


def arrow_array(values: Any) -> pa.Array | pa.ChunkedArray:
    """Of a list, a NumPy array, or a pandas Series, Index or extension array."""
    dtype = getattr(values, "dtype", None)
    if type(dtype).__name__ == "SparseDtype":
        values = np.asarray(values)
    elif isinstance(values, np.ndarray) and (values.ndim > 1 or values.dtype.kind == "T"):
        values = values.tolist()
    from_pandas = dtype is not None
    if getattr(values, "dtype", np.dtype(object)) != np.dtype(object) or np.ma.isMaskedArray(values):
        return pa.array(values, from_pandas=from_pandas)
    items = list(_innermost(values))
    kinds = set(map(type, items))
    times = [item for item in items if isinstance(item, dt.datetime) and item == item] if _any(kinds, dt.date) else []
    if len({time.tzinfo is None for time in times}) > 1:
        raise ValueError("some of its times have a zone, and some have none")
    if _any(kinds, dt.date) and any(isinstance(value, int | float) and value == value for value in values):
        raise ValueError("it has numbers among its dates")
    has_nanos = any(getattr(time, "nanosecond", 0) for time in times)
    is_awkward = _any(kinds, np.ndarray) and any(np.ma.isMaskedArray(one) or np.ndim(one) > 1 for one in items)
    if is_awkward or (times and dt.date in kinds):
        values = [_plain(value, bool(times)) for value in values]
    array = pa.array(values, from_pandas=from_pandas)
    if "double" in str(array.type):
        _check_no_bool_among_numbers(values)
    if pa.types.is_duration(array.type) and any(getattr(value, "nanoseconds", 0) for value in values):
        return pa.array(values, pa.duration("ns"), from_pandas=from_pandas)
    if has_nanos and pa.types.is_timestamp(array.type):
        return pa.array(values, pa.timestamp("ns", array.type.tz), from_pandas=from_pandas)
    return array


def _check_no_bool_among_numbers(values: Iterable[Any]) -> None:
    """Arrow would take True for 1.0, if a float comes before it."""
    kinds = set(map(type, values))
    if _any(kinds, bool | np.bool_) and any(isinstance(value, float) and value == value for value in values):
        raise ValueError("it has true or false among its numbers")
    if _any(kinds, list | tuple):
        _check_no_bool_among_numbers(list(chain.from_iterable(v for v in values if isinstance(v, list | tuple))))
    if _any(kinds, dict):
        objects = [value for value in values if isinstance(value, dict)]
        for key in set().union(*objects):
            _check_no_bool_among_numbers([one.get(key) for one in objects])


def _any(kinds: set[type], parents: Any) -> bool:
    return any(issubclass(kind, parents) for kind in kinds)


def _innermost(values: Iterable[Any]) -> Iterable[Any]:
    """The times and arrays among some values, at any depth of lists and dicts."""
    for _ in range(MAX_RANK):
        kinds = set(map(type, values))
        if _any(kinds, dt.date | np.ndarray):
            yield from (value for value in values if isinstance(value, dt.date | np.ndarray))
        if not _any(kinds, list | tuple | dict):
            return
        nested = (value for value in values if isinstance(value, list | tuple | dict))
        values = list(chain.from_iterable(value.values() if isinstance(value, dict) else value for value in nested))


def _plain(value: Any, as_datetime: bool) -> Any:
    if value is np.ma.masked:
        return None
    if isinstance(value, dict):
        return {key: _plain(item, as_datetime) for key, item in value.items()}
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 1):
        return [_plain(item, as_datetime) for item in (np.asarray(value) if isinstance(value, np.matrix) else value)]
    if np.ma.isMaskedArray(value):  # A list of NumPy scalars keeps their dtype.
        return [None if item is np.ma.masked else item for item in value]
    return dt.datetime.combine(value, dt.time()) if as_datetime and type(value) is dt.date else value
