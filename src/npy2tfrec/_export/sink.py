"""A file object over a `write` function, for libraries that write only to files."""

import io
from collections.abc import Callable
from typing import Any


class Sink(io.RawIOBase):
    """A binary file that passes all that is written to a function. Closing it closes nothing else."""

    def __init__(self, write: Callable[[Any], None]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(data)
        return len(data)
