"""A location as a Python file, for libraries that want one."""

import io
from typing import Any

import numpy as np

from .location import Location

#: No file is this large, so only damage can point beyond it.
_MAX_OFFSET = 1 << 62


class SeekableFile(io.RawIOBase):
    """A file in any store, open for reading."""

    def __init__(self, location: Location) -> None:
        self._position = 0
        self._reader = None  # Python calls `close` even if the next line fails.
        self._reader = location.reader()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        assert self._reader
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._reader.size_bytes}
        position = origins[whence] + offset
        if not 0 <= position < _MAX_OFFSET:
            raise OSError("an offset lies outside the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        assert self._reader
        received_bytes = self._reader.read_into(self._position, np.frombuffer(buffer, np.uint8))
        self._position += received_bytes
        return received_bytes

    def close(self) -> None:
        if self._reader and not self.closed:
            self._reader.close()
        super().close()
