"""Files on a local or mounted disk."""

import os
import shutil
import stat
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from fnmatch import fnmatch
from typing import TYPE_CHECKING, Any

from . import system
from .location import Entry, Location, Reader, Writer

if TYPE_CHECKING:
    import numpy as np

_LARGEST_READ_BYTES = 1 << 30
_UNCACHED_FROM_BYTES = 64 << 20
# The disk starts on a file in steps of this size, so that little is left for the sync at its end.
_SEND_BYTES = 16 << 20


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not system.is_unsupported(error):
            raise
    system.flush_drive(descriptor)


def _move(source: str, target: str) -> None:
    try:
        system.once_closed(os.replace, source, target)
    except OSError as error:
        if not system.is_unsupported(error):
            raise
        _copy_into_place(source, target)


def _copy_into_place(source: str, target: str) -> None:
    """For a mount without rename. Those of buckets show a file only once it is closed, so it still comes whole."""
    with open(source, "rb") as source_file, open(target, "wb") as target_file:
        shutil.copyfileobj(source_file, target_file, _SEND_BYTES)
        target_file.flush()
        _sync(target_file.fileno())
    os.unlink(source)


class LocalPath(Location):
    parallel_reads = 1
    is_local = True

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def parent(self) -> Location:
        return LocalPath(os.path.dirname(self.path) or ".")

    def matches(self, pattern: str) -> bool:
        return fnmatch(self.name, pattern)

    def absolute(self) -> Location:
        return LocalPath(system.tidy_path(os.path.abspath(self.path)))

    def entry(self) -> Entry | None:
        with self.reporting("read"):
            try:
                found = os.stat(self.path)
            except OSError as error:
                if system.names_nothing(error):
                    return None
                raise
        return Entry(self, found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))

    def entries(self, recursive: bool = False) -> list[Entry]:
        with self.reporting("list"):
            try:
                names = os.listdir(self.path)
            except OSError as error:
                if system.names_nothing(error):
                    return []
                raise
        found = []
        for name in names:
            # A broken link is listed, so that reading it fails instead of its rows going missing.
            entry = (self / name).entry() or Entry(self / name, 0, 0)
            found += entry.location.entries(True) if entry.is_folder and recursive else [entry]
        return found

    def reader(self) -> Reader:
        return _LocalReader(self)

    def read_bytes(self) -> bytes:
        with self.reporting("read"), open(self.path, "rb") as file:
            return file.read()

    def writer(self, scratch: Location | None = None, durable: bool = True) -> Writer:
        return _LocalWriter(self, scratch or self.parent, durable)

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
            system.once_closed(os.unlink, self.path)

    def remove_folder(self) -> None:
        with suppress(OSError):
            os.rmdir(self.path)

    def free_bytes(self) -> float:
        with self.reporting("measure"):
            usage = shutil.disk_usage(self.path)
        return usage.free if usage.total else float("inf")

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        from .lock import folder_lock

        return folder_lock(self)


class _LocalReader(Reader):
    def __init__(self, location: LocalPath) -> None:
        self._location, self._seeking = location, threading.Lock()
        with location.reporting("read"):
            self._file = open(location.path, "rb", buffering=0)  # noqa: SIM115
            self.size_bytes = os.fstat(self._file.fileno()).st_size

    def read_into(self, offset: int, out: "np.ndarray") -> int:
        memory, done = out.data, 0
        with self._location.reporting("read"):
            while done < len(memory):
                got = system.read_at(
                    self._file, self._seeking, offset + done, memory[done : done + _LARGEST_READ_BYTES]
                )
                if not got:
                    break
                done += got
        return done

    def view(self, offset: int, size_bytes: int) -> "np.ndarray":
        """A copy, since a process that touches a memory map after its file has shrunk is killed."""
        import numpy as np
        import pyarrow as pa

        size_bytes = max(0, min(size_bytes, self.size_bytes - offset))
        out = np.frombuffer(pa.allocate_buffer(size_bytes), np.uint8)  # Arrow's pool reuses its pages.
        return out[: self.read_into(offset, out)]

    def close(self) -> None:
        self._file.close()


class _LocalWriter(Writer):
    def __init__(self, location: LocalPath, scratch: Location, durable: bool) -> None:
        self._location, self._durable = location, durable
        self._size_bytes = self._sent_bytes = 0
        self._unfinished = scratch.unfinished_file().path
        with location.reporting("write"):
            self._descriptor = os.open(self._unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL | system.BINARY, 0o666)

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        self._size_bytes += len(rest)
        with self._location.reporting("write"):
            while len(rest):
                rest = rest[os.write(self._descriptor, rest) :]
            if self._durable and self._size_bytes - self._sent_bytes >= _SEND_BYTES:
                self._let_go(self._sent_bytes)

    def _let_go(self, start: int) -> None:
        """Linux starts writing out the pages that are still dirty, without waiting, and drops the others."""
        self._sent_bytes = self._size_bytes
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._descriptor, start, 0, os.POSIX_FADV_DONTNEED)

    def finish(self) -> None:
        with self._location.reporting("write"):
            if self._durable:
                _sync(self._descriptor)
                # Large files are let go of, so that the next ones reuse their pages instead of evicting the source.
                if self._size_bytes >= _UNCACHED_FROM_BYTES:
                    self._let_go(0)
            self._close()
            _move(self._unfinished, self._location.path)

    def abandon(self) -> None:
        with suppress(OSError):
            self._close()
        with suppress(OSError):
            os.unlink(self._unfinished)

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)
