"""The keys of the Examples that we write, in their order, and the bytes that go before each value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from .._format.schema import Feature
from .._native import BYTES_LIST, FLOAT_LIST, INT64_LIST
from .framing import FRAME_BYTES

#: Ragged lengths, and the Example's own, are varints padded to this width.
LENGTH_WIDTH = 5
_KINDS = {"bytes": BYTES_LIST, "raw": BYTES_LIST, "float": FLOAT_LIST, "int64": INT64_LIST}
# Integers are padded to the width that holds every value of their dtype. A negative number takes all ten bytes.
_INTEGER_WIDTHS = {"bool": 1, "uint8": 2, "uint16": 3, "uint32": 5}


def varint_width(value: int) -> int:
    return max(1, (value.bit_length() + 6) // 7)


def varint(value: int) -> bytes:
    last = varint_width(value) - 1
    return bytes((value >> 7 * i) & 0x7F | (i < last) << 7 for i in range(last + 1))


def delimited(number: int, size_bytes: int) -> bytes:
    """A protobuf field's tag and length."""
    return bytes([number << 3 | 2]) + varint(size_bytes)


@dataclass(frozen=True)
class Field:
    """One key of the Example: a feature's values, or the lengths on one of its ragged axes."""

    feature: Feature
    level: int | None = None

    @property
    def name(self) -> str:
        return self.feature.name if self.level is None else self.feature.length_keys[self.level]

    @property
    def kind(self) -> int:
        return _KINDS[self.feature.encoding] if self.level is None else INT64_LIST

    @cached_property
    def value_bytes(self) -> int | None:
        """The size of the value, if it is the same in every record."""
        if self.level is not None:
            return None
        return _INTEGER_WIDTHS.get(self.feature.dtype, 10) if self.kind == INT64_LIST else self.feature.row_bytes

    @cached_property
    def prefix(self) -> bytes:
        """For a value of fixed size, all of its entry before it. For any other, the key with its tag and length."""
        name = self.name.encode()
        key, prefix = delimited(1, len(name)) + name, b""
        if self.value_bytes is None:
            return key
        for before, number in ((b"", 1), (b"", self.kind), (key, 2), (b"", 1)):
            prefix = before + delimited(number, self.value_bytes + len(prefix)) + prefix
        return prefix

    @property
    def entry_bytes(self) -> int:
        """The size of a whole entry of fixed size."""
        return len(self.prefix) + (self.value_bytes or 0)


def fields_of(features: Iterable[Feature]) -> list[Field]:
    """Entries of fixed size come first."""
    fields = [Field(f, level) for f in features for level in (*range(f.ragged_rank), None)]
    return sorted(fields, key=lambda field: field.value_bytes is None)


def record_bytes_of(features: Sequence[Feature]) -> int | None:
    """The size of every record, if it is fixed."""
    if any(feature.row_bytes is None or feature.is_optional or feature.stored_as for feature in features):
        return None
    return FRAME_BYTES + 1 + LENGTH_WIDTH + sum(field.entry_bytes for field in fields_of(features))
