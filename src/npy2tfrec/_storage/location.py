"""What the rest of the package may ask of a file or folder."""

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

from .._errors import StorageError, option
from .._threads import ordered_map

if TYPE_CHECKING:
    import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_COPY_STEP_BYTES = 8 << 20
_UNFINISHED_NAME = re.compile(r"\.[0-9a-f]{16}\.part")
_HINTS = {
    errno.ENOSPC: f"Free some space, or choose another disk with {option('output')}.",
    errno.EDQUOT: f"Free some space, or choose another disk with {option('output')}.",
    errno.EACCES: "Check its permissions.",
    errno.EROFS: f"Choose a writable folder with {option('output')}.",
}


@dataclass(frozen=True)
class Entry:
    location: "Location"
    size_bytes: int
    modified_ns: int
    is_folder: bool = False


class Reader(ABC):
    """Random access to one file, from any thread. A read past the end comes back short."""

    size_bytes: int

    @abstractmethod
    def read_into(self, offset: int, out: "np.ndarray") -> int: ...

    @abstractmethod
    def view(self, offset: int, size_bytes: int) -> "np.ndarray":
        """Read-only bytes that count as memory only while the array lives."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Writer(ABC):
    """A file that appears under its name when it is finished."""

    @abstractmethod
    def write(self, data: Any) -> None: ...

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None: ...


@dataclass(frozen=True)
class Location(ABC):
    path: str
    #: How many reads should be in flight to hide this store's latency.
    parallel_reads: ClassVar[int]
    is_local: ClassVar[bool]

    def __str__(self) -> str:
        return self.path

    def __truediv__(self, name: str) -> "Location":
        return type(self)(name if self.path == "." else posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return type(self)(posixpath.dirname(self.path) or ".")

    def matches(self, pattern: str) -> bool:
        """Whether its name fits a glob."""
        return fnmatchcase(self.name, pattern)

    @abstractmethod
    def absolute(self) -> "Location": ...

    @abstractmethod
    def entry(self) -> Entry | None:
        """None if nothing is there."""

    @abstractmethod
    def entries(self, recursive: bool = False) -> list[Entry]:
        """The files in this folder, and its folders unless `recursive`. Empty if it does not exist."""

    @abstractmethod
    def reader(self) -> Reader: ...

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def writer(self, scratch: "Location | None" = None, durable: bool = True) -> Writer:
        """`scratch` is a folder for the unfinished file. A `durable` file survives a power cut."""

    @abstractmethod
    def make_folder(self) -> None: ...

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
    def free_bytes(self) -> float: ...

    @abstractmethod
    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        """Keep other writers out of this folder. Yields a check that fails if the lock was lost."""

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`map`, with as many calls in flight as it takes to hide this store's latency."""
        threads = self.parallel_reads
        return list(map(function, items) if threads == 1 else ordered_map(function, items, threads, ahead=8 * threads))

    def unfinished_file(self) -> "Location":
        """Return a new name in this folder, for a file that is moved into place when it is whole."""
        return self / f".{os.urandom(8).hex()}.part"

    def remove_unfinished_files(self) -> None:
        """Remove what killed writers left in this folder. The caller must hold the lock that keeps others out."""
        for entry in self.entries():
            if _UNFINISHED_NAME.fullmatch(entry.location.name):
                entry.location.remove()

    def move_to(self, target: "Location") -> None:
        """Give this file another name in the same store, replacing any file of that name."""
        target.write_from([self])
        self.remove()

    def write_bytes(self, data: Any, scratch: "Location | None" = None, durable: bool = True) -> None:
        with self.writing(scratch, durable) as writer:
            writer.write(data)

    def write_from(self, sources: "Iterable[Location]", scratch: "Location | None" = None) -> None:
        """Make this file a copy of others, end to end."""
        with self.writing(scratch, True) as writer:
            for source in sources:
                with source.reader() as reader:
                    for offset in range(0, reader.size_bytes, _COPY_STEP_BYTES):
                        writer.write(reader.view(offset, _COPY_STEP_BYTES))

    @contextmanager
    def writing(self, scratch: "Location | None" = None, durable: bool = True) -> Iterator[Writer]:
        writer = self.writer(scratch, durable)
        try:
            yield writer
            writer.finish()
        except BaseException:
            writer.abandon()
            raise

    def explain(self, error: OSError) -> tuple[str, str]:
        """The cause of a failure, and what to do about it."""
        return error.strerror or str(error), _HINTS.get(error.errno or 0, "")

    def failure(self, action: str, error: OSError) -> StorageError:
        cause, hint = self.explain(error)
        failure = StorageError(f"Cannot {action} {self}: {cause.rstrip('.')}.", hint)
        failure._cause = cause.rstrip(".")
        return failure

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.failure(action, error) from error

    def busy(self, who: str = "") -> StorageError:
        return StorageError(
            f"{self} is being written by another npy2tfrec process{who}.",
            f"Wait for it to finish, or choose another folder with {option('output')}.",
        )
