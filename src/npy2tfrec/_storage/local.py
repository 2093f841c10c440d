"""Files on a local or mounted disk."""

import math
import os
import shutil
import stat
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from fnmatch import fnmatch
from typing import TYPE_CHECKING, Any

from . import system
from .location import Entry, FileWriter, Location, Reader

if TYPE_CHECKING:
    import numpy as np

# Some systems refuse a single read of 2 GiB or more.
_LARGEST_READ_BYTES = 1 << 30
# A file of at least this size is dropped from the page cache once it is written, so that the next files reuse its pages
# instead of evicting the source.
_UNCACHED_FROM_BYTES = 64 << 20
# Writeback is started each time a file has grown by this much, so that little is left for the fsync at its end.
_WRITEBACK_STEP_BYTES = 16 << 20
_COPY_STEP_BYTES = 16 << 20
_CLOSED = -1


def _sync(descriptor: int) -> None:
    """Wait until a file or a folder has reached the disk, if its mount can do that."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not system.is_unsupported(error):
            raise
    system.flush_drive(descriptor)


def _move(source: str, target: str) -> None:
    """Rename a file, replacing any at the target."""
    try:
        system.retry_while_in_use(os.replace, source, target)
    except OSError as error:
        if not system.is_unsupported(error):
            raise
        _copy_into_place(source, target)


def _copy_into_place(source: str, target: str) -> None:
    """Move a file on a mount that cannot rename.

    A mounted bucket shows a file only once it is closed, so the file still appears whole.
    """
    with open(source, "rb") as source_file, open(target, "wb") as target_file:
        shutil.copyfileobj(source_file, target_file, _COPY_STEP_BYTES)
        target_file.flush()
        _sync(target_file.fileno())
    os.unlink(source)


class LocalPath(Location):
    """A file or a folder in the file system. Its path has forward slashes, on Windows too."""

    parallel_reads = 1
    is_local = True

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def parent(self) -> Location:
        return LocalPath(os.path.dirname(self.path) or ".")

    def matches(self, pattern: str) -> bool:
        return fnmatch(self.name, pattern)  # This ignores case on Windows.

    def absolute(self) -> Location:
        return LocalPath(system.tidy_path(os.path.abspath(self.path)))

    def entry(self) -> Entry | None:
        with self.reporting("read"):
            try:
                status = os.stat(self.path)
            except OSError as error:
                if system.names_nothing(error):
                    return None
                raise
        return Entry(self, status.st_size, status.st_mtime_ns, is_folder=stat.S_ISDIR(status.st_mode))

    def names(self) -> list[str]:
        with self.reporting("list"):
            try:
                return os.listdir(self.path)
            except OSError as error:
                if system.names_nothing(error):
                    return []
                raise

    def sizes(self) -> dict[str, int]:
        sizes = dict.fromkeys(self.names(), 0)
        folder = os.path.join(self.path, "")
        with self.reporting("list"):
            for name in sizes:
                try:
                    sizes[name] = os.stat(folder + name).st_size
                except OSError as error:
                    if not system.names_nothing(error):
                        raise
        return sizes

    def entries(self, recursive: bool = False) -> list[Entry]:
        entries = []
        for name in self.names():
            child = self / name
            # A broken link is listed, so that reading it fails instead of its rows going missing.
            entry = child.entry() or Entry(child, size_bytes=0, modified_ns=0)
            if recursive and entry.is_folder:
                entries.extend(child.entries(recursive=True))
            else:
                entries.append(entry)
        return entries

    def reader(self) -> Reader:
        return _LocalReader(self)

    def read_bytes(self) -> bytes:
        with self.reporting("read"), open(self.path, "rb") as file:
            return file.read()

    def writer(self, scratch: Location | None = None, durable: bool = True) -> FileWriter:
        return _LocalWriter(self, scratch or self.parent, durable=durable)

    def move_to(self, target: Location) -> None:
        with target.reporting("write"):
            _move(self.path, target.path)

    def make_folder(self) -> None:
        with self.reporting("create"):
            os.makedirs(self.path, exist_ok=True)

    def sync_folder(self) -> None:
        if system.CANNOT_OPEN_FOLDERS:
            return
        with self.reporting("sync"):
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                _sync(descriptor)
            finally:
                os.close(descriptor)

    def remove(self) -> None:
        with self.reporting("remove"), suppress(FileNotFoundError):
            system.retry_while_in_use(os.unlink, self.path)

    def remove_folder(self) -> None:
        with suppress(OSError):
            os.rmdir(self.path)

    def free_bytes(self) -> float:
        with self.reporting("measure"):
            usage = shutil.disk_usage(self.path)
        return usage.free if usage.total else math.inf  # Some mounts report a size of 0.

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        from .lock import folder_lock

        return folder_lock(self)


class _LocalReader(Reader):
    """A reader that holds one unbuffered file open."""

    def __init__(self, location: LocalPath) -> None:
        self._location = location
        self._seek_lock = threading.Lock()
        with location.reporting("read"):
            self._file = open(location.path, "rb", buffering=0)  # noqa: SIM115
            self.size_bytes = os.fstat(self._file.fileno()).st_size

    def read_into(self, offset: int, out: "np.ndarray") -> int:
        memory = out.data
        done_bytes = 0
        with self._location.reporting("read"):
            while done_bytes < len(memory):
                target = memory[done_bytes : done_bytes + _LARGEST_READ_BYTES]
                read_bytes = system.read_at(self._file, self._seek_lock, offset + done_bytes, target)
                if not read_bytes:
                    break
                done_bytes += read_bytes
        return done_bytes

    def view(self, offset: int, size_bytes: int) -> "np.ndarray":
        """Return a copy, since a process that touches a memory map after its file has shrunk is killed."""
        import numpy as np
        import pyarrow as pa

        size_bytes = max(0, min(size_bytes, self.size_bytes - offset))
        out = np.frombuffer(pa.allocate_buffer(size_bytes), np.uint8)  # Arrow's pool reuses its pages.
        return out[: self.read_into(offset, out)]

    def close(self) -> None:
        self._file.close()


class _LocalWriter(FileWriter):
    """A writer that fills a file in a scratch folder, and renames it when it is finished."""

    def __init__(self, location: LocalPath, scratch: Location, *, durable: bool) -> None:
        self._location = location
        self._is_durable = durable
        self._size_bytes = 0
        #: How much of the file the system has been told to write to the disk.
        self._released_bytes = 0
        self._unfinished_path = scratch.unfinished_file().path
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | system.BINARY
        with location.reporting("write"):
            self._descriptor = os.open(self._unfinished_path, flags, 0o666)

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        self._size_bytes += len(rest)
        with self._location.reporting("write"):
            while len(rest):
                written_bytes = os.write(self._descriptor, rest)
                rest = rest[written_bytes:]
            if self._is_durable and self._size_bytes - self._released_bytes >= _WRITEBACK_STEP_BYTES:
                self._release_pages(start=self._released_bytes)

    def _release_pages(self, start: int) -> None:
        """From the offset `start` on, have Linux drop the clean pages from its cache, and start to write the dirty."""
        self._released_bytes = self._size_bytes
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._descriptor, start, 0, os.POSIX_FADV_DONTNEED)  # A length of 0 means to the end.

    def finish(self) -> None:
        with self._location.reporting("write"):
            if self._is_durable:
                _sync(self._descriptor)
                if self._size_bytes >= _UNCACHED_FROM_BYTES:
                    self._release_pages(start=0)
            self._close()
            _move(self._unfinished_path, self._location.path)

    def abandon(self) -> None:
        with suppress(OSError):
            self._close()
        with suppress(OSError):
            os.unlink(self._unfinished_path)

    def _close(self) -> None:
        # Even a close that fails frees the number for another file, so it must never be closed twice.
        descriptor = self._descriptor
        self._descriptor = _CLOSED
        if descriptor != _CLOSED:
            os.close(descriptor)
