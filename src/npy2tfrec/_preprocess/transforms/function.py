"""The stage that calls a user's function on each row."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._columns.one_hot import to_one_hot
from ..._columns.row_arrays import JaggedRow, column_of_rows, row_shapes, row_views
from ..._errors import UsageError
from ..._format.schema import ITEM_BYTES, Feature, Shape
from ..._wording import listed, quoted
from ..fills import filled
from ..tensors import as_array, as_objects
from .transform import Context, RowType, Stage, Table

Row = dict[str, Any]
UserFunction = Callable[[Row, np.random.Generator], Mapping[str, Any]]


class _Turns:
    """Lets one thread at a time call users' functions. A function may keep state, as Albumentations keeps its seed."""

    def __init__(self) -> None:
        self.lock = threading.RLock()


_turns = _Turns()
if hasattr(os, "register_at_fork"):  # The thread that held the lock does not exist in a forked process.
    os.register_at_fork(after_in_child=_turns.__init__)  # type: ignore[misc]


class CallFunction(Stage):
    """Replaces each row by what a function returns for it. Its results for the `sample` rows tell their type.

    `number` is the function's position in the user's list.
    """

    def __init__(self, function: UserFunction, number: int, row_type: RowType, sample: Table, context: Context) -> None:
        self._function = function
        self._number = number
        self._name = f"The transform {quoted(getattr(function, '__name__', type(function).__name__))}"
        self._features = row_type.features
        rows = self._rows_of(sample)
        results = self._results_for(rows, context)
        untouched = {name for name in self._features if all(map(_is_handed_back(name), rows, results))}
        #: The features that have missing values or are one-hot, and that the function hands back as they are. They keep
        #: their stored form, which says more than an array can.
        self._kept = {name for name in untouched if self._features[name].gaps or self._features[name].classes}
        features = {}
        for name in results[0]:
            arrays = [
                self._as_array(name, result[name], context, row) for row, result in enumerate(results) if name in result
            ]
            features[name] = self._features[name] if name in self._kept else self._feature_of(name, arrays, rows)
        rewritten = row_type.rewritten.union(features.keys() - untouched)
        self.row_type = replace(row_type, features=features, rewritten=rewritten)
        #: What the function makes of the sample.
        self.sample = self._table_of(sample, rows, results, context)

    def inputs_for(self, names: set[str]) -> set[str]:
        return set(self._features)

    def __call__(self, table: Table, context: Context) -> Table:
        rows = self._rows_of(table)
        return self._table_of(table, rows, self._results_for(rows, context), context)

    def _rows_of(self, table: Table) -> list[Row]:
        """Return each row as `rows` shows it. The function may change its arrays, so they are copies."""
        values = {name: self._values_of(table[name], feature) for name, feature in self._features.items()}
        return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]

    def _values_of(self, column: Column, feature: Feature) -> Sequence[Any]:
        if feature.is_text:
            return list(as_array(as_objects(column)))
        if feature.classes:
            column = Column(to_one_hot(column.values, feature.classes, feature.one_hot_dtype or ""))
        elif feature.gaps and not feature.ragged_rank:
            column = filled(column, np.nan, "float64" if feature.widens_for_gaps else feature.dtype)
        column = replace(column, values=column.values.copy())
        if feature.classes or feature.gaps:  # A change in place could not be told from no change.
            column.values.flags.writeable = False
        try:
            return list(row_views(column, row_shapes(column, feature)))
        except JaggedRow:
            return list(as_array(column))

    def _results_for(self, rows: list[Row], context: Context) -> list[Mapping[str, Any]]:
        key = context.key(self._number)
        steps = [0] * len(rows) if context.steps is None else context.steps.tolist()
        results = []
        with _turns.lock:
            for number, (row, position, step) in enumerate(zip(rows, context.positions.tolist(), steps, strict=True)):
                result = self._function(dict(row), np.random.default_rng([key, position, step]))
                if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
                    raise UsageError(
                        f"{self._name} returned a {type(result).__name__} for {context.row_name(number)}.",
                        "It gets a row as a dict and a random generator, and must return a dict with text as its keys.",
                    )
                results.append(result)
        return results

    def _as_array(self, name: str, value: Any, context: Context, row: int) -> np.ndarray:
        """Return a value as numbers of a dtype that can be stored, or as bytes objects."""
        try:
            array = np.array(value, object) if isinstance(value, str | bytes) else np.asarray(value)
        except (ValueError, TypeError):
            array = np.array(None)
        if array.dtype.name in ITEM_BYTES:
            return array
        if array.dtype.kind in "OSUT":
            items = np.array(value, object) if array.dtype.kind in "SU" else array.astype(object)
            if all(isinstance(item, str | bytes) for item in items.flat):
                encoded = [item.encode() if isinstance(item, str) else bytes(item) for item in items.flat]
                return np.array(encoded, object).reshape(items.shape)
        raise UsageError(
            f"{self._name} gave {quoted(name)} a {type(value).__name__} in {context.row_name(row)}.",
            "Return numbers, text, or arrays of those. For a missing number, return NaN.",
        )

    def _feature_of(self, name: str, arrays: list[np.ndarray], rows: list[Row]) -> Feature:
        """Return the type of a key's values. It keeps the roles that it had, as far as they suit that type."""
        given = self._features.get(name)
        first = next((array for array in arrays if array.size), arrays[0])
        if given and given.ragged_rank and not first.size:  # Empty lists have no type of their own.
            return given
        is_text = first.dtype == object
        dtype = first.dtype.name
        if is_text:
            dtype = given.dtype if given and given.is_text else "string"
        shape = self._shape_of(name, first.shape, arrays, rows)
        if given is None or given.is_text != is_text or len(given.shape) != len(shape) or given.classes:
            return Feature(name, dtype, shape)
        feature = replace(given, dtype=dtype, shape=shape, stored_as=None)
        return replace(
            feature,
            gaps=given.gaps and feature.is_float,
            members=given.members if shape == given.shape else None,
            time=given.time if dtype == given.dtype else None,
            boxes_of=given.boxes_of if feature.is_float and shape == given.shape else None,
        )

    def _shape_of(self, name: str, first_shape: Shape, arrays: list[np.ndarray], rows: list[Row]) -> Shape:
        """Return the first result's shape, with None for the axes that are ragged since those of the rows are."""
        shape = list(first_shape)
        for axis in range(len(shape)):
            lengths = [array.shape[axis] if axis < array.ndim else None for array in arrays]
            if self._is_ragged(name, axis, lengths, rows):
                shape[axis] = None
        return tuple(shape)

    def _is_ragged(self, name: str, axis: int, lengths: list[int | None], rows: list[Row]) -> bool:
        """Whether an axis of a key that has these lengths in the sample may have any length in other rows."""
        ragged = [feature for feature in self._features.values() if feature.ragged_rank]
        if len(set(lengths)) > 1:
            return bool(ragged)
        given = self._features.get(name)
        if given is None or axis >= len(given.shape) or given.shape[axis] is not None:
            return False
        is_beside_boxes = given.ragged_rank == 1 and any(feature.boxes_of for feature in ragged)
        return is_beside_boxes or lengths == [np.shape(row[name])[axis] for row in rows]

    def _table_of(self, table: Table, rows: list[Row], results: list[Mapping[str, Any]], context: Context) -> Table:
        features = self.row_type.features
        for number, (row, result) in enumerate(zip(rows, results, strict=True)):
            if result.keys() != features.keys():
                raise self._differs(f"the keys {listed(result)}", listed(features), context, number)
            for name in self._kept:
                if result[name] is not row[name]:
                    raise self._differs(f"a new {quoted(name)}", "the value that it was given", context, number)
        made = {
            name: self._column_of(feature, results, context)
            for name, feature in features.items()
            if name not in self._kept
        }
        return {name: table[name] for name in self._kept} | made

    def _column_of(self, feature: Feature, results: list[Mapping[str, Any]], context: Context) -> Column:
        arrays = [
            self._checked_array(feature, result[feature.name], context, row) for row, result in enumerate(results)
        ]
        column = column_of_rows(arrays, feature)
        if feature.is_optional and not feature.ragged_rank:
            return replace(column, valid=~column.missing_or_nan())
        return column

    def _checked_array(self, feature: Feature, value: Any, context: Context, row: int) -> np.ndarray:
        array = self._as_array(feature.name, value, context, row)
        dtype = np.dtype(object if feature.is_text else feature.dtype)
        if feature.ragged_rank and not array.size and feature.shape[0] is None and not len(np.atleast_1d(array)):
            return np.empty([size or 0 for size in feature.shape], dtype)
        fits = array.ndim == len(feature.shape) and all(map(_fits, feature.shape, array.shape))
        if array.dtype != dtype or not fits:
            found = f"{quoted(feature.name)} as {_type_name(array.dtype)} of the shape {array.shape}"
            raise self._differs(found, f"{_type_name(dtype)} of the shape {feature.shape}", context, row)
        return array

    def _differs(self, found: str, expected: str, context: Context, row: int) -> UsageError:
        return UsageError(
            f"{self._name} gave {found} for {context.row_name(row)}, and at first {expected}.",
            "Its results must all have the same keys, dtypes and shapes.",
        )


def _is_handed_back(name: str) -> Callable[[Row, Mapping[str, Any]], bool]:
    return lambda row, result: result.get(name) is row[name]


def _fits(size: int | None, length: int) -> bool:
    return size in (None, length)


def _type_name(dtype: np.dtype) -> str:
    return "text" if dtype.hasobject else dtype.name
