"""The operations that differ between Linux, macOS and Windows."""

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

#: Without this flag for `os.open`, Windows would change the line endings.
BINARY = getattr(os, "O_BINARY", 0)
#: Besides Ctrl-C, these signals ask a process to stop: that of `kill`, and Ctrl-Break on Windows.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGBREAK") if hasattr(signal, name)]
CANNOT_OPEN_FOLDERS = sys.platform == "win32"

_IN_USE_PAUSES_S = (0.01, 0.05, 0.2, 0.5, 1, 1, 2)
_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.EPERM, errno.EXDEV)

# These constants are from the Windows API.
_ERROR_ACCESS_DENIED = 5
_ERROR_INVALID_NAME = 123
_STILL_ACTIVE = 259
_PROCESS_QUERY_LIMITED_INFORMATION = 0x1000


def forward_slashes(path: str) -> str:
    """Return a path with forward slashes, which Windows takes too. Elsewhere a backslash is part of a name."""
    return path.replace(os.sep, "/")


def tidy_path(path: str) -> str:
    """Return a path with `~` expanded and with forward slashes, of which none is at the end unless it is a root."""
    drive, rest = os.path.splitdrive(forward_slashes(os.path.expanduser(path)))
    if drive and not rest.startswith("/"):  # As in D:x.npy, which starts from that drive's working folder.
        drive, rest = os.path.splitdrive(forward_slashes(os.path.abspath(drive + rest)))
    trimmed = rest.rstrip("/")
    if rest and not trimmed:
        trimmed = "/"
    return (drive + trimmed) or "."


def names_nothing(error: OSError) -> bool:
    """Return whether an error means that nothing exists at the path."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return True
    # To Windows a path with a wildcard is invalid, and not merely absent.
    return getattr(error, "winerror", 0) == _ERROR_INVALID_NAME


def retry_while_in_use(change: Callable[..., None], *paths: str) -> None:
    """Call `change` to replace or remove a file.

    Windows refuses while the file is open, as in a reader or a virus scanner, so there it is tried for some seconds.
    """
    if sys.platform == "win32":
        for pause_s in _IN_USE_PAUSES_S:
            with suppress(PermissionError):
                change(*paths)
                return
            time.sleep(pause_s)
    change(*paths)


def read_at(file: Any, seek_lock: threading.Lock, offset: int, out: memoryview) -> int:
    """Make one read of an unbuffered file, from any thread. Return how many bytes it gave, which is 0 at the end."""
    if hasattr(os, "preadv"):
        return os.preadv(file.fileno(), [out], offset)
    with seek_lock:
        file.seek(offset)
        return file.readinto(out)


def map_file(descriptor: int, offset: int, size_bytes: int) -> memoryview | None:
    """Map a range of a file for reading. An offset and a size of 0 mean the whole file.

    Return None on Windows, or if the file's mount has no memory maps.
    """
    # Windows cannot replace or remove a file that is mapped, and a mapping lives as long as any array that views it.
    if sys.platform == "win32":
        return None
    extra_bytes = offset % mmap.ALLOCATIONGRANULARITY  # A mapping must start at a multiple of this.
    try:
        mapped = mmap.mmap(descriptor, extra_bytes + size_bytes, offset=offset - extra_bytes, access=mmap.ACCESS_READ)
    except OSError:
        return None
    return memoryview(mapped)[extra_bytes:]


def release_pages(mapping: Any, start: int, stop: int) -> None:
    """Make a range of a memory map stop counting as our memory. Its pages come back if they are touched.

    macOS and Windows drop them only when they see fit.
    """
    if hasattr(mapping, "madvise"):
        start -= start % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, start, stop - start)


def is_unsupported(error: OSError) -> bool:
    """Return whether an error is one of the many ways in which a mount says that it lacks an operation."""
    return error.errno in _UNSUPPORTED_ERRNOS


def check_has_locks(path: str) -> None:
    """Raise OSError if a lock file's mount has no `flock`.

    On such a mount, the filelock package would take the file's mere existence for a held lock.
    """
    if sys.platform != "win32":
        import fcntl

        with open(path, "ab") as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough if another thread has just forked.


def flush_drive(descriptor: int) -> None:
    """Empty the drive's own cache on macOS, where fsync leaves the data in it."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Network mounts lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def is_running(process_id: int) -> bool:
    """Return whether a process with this id exists on this machine."""
    if sys.platform == "win32":  # There, signal 0 is Ctrl-C.
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        inherit_handle = False
        handle = kernel.OpenProcess(_PROCESS_QUERY_LIMITED_INFORMATION, inherit_handle, process_id)
        if not handle:
            return ctypes.get_last_error() == _ERROR_ACCESS_DENIED
        exit_code = ctypes.c_ulong()
        kernel.GetExitCodeProcess(handle, ctypes.byref(exit_code))
        kernel.CloseHandle(handle)
        return exit_code.value == _STILL_ACTIVE
    try:
        os.kill(process_id, 0)  # Signal 0 is never delivered.
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # The process belongs to another user.
    return True


def posix_reading() -> list[int] | None:
    """Return the members of spans.c's `System` struct in order, or None on Windows.

    They are the addresses of libc's functions, and then the constants to call them with.
    """
    if sys.platform == "win32":
        return None
    libc = ctypes.CDLL(None)
    functions = (libc.open, libc.lseek, libc.pread, libc.readv, libc.close)
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
    return [*addresses, os.O_RDONLY | os.O_CLOEXEC, os.SEEK_SET, os.SEEK_END]
