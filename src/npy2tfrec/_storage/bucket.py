"""Objects in S3 or Google Cloud Storage, through Arrow's file systems."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import fs

from .._errors import StorageError
from .._threads import Pool, pause
from .clients import (
    BUSY,
    CONNECTIONS,
    DENIED,
    NO_BUCKET,
    REASON_LOST,
    UNREACHABLE,
    connect,
    says,
    settings,
    without_secrets,
)
from .lease import lease
from .location import Entry, Location, Reader, Writer
from .retries import VARIABLE, briefly, deadline_s, retrying

Result = TypeVar("Result")

# A store that has never answered is more often misnamed than down, and an unknown error is seldom a passing one.
_FIRST_CONTACT_S, _UNKNOWN_ERROR_S = 10, 2
# Ctrl-C cannot cut short the client's own retries.
_LONGEST_UPLOAD_RETRY_S = 90
# Uploads run in the background and queue without limit unless we wait for them.
_FLUSH_EVERY_BYTES = 32 << 20
# S3 copies no larger object in one request.
_LARGEST_COPY_BYTES = 5 * 10**9
# Up to this size Arrow sends an object in one piece.
_SINGLE_PUT_BYTES = 4 << 20
_LONGEST_ERROR_BYTES = 16 << 10
_TRIES_FOR_A_REASON, _PAUSE_FOR_A_REASON_S = 12, 0.2

_answered: set[tuple[str, str, Any]] = set()


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except pa.ArrowException as error:
        raise OSError(str(error)) from error


def _unpickled(path: str, has_answered: bool) -> "BucketPath":
    """So that a worker that starts during an outage waits as long as its parent would."""
    location = BucketPath(path)
    if has_answered:
        _answered.add(location._route)
    return location


class BucketPath(Location):
    parallel_reads = CONNECTIONS
    is_local = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.path, self._route in _answered)

    @property
    def key(self) -> str:
        return self.path.partition("://")[2]

    @property
    def is_google(self) -> bool:
        return self.path.startswith("gs:")

    @property
    def _route(self) -> tuple[str, str, Any]:
        return self.path[:2], self.key.partition("/")[0], settings()

    def client(self, retry_s: float = 0) -> fs.FileSystem:
        return connect(self.path[:2], self.key.partition("/")[0], retry_s)

    def attempt(self, action: str, operation: Callable[[], Result]) -> Result:
        deadline_s()  # A bad setting is reported now, and not in the middle of an outage.
        with self.reporting(action):
            describe = partial(self.failure, action)
            return retrying(_as_os_errors()(operation), self._patience_s, lambda error: describe(error).problem)

    def _request(self, action: str, operation: Callable[[fs.FileSystem], Result]) -> Result:
        result = self.attempt(action, lambda: operation(self.client()))
        _answered.add(self._route)
        return result

    def _patience_s(self, error: OSError) -> float:
        if isinstance(error, FileNotFoundError) or says(error, DENIED, NO_BUCKET):
            return 0
        if says(error, UNREACHABLE):
            return deadline_s() if self._route in _answered else deadline_s(_FIRST_CONTACT_S)
        return deadline_s() if says(error, BUSY) else min(deadline_s(), _UNKNOWN_ERROR_S)

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        with super().reporting(action), _as_os_errors():
            yield

    def explain(self, error: OSError) -> tuple[str, str]:
        if says(error, DENIED):
            return "access denied", "Check the credentials, and that they have rights to this bucket."
        if says(error, NO_BUCKET):
            return "the bucket does not exist", "Check its name and the endpoint, or create it."
        if isinstance(error, FileNotFoundError):
            return "no such object", ""
        longer = f" To wait longer, set {VARIABLE}." if says(error, UNREACHABLE, BUSY) else ""
        return without_secrets(str(error)), f"Check the network, the endpoint and the region.{longer}"

    def absolute(self) -> Location:
        return self

    def _entry_of(self, info: fs.FileInfo) -> Entry:
        location = type(self)(f"{self.path[:2]}://{info.path}")
        return Entry(location, info.size or 0, info.mtime_ns or 0, info.type == fs.FileType.Directory)

    def entry(self) -> Entry | None:
        info = self._request("read", lambda store: store.get_file_info(self.key))
        if info.type != fs.FileType.NotFound:
            return self._entry_of(info)
        if not self._request("read", self._has_bucket):
            raise self.failure("reach", OSError("NoSuchBucket"))
        return None

    def _has_bucket(self, store: fs.FileSystem) -> bool:
        try:
            return store.get_file_info(self.key.partition("/")[0]).type != fs.FileType.NotFound
        except OSError as error:
            if says(error, DENIED):  # Rights are often given to one prefix only.
                return True
            raise

    def entries(self, recursive: bool = False) -> list[Entry]:
        # On Google's store, only a recursive listing shows the folders that have no marker object.
        selector = fs.FileSelector(self.key, allow_not_found=True, recursive=recursive or self.is_google)
        found = {}
        for entry in map(self._entry_of, self._request("list", lambda store: store.get_file_info(selector))):
            name, _, below = entry.location.path[len(self.path) + 1 :].partition("/")
            own = Entry(self / name, 0, 0, True) if below and not recursive else entry
            if name and not (recursive and own.is_folder):
                found[own.location, own.is_folder] = own
        return list(found.values())

    def reader(self) -> Reader:
        return _BucketReader(self)

    def read_bytes(self) -> bytes:
        def read(store: fs.FileSystem) -> bytes:
            with store.open_input_file(self.key) as file:
                return self.read_range(file, 0, file.size())

        return self._request("read", read)

    def read_range(self, file: pa.NativeFile, offset: int, size_bytes: int) -> bytes:
        """Read from the open object, so that a failure shows the store's own reason."""
        start, stop = offset, offset + size_bytes
        for _ in range(_TRIES_FOR_A_REASON):
            try:
                return file.read_at(stop - start, start)[offset - start : offset - start + size_bytes]
            except OSError as error:
                if not says(error, REASON_LOST):
                    raise
            start = max(0, offset - _LONGEST_ERROR_BYTES)
            stop = min(file.size(), offset + size_bytes + _LONGEST_ERROR_BYTES)
            # The whole object may be shorter than the error. A store that is busy refuses this request too.
            self.client().get_file_info(self.key)
            pause(_PAUSE_FOR_A_REASON_S)
        raise OSError("ACCESS_DENIED: the store describes the object, and will not give its content")

    def writer(self, scratch: Location | None = None, durable: bool = True) -> Writer:
        return _BucketWriter(self)

    def write_bytes(self, data: Any, scratch: Location | None = None, durable: bool = True) -> None:
        # Arrow cannot abort an upload: one that fails or is interrupted is closed as a short object. So a
        # large one is copied into place once it is whole, and none runs on the thread that Ctrl-C stops.
        staged = None
        if scratch and len(data) > _SINGLE_PUT_BYTES:
            staged = BucketPath(scratch.unfinished_file().path)

        def put() -> None:
            with self.client(min(1, deadline_s())).open_output_stream((staged or self).key, compression=None) as stream:
                stream.write(data)

        try:
            with Pool(1) as pool:
                self.attempt("write", lambda: pool.submit(put).result())
            if staged:
                self._request("write", lambda store: store.copy_file(staged.key, self.key))
        finally:
            if staged:
                with suppress(StorageError), briefly():
                    staged.remove()

    def move_to(self, target: Location) -> None:
        entry = self.entry()
        if not isinstance(target, BucketPath) or (entry and entry.size_bytes > _LARGEST_COPY_BYTES):
            super().move_to(target)
            return
        self._request("write", lambda store: store.copy_file(self.key, target.key))
        self.remove()

    def make_folder(self) -> None:
        """Folders are only prefixes."""

    def sync_folder(self) -> None:
        """An object is durable once it is written."""

    def remove(self) -> None:
        def delete(store: fs.FileSystem) -> None:
            with suppress(FileNotFoundError):
                store.delete_file(self.key)

        self._request("remove", delete)

    def remove_folder(self) -> None:
        # Arrow leaves a marker object where it removed a folder's last file.
        if "/" in self.key and not self.entries(recursive=True):
            with suppress(OSError), _as_os_errors():
                self.client().delete_dir(self.key)

    def free_bytes(self) -> float:
        return float("inf")

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease(self)


class _BucketReader(Reader):
    def __init__(self, location: BucketPath) -> None:
        self._location, self._files = location, dict[int, pa.NativeFile]()
        self.size_bytes = location.attempt("read", lambda: self._file.size())

    @property
    def _file(self) -> pa.NativeFile:
        """A forked process opens it again, with its own client."""
        if (process := os.getpid()) not in self._files:
            self._files[process] = self._location.client().open_input_file(self._location.key)
        return self._files[process]

    def read_into(self, offset: int, out: np.ndarray) -> int:
        data = self.view(offset, len(out))
        out[: len(data)] = data
        return len(data)

    def view(self, offset: int, size_bytes: int) -> np.ndarray:
        size_bytes = min(size_bytes, self.size_bytes - offset)
        if size_bytes <= 0:
            return np.empty(0, np.uint8)

        def read() -> bytes:
            data = self._location.read_range(self._file, offset, size_bytes)
            if len(data) < size_bytes:
                raise OSError("the connection broke off")
            return data

        return np.frombuffer(self._location.attempt("read", read), np.uint8)

    def close(self) -> None:
        if file := self._files.pop(os.getpid(), None):
            file.close()


class _BucketWriter(Writer):
    def __init__(self, location: BucketPath) -> None:
        self._location, self._unflushed_bytes = location, 0
        retry_s = min(deadline_s(), _LONGEST_UPLOAD_RETRY_S)
        self._stream = location.attempt(
            "write", lambda: location.client(retry_s).open_output_stream(location.key, compression=None)
        )

    def write(self, data: Any) -> None:
        with self._location.reporting("write"):
            self._unflushed_bytes += self._stream.write(data)
            if self._unflushed_bytes >= _FLUSH_EVERY_BYTES:
                self._stream.flush()
                self._unflushed_bytes = 0

    def finish(self) -> None:
        with self._location.reporting("write"):
            self._stream.close()

    def abandon(self) -> None:
        # Arrow cannot abort an upload: closing completes it, so the short object is removed afterwards.
        with suppress(StorageError), briefly():
            self.finish()
            self._location.remove()
