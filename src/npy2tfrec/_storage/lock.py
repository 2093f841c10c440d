"""Locks on disks and network mounts. They are on files, since a lock on a folder does not reach other NFS clients."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from .._threads import pause
from .lease import lease
from .location import Location
from .system import check_has_locks

_LOCK_NAME = ".npy2tfrec-lock"
_POLL_S = 0.02


@contextmanager
def folder_lock(folder: Location) -> Iterator[Callable[[], None]]:
    """Keep other writers out of a folder, or raise an error if one is there already.

    A mount without locks gets a lease, which is a file that its holder keeps renewing. A lease can be lost, so this
    yields a function that raises an error if that has happened. Call it before committing.
    """
    path = (folder.absolute() / _LOCK_NAME).path
    process_id = os.getpid()
    lock = FileLock(path, timeout=0, thread_local=False)
    try:
        _acquire(lock, path)
    except (Timeout, FileNotFoundError):  # Another writer holds the file, or has only just removed it.
        lock.release()
        raise folder.busy() from None
    except (OSError, NotImplementedError):  # This mount has no locks.
        lock.release()
        _try_to_remove(path)

    if not lock.is_locked:
        with lease(folder) as check:
            yield check
        return
    try:
        yield lambda: None
    finally:
        if os.getpid() == process_id:  # A forked process shares the lock, and must leave it alone.
            _remove_and_release(lock, path)


def _acquire(lock: FileLock, path: str) -> None:
    """Create and lock a file. Raise Timeout if another writer holds it, or FileNotFoundError if one just removed it."""
    with suppress(FileExistsError):
        open(path, "xb").close()
    file_before = os.stat(path)
    check_has_locks(path)  # Without locks, filelock would report the file as held.
    lock.acquire()
    # A writer removes the file as it ends. If it did so just now, what we hold would keep nobody out.
    if not os.path.samestat(file_before, os.stat(path)):
        raise FileNotFoundError


def _remove_and_release(lock: FileLock, path: str) -> None:
    """Remove the file while it is still locked, or another writer could lock it just before it goes."""
    is_removed = _try_to_remove(path)
    lock.release()
    if not is_removed:  # Windows removes only a file that nobody has open.
        _try_to_remove(path)


def _try_to_remove(path: str) -> bool:
    """Remove a file, and return whether that worked."""
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


@contextmanager
def waiting_lock(file: Location) -> Iterator[None]:
    """Lock a file against other threads and processes, and wait if it is taken. Raise OSError if there are no locks."""
    check_has_locks(file.path)
    lock = FileLock(file.path, timeout=0)
    while not lock.is_locked:
        try:
            lock.acquire()
        except Timeout:
            pause(_POLL_S)  # Unlike filelock's own wait, this one can be cancelled.
        except NotImplementedError as error:
            raise OSError from error
    try:
        yield
    finally:
        lock.release()
