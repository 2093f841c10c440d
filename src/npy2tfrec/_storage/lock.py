"""Locks on local disks. They are on files, since one on a folder does not reach other NFS clients."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from .._threads import pause
from .lease import lease
from .location import Location
from .system import check_has_locks

_NAME = ".npy2tfrec-lock"


@contextmanager
def folder_lock(folder: Location) -> Iterator[Callable[[], None]]:
    """One writer at a time."""
    path, process = (folder.absolute() / _NAME).path, os.getpid()
    lock = FileLock(path, timeout=0, thread_local=False)
    try:
        with suppress(FileExistsError):
            open(path, "xb").close()
        before = os.stat(path)
        check_has_locks(path)
        lock.acquire()
        # A writer removes the file as it ends. If it did so just now, what we hold would keep nobody out.
        if not os.path.samestat(before, os.stat(path)):
            raise FileNotFoundError
    except (Timeout, FileNotFoundError):
        lock.release()
        raise folder.busy() from None
    except (OSError, NotImplementedError):  # This mount has no locks.
        lock.release()
        _remove(path)
    if not lock.is_locked:
        with lease(folder) as check:
            yield check
        return
    try:
        yield lambda: None
    finally:
        if os.getpid() == process:  # A forked process shares the lock, and must leave it alone.
            is_removed = _remove(path)
            lock.release()
            if not is_removed:  # Windows removes only a file that nobody has open.
                _remove(path)


@contextmanager
def waiting_lock(file: Location) -> Iterator[None]:
    """Against other threads and processes. Raises OSError where there are no locks."""
    check_has_locks(file.path)
    lock = FileLock(file.path, timeout=0)
    while not lock.is_locked:
        try:
            lock.acquire()
        except Timeout:
            pause(0.02)
        except NotImplementedError as error:
            raise OSError from error
    try:
        yield
    finally:
        lock.release()


def _remove(path: str) -> bool:
    with suppress(OSError):
        os.unlink(path)
        return True
    return False
