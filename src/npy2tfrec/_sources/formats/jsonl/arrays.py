"""A file that is one JSON array of objects. It is cut between its items, which are then parsed as JSON Lines are.

Each block starts with the array's opening bracket or with a comma between two items, so it can be read alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._errors import SourceError
from ...._storage import Location
from ...text import LineBlock, line_blocks


class _Outline(NamedTuple):
    """Where the items of a block lie."""

    #: The positions of the bracket or comma before each item.
    starts: np.ndarray
    #: The position of the array's closing bracket, if the block ends with that.
    end: int | None
    #: A mask of the bytes that are in strings.
    is_quoted: np.ndarray


def array_blocks(location: Location, encoding: str) -> Iterator[LineBlock]:
    """Yield a file in blocks of whole items."""
    last_data = b""
    for block in line_blocks(location, encoding, _size_of_whole_items):
        last_data = block.data
        yield block
    if _outline(last_data).end is None:
        raise SourceError(f"{location} does not end where its JSON array does.", "Get a whole copy of the file.")


def items_as_lines(data: bytes) -> bytes:
    """Return a block with each item on a line of its own. Only separators change, so every byte keeps its position."""
    outline = _outline(data)
    text = np.frombuffer(data, np.uint8).copy()
    is_line_break = (text == ord("\n")) | (text == ord("\r"))
    text[is_line_break & ~outline.is_quoted] = ord(" ")
    text[outline.starts] = ord("\n")
    if outline.end is not None:
        text[outline.end] = ord("\n")
    return text.tobytes()


def _size_of_whole_items(data: bytes) -> int:
    if data.isspace():
        return 0
    outline = _outline(data)
    if outline.end is not None:
        return len(data)
    return int(outline.starts[-1]) if len(outline.starts) > 1 else 0


def _outline(data: bytes) -> _Outline:
    # With its escapes blotted out, each quote opens or closes a string.
    text = np.frombuffer(data.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    is_quoted = np.logical_xor.accumulate(text == ord('"'))
    steps = (text == ord("[")).view(np.int8) + (text == ord("{")) - (text == ord("]")) - (text == ord("}"))
    is_mark = ((steps != 0) | (text == ord(","))) & ~is_quoted

    first = len(data) - len(data.lstrip())
    is_mark[first] = False
    marks = np.flatnonzero(is_mark)
    depths = np.cumsum(steps[marks])
    commas = marks[(depths == 0) & (steps[marks] == 0)]
    starts = np.append(first, commas) if data[first] in b"[," else commas

    last = len(data.rstrip()) - 1
    is_closed = len(marks) and marks[-1] == last and depths[-1] == -1 and data[last] == ord("]")
    return _Outline(starts, last if is_closed else None, is_quoted)
