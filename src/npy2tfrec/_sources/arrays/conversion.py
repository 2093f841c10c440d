"""NumPy arrays as Arrow columns: one column, or one for each field of a structured dtype."""

import math
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch, Locator
from ..._columns.evidence import InferredType, Types
from ..._columns.from_arrow import Unstorable, to_column
from ..._columns.from_numpy import from_numpy, tensors_of
from ..._errors import SourceError
from ..._format.schema import MAX_RANK, MAX_RECORD_BYTES
from ..._wording import quoted
from .strings import unpadded_strings

# These are NumPy's letters for bools, integers, floats, complex numbers, times and fixed-width strings.
_STORABLE_KINDS = "biufcMmUS"
_REFUSALS_BY_KIND = {
    "O": "it holds pickled Python objects, which are never unpickled",
    "V": "it holds bytes of no type, as bfloat16 does when saved; save it as float32",
}
_UNPICKLE = "If you trust the file, read it with np.load(path, allow_pickle=True), and pass that to npy2tfrec.convert."


class ArrayField(NamedTuple):
    """A part of an array's dtype that becomes one column. A dtype without fields is one such part."""

    #: The names that lead to it through a structured dtype.
    path: tuple[str, ...]
    dtype: Any
    #: The shape of its values in one row.
    shape: tuple[int, ...]

    def column_name(self, array_name: str) -> str:
        return ".".join(self.path) or array_name

    def values_in(self, rows: np.ndarray) -> np.ndarray:
        """Return a view of this field in some rows of the array."""
        for name in self.path:
            rows = rows[name]
        return rows


def array_fields(dtype: np.dtype, path: tuple[str, ...], shape: tuple[int, ...]) -> Iterator[ArrayField]:
    """Yield the innermost fields of a dtype. For a whole array, `path` is empty and `shape` is that of a row."""
    if dtype.subdtype:
        item_dtype, item_shape = dtype.subdtype
        yield from array_fields(item_dtype, path, shape + item_shape)
    elif dtype.names:
        for name in dtype.names:
            yield from array_fields(dtype[name], (*path, name), shape)
    else:
        yield ArrayField(path, dtype, shape)


def needs_python_values(array: np.ndarray) -> bool:
    """Return whether an array has objects, strings of variable width or masked items. Those need `python_values.py`."""
    return array.dtype.kind in "OT" or np.ma.is_masked(array)


def array_types(name: str, dtype: np.dtype, row_shape: tuple[int, ...]) -> Types:
    """Return the types of an array's columns. `name` is the column of an array that has no fields."""
    return {column: inferred for column, (_, inferred) in _columns_of(name, dtype, row_shape).items()}


def array_batch(name: str, rows: np.ndarray, columns: Container[str], locate: Locator) -> Batch:
    """Return the wanted columns of some rows of an array."""
    arrays = {}
    for column, (field, inferred) in _columns_of(name, rows.dtype, rows.shape[1:]).items():
        if column not in columns:
            continue
        if inferred.refusal:
            raise SourceError(f"{locate(column, 0)}, column {quoted(column)}: {inferred.refusal}.")
        arrays[column] = _to_arrow(column, field.values_in(rows), locate)
    return Batch(arrays, len(rows), locate)


def numpy_to_arrow(values: np.ndarray) -> pa.Array:
    """Return numbers, times or fixed-width strings, whose rows are on the first axis, as an Arrow array."""
    return _to_arrow("", values, lambda column, row: "An array of text")


@lru_cache(maxsize=256)
def _columns_of(name: str, dtype: np.dtype, row_shape: tuple[int, ...]) -> dict[str, tuple[ArrayField, InferredType]]:
    """Return the field and the type of each column of an array, by the column's name."""
    columns = {}
    for field in array_fields(dtype, (), row_shape):
        column = field.column_name(name)
        if column in columns:  # A field called "a.b" clashes with the field "b" of a field "a".
            columns[column] = (field, InferredType(refusal="two fields have that name"))
        else:
            columns[column] = (field, _type_of(column, field))
    return columns


def _type_of(column: str, field: ArrayField) -> InferredType:
    """Return the type that a field is stored in, or the reason why it cannot be stored."""
    _, dtype, shape = field
    if len(shape) > MAX_RANK:
        return InferredType(refusal=f"its rows have {len(shape)} axes, and the limit is {MAX_RANK}")
    row_bytes = math.prod(map(int, shape)) * dtype.itemsize
    if row_bytes > MAX_RECORD_BYTES:
        return InferredType(refusal=f"one row takes {row_bytes:,} bytes, and a record's limit is 2 GiB")
    if dtype.kind not in _STORABLE_KINDS:
        refusal = _REFUSALS_BY_KIND.get(dtype.kind, f"{dtype} has no TensorFlow type")
        return InferredType(refusal=refusal, remedy=_UNPICKLE if dtype.kind == "O" else "")
    try:
        no_rows = numpy_to_arrow(np.empty((0, *shape), dtype))
        inferred, _ = to_column(column, no_rows)
    except Unstorable as refusal:
        return InferredType(refusal=str(refusal))
    return replace(inferred, fixed_shape=True)


def _to_arrow(column: str, values: np.ndarray, locate: Locator) -> pa.Array:
    if values.dtype.kind not in "US":
        return from_numpy(values)
    return tensors_of(unpadded_strings(column, values, locate), len(values), values.shape[1:])
