"""Reads arrays that lie inside byte strings, either as their raw elements or as `tf.io.serialize_tensor` writes them.

A ValueError from here says what is wrong in words that follow the feature's name.
"""

import math
import re

import numpy as np

from .._columns.buffers import gather, string_parts, to_numpy
from .._format.schema import ITEM_BYTES, MAX_RANK, Shape

# The keys are the numbers of TensorFlow's DataType enum.
_DTYPES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    8: "complex64",
    9: "int64",
    10: "bool",
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
}
_UNSUPPORTED_DTYPES = {7: "strings", 14: "bfloat16"}

# A serialized TensorProto is a header and then the content:
#
#     0x08, dtype, 0x12, size of the shape, the shape      0x22, size of the elements as a varint, the elements
#
# The shape has a message for each axis, which is empty if the size is 0. A tensor without elements has no content.
_BYTES_BEFORE_SHAPE = 4
_CONTENT_TAG = 0x22
# An axis is 0x12 and its message's length. That is 0, or 2 to 6 for 0x08 and a varint, which is the axis's size.
_AXIS = rb"\x12(?:\x00|[\x02-\x06]\x08([\x80-\xff]{0,4}[\x00-\x7f]))"
_HEADER = re.compile(rb"\x08(?P<dtype>.)\x12.(?P<shape>(?:%s){0,%d})" % (_AXIS, MAX_RANK), re.DOTALL)
# A protobuf message is smaller than 2 GiB.
_ELEMENT_LIMIT = 2**31
# These are the smallest numbers whose varints take 2, 3, 4 and 5 bytes.
_VARINT_STEPS = (2**7, 2**14, 2**21, 2**28)
_NOT_A_TENSOR = "is not what tf.io.serialize_tensor writes"


def raw_shapes(sizes: np.ndarray, dtype: str, shape: Shape) -> np.ndarray:
    """Return the shape of the array in each string of these sizes in bytes. One axis of `shape` may be None."""
    has_free_axis = None in shape
    fixed_bytes = ITEM_BYTES[dtype] * math.prod(size for size in shape if size is not None)
    if has_free_axis:
        is_wrong = sizes % fixed_bytes != 0
        expected = f"a multiple of {fixed_bytes:,}"
    else:
        is_wrong = sizes != fixed_bytes
        expected = f"{fixed_bytes:,}"
    if is_wrong.any():
        raise ValueError(f"has {sizes[is_wrong.argmax()]:,} bytes, not {expected}")

    known_sizes = np.array([size or 0 for size in shape], np.int64)
    shapes = np.tile(known_sizes, (len(sizes), 1))
    if has_free_axis:
        shapes[:, shape.index(None)] = sizes // fixed_bytes
    return shapes


def tensors(data: np.ndarray, offsets: np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
    """Return the dtype, each tensor's shape and the bytes of all elements, for one or more serialized tensors.

    The tensors lie between the `offsets` in `data`. The shapes are an array with a row for each tensor.
    """
    starts = offsets[:-1]
    sizes = np.diff(offsets)
    if sizes.min() < _BYTES_BEFORE_SHAPE:
        raise ValueError(_NOT_A_TENSOR)
    shape_bytes = data[starts + (_BYTES_BEFORE_SHAPE - 1)].astype(np.int64)
    header_bytes = _BYTES_BEFORE_SHAPE + shape_bytes
    if (sizes < header_bytes).any():
        raise ValueError(_NOT_A_TENSOR)
    dtype, shapes = _parse_headers(data, starts, header_bytes)

    element_bytes = shapes.prod(axis=1) * ITEM_BYTES[dtype]
    has_content = element_bytes > 0
    varint_bytes = 1 + np.searchsorted(_VARINT_STEPS, element_bytes, side="right")
    content_bytes = np.where(has_content, 1 + varint_bytes + element_bytes, 0)
    if (sizes != header_bytes + content_bytes).any():
        raise ValueError(_NOT_A_TENSOR)
    content_starts = (starts + header_bytes)[has_content]
    if (data[content_starts] != _CONTENT_TAG).any():
        raise ValueError(_NOT_A_TENSOR)

    elements, _ = string_parts(gather(data, offsets[1:] - element_bytes, element_bytes))
    return dtype, shapes, elements


def _parse_headers(data: np.ndarray, starts: np.ndarray, header_bytes: np.ndarray) -> tuple[str, np.ndarray]:
    """Return the dtype that the tensors share, and each one's shape. For speed, only distinct headers are parsed."""
    headers = gather(data, starts, header_bytes).dictionary_encode()
    parsed = [_parse_header(header) for header in headers.dictionary.to_pylist()]
    dtypes = {dtype for dtype, _ in parsed}
    distinct_shapes = [shape for _, shape in parsed]
    ranks = {len(shape) for shape in distinct_shapes}
    if len(dtypes) > 1 or len(ranks) > 1:
        raise ValueError("holds tensors that differ in their dtype or their number of axes")
    return dtypes.pop(), np.array(distinct_shapes, np.int64)[to_numpy(headers.indices, np.int32)]


def _parse_header(header: bytes) -> tuple[str, list[int]]:
    """Return the dtype and the shape of a tensor."""
    match = _HEADER.fullmatch(header)
    if not match:
        raise ValueError(_NOT_A_TENSOR)
    dtype_number = ord(match["dtype"])
    if dtype_number not in _DTYPES:
        description = _UNSUPPORTED_DTYPES.get(dtype_number, "an unusual type")
        raise ValueError(f"is a tensor of {description}, which cannot be read")
    shape = [_parse_varint(size) for size in re.findall(_AXIS, match["shape"])]
    if math.prod(size for size in shape if size) >= _ELEMENT_LIMIT:
        raise ValueError(_NOT_A_TENSOR)
    return _DTYPES[dtype_number], shape


def _parse_varint(encoded: bytes) -> int:
    value = 0
    for byte in reversed(encoded):
        value = (value << 7) | (byte & 0x7F)
    return value
