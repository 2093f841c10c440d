"""The room in a cache's folder, which several processes share under one limit.

A survey of the folder costs a system call for each file, so it is not made for each new copy. Between surveys, the
processes keep the total size in a small file. Whatever removes a copy without telling them leaves that total too high,
so the limit still holds, and only a fresh survey can show that the cache is full.
"""

import os
from collections.abc import Container
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from ..._storage import Location
from ..._storage.lock import waiting_lock
from ..._storage.system import retry_while_in_use

FINISHED = ".npy2tfrec-shard"
UNFINISHED = ".npy2tfrec-part"

_SPARE_DISK_BYTES = 1 << 30
_TOTAL_BYTES = 8
# A survey is repeated after one new copy for each so many files that it found. The cost for a copy is then constant,
# and what the total misses, such as the copies that an earlier release makes, is soon counted.
_SURVEYED_FILES_PER_COPY = 4


class _OtherCopy(NamedTuple):
    """A copy of another dataset's shard. In sorted order, the least recently used copy is first."""

    used_ns: int
    size_bytes: int
    path: str

    def is_unchanged(self) -> bool:
        """Whether the copy is still there, and has not been used since it was found."""
        try:
            return os.stat(self.path).st_mtime_ns == self.used_ns
        except FileNotFoundError:
            return False


class CacheSpace:
    """The room that a cache's folder has for the copies of one dataset, whose names are `never_evicted`."""

    def __init__(self, folder: Location, limit_bytes: float, never_evicted: Container[str]) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._never_evicted = never_evicted
        self._total_path = (folder / ".npy2tfrec-size").path
        #: The copies of other datasets that the last survey found. The least recently used one is last.
        self._evictable: list[_OtherCopy] = []
        self._copies_until_survey = 0

    def locked(self) -> AbstractContextManager[None]:
        """Keep other threads and processes from counting, adding or renaming copies."""
        return waiting_lock(self._folder / ".npy2tfrec-lock-size")

    def claim(self, name: str, size_bytes: int) -> bool:
        """Make room for a copy and count it, or return False if it cannot fit. The caller must hold the lock."""
        used_bytes = self._read_total() if self._copies_until_survey > 0 else None
        if used_bytes is not None and self._make_room(used_bytes, size_bytes, is_survey_old=True):
            self._copies_until_survey -= 1
            return True
        used_bytes = self._survey(ignored_name=name)
        return self._make_room(used_bytes, size_bytes, is_survey_old=False)

    def _make_room(self, used_bytes: int, needed_bytes: int, *, is_survey_old: bool) -> bool:
        """Evict copies of other datasets until a new one fits, and count it. If it cannot fit, evict none."""
        room_bytes = min(self._limit_bytes - used_bytes, self._folder.free_bytes() - _SPARE_DISK_BYTES)
        evicted_paths = []
        freed_bytes = 0
        while room_bytes + freed_bytes < needed_bytes:
            if not self._evictable:
                return False
            copy = self._evictable.pop()
            if not is_survey_old or copy.is_unchanged():
                evicted_paths.append(copy.path)
                freed_bytes += copy.size_bytes
        for path in evicted_paths:
            with suppress(FileNotFoundError):
                retry_while_in_use(os.unlink, path)
        self._write_total(max(0, used_bytes - freed_bytes) + needed_bytes)
        return True

    def _survey(self, ignored_name: str) -> int:
        """Find the copies of other datasets, and return the total size of all the copies in the folder."""
        used_bytes = 0
        evictable = []
        entries = list(os.scandir(self._folder.path))
        for entry in entries:
            name, ending = os.path.splitext(entry.name)
            if ending not in (FINISHED, UNFINISHED) or name == ignored_name:
                continue
            with suppress(FileNotFoundError):
                status = entry.stat()
                used_bytes += status.st_size
                if name not in self._never_evicted:
                    evictable.append(_OtherCopy(status.st_mtime_ns, status.st_size, entry.path))
        self._evictable = sorted(evictable, reverse=True)
        self._copies_until_survey = len(entries) // _SURVEYED_FILES_PER_COPY
        return used_bytes

    def _read_total(self) -> int | None:
        """Return the total size of the copies as it was last recorded, or None if the record is gone or cut short."""
        with suppress(FileNotFoundError), open(self._total_path, "rb") as file:
            data = file.read()
            if len(data) == _TOTAL_BYTES:
                return int.from_bytes(data, "little")
        return None

    def _write_total(self, used_bytes: int) -> None:
        # It is overwritten in place, since some file systems flush a file to disk if it is emptied and written again.
        mode = "r+b" if os.path.exists(self._total_path) else "wb"
        with open(self._total_path, mode) as file:
            file.write(used_bytes.to_bytes(_TOTAL_BYTES, "little"))
