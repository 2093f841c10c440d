"""Local files that are read through memory maps, without their pages staying resident."""

import mmap
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .location import Location


class MappedFile:
    """A whole file as one buffer, for a library that seeks in it as it likes."""

    def __init__(self, location: Location) -> None:
        with location.reporting("read"), open(location.path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def release_pages(self) -> None:
        """They stop counting as our memory, and come back from the page cache if they are touched again."""
        if hasattr(self.data, "madvise"):
            self.data.madvise(mmap.MADV_DONTNEED)


class ScratchFile:
    """A temporary file that is appended to and then read. The system removes it, even after a kill."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._thread = folder, ThreadPoolExecutor(1, thread_name_prefix="npy2tfrec")
        self._writing: Future[None] | None = None
        with folder.reporting("write a temporary file in"):
            self._file = tempfile.TemporaryFile(prefix=".npy2tfrec-", dir=folder.path)  # noqa: SIM115

    def append(self, data: Any) -> None:
        """It is written while the caller makes the next, so it must not change. A failure is raised by a later call."""
        self._wait()
        self._writing = self._thread.submit(self._write, data)

    def _write(self, data: Any) -> None:
        with self._folder.reporting("write a temporary file in"):
            self._file.write(data)
            self._file.flush()

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def view(self, offset: int, size_bytes: int) -> memoryview:
        """Bytes that count as memory only while the view lives."""
        self._wait()
        lead = offset % mmap.ALLOCATIONGRANULARITY
        with self._folder.reporting("read a temporary file in"):
            mapped = mmap.mmap(self._file.fileno(), lead + size_bytes, access=mmap.ACCESS_READ, offset=offset - lead)
        return memoryview(mapped)[lead:]

    def close(self) -> None:
        self._thread.shutdown()
        self._file.raw.close()  # Without the flush that `close` would try again on a full disk.
