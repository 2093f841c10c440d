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
    """Map a whole file, for a library that seeks in it as it likes.

    Return None if the file is in a bucket, or on a mount without memory maps.
    """
    if not location.is_local:
        return None
    with location.reporting("read"), open(location.path, "rb") as file:
        return map_file(file.fileno(), offset=0, size_bytes=0)


class ScratchFile:
    """A temporary file that is appended to and then read. The system removes it, even after a kill."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._writer_thread = Pool(1)
        self._pending_write: Future[None] | None = None
        self._seek_lock = threading.Lock()
        with folder.reporting("write a temporary file in"):
            self._file = tempfile.TemporaryFile(prefix=".npy2tfrec-", dir=folder.path)  # noqa: SIM115

    def append(self, data: Any) -> None:
        """Append a buffer in the background, while the caller makes the next.

        The buffer must not change until the next call has returned.
        If the write fails, the next `append` or `view` raises the error.
        """
        self._wait_for_write()
        self._pending_write = self._writer_thread.submit(self._write, data)

    def _write(self, data: Any) -> None:
        with self._folder.reporting("write a temporary file in"), self._seek_lock:
            self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()

    def _wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def view(self, offset: int, size_bytes: int) -> memoryview:
        """Return a range of the file, which counts as memory only while the view lives."""
        self._wait_for_write()
        mapped = map_file(self._file.fileno(), offset, size_bytes)
        if mapped:
            return mapped
        with self._folder.reporting("read a temporary file in"), self._seek_lock:
            self._file.seek(offset)
            return memoryview(self._file.read(size_bytes))

    def close(self) -> None:
        self._writer_thread.shutdown()
        self._file.raw.close()  # This skips the flush, which would only fail again on a full disk.
