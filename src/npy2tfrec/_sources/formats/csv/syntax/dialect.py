"""The ways in which a file can mark its fields and rows."""

from dataclasses import dataclass
from functools import cached_property

LF, CR, QUOTE, SPACE = b'\n\r" '
#: As a delimiter, it stands for any run of spaces and tabs.
WHITESPACE = " "

_DELIMITER_NAMES = {"\t": "tab", WHITESPACE: "whitespace"}
_NAMED_DELIMITERS = {name: delimiter for delimiter, name in _DELIMITER_NAMES.items()}


@dataclass(frozen=True)
class Dialect:
    """How a file marks its fields."""

    #: One character, which may be `WHITESPACE`.
    delimiter: str
    quoting: bool = True
    #: Whether spaces around a delimiter are padding, as in "a, b", and not part of the cells.
    padded: bool = False
    #: The byte by which lines are counted.
    newline: int = LF

    @cached_property
    def spaces(self) -> bytes:
        """The bytes that count as spaces."""
        return b" " if self.delimiter == "\t" else b" \t"

    @property
    def is_spaced(self) -> bool:
        """Whether there are spaces between the fields that belong to no cell."""
        return self.padded or self.delimiter == WHITESPACE

    @cached_property
    def separators(self) -> bytes:
        """The bytes that may come before an opening quote."""
        separators = self.delimiter.encode() + b"\r\n"
        if self.is_spaced:
            separators += self.spaces
        return separators


def name_of_delimiter(delimiter: str) -> str:
    """Return a delimiter as the user would type it, such as "tab" or ";"."""
    return _DELIMITER_NAMES.get(delimiter, delimiter)


def delimiter_from_name(name: str) -> str:
    """Return the delimiter that `name_of_delimiter` calls `name`."""
    return _NAMED_DELIMITERS.get(name, name)
