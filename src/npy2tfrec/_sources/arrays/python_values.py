"""pandas columns and Python lists as Arrow arrays.

`pa.array` does most of the work. But it goes by the first items and ignores masks, and so changes some values without
an error. This module fixes or refuses those.
"""

import datetime as dt
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._format.schema import MAX_RANK

#: What `arrow_array` raises for values that have no one type.
FAILURES = (pa.ArrowException, OverflowError, TypeError, ValueError)


def arrow_array(values: Any) -> pa.Array | pa.ChunkedArray:
    """Return a list, a NumPy array, or a pandas Series, Index or extension array as an Arrow array."""
    dtype = getattr(values, "dtype", None)
    # Arrays mark a missing value with NaN or NaT, as pandas does. In a list, only None is one.
    from_pandas = dtype is not None

    # Arrow takes no sparse column, no array with several axes, and none of NumPy's variable-width strings.
    if type(dtype).__name__ == "SparseDtype":
        values = np.asarray(values)
    elif isinstance(values, np.ndarray) and (values.ndim > 1 or values.dtype.kind == "T"):
        values = values.tolist()

    is_typed = hasattr(values, "dtype") and values.dtype != np.dtype(object)
    if is_typed or np.ma.isMaskedArray(values):
        return pa.array(values, from_pandas=from_pandas)
    return _from_objects(values, from_pandas=from_pandas)


def _from_objects(values: Any, *, from_pandas: bool) -> pa.Array | pa.ChunkedArray:
    """Return Python objects as an Arrow array, or raise one of `FAILURES`."""
    dates_and_arrays = list(_nested_dates_and_arrays(values))
    classes = _classes_of(dates_and_arrays)

    datetimes = []
    if _includes(classes, dt.date):
        datetimes = [item for item in dates_and_arrays if isinstance(item, dt.datetime) and item == item]  # Not NaT.
        _check_times_agree(values, datetimes)

    has_unreadable_arrays = _includes(classes, np.ndarray) and any(map(_is_unreadable_array, dates_and_arrays))
    has_dates_among_datetimes = bool(datetimes) and dt.date in classes
    if has_unreadable_arrays or has_dates_among_datetimes:
        values = [_simplified(value, dates_as_datetimes=bool(datetimes)) for value in values]

    array = pa.array(values, from_pandas=from_pandas)
    # The name of the type shows float64 at any depth, as in list<item: double>.
    if "double" in str(array.type):
        _check_no_bool_among_numbers(values)
    exact_type = _nanosecond_type(array.type, values, datetimes)
    if exact_type is not None:
        return pa.array(values, exact_type, from_pandas=from_pandas)
    return array


def _classes_of(values: Iterable[Any]) -> set[type]:
    """Return the classes of some values. Testing these few is far quicker than testing each value."""
    return set(map(type, values))


def _includes(classes: set[type], base_classes: Any) -> bool:
    return any(issubclass(value_class, base_classes) for value_class in classes)


def _nested_dates_and_arrays(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the dates, datetimes and NumPy arrays among some values, at any depth of lists and dicts."""
    for _ in range(MAX_RANK):
        classes = _classes_of(values)
        if _includes(classes, dt.date | np.ndarray):
            yield from (value for value in values if isinstance(value, dt.date | np.ndarray))
        if not _includes(classes, list | tuple | dict):
            return
        children: list[Any] = []
        for value in values:
            if isinstance(value, dict):
                children.extend(value.values())
            elif isinstance(value, list | tuple):
                children.extend(value)
        values = children


def _check_times_agree(values: Iterable[Any], datetimes: list[dt.datetime]) -> None:
    """Refuse what Arrow would guess at: the zone of a time that has none, and the time that a number stands for."""
    if len({time.tzinfo is None for time in datetimes}) > 1:
        raise ValueError("some of its times have a zone, and some have none")
    if any(isinstance(value, int | float) and value == value for value in values):  # NaN is a missing value.
        raise ValueError("it has numbers among its dates")


def _is_unreadable_array(item: Any) -> bool:
    """Return whether an item is an array that Arrow cannot take as a list: one with a mask or with several axes."""
    return np.ma.isMaskedArray(item) or np.ndim(item) > 1


def _simplified(value: Any, *, dates_as_datetimes: bool) -> Any:
    """Return a value with lists in place of arrays that Arrow cannot take, and None in place of masked items.

    With `dates_as_datetimes`, each plain date becomes its midnight, to match the datetimes in its column.
    """
    if value is np.ma.masked:
        return None
    if isinstance(value, dict):
        return {key: _simplified(item, dates_as_datetimes=dates_as_datetimes) for key, item in value.items()}
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 1):
        # Each row of an `np.matrix` has two axes again, so the recursion would never end.
        items = np.asarray(value) if isinstance(value, np.matrix) else value
        return [_simplified(item, dates_as_datetimes=dates_as_datetimes) for item in items]
    if np.ma.isMaskedArray(value):  # Unlike `tolist`, a list of NumPy scalars keeps their dtype.
        return [None if item is np.ma.masked else item for item in value]
    if dates_as_datetimes and type(value) is dt.date:
        return dt.datetime.combine(value, dt.time())
    return value


def _check_no_bool_among_numbers(values: Iterable[Any]) -> None:
    """Refuse bools beside floats, at any depth. Arrow would take True for 1.0, if a float comes before it."""
    classes = _classes_of(values)
    has_bools = _includes(classes, bool | np.bool_)
    if has_bools and any(isinstance(value, float) and value == value for value in values):  # NaN is a missing value.
        raise ValueError("it has true or false among its numbers")
    if _includes(classes, list | tuple):
        lists = (value for value in values if isinstance(value, list | tuple))
        _check_no_bool_among_numbers(list(chain.from_iterable(lists)))
    if _includes(classes, dict):
        dicts = [value for value in values if isinstance(value, dict)]
        for key in set().union(*dicts):
            _check_no_bool_among_numbers([fields.get(key) for fields in dicts])


def _nanosecond_type(inferred: pa.DataType, values: Iterable[Any], datetimes: list[dt.datetime]) -> pa.DataType | None:
    """Return the type that keeps the nanoseconds of pandas' times, if they have any. Arrow infers microseconds."""
    if pa.types.is_duration(inferred) and any(getattr(value, "nanoseconds", 0) for value in values):
        return pa.duration("ns")
    if pa.types.is_timestamp(inferred) and any(getattr(time, "nanosecond", 0) for time in datetimes):
        return pa.timestamp("ns", inferred.tz)
    return None
