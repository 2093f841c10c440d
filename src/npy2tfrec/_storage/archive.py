"""The inside of a zip or tar archive as a folder that can only be read.

Only an archive's regular files exist in it, under names that stay inside it. So no path leads out of an archive.
"""

import posixpath
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from .._errors import SourceError, StorageError
from .._wording import quoted
from .archive_formats import Contents, Member, open_contents
from .location import Entry, FileWriter, Location, Reader

_open_archives: "WeakValueDictionary[Entry, Archive]" = WeakValueDictionary()
_lock = threading.Lock()


class Archive:
    """An archive's file, and its members by their paths, which are listed on first use."""

    def __init__(self, file: Entry) -> None:
        self.file = file

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.file,)

    @cached_property
    def contents(self) -> Contents:
        return open_contents(self.file.location)

    @cached_property
    def members(self) -> dict[str, Member]:
        members = {}
        for member in self.contents.members():
            path = posixpath.normpath(member.name.replace("\\", "/")).lstrip("/")
            if path.split("/")[0] == "..":
                raise SourceError(
                    f"{self.file.location} has a member whose name leads out of it: {quoted(member.name)}."
                )
            if not path.startswith("__MACOSX/"):
                members[path] = member  # Of two members with one name, the later replaces the earlier.
        return members

    @cached_property
    def folders(self) -> dict[str, dict[str, None]]:
        """The names in each folder. The top one is ""."""
        folders: dict[str, dict[str, None]] = {"": {}}
        for path in self.members:
            while path:
                path, _, name = path.rpartition("/")
                folders.setdefault(path, {})[name] = None
        return folders


def _archive_of(file: Entry) -> Archive:
    """Return the one `Archive` that this process has for a file, as long as any of its paths is in use."""
    file = Entry(file.location.absolute(), file.size_bytes, file.modified_ns)
    with _lock:
        return _open_archives.setdefault(file, Archive(file))


@lru_cache(maxsize=1)
def _reopen(file: Entry) -> Archive:
    """Return an archive that was pickled. A cluster's worker gets many tasks for one, and must not list it for each."""
    return _archive_of(file)


def inside_of(file: Entry) -> "ArchivePath":
    """Return the folder that an archive holds. It has the archive's own path."""
    return ArchivePath(file.location.path, file.location.path, _archive_of(file))


@dataclass(frozen=True)
class ArchivePath(Location):
    """A file or a folder in an archive, such as photos.zip/cat/1.jpg."""

    #: The start of `path` that names the archive.
    top: str
    archive: Archive = field(compare=False, repr=False)

    parallel_reads = 1
    is_local = False

    def with_path(self, path: str) -> Location:
        """Return another path in the archive. For one that leaves it, that is the archive's top."""
        is_inside = path.startswith(f"{self.top}/")
        return ArchivePath(path if is_inside else self.top, self.top, self.archive)

    @property
    def _inner_path(self) -> str:
        return self.path[len(self.top) + 1 :]

    def absolute(self) -> Location:
        top = self.archive.file.location.path
        return ArchivePath(top + self.path[len(self.top) :], top, self.archive)

    def entry(self) -> Entry | None:
        modified_ns = self.archive.file.modified_ns
        member = self.archive.members.get(self._inner_path)
        if member:
            return Entry(self, member.size_bytes, modified_ns)
        return Entry(self, 0, modified_ns, is_folder=True) if self._inner_path in self.archive.folders else None

    def entries(self, recursive: bool = False) -> list[Entry]:
        entries = []
        for name in self.archive.folders.get(self._inner_path, ()):
            entry = (self / name).entry()
            assert entry
            entries += entry.location.entries(recursive=True) if recursive and entry.is_folder else [entry]
        return entries

    def _member(self) -> Member:
        member = self.archive.members.get(self._inner_path)
        if member is None:
            raise StorageError(f"Cannot read {self}: the archive has no such file.")
        return member

    def reader(self) -> Reader:
        return self.archive.contents.reader(self._member(), self.path)

    def read_bytes(self) -> bytes:
        return self.archive.contents.read(self._member(), self.path)

    def _refuse(self) -> NoReturn:
        raise StorageError(f"Cannot write {self}: it is inside an archive.")

    def writer(self, scratch: Location | None = None, durable: bool = True) -> FileWriter:
        self._refuse()

    def make_folder(self) -> None:
        self._refuse()

    def sync_folder(self) -> None:
        self._refuse()

    def remove(self) -> None:
        self._refuse()

    def remove_folder(self) -> None:
        self._refuse()

    def free_bytes(self) -> float:
        return 0

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        self._refuse()
