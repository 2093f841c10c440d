"""Wraps NumPy arrays as Arrow arrays over the same memory."""

import json
import math

import numpy as np
import pyarrow as pa

from .buffers import as_bytes, bitmap_of, to_arrow
from .times import NOT_A_TIME


class NumpyType(pa.ExtensionType):
    """An Arrow type that holds each row of a NumPy array as its bytes.

    It serves for what Arrow has no type for: complex numbers, NumPy's times, and bools of a byte each.
    """

    def __init__(self, dtype: str, shape: tuple[int, ...]) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = tuple(shape)
        row_bytes = self.dtype.itemsize * math.prod(shape)
        super().__init__(pa.binary(row_bytes), "npy2tfrec.numpy")

    def __eq__(self, other: object) -> bool:
        # Arrow's own comparison goes by the size of a row alone.
        return isinstance(other, NumpyType) and self.dtype == other.dtype and self.shape == other.shape

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape))

    def __arrow_ext_serialize__(self) -> bytes:
        return json.dumps([self.dtype.str, self.shape]).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> "NumpyType":
        dtype, shape = json.loads(serialized)
        return cls(dtype, shape)


def tensors_of(values: pa.Array, rows: int, shape: tuple[int, ...]) -> pa.Array:
    """Group flat values into `rows` tensors of one shape. With the shape (), they stay as they are."""
    if not shape:
        return values
    tensor_type = pa.fixed_shape_tensor(values.type, shape)
    storage = pa.Array.from_buffers(tensor_type.storage_type, rows, [None], children=[values])
    return tensor_type.wrap_array(storage)


def from_numpy(values: np.ndarray) -> pa.Array:
    """Return numbers or times, whose rows are on the first axis, as an Arrow array.

    They are copied only if they are not contiguous or not in the machine's byte order. NaT is null in a 1-D array.
    """
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    row_shape = values.shape[1:]
    arrow_has_dtype = values.dtype.kind in "iuf" and values.dtype.itemsize <= 8
    if arrow_has_dtype and math.prod(row_shape):
        return tensors_of(to_arrow(values.reshape(-1)), len(values), row_shape)

    valid = None
    if values.dtype.kind in "Mm" and values.ndim == 1:
        valid = values.view(np.int64) != NOT_A_TIME
    numpy_type = NumpyType(values.dtype.str, row_shape)
    buffers = [bitmap_of(valid), pa.py_buffer(as_bytes(values))]
    storage = pa.Array.from_buffers(numpy_type.storage_type, len(values), buffers)
    return numpy_type.wrap_array(storage)
