"""What differs between Linux, macOS and Windows."""

import ctypes
import errno
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

BINARY = getattr(os, "O_BINARY", 0)
#: Besides Ctrl-C: `kill`, and Ctrl-Break on Windows.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGBREAK") if hasattr(signal, name)]
CANNOT_OPEN_FOLDERS = sys.platform == "win32"

_IN_USE_PAUSES_S = (0.01, 0.05, 0.2, 0.5, 1, 1, 2)
_INVALID_NAME, _ACCESS_DENIED, _STILL_ACTIVE, _QUERY_PROCESS = 123, 5, 259, 0x1000


def forward_slashes(path: str) -> str:
    """Windows takes either kind. Elsewhere a backslash is part of a name."""
    return path.replace(os.sep, "/")


def tidy_path(path: str) -> str:
    """With forward slashes, and none at the end unless it is a root."""
    drive, rest = os.path.splitdrive(forward_slashes(os.path.expanduser(path)))
    if drive and not rest.startswith("/"):  # As in D:x.npy, which starts from that drive's working folder.
        drive, rest = os.path.splitdrive(forward_slashes(os.path.abspath(drive + rest)))
    return drive + (rest.rstrip("/") or rest[:1]) or "."


def names_nothing(error: OSError) -> bool:
    """To Windows a path with a wildcard is invalid, and not merely absent."""
    return isinstance(error, FileNotFoundError | NotADirectoryError) or getattr(error, "winerror", 0) == _INVALID_NAME


def once_closed(change: Callable[..., None], *paths: str) -> None:
    """Replace or remove a file. Windows refuses while it is open, as in a reader or a virus scanner."""
    for pause_s in _IN_USE_PAUSES_S if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return change(*paths)
        time.sleep(pause_s)
    change(*paths)


def read_at(file: Any, seeking: threading.Lock, offset: int, out: memoryview) -> int:
    """One read of an unbuffered file, from any thread."""
    if hasattr(os, "preadv"):
        return os.preadv(file.fileno(), [out], offset)
    with seeking:
        file.seek(offset)
        return file.readinto(out)


def map_file(descriptor: int, offset: int, size_bytes: int) -> memoryview | None:
    """None on Windows, or if the file's mount has no memory maps."""
    # Windows cannot replace or remove a file that is mapped, and a mapping lives as long as any array that views it.
    if sys.platform == "win32":
        return None
    lead = offset % mmap.ALLOCATIONGRANULARITY
    try:
        mapped = mmap.mmap(descriptor, lead + size_bytes, offset=offset - lead, access=mmap.ACCESS_READ)
        return memoryview(mapped)[lead:]
    except OSError:
        return None


def release_pages(mapping: Any, start: int, stop: int) -> None:
    """They stop counting as our memory, and come back if touched. macOS and Windows drop them when they see fit."""
    if hasattr(mapping, "madvise"):
        start -= start % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, start, stop - start)


def is_unsupported(error: OSError) -> bool:
    """Whether a mount says that it lacks an operation, in any of the ways that they do."""
    return error.errno in (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.EPERM, errno.EXDEV)


def check_has_locks(path: str) -> None:
    """Raise OSError if a lock file's mount has no `flock`. There, filelock would take any such file for a held lock."""
    if sys.platform != "win32":
        import fcntl

        with open(path, "ab") as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if another thread has just forked.


def flush_drive(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's own cache."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Network mounts lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def is_running(process: int) -> bool:
    if sys.platform == "win32":  # There, signal 0 is Ctrl-C.
        kernel, status = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.c_ulong()
        if not (handle := kernel.OpenProcess(_QUERY_PROCESS, False, process)):
            return ctypes.get_last_error() == _ACCESS_DENIED
        kernel.GetExitCodeProcess(handle, ctypes.byref(status))
        kernel.CloseHandle(handle)
        return status.value == _STILL_ACTIVE
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def posix_reading() -> list[int] | None:
    """The C library's functions and constants, as spans.c takes them."""
    if sys.platform == "win32":
        return None
    functions = (getattr(ctypes.CDLL(None), name) for name in ("open", "lseek", "pread", "close"))
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
    return [*addresses, os.O_RDONLY | os.O_CLOEXEC, os.SEEK_END]
