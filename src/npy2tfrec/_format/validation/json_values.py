"""Taking values of known types from JSON that nothing vouches for.

Types are compared exactly, because `isinstance` takes a bool for an int. Each `where` is the name that an error gives
to the object being read, such as 'split "train"'.
"""

from collections.abc import Iterable
from typing import Any

#: No count of rows or bytes is larger, which leaves room to add them up in int64.
MAX_COUNT = 1 << 56


class InvalidManifest(Exception):
    """A fault in a manifest. Its text is a clause, which `parse_manifest` puts into a whole message."""


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidManifest(problem)


def required(document: Any, key: str, kind: type, where: str) -> Any:
    """Return the value of a key, which must be of this type. An int must be a count."""
    if type(document) is not dict:
        raise InvalidManifest(f"{where} is not an object")
    value = document.get(key)
    if type(value) is not kind:
        raise InvalidManifest(f'"{key}" of {where} is missing or has the wrong type')
    if kind is int and not is_count(value):
        raise InvalidManifest(f'"{key}" of {where} is out of range')
    return value


def optional(document: Any, key: str, kind: type, where: str) -> Any:
    """Return the value of a key as `required` does, or None if the key is absent."""
    if type(document) is dict and key not in document:
        return None
    return required(document, key, kind, where)


def expect_utf8(text: str) -> None:
    """Raise a ValueError if a string has half of a surrogate pair, which JSON allows and UTF-8 does not."""
    text.encode()


def have_types(values: Iterable[Any], *kinds: type) -> bool:
    """Whether every value has one of these types."""
    return set(map(type, values)) <= set(kinds)


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= MAX_COUNT


def is_list_of_counts(value: Any) -> bool:
    return type(value) is list and all(map(is_count, value))


def is_list_of_length(value: Any, length: int) -> bool:
    return type(value) is list and len(value) == length
