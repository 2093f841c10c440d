"""The forms in which a `Preprocessor` takes rows, as Arrow columns. Their values still have the types they came in."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from .._columns.batch import Batch
from .._columns.nesting import prefixes
from .._errors import SourceError, UsageError
from .._format.schema import Feature
from .._options.convert import Options
from .._sources.arrays.conversion import needs_python_values, numpy_to_arrow
from .._sources.arrays.python_values import FAILURES, arrow_array
from .._sources.arrays.tensors import as_numpy, is_array_like
from .._sources.memory.libraries import is_instance_of
from .._sources.memory.tables import convert_frame, is_frame
from .._sources.scan import fields_of
from .._wording import quoted

#: Reads a column of text as the values of a feature.
TextParser = Callable[[pa.Array], pa.Array]


def name_of_row(column: str, row: int) -> str:
    return f"Row {row:,}"


class GivenRows(ABC):
    """Some rows that a user has passed."""

    count: int
    #: The names of their columns. A nested value is under the name of its outermost field.
    keys: Collection[str]

    def has(self, name: str) -> bool:
        return name in self.keys or any(prefix in self.keys for prefix in prefixes(name))

    def rows_without(self, name: str) -> list[int]:
        """Return the rows that lack a column which others have. It is null in those."""
        return []

    def unusual_keys(self, row: int) -> list[str]:
        """Return the keys of a row that some other rows lack."""
        return []

    @abstractmethod
    def column(self, name: str, parse_text: TextParser) -> pa.Array | None:
        """Return a column with any text in it parsed, or None if the rows do not have it."""


def given_rows(rows: Any, inputs: Sequence[Feature]) -> GivenRows:
    """Return a user's rows in one form. Arrays without names are the `inputs`, in order."""
    if is_instance_of(rows, "pandas", "Series"):
        rows = rows.to_dict()
    if is_frame(rows):
        frame = convert_frame(rows, Options())
        return _TableRows(frame.table, frame.refusals)
    if hasattr(rows, "__arrow_c_stream__") or isinstance(rows, pa.RecordBatch):
        return _TableRows(pa.table(rows), {})
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return _DictRows(rows)
    if not isinstance(rows, Mapping):
        rows = _named_arrays(rows, inputs)
    if _holds_columns(rows, inputs):
        return _ArrayRows({feature.name: as_numpy(rows[feature.name]) for feature in inputs})
    return _DictRows([rows])


def _named_arrays(rows: Any, inputs: Sequence[Feature]) -> dict[str, Any]:
    arrays = rows if isinstance(rows, list | tuple) else [rows]
    if len(inputs) == 1 and all(isinstance(row, list) for row in arrays):  # JSON gives an array as nested lists.
        with suppress(ValueError):
            arrays = [np.array(rows)]
    if len(arrays) != len(inputs) or not all(map(is_array_like, arrays)):
        raise UsageError(
            f"Cannot take a {type(rows).__name__} for rows.",
            "Give a dict of one row's values, a list of such dicts, a DataFrame or an Arrow table.",
        )
    return {feature.name: array for feature, array in zip(inputs, arrays, strict=True)}


def _holds_columns(values: Mapping[str, Any], inputs: Sequence[Feature]) -> bool:
    """Whether a dict has for each input an array of rows, which has one axis more than a row."""
    for feature in inputs:
        row_axes = len(feature.shape) + bool(feature.classes)
        if getattr(values.get(feature.name), "ndim", None) != row_axes + 1:
            return False
    return True


def _parsed(array: pa.Array, parse_text: TextParser) -> pa.Array:
    is_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)
    return parse_text(array) if is_text else array


def _as_arrow(name: str, values: Any) -> pa.Array:
    """Return a list or a NumPy array of one column's values as an Arrow array."""
    try:
        if isinstance(values, np.ndarray) and not needs_python_values(values):
            return numpy_to_arrow(values)
        array = arrow_array(values)
    except FAILURES as error:
        raise SourceError(
            f"The values of {quoted(name)} cannot be given one type: {error}.",
            "Give numbers, text, lists or arrays. An image or a sound is its path or its bytes.",
        ) from None
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


class _TableRows(GivenRows):
    """An Arrow table. `refusals` says of some columns why they could not be put in it."""

    def __init__(self, table: pa.Table, refusals: Mapping[str, str]) -> None:
        self._table = table
        self._refusals = refusals
        self.count = table.num_rows
        self.keys = dict.fromkeys(table.column_names)

    def column(self, name: str, parse_text: TextParser) -> pa.Array | None:
        if name in self._refusals:
            raise SourceError(f"Cannot read the column {quoted(name)}: {self._refusals[name]}.")
        fields = [name] if name in self.keys else fields_of([name], self.keys)
        if any(len(self._table.schema.get_all_field_indices(field)) > 1 for field in fields):
            raise UsageError(f"Two columns are called {quoted(name)}.")
        array = Batch.from_arrow(self._table.select(fields), name_of_row).columns.get(name)
        return None if array is None else _parsed(array, parse_text)


class _ArrayRows(GivenRows):
    """A NumPy array for each column."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self.keys = arrays
        lengths = set(map(len, arrays.values()))
        if len(lengths) > 1:
            raise UsageError(f"The arrays differ in length: they have from {min(lengths):,} to {max(lengths):,} rows.")
        [self.count] = lengths

    def column(self, name: str, parse_text: TextParser) -> pa.Array | None:
        return _parsed(_as_arrow(name, self._arrays[name]), parse_text) if name in self._arrays else None


class _DictRows(GivenRows):
    """A dict for each row, as JSON gives them."""

    def __init__(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self._rows = rows
        self.count = len(rows)
        self.keys = {key: None for row in rows for key in row if isinstance(key, str)}

    def rows_without(self, name: str) -> list[int]:
        return [number for number, row in enumerate(self._rows) if _look_up(row, name) is _ABSENT]

    def unusual_keys(self, row: int) -> list[str]:
        return [str(key) for key in self._rows[row] if not all(key in other for other in self._rows)]

    def column(self, name: str, parse_text: TextParser) -> pa.Array | None:
        values = [_look_up(row, name) for row in self._rows]
        if all(value is _ABSENT for value in values):
            return None
        values = list(map(_plain, values))
        if all(isinstance(value, np.ndarray) and value.shape == values[0].shape for value in values):
            return _parsed(_as_arrow(name, np.stack(values)), parse_text)
        texts = [value for value in values if isinstance(value, str)]
        if texts and any(value is not None and not isinstance(value, str) for value in values):
            # JSON may have "22" or "NA" in one row, and a number in the next.
            parsed = iter(parse_text(_as_arrow(name, texts)).to_pylist())
            values = [next(parsed) if isinstance(value, str) else value for value in values]
        return _parsed(_as_arrow(name, values), parse_text)


_ABSENT = object()


def _look_up(value: Any, name: str) -> Any:
    """Return a row's value of a column. "a.b" may be the key "b" of a dict "a", or of each dict in a list "a"."""
    if isinstance(value, Mapping):
        if name in value:
            return value[name]
        parent = next((prefix for prefix in prefixes(name) if prefix in value), None)
        return _ABSENT if parent is None else _look_up(value[parent], name[len(parent) + 1 :])
    if isinstance(value, list | tuple):
        items = [_look_up(item, name) for item in value]
        return _ABSENT if any(item is _ABSENT for item in items) else items
    return None if value is None else _ABSENT


def _plain(value: Any) -> Any:
    """Return one value in a form that Arrow takes. NaN and pandas's marks are missing values, as None is."""
    if value is _ABSENT or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float | np.floating):
        return None if value != value else value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if getattr(value, "ndim", 0) or isinstance(value, np.datetime64):
        return as_numpy(value)
    return value
