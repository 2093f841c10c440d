"""NumPy arrays as Arrow columns: one column, or one for each field of a structured dtype."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch
from ..._columns.buffers import BYTES, TEXT, make_strings, offsets_of, strings_from
from ..._columns.evidence import InferredType, Types
from ..._columns.from_arrow import Unstorable, to_column
from ..._columns.from_numpy import from_numpy, tensors_of
from ..._errors import SourceError, option, quoted
from ..._format.schema import MAX_RANK, MAX_RECORD_BYTES
from ..._integers import arange
from ..scan import WantedColumns

_REFUSALS = {
    "O": "it holds pickled Python objects, which are never unpickled",
    "V": "it holds bytes of no type, as bfloat16 does when saved; save it as float32",
}


def array_fields(dtype: np.dtype, path: tuple[str, ...], shape: tuple[int, ...]) -> Iterator[tuple]:
    if dtype.subdtype:
        yield from array_fields(dtype.subdtype[0], path, shape + dtype.subdtype[1])
    elif dtype.names:
        for name in dtype.names:
            yield from array_fields(dtype[name], (*path, name), shape)
    else:
        yield path, dtype, shape


def _type_of(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> InferredType:
    if len(shape) > MAX_RANK:
        return InferredType(refusal=f"its rows have {len(shape)} axes, and the limit is {MAX_RANK}")
    if (size_bytes := np.prod(shape, dtype=object) * dtype.itemsize) > MAX_RECORD_BYTES:
        return InferredType(refusal=f"one row takes {size_bytes:,} bytes, and a record's limit is 2 GiB")
    if dtype.kind not in "biufcMmUS":
        return InferredType(refusal=_REFUSALS.get(dtype.kind, f"{dtype} has no TensorFlow type"))
    try:
        no_rows = _to_arrow(name, np.empty((0, *shape), dtype), lambda column, row: "")
        return replace(to_column(name, no_rows)[0], fixed_shape=True)
    except Unstorable as refusal:
        return InferredType(refusal=str(refusal))


@lru_cache(maxsize=256)
def _layout(name: str, dtype: np.dtype, row_shape: tuple[int, ...]) -> dict[str, tuple[tuple[str, ...], InferredType]]:
    layout = {}
    for path, leaf, shape in array_fields(dtype, (), row_shape):
        column = ".".join(path) or name
        twice = InferredType(refusal="two fields have that name")
        layout[column] = path, twice if column in layout else _type_of(column, leaf, shape)
    return layout


def array_types(name: str, dtype: np.dtype, row_shape: tuple[int, ...]) -> Types:
    return {column: inferred for column, (_, inferred) in _layout(name, dtype, row_shape).items()}


def array_batch(name: str, rows: np.ndarray, columns: WantedColumns, locate: Callable[[str, int], str]) -> Batch:
    arrays = {}
    for column, (path, inferred) in _layout(name, rows.dtype, rows.shape[1:]).items():
        if column in columns:
            if inferred.refusal:
                raise SourceError(f"{locate(column, 0)}, column {quoted(column)}: {inferred.refusal}.")
            values = rows
            for field in path:
                values = values[field]
            arrays[column] = _to_arrow(column, values, locate)
    return Batch(arrays, len(rows), locate)


def numpy_to_arrow(values: np.ndarray) -> pa.Array:
    """Numbers, times or fixed-width strings, with the rows on the first axis."""
    return _to_arrow("", values, lambda name, row: "An array of text")


def _to_arrow(name: str, values: np.ndarray, locate: Callable[[str, int], str]) -> pa.Array:
    if values.dtype.kind not in "US":
        return from_numpy(values)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return tensors_of(_strings(name, values, locate), len(values), values.shape[1:])


def _strings(name: str, values: np.ndarray, locate: Callable[[str, int], str]) -> pa.Array:
    """Fixed-width strings, flat and without their padding."""
    is_unicode = values.dtype.kind == "U"
    if not values.size:
        return strings_from([], TEXT if is_unicode else BYTES)
    flat = np.ascontiguousarray(values).reshape(-1)
    units = flat.view(np.uint32 if is_unicode else np.uint8).reshape(len(flat), -1)
    offsets = offsets_of(lengths := np.char.str_len(flat))
    content = units[arange(units.shape[1]) < lengths[:, None]]
    if not is_unicode:
        return make_strings(content, offsets)
    try:
        data = str(content.data, "utf-32-le").encode()
    except UnicodeError as error:
        position = getattr(error, "start", 0) // 4
        row = (int(np.searchsorted(offsets, position, side="right")) - 1) * len(values) // len(flat)
        raise SourceError(
            f"{locate(name, row)}, column {quoted(name)}: U+{int(content[position]):04X} is not a character, "
            "so UTF-8 cannot hold it.",
            f"Mend the text, or leave the column out with {option('drop')}.",
        ) from None
    if len(data) > len(content):
        offsets = offsets_of(1 + np.searchsorted([0x80, 0x800, 0x10000], content, side="right"))[offsets]
    return make_strings(data, offsets, kind=TEXT)
