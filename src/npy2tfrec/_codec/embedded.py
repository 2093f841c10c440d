"""Arrays inside byte strings: as their raw elements, or as `tf.io.serialize_tensor` writes them."""

import math
import re

import numpy as np

from .._columns.buffers import gather, string_parts, to_numpy
from .._format.schema import ITEM_BYTES, MAX_RANK, Shape

# TensorFlow's DataType enum.
_DTYPES = {
    **{1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 8: "complex64", 9: "int64"},
    **{10: "bool", 17: "uint16", 18: "complex128", 19: "float16", 22: "uint32", 23: "uint64"},
}
_UNSUPPORTED = {7: "strings", 14: "bfloat16"}
# A TensorProto starts with its dtype and its shape, and ends with its elements. An axis of size 0 is an empty message.
_AXIS = rb"\x12(?:\x00|[\x02-\x06]\x08([\x80-\xff]{0,4}[\x00-\x7f]))"
_HEADER = re.compile(rb"\x08(.)\x12.((?:%s){0,%d})" % (_AXIS, MAX_RANK), re.DOTALL)
_NOT_A_TENSOR = "is not what tf.io.serialize_tensor writes"


def raw_shapes(sizes: np.ndarray, dtype: str, shape: Shape) -> np.ndarray:
    """The shape of the array in each string of these sizes. One axis of `shape` may be None."""
    unit = ITEM_BYTES[dtype] * math.prod(size for size in shape if size is not None)
    if (wrong := sizes % unit != 0 if None in shape else sizes != unit).any():
        whole = f"a multiple of {unit:,}" if None in shape else f"{unit:,}"
        raise ValueError(f"has {sizes[wrong.argmax()]:,} bytes, not {whole}")
    shapes = np.tile(np.array([size or 0 for size in shape], np.int64), (len(sizes), 1))
    if None in shape:
        shapes[:, shape.index(None)] = sizes // unit
    return shapes


def _described(header: bytes) -> tuple[str, list[int]]:
    if not (match := _HEADER.fullmatch(header)):
        raise ValueError(_NOT_A_TENSOR)
    if (code := match[1][0]) not in _DTYPES:
        raise ValueError(f"is a tensor of {_UNSUPPORTED.get(code, 'an unusual type')}, which cannot be read")
    shape = [sum((byte & 0x7F) << 7 * at for at, byte in enumerate(size)) for size in re.findall(_AXIS, match[2])]
    if math.prod(size or 1 for size in shape) >= 2**31:
        raise ValueError(_NOT_A_TENSOR)
    return _DTYPES[code], shape


def tensors(data: np.ndarray, offsets: np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
    """The dtype, each shape and all the elements' bytes, of one or more strings. Only distinct headers are parsed."""
    starts, sizes = offsets[:-1], np.diff(offsets)
    if sizes.min() < 4 or (sizes < (header_bytes := data[starts + 3].astype(np.int64) + 4)).any():
        raise ValueError(_NOT_A_TENSOR)
    headers = gather(data, starts, header_bytes).dictionary_encode()
    dtypes, distinct = zip(*map(_described, headers.dictionary.to_pylist()), strict=True)
    if len(set(dtypes)) > 1 or len(set(map(len, distinct))) > 1:
        raise ValueError("holds tensors that differ in their dtype or their number of axes")
    shapes = np.array(distinct, np.int64)[to_numpy(headers.indices, np.int32)]
    content_bytes = shapes.prod(axis=1) * ITEM_BYTES[dtypes[0]]
    tag_and_length = (content_bytes > 0) + sum(content_bytes >> shift > 0 for shift in range(0, 35, 7))
    is_whole = (sizes == header_bytes + tag_and_length + content_bytes).all()
    if not is_whole or (data[(starts + header_bytes)[content_bytes > 0]] != 0x22).any():
        raise ValueError(_NOT_A_TENSOR)
    return dtypes[0], shapes, string_parts(gather(data, offsets[1:] - content_bytes, content_bytes))[0]
