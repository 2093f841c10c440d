"""Local files that are read through memory maps, without their pages staying resident."""

import os
import tempfile
import threading
from concurrent.futures import Future
from typing import Any

from .._threads import Pool
from .location import Location
from .system import map_file


def map_whole(location: Location) -> memoryview | None:
    """For a library that seeks in a file as it likes. None if it is in a bucket, or on a mount without memory maps."""
    if not location.is_local:
        return None
    with location.reporting("read"), open(location.path, "rb") as file:
        return map_file(file.fileno(), 0, 0)


class ScratchFile:
    """A temporary file that is appended to and then read. The system removes it, even after a kill."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._thread = folder, Pool(1)
        self._writing: Future[None] | None = None
        self._seeking = threading.Lock()
        with folder.reporting("write a temporary file in"):
            self._file = tempfile.TemporaryFile(prefix=".npy2tfrec-", dir=folder.path)  # noqa: SIM115

    def append(self, data: Any) -> None:
        """It is written while the caller makes the next, so it must not change. A failure is raised by a later call."""
        self._wait()
        self._writing = self._thread.submit(self._write, data)

    def _write(self, data: Any) -> None:
        with self._folder.reporting("write a temporary file in"), self._seeking:
            self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def view(self, offset: int, size_bytes: int) -> memoryview:
        """Bytes that count as memory only while the view lives."""
        self._wait()
        if mapped := map_file(self._file.fileno(), offset, size_bytes):
            return mapped
        with self._folder.reporting("read a temporary file in"), self._seeking:
            self._file.seek(offset)
            return memoryview(self._file.read(size_bytes))

    def close(self) -> None:
        self._thread.shutdown()
        self._file.raw.close()  # Without the flush that `close` would try again on a full disk.
