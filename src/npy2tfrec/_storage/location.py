"""The interface of a file or a folder, which is the same in every store: on a disk, and in a bucket."""

import errno
import os
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from .._errors import StorageError
from .._threads import ordered_map
from .._wording import option

if TYPE_CHECKING:
    import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

#: When calls run in parallel to hide latency, this many for each thread may be queued behind the oldest.
CALLS_AHEAD_PER_THREAD = 8
_COPY_STEP_BYTES = 8 << 20
# This matches the names that `Location.unfinished_file` makes.
_UNFINISHED_NAME = re.compile(r"\.[0-9a-f]{16}\.part")
_HINTS = {
    errno.ENOSPC: f"Free some space, or choose another disk with {option('output')}.",
    errno.EDQUOT: f"Free some space, or choose another disk with {option('output')}.",
    errno.EACCES: "Check its permissions.",
    errno.EROFS: f"Choose a writable folder with {option('output')}.",
}


@dataclass(frozen=True)
class Entry:
    """A file or a folder, as a listing shows it."""

    location: "Location"
    size_bytes: int
    modified_ns: int
    is_folder: bool = False


class Reader(ABC):
    """An open file that any thread can read at any offset. A read past the end comes back short."""

    size_bytes: int

    @abstractmethod
    def read_into(self, offset: int, out: "np.ndarray") -> int:
        """Fill `out` with the bytes from an offset, and return how many were read."""

    @abstractmethod
    def view(self, offset: int, size_bytes: int) -> "np.ndarray":
        """Return read-only bytes, which count as memory only while the array lives."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileWriter(ABC):
    """A file that is being written, and appears under its name when it is finished."""

    @abstractmethod
    def write(self, data: Any) -> None:
        """Append a buffer of bytes."""

    @abstractmethod
    def finish(self) -> None:
        """Close the file, and make it appear under its name."""

    @abstractmethod
    def abandon(self) -> None:
        """Discard what was written, as far as the store allows."""


@dataclass(frozen=True)
class Location(ABC):
    """The path of a file or a folder, with the operations of the store that it is in.

    Nothing need exist at the path. An operation that the store refuses raises StorageError.
    """

    path: str
    #: How many reads should be in flight to hide this store's latency.
    parallel_reads: ClassVar[int]
    is_local: ClassVar[bool]

    def __str__(self) -> str:
        return self.path

    def __truediv__(self, name: str) -> "Location":
        if self.path == ".":
            return self.with_path(name)
        return self.with_path(posixpath.join(self.path, name))

    def with_path(self, path: str) -> "Location":
        """Return another location in the same store."""
        return type(self)(path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return self.with_path(posixpath.dirname(self.path) or ".")

    def matches(self, pattern: str) -> bool:
        """Return whether the last part of the path fits a glob."""
        return fnmatchcase(self.name, pattern)

    @abstractmethod
    def absolute(self) -> "Location":
        """Return this location with a path that does not depend on the working folder."""

    @abstractmethod
    def entry(self) -> Entry | None:
        """Describe what is at this path, or return None if nothing is there."""

    @abstractmethod
    def entries(self, recursive: bool = False) -> list[Entry]:
        """List the files and folders in this folder, or if `recursive`, the files at any depth.

        The list is empty if the folder does not exist.
        """

    @abstractmethod
    def reader(self) -> Reader:
        """Open this file for reading."""

    @abstractmethod
    def read_bytes(self) -> bytes:
        """Return the whole content of this file."""

    @abstractmethod
    def writer(self, scratch: "Location | None" = None, durable: bool = True) -> FileWriter:
        """Start to write this file. `scratch` is a folder in the same store that may hold it until it is finished.

        A `durable` file survives a power cut once it is finished.
        """

    @abstractmethod
    def make_folder(self) -> None:
        """Create this folder and its parents, unless they exist."""

    @abstractmethod
    def sync_folder(self) -> None:
        """Make the names in this folder survive a power cut."""

    @abstractmethod
    def remove(self) -> None:
        """Remove this file, if it exists."""

    @abstractmethod
    def remove_folder(self) -> None:
        """Remove this folder, if it exists and is empty."""

    @abstractmethod
    def free_bytes(self) -> float:
        """Return the free space in this folder, which is infinite if the store states no limit."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        """Keep other writers out of this folder, or raise StorageError if one is there already.

        Yield a function that raises StorageError if the lock has been lost, as a bucket's lock can be by expiring.
        """

    def names(self) -> list[str]:
        """List the names in this folder. Where `entries` must ask about each file, this is much faster."""
        return [entry.location.name for entry in self.entries()]

    def sizes(self) -> dict[str, int]:
        """Return the size in bytes of everything in this folder, by name."""
        return {entry.location.name: entry.size_bytes for entry in self.entries()}

    def map_in_parallel(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `function(item)` for each item, with enough calls in flight to hide this store's latency."""
        threads = self.parallel_reads
        if threads == 1:
            return list(map(function, items))
        return list(ordered_map(function, items, threads, ahead=CALLS_AHEAD_PER_THREAD * threads))

    def unfinished_file(self) -> "Location":
        """Return a new name in this folder, for a file that is moved into place when it is whole."""
        return self / f".{os.urandom(8).hex()}.part"

    def remove_unfinished_files(self) -> None:
        """Remove what killed writers left in this folder. The caller must hold the lock that keeps others out."""
        for name in self.names():
            if _UNFINISHED_NAME.fullmatch(name):
                (self / name).remove()

    def move_to(self, target: "Location") -> None:
        """Give this file another name in the same store, replacing any file of that name."""
        target.write_from([self])
        self.remove()

    def write_bytes(self, data: Any, scratch: "Location | None" = None, durable: bool = True) -> None:
        """Write this file whole. The other arguments are those of `writer`."""
        with self.writing(scratch, durable=durable) as writer:
            writer.write(data)

    def write_from(self, sources: "Iterable[Location]", scratch: "Location | None" = None) -> None:
        """Make this file a copy of others, end to end."""
        with self.writing(scratch) as writer:
            for source in sources:
                with source.reader() as reader:
                    for offset in range(0, reader.size_bytes, _COPY_STEP_BYTES):
                        writer.write(reader.view(offset, _COPY_STEP_BYTES))

    @contextmanager
    def writing(self, scratch: "Location | None" = None, durable: bool = True) -> Iterator[FileWriter]:
        """Yield a `writer`, and finish it at the end, or abandon it if anything fails."""
        writer = self.writer(scratch, durable=durable)
        try:
            yield writer
            writer.finish()
        except BaseException:
            writer.abandon()
            raise

    def explain(self, error: OSError) -> tuple[str, str]:
        """Return the cause of a failure, and what to do about it."""
        cause = error.strerror or str(error)
        return cause, _HINTS.get(error.errno or 0, "")

    def failure(self, action: str, error: OSError) -> StorageError:
        """Return the error to raise when an action, such as "read", has failed here."""
        cause, hint = self.explain(error)
        cause = cause.rstrip(".")
        failure = StorageError(f"Cannot {action} {self}: {cause}.", hint)
        failure._cause = cause
        return failure

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        """Raise any OSError as a StorageError that names the action and this location."""
        try:
            yield
        except OSError as error:
            raise self.failure(action, error) from error

    def busy(self, detail: str = "") -> StorageError:
        """Return the error to raise when another writer holds this folder's lock."""
        return StorageError(
            f"{self} is being written by another npy2tfrec process{detail}.",
            f"Wait for it to finish, or choose another folder with {option('output')}.",
        )
