"""Files on a local or mounted disk."""

import errno
import fcntl
import mmap
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from .location import Entry, Location, Reader, Writer

if TYPE_CHECKING:
    import numpy as np

# Below this a copy is cheaper than a mapping, which also holds a file descriptor while it lives.
_MAP_FROM_BYTES = 1 << 20
_LARGEST_READ_BYTES = 1 << 30
_UNCACHED_FROM_BYTES = 64 << 20
# The disk starts on a file in steps of this size, so that little is left for the sync at its end.
_SEND_BYTES = 16 << 20


class LocalPath(Location):
    parallel_reads = 1
    is_local = True

    def absolute(self) -> Self:
        return type(self)(os.path.abspath(self.path))

    def entry(self) -> Entry | None:
        with self.reporting("read"):
            try:
                found = os.stat(self.path)
            except (FileNotFoundError, NotADirectoryError):
                return None
        return Entry(self, found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))

    def entries(self, recursive: bool = False) -> list[Entry]:
        with self.reporting("list"):
            try:
                names = os.listdir(self.path)
            except (FileNotFoundError, NotADirectoryError):
                return []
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

    def writer(self, scratch: Self | None = None, durable: bool = True) -> Writer:
        return _LocalWriter(self, scratch or self.parent, durable)

    def make_folder(self) -> None:
        with self.reporting("create"):
            os.makedirs(self.path, exist_ok=True)

    def sync_folder(self) -> None:
        with self.reporting("sync"):
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot sync a folder.
                    raise
            finally:
                os.close(descriptor)

    def remove(self) -> None:
        with self.reporting("remove"), suppress(FileNotFoundError):
            os.unlink(self.path)

    def remove_folder(self) -> None:
        with suppress(OSError):
            os.rmdir(self.path)

    def free_bytes(self) -> float:
        with self.reporting("measure"):
            usage = shutil.disk_usage(self.path)
        return usage.free if usage.total else float("inf")

    @contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        # The kernel drops a dead process's lock, and a lock on the folder leaves no file behind.
        with self.reporting("lock"):
            descriptor, process = os.open(self.path, os.O_RDONLY), os.getpid()
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise self.busy() from None
            except OSError:
                pass  # This mount has no locks. The commit still checks that the manifest is unchanged.
            yield lambda: None
        finally:
            with suppress(
                OSError
            ):  # Closing alone would leave it held by any process forked since, as by a DataLoader.
                if os.getpid() == process:
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


class _LocalReader(Reader):
    def __init__(self, location: LocalPath) -> None:
        self._location = location
        with location.reporting("read"):
            self._descriptor = os.open(location.path, os.O_RDONLY)
            self.size_bytes = os.fstat(self._descriptor).st_size

    def read_into(self, offset: int, out: "np.ndarray") -> int:
        memory, done = out.data, 0
        with self._location.reporting("read"):
            while done < len(memory):
                got = os.preadv(self._descriptor, [memory[done : done + _LARGEST_READ_BYTES]], offset + done)
                if not got:
                    break
                done += got
        return done

    def view(self, offset: int, size_bytes: int) -> "np.ndarray":
        import numpy as np

        size_bytes = max(0, min(size_bytes, self.size_bytes - offset))
        if size_bytes < _MAP_FROM_BYTES:
            out = np.empty(size_bytes, np.uint8)
            return out[: self.read_into(offset, out)]
        lead = offset % mmap.ALLOCATIONGRANULARITY
        with self._location.reporting("read"):
            flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
            mapped = mmap.mmap(self._descriptor, lead + size_bytes, flags, mmap.PROT_READ, offset=offset - lead)
        return np.frombuffer(mapped, np.uint8, size_bytes, lead)

    def close(self) -> None:
        os.close(self._descriptor)


class _LocalWriter(Writer):
    def __init__(self, location: LocalPath, scratch: Location, durable: bool) -> None:
        self._location, self._durable = location, durable
        self._size_bytes = self._sent_bytes = 0
        self._unfinished = (scratch / f".{os.urandom(8).hex()}.part").path
        with location.reporting("write"):
            self._descriptor = os.open(self._unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)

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
                os.fsync(self._descriptor)
                # Large files are let go of, so that the next ones reuse their pages instead of evicting the source.
                if self._size_bytes >= _UNCACHED_FROM_BYTES:
                    self._let_go(0)
            self._close()
            os.replace(self._unfinished, self._location.path)

    def abandon(self) -> None:
        with suppress(OSError):
            self._close()
        with suppress(OSError):
            os.unlink(self._unfinished)

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)
