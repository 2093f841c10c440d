"""The keys of the Examples that we write, in their order, and the bytes that go before each value.

In protobuf's terms, an Example holds a map. Each entry of the map has a key and a tf.train.Feature, which holds a
list. Our own `Feature` describes a column, and a `Field` is one entry of the map, not a protobuf field.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from .._format.schema import Feature
from .._integers import ceil_div
from .._native import BYTES_LIST, FLOAT_LIST, INT64_LIST
from .framing import FRAME_BYTES

#: Ragged lengths, and the length of the Example's map, are varints padded to this many bytes.
LENGTH_WIDTH = 5
# The map is preceded by its tag and its length.
_EXAMPLE_HEADER_BYTES = 1 + LENGTH_WIDTH
_KINDS_BY_ENCODING = {"bytes": BYTES_LIST, "raw": BYTES_LIST, "float": FLOAT_LIST, "int64": INT64_LIST}
# Integers are padded to the width that holds every value of their dtype. A negative number takes all ten bytes.
_NARROW_INTEGER_WIDTHS = {"bool": 1, "uint8": 2, "uint16": 3, "uint32": 5}
_FULL_INTEGER_WIDTH = 10

# These are protobuf's field numbers. Within a tf.train.Feature, a list's number is its kind, such as BYTES_LIST.
_MAP_ENTRY = 1
_ENTRY_KEY = 1
_ENTRY_FEATURE = 2
_LIST_VALUE = 1
_DELIMITED_WIRE_TYPE = 2


def varint_width(value: int) -> int:
    """Return how many bytes a number takes as a varint without padding."""
    return max(1, ceil_div(value.bit_length(), 7))


def varint(value: int) -> bytes:
    """Encode a number that is not negative, seven bits to a byte. The top bit of a byte says that more follow."""
    encoded = bytearray()
    while value > 0x7F:
        encoded.append((value & 0x7F) | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def delimited_tag(number: int) -> int:
    """Return the tag of the length-delimited protobuf field that has this number."""
    return (number << 3) | _DELIMITED_WIRE_TYPE


def delimited(number: int, size_bytes: int) -> bytes:
    """Return the tag and the length that go before the content of a length-delimited protobuf field."""
    return bytes([delimited_tag(number)]) + varint(size_bytes)


@dataclass(frozen=True)
class Field:
    """One key of the Example, which holds either a feature's values or the lengths on one of its ragged axes."""

    feature: Feature
    #: The ragged axis whose lengths the key holds, or None if it holds the values.
    level: int | None = None

    @property
    def name(self) -> str:
        if self.level is None:
            return self.feature.name
        return self.feature.length_keys[self.level]

    @property
    def kind(self) -> int:
        """The kind of list that the key holds."""
        if self.level is None:
            return _KINDS_BY_ENCODING[self.feature.encoding]
        return INT64_LIST

    @cached_property
    def value_bytes(self) -> int | None:
        """The size of the encoded value, or None if it differs between records."""
        if self.level is not None:
            return None
        if self.kind == INT64_LIST:
            return _NARROW_INTEGER_WIDTHS.get(self.feature.dtype, _FULL_INTEGER_WIDTH)
        return self.feature.row_bytes

    @cached_property
    def prefix(self) -> bytes:
        """The bytes of the entry that are the same in every record.

        For a value of fixed size, that is all of the entry before it. For any other, it is the key with its tag and
        length.
        """
        name = self.name.encode()
        key = delimited(_ENTRY_KEY, len(name)) + name
        value_bytes = self.value_bytes
        if value_bytes is None:
            return key
        # Each message states the size of all that it holds, so they are built from the inside out.
        list_start = delimited(_LIST_VALUE, value_bytes)
        feature_start = delimited(self.kind, len(list_start) + value_bytes) + list_start
        entry_start = key + delimited(_ENTRY_FEATURE, len(feature_start) + value_bytes) + feature_start
        return delimited(_MAP_ENTRY, len(entry_start) + value_bytes) + entry_start

    @property
    def entry_bytes(self) -> int:
        """The size of the whole entry, if its value has a fixed size."""
        return len(self.prefix) + (self.value_bytes or 0)


def fields_of(features: Iterable[Feature]) -> list[Field]:
    """Return the keys that hold the features, in the order of writing. Those of fixed size come first."""
    fields = []
    for feature in features:
        for level in range(feature.ragged_rank):
            fields.append(Field(feature, level))
        fields.append(Field(feature))
    return sorted(fields, key=lambda field: field.value_bytes is None)


def record_bytes_of(features: Sequence[Feature]) -> int | None:
    """Return the size of every framed record of these features, or None if it varies."""
    if any(feature.row_bytes is None or feature.is_optional or feature.stored_as for feature in features):
        return None
    return FRAME_BYTES + _EXAMPLE_HEADER_BYTES + sum(field.entry_bytes for field in fields_of(features))
