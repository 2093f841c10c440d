"""The stage that calls a user's function on each row."""

import inspect
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._columns.column import Column, concatenate
from ..._columns.row_arrays import column_of_rows
from ..._errors import UsageError
from ..._format.schema import ITEM_BYTES, NO_CHANNELS, Feature, Shape
from ..._integers import arange
from ..._wording import listed, quoted
from .shown_form import as_shown, in_stored_form, missing_where_nan, shown_values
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
        self._check_takes_two_arguments()
        self._features = row_type.features
        self._fixed_names = row_type.fixed_names
        rows = self._rows_of(sample)
        results = self._results_for(rows, context)
        self._check_keys(results, results[0], context)
        untouched = {name for name in self._features if not _changed_rows(name, rows, results)}
        #: The features that have missing values or are one-hot, and that the function hands back in the sample. They
        #: keep their stored form, which says more than an array can.
        self._kept = {name for name in untouched if self._features[name].gaps or self._features[name].classes}
        features = {}
        for name in results[0]:
            if name in self._kept:
                features[name] = self._features[name]
            else:
                arrays = [self._as_array(name, result[name], context, row) for row, result in enumerate(results)]
                features[name] = self._feature_of(name, arrays, rows)
        rewritten = row_type.rewritten.union(features.keys() - untouched)
        self.row_type = replace(row_type, features=features, rewritten=rewritten)
        #: What the function makes of the sample.
        self.sample = self._table_of(sample, rows, results, context)

    def _check_takes_two_arguments(self) -> None:
        try:
            inspect.signature(self._function).bind("row", "rng")
        except ValueError:  # Some compiled functions have no signature.
            pass
        except TypeError:
            raise UsageError(
                f"{self._name} does not take a row and a random generator.", "Write it as in lambda row, rng: row."
            ) from None

    def inputs_for(self, names: set[str]) -> set[str]:
        return set(self._features)

    def __call__(self, table: Table, context: Context) -> Table:
        rows = self._rows_of(table)
        return self._table_of(table, rows, self._results_for(rows, context), context)

    def _rows_of(self, table: Table) -> list[Row]:
        values = {name: shown_values(table[name], feature) for name, feature in self._features.items()}
        return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]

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
        if given is None or given.is_text != is_text or given.classes:
            return Feature(name, dtype, shape)
        if len(given.shape) != len(shape):
            if given.channel_axis == NO_CHANNELS:  # One mean for all values suits any shape.
                return Feature(name, dtype, shape, channel_axis=NO_CHANNELS)
            return Feature(name, dtype, shape)
        feature = replace(given, dtype=dtype, shape=shape, stored_as=None)
        return replace(
            feature,
            gaps=given.gaps and feature.is_float,
            channel_axis=_channel_axis_after(given, shape),
            members=given.members if shape == given.shape else None,
            time=given.time if dtype == given.dtype else None,
            boxes_of=given.boxes_of if feature.is_float and shape == given.shape else None,
        )

    def _shape_of(self, name: str, first_shape: Shape, arrays: list[np.ndarray], rows: list[Row]) -> Shape:
        """Return the first result's shape, with None for the axes that are ragged since those of the rows are."""
        shape = list(first_shape)
        for axis in range(len(shape)):
            lengths = [_length_on(axis, array) for array in arrays]
            if self._is_ragged(name, axis, lengths, rows):
                shape[axis] = None
        return tuple(shape)

    def _is_ragged(self, name: str, axis: int, lengths: list[int | None], rows: list[Row]) -> bool:
        """Whether an axis of a key that has these lengths in the sample may have any length in other rows."""
        ragged = [feature for feature in self._features.values() if feature.ragged_rank]
        if len(set(lengths)) > 1:
            return bool(ragged)
        if name in self._fixed_names:
            return False
        sources = [feature for feature in ragged if feature.shape[axis : axis + 1] == (None,)]
        given = self._features.get(name)
        if given:
            if given not in sources:
                return False
            if given.ragged_rank == 1 and any(feature.boxes_of for feature in ragged):
                return True  # The function may drop boxes, and their classes.
            sources = [given]
        return any(lengths == [_length_on(axis, row[source.name]) for row in rows] for source in sources)

    def _table_of(self, table: Table, rows: list[Row], results: list[Mapping[str, Any]], context: Context) -> Table:
        features = self.row_type.features
        self._check_keys(results, features, context)
        made = {}
        for name, feature in features.items():
            if name in self._kept:
                changed_rows = _changed_rows(name, rows, results)
                made[name] = self._with_changes(table[name], feature, changed_rows, results, context)
            else:
                made[name] = self._column_of(feature, results, context)
        return made

    def _check_keys(self, results: list[Mapping[str, Any]], first: Mapping[str, Any], context: Context) -> None:
        for row, result in enumerate(results):
            if result.keys() != first.keys():
                raise self._differs(f"the keys {listed(result)}", listed(first), context, row)

    def _with_changes(
        self, column: Column, feature: Feature, rows: list[int], results: list[Mapping[str, Any]], context: Context
    ) -> Column:
        """Return a column in its stored form, with the function's values in some rows, such as those that it fills."""
        if not rows:
            return column
        shown = as_shown(feature)
        arrays = [self._checked_array(shown, results[row][feature.name], context, row) for row in rows]
        changes = missing_where_nan(column_of_rows(arrays, shown), feature)
        if shown != feature:
            changes, are_exact = in_stored_form(changes, feature)
            if not are_exact.all():
                expected = "one-hot" if feature.classes else f"a whole number that fits {feature.dtype}"
                row = rows[are_exact.argmin()]
                raise UsageError(
                    f"{self._name} gave a {quoted(feature.name)} for {context.row_name(row)} that is not {expected}.",
                    "To give it another type, return a new value for every row.",
                )
        sources = arange(len(column))
        sources[rows] = len(column) + arange(len(rows))
        return concatenate([column, changes]).take(sources)

    def _column_of(self, feature: Feature, results: list[Mapping[str, Any]], context: Context) -> Column:
        arrays = [
            self._checked_array(feature, result[feature.name], context, row) for row, result in enumerate(results)
        ]
        return missing_where_nan(column_of_rows(arrays, feature), feature)

    def _checked_array(self, feature: Feature, value: Any, context: Context, row: int) -> np.ndarray:
        array = self._as_array(feature.name, value, context, row)
        dtype = np.dtype(object if feature.is_text else feature.dtype)
        if (feature.is_float and type(value) in (int, float)) or (
            feature.is_integer and type(value) is int and array.astype(dtype) == value
        ):  # As in NumPy, a Python number has no dtype of its own.
            array = array.astype(dtype)
        if feature.shape[:1] == (None,) and array.shape[:1] == (0,):  # Nor has an empty list.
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


def _changed_rows(name: str, rows: list[Row], results: list[Mapping[str, Any]]) -> list[int]:
    """Return the rows in which a function did not hand back the very value that it got under a key."""
    return [number for number, row in enumerate(rows) if results[number].get(name) is not row[name]]


def _channel_axis_after(given: Feature, shape: Shape) -> int | str | None:
    """Return the channel axis of a feature that a function gives a new shape. It may have transposed an image."""
    if not given.media or not shape:
        return given.channel_axis
    had_channels_first = given.channel_axis == 0
    channels = given.shape[0] if had_channels_first else given.shape[-1]
    if shape[0] == channels != shape[-1]:
        return 0
    if shape[-1] == channels != shape[0]:
        return None
    return given.channel_axis


def _length_on(axis: int, array: np.ndarray) -> int | None:
    return array.shape[axis] if axis < array.ndim else None


def _fits(size: int | None, length: int) -> bool:
    return size in (None, length)


def _type_name(dtype: np.dtype) -> str:
    return "text" if dtype.hasobject else dtype.name
