"""Choosing the source for an object that the caller holds, and that can be read more than once."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import SourceError, UsageError
from ..._options.convert import Options
from ..._wording import quoted
from ..arrays.conversion import needs_python_values
from ..arrays.python_values import FAILURES, arrow_array
from ..arrays.tensors import is_array_like, is_narrow_float
from .array_sources import NumpySource, SlicedSource, check_has_rows
from .base import MemorySource
from .engines import chunked_array, exportable
from .libraries import is_instance_of, is_xarray
from .tables import TableSource, convert_frame, is_frame


def memory_source(value: Any, name: str, options: Options) -> MemorySource:
    """Return the source for an array, a table or a list. One that has no columns of its own is the column `name`."""
    if isinstance(value, MemorySource):
        return value
    if is_frame(value):
        return _frame_source(value, name, options)
    if is_xarray(value):
        return _xarray_source(value, name, options)
    if isinstance(value, np.ndarray):
        return _numpy_source(value, name, options)
    if isinstance(value, list | tuple) or _is_pandas_column(value):
        return _python_values_source(value, name)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _column_source(value, name)
    if hasattr(value, "__arrow_c_stream__"):
        return _arrow_stream_source(value, name)
    if is_array_like(value):
        return SlicedSource(value, name, options)
    raise UsageError(
        f"Cannot convert a value of the type {type(value).__name__}.",
        "Give a path, an array, a dict of arrays, a table, or an iterator: iter(rows) if each item is a dict of one "
        "row. For batches of arrays, use npy2tfrec.Writer.",
    )


def _is_pandas_column(value: Any) -> bool:
    is_extension_array = is_instance_of(value, "pandas.api.extensions", "ExtensionArray")
    return is_extension_array or is_instance_of(value, "pandas", "Series", "Index")


def _frame_source(frame: Any, name: str, options: Options) -> TableSource:
    converted = convert_frame(frame, options)
    source = TableSource(converted.table, name, converted.ids)
    source.refuse_columns(converted.refusals)
    return source


def _xarray_source(array: Any, name: str, options: Options) -> SlicedSource:
    # A DataArray's coordinates are attributes too, and could be taken for the methods of other arrays.
    source = SlicedSource(getattr(array, "variable", array), name, options)
    if is_instance_of(array, "xarray", "IndexVariable"):  # It is a Dataset's coordinate, which names the rows.
        source.ids = (name,)
    return source


def _numpy_source(array: np.ndarray, name: str, options: Options) -> MemorySource:
    check_has_rows(array, name)
    is_masked_array = np.ma.isMaskedArray(array)
    if is_masked_array and array.dtype.names:
        raise SourceError(
            f"The array {quoted(name)} is masked and has fields.", "Pass a dict with an array for each field."
        )
    if not array.dtype.names and is_narrow_float(array.dtype):  # It is widened a slice at a time.
        return SlicedSource(array, name, options)
    if needs_python_values(array):
        return _python_values_source(array, name)
    if is_masked_array:  # Its mask hides nothing.
        return NumpySource(np.ma.getdata(array), name)
    return NumpySource(array, name)


def _python_values_source(values: Any, name: str) -> TableSource:
    try:
        column = arrow_array(values)
    except FAILURES as error:
        problem = "; ".join(map(str, error.args))
        raise SourceError(
            f"{quoted(name)} cannot be given one type: {problem}.", "Convert it with astype first."
        ) from None
    return _column_source(column, name)


def _column_source(column: pa.Array | pa.ChunkedArray, name: str) -> TableSource:
    source = TableSource(pa.table({name: column}), name)
    source.is_array = True
    return source


def _arrow_stream_source(value: Any, name: str) -> TableSource:
    """Return the source for a table or a column of any library that exports Arrow, such as Polars."""
    value, refusals = exportable(value)
    if isinstance(value, pa.Table | pa.RecordBatch):
        table = pa.table(value)
    else:
        # A table is a stream of structs, and a column, such as a Polars Series, a stream of anything else.
        column = chunked_array(value, name)
        if not pa.types.is_struct(column.type):
            return _column_source(column, name)
        table = pa.Table.from_struct_array(column)
    source = TableSource(table, name)
    source.refuse_columns(refusals)
    return source
