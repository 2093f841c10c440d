"""The entries of an Example, in the order in which we write them. Encoder and decoder both follow this."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from .._format.schema import Feature
from . import varints

#: Protobuf tags of length-delimited fields 1 to 3.
FIRST, SECOND, THIRD = b"\x0a", b"\x12", b"\x1a"
_LIST_TAGS = {"bytes": FIRST, "raw": FIRST, "float": SECOND, "int64": THIRD}
#: The Example's own tag and padded length.
EXAMPLE_HEADER_BYTES = 1 + varints.LENGTH_WIDTH


def delimited(tag: bytes, size_bytes: int) -> bytes:
    return tag + varints.shortest(size_bytes)


@dataclass(frozen=True)
class Field:
    """One key of the Example: a feature's values, or the lengths on one of its ragged axes."""

    feature: Feature
    level: int | None = None

    @cached_property
    def key(self) -> bytes:
        """The key, with its tag and length."""
        name = (self.feature.name if self.level is None else self.feature.length_keys[self.level]).encode()
        return delimited(FIRST, len(name)) + name

    @cached_property
    def encoding(self) -> str:
        return self.feature.encoding if self.level is None else "int64"

    @property
    def list_tag(self) -> bytes:
        return _LIST_TAGS[self.encoding]

    @property
    def is_string_list(self) -> bool:
        """Whether its list holds several values, each with its own tag, and not one."""
        return self.encoding == "bytes" and self.feature.shape != ()

    @cached_property
    def value_bytes(self) -> int | None:
        """The size of the value, if it is the same in every record."""
        if self.level is not None:
            return None
        return varints.width_of(self.feature.dtype) if self.encoding == "int64" else self.feature.row_bytes

    @cached_property
    def header(self) -> bytes:
        """All the bytes before a value of fixed size."""
        size_bytes, header = self.value_bytes or 0, b""
        for tag in (FIRST, self.list_tag, self.key + SECOND, FIRST):
            header = delimited(tag, size_bytes + len(header)) + header
        return header

    @cached_property
    def entry_bytes(self) -> int:
        """The size of a whole entry of fixed size."""
        return len(self.header) + (self.value_bytes or 0)


def fields_of(features: Iterable[Feature]) -> list[Field]:
    """Fixed-size entries come first, so that they can be written and read as one matrix."""
    fields = [Field(f, level) for f in features for level in (*range(f.ragged_rank), None)]
    return sorted(fields, key=lambda field: field.value_bytes is None)
