"""NumPy arrays as Arrow arrays over the same memory."""

import json
import math

import numpy as np
import pyarrow as pa

from .buffers import as_bytes, bitmap_of, to_arrow

_NOT_A_TIME = np.iinfo(np.int64).min


class NumpyType(pa.ExtensionType):
    """Rows that Arrow has no type for, as their bytes: complex numbers, NumPy's times, bools of a byte each."""

    def __init__(self, dtype: str, shape: tuple[int, ...]) -> None:
        self.dtype, self.shape = np.dtype(dtype), tuple(shape)
        super().__init__(pa.binary(self.dtype.itemsize * math.prod(shape)), "npy2tfrec.numpy")

    def __eq__(self, other: object) -> bool:
        """Arrow's own test goes by the size of a row alone."""
        return isinstance(other, NumpyType) and (self.dtype, self.shape) == (other.dtype, other.shape)

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape))

    def __arrow_ext_serialize__(self) -> bytes:
        return json.dumps([self.dtype.str, self.shape]).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> "NumpyType":
        return cls(*json.loads(serialized))


def tensors_of(values: pa.Array, rows: int, shape: tuple[int, ...]) -> pa.Array:
    """Flat values as so many rows of one shape."""
    if not shape:
        return values
    kind = pa.fixed_shape_tensor(values.type, shape)
    return kind.wrap_array(pa.Array.from_buffers(kind.storage_type, rows, [None], children=[values]))


def from_numpy(values: np.ndarray) -> pa.Array:
    """Numbers or times, with the rows on the first axis. They are copied only if not native and contiguous."""
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind in "iuf" and values.dtype.itemsize <= 8 and math.prod(values.shape[1:]):
        return tensors_of(to_arrow(values.reshape(-1)), len(values), values.shape[1:])
    kind, valid = NumpyType(values.dtype.str, values.shape[1:]), None
    if values.dtype.kind in "Mm" and values.ndim == 1:
        valid = values.view(np.int64) != _NOT_A_TIME
    buffers = [bitmap_of(valid), pa.py_buffer(as_bytes(values))]
    return kind.wrap_array(pa.Array.from_buffers(kind.storage_type, len(values), buffers))
