"""Encoding one Example whose features are plain lists, as the Object Detection API needs.

The package `_codec` cannot write these, since it stores an array as raw bytes and lengths.
"""

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from .._codec.fields import delimited, varint
from .._codec.framing import masked_crc
from .._native import BYTES_LIST, FLOAT_LIST, INT64_LIST

#: Strings, or an array of floats or of integers that are not negative.
ValueList = Sequence[bytes] | np.ndarray

# These are the numbers of the fields in TensorFlow's example.proto and feature.proto.
_EXAMPLE_FEATURES = 1
_FEATURES_ENTRY = 1
_ENTRY_KEY = 1
_ENTRY_VALUE = 2
_LIST_VALUES = 1


def encode_record(features: Mapping[str, ValueList]) -> bytes:
    """Return an Example with these keys and lists, framed as a record of a TFRecord file."""
    entries = []
    for key, values in features.items():
        entry = _field(_ENTRY_KEY, key.encode()) + _field(_ENTRY_VALUE, _encode_list(values))
        entries.append(_field(_FEATURES_ENTRY, entry))
    example = _field(_EXAMPLE_FEATURES, b"".join(entries))
    length = struct.pack("<Q", len(example))
    return length + _checksum(length) + example + _checksum(example)


def _encode_list(values: ValueList) -> bytes:
    """Return TensorFlow's Feature message for a list. Numbers share one packed field, while each string has its own."""
    if not isinstance(values, np.ndarray):
        strings = b"".join(_field(_LIST_VALUES, value) for value in values)
        return _field(BYTES_LIST, strings)
    if values.dtype.kind == "f":
        floats = values.astype("<f4").tobytes()
        return _field(FLOAT_LIST, _field(_LIST_VALUES, floats))
    varints = b"".join(map(varint, values.astype(int).tolist()))
    return _field(INT64_LIST, _field(_LIST_VALUES, varints))


def _field(number: int, content: bytes) -> bytes:
    """Return a length-delimited protobuf field: its tag, its length and its content."""
    return delimited(number, len(content)) + content


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked_crc(data))
