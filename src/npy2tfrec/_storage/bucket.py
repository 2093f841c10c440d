"""Objects in S3 or Google Cloud Storage, through Arrow's file systems."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import fs

from .._errors import StorageError
from .._threads import Pool, pause
from .bucket_errors import DENIED, REASON_LOST, as_os_errors, cause_and_hint, has_cause, patience_s
from .clients import CONNECTIONS, ClientSettings, client_settings, connect
from .lease import lease
from .location import Entry, FileWriter, Location, Reader
from .retries import briefly, deadline_s, retry

Result = TypeVar("Result")

# The client's own retries of an upload are kept this short, since Ctrl-C cannot interrupt them.
_LONGEST_UPLOAD_RETRY_S = 90
# Uploads run in the background and queue without limit unless we wait for them.
_FLUSH_EVERY_BYTES = 32 << 20
# S3 copies no larger object in one request.
_LARGEST_COPY_BYTES = 5 * 10**9
# Up to this size Arrow sends an object in one piece.
_SINGLE_PUT_BYTES = 4 << 20
# A read of this size has room for any error that the store sends in place of the data.
_LONGEST_ERROR_BYTES = 16 << 10
# A failed read for which Arrow gives no reason (see REASON_LOST) is tried this often, with this pause, to learn why.
_TRIES_FOR_A_REASON = 12
_PAUSE_FOR_A_REASON_S = 0.2


class _Route(NamedTuple):
    """A bucket, and the settings by which it is reached."""

    scheme: str
    bucket: str
    settings: ClientSettings


# These have answered at least once, so a failure to reach one is an outage and not a wrong address.
_working_routes: set[_Route] = set()


def _unpickle(path: str, has_answered: bool) -> "BucketPath":
    """Restore a location, such that a worker that starts during an outage waits as long as its parent would."""
    location = BucketPath(path)
    if has_answered:
        _working_routes.add(location._route)
    return location


class BucketPath(Location):
    """An object in a bucket, or a prefix that serves as a folder. Its path is an s3:// or gs:// URL."""

    parallel_reads = CONNECTIONS
    is_local = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the path, and whether its bucket has answered yet, which decides how long a worker retries."""
        return _unpickle, (self.path, self._has_answered)

    @property
    def key(self) -> str:
        """The path without its scheme, as Arrow takes it. It starts with the bucket."""
        return self.path.partition("://")[2]

    @property
    def _scheme(self) -> str:
        return self.path[:2]  # This is "s3" or "gs".

    @property
    def _bucket(self) -> str:
        return self.key.partition("/")[0]

    @property
    def _route(self) -> _Route:
        return _Route(self._scheme, self._bucket, client_settings())

    @property
    def _has_answered(self) -> bool:
        return self._route in _working_routes

    def client(self, retry_s: float = 0) -> fs.FileSystem:
        """Return a client for this bucket, which itself retries a failed request for `retry_s`."""
        return connect(self._scheme, self._bucket, retry_s)

    def attempt(self, action: str, operation: Callable[[], Result]) -> Result:
        """Call `operation`, and retry it while that may help. `action` is the verb for the message if it fails."""
        deadline_s()  # A bad setting is reported now, and not in the middle of an outage.

        def call() -> Result:
            with as_os_errors():
                return operation()

        with self.reporting(action):
            return retry(
                call,
                patience_s=lambda error: patience_s(error, store_has_answered=self._has_answered),
                describe=lambda error: self.failure(action, error).problem,
            )

    def _request(self, action: str, operation: Callable[[fs.FileSystem], Result]) -> Result:
        """Attempt an operation on the client, and remember that the store has answered."""
        result = self.attempt(action, lambda: operation(self.client()))
        _working_routes.add(self._route)
        return result

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        """Raise Arrow's exceptions as StorageError too, although not all of them are OSErrors."""
        with super().reporting(action), as_os_errors():
            yield

    def explain(self, error: OSError) -> tuple[str, str]:
        return cause_and_hint(error)

    def absolute(self) -> Location:
        return self

    def _entry_of(self, info: fs.FileInfo) -> Entry:
        location = type(self)(f"{self._scheme}://{info.path}")
        return Entry(location, info.size or 0, info.mtime_ns or 0, is_folder=info.type == fs.FileType.Directory)

    def entry(self) -> Entry | None:
        info = self._request("read", lambda store: store.get_file_info(self.key))
        if info.type != fs.FileType.NotFound:
            return self._entry_of(info)
        # A missing object is no error, but a missing bucket is.
        if not self._request("read", self._has_bucket):
            raise self.failure("reach", OSError("NoSuchBucket"))
        return None

    def _has_bucket(self, store: fs.FileSystem) -> bool:
        """Return whether the bucket exists. One that we may not look at is taken to exist."""
        try:
            return store.get_file_info(self._bucket).type != fs.FileType.NotFound
        except OSError as error:
            if has_cause(error, DENIED):  # Rights are often given to one prefix only.
                return True
            raise

    def entries(self, recursive: bool = False) -> list[Entry]:
        # On Google's store, only a recursive listing shows the folders that have no marker, which is an empty object
        # with the folder's name.
        lists_recursively = recursive or self._scheme == "gs"
        selector = fs.FileSelector(self.key, allow_not_found=True, recursive=lists_recursively)
        infos = self._request("list", lambda store: store.get_file_info(selector))
        distinct_entries = {}
        for entry in map(self._entry_of, infos):
            relative_path = entry.location.path[len(self.path) + 1 :]
            name, _, path_below = relative_path.partition("/")
            if not name or (recursive and entry.is_folder):
                continue
            if path_below and not recursive:
                # What lies deeper only shows that this folder exists.
                entry = Entry(self / name, size_bytes=0, modified_ns=0, is_folder=True)
            distinct_entries[entry.location, entry.is_folder] = entry  # A file and a folder may share a name.
        return list(distinct_entries.values())

    def reader(self) -> Reader:
        return _BucketReader(self)

    def read_bytes(self) -> bytes:
        def read(store: fs.FileSystem) -> bytes:
            with store.open_input_file(self.key) as file:
                return self.read_range(file, 0, file.size())

        return self._request("read", read)

    def read_range(self, file: pa.NativeFile, offset: int, size_bytes: int) -> bytes:
        """Read a range of the open object, in such a way that a failure shows the store's own reason."""
        start = offset
        stop = offset + size_bytes
        for _ in range(_TRIES_FOR_A_REASON):
            skipped_bytes = offset - start
            try:
                return file.read_at(stop - start, start)[skipped_bytes : skipped_bytes + size_bytes]
            except OSError as error:
                if not has_cause(error, REASON_LOST):
                    raise
            # A wider range gives Arrow a buffer that the error fits into.
            start = max(0, offset - _LONGEST_ERROR_BYTES)
            stop = min(file.size(), offset + size_bytes + _LONGEST_ERROR_BYTES)
            # Even the whole object may be shorter than the error. So we also ask for its metadata, which raises an
            # error with the reason if the store is busy.
            self.client().get_file_info(self.key)
            pause(_PAUSE_FOR_A_REASON_S)
        # The first word makes this error count as DENIED, so that it is not retried.
        raise OSError("ACCESS_DENIED: the store describes the object, and will not give its content")

    def writer(self, scratch: Location | None = None, durable: bool = True) -> FileWriter:
        return _BucketWriter(self)

    def write_bytes(self, data: Any, scratch: Location | None = None, durable: bool = True) -> None:
        """Upload this object whole, and retry if that fails.

        Arrow cannot abort an upload: one that fails or is interrupted is closed as a truncated object. So large data is
        uploaded to `scratch` and copied into place, and no upload runs on the thread that Ctrl-C stops.
        """
        if not scratch or len(data) <= _SINGLE_PUT_BYTES:
            self._upload(data, self.key)
            return
        staged = BucketPath(scratch.unfinished_file().path)
        try:
            self._upload(data, staged.key)
            self._request("write", lambda store: store.copy_file(staged.key, self.key))
        finally:
            with suppress(StorageError), briefly():
                staged.remove()

    def _upload(self, data: Any, key: str) -> None:
        """Write data to a key on another thread. A failure is reported under this location's name."""

        def put() -> None:
            client = self.client(retry_s=min(1, deadline_s()))
            with client.open_output_stream(key, compression=None) as stream:
                stream.write(data)

        with Pool(1) as pool:
            self.attempt("write", lambda: pool.submit(put).result())

    def move_to(self, target: Location) -> None:
        """Have the store copy the object itself where it can, so that the data need not be downloaded."""
        entry = self.entry()
        is_too_large_to_copy = entry is not None and entry.size_bytes > _LARGEST_COPY_BYTES
        if not isinstance(target, BucketPath) or is_too_large_to_copy:
            super().move_to(target)
            return
        self._request("write", lambda store: store.copy_file(self.key, target.key))
        self.remove()

    def make_folder(self) -> None:
        """Do nothing, since folders are only prefixes."""

    def sync_folder(self) -> None:
        """Do nothing, since an object is durable once it is written."""

    def remove(self) -> None:
        def delete(store: fs.FileSystem) -> None:
            with suppress(FileNotFoundError):
                store.delete_file(self.key)

        self._request("remove", delete)

    def remove_folder(self) -> None:
        # Arrow leaves a marker object where it removed a folder's last file.
        is_whole_bucket = "/" not in self.key
        if not is_whole_bucket and not self.entries(recursive=True):
            with suppress(OSError), as_os_errors():
                self.client().delete_dir(self.key)

    def free_bytes(self) -> float:
        return math.inf

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease(self)


class _BucketReader(Reader):
    """A reader that makes a request for each read."""

    def __init__(self, location: BucketPath) -> None:
        self._location = location
        self._files_by_process: dict[int, pa.NativeFile] = {}
        self.size_bytes = location.attempt("read", lambda: self._file.size())

    @property
    def _file(self) -> pa.NativeFile:
        """The open object. A forked process opens it again, with its own client."""
        process_id = os.getpid()
        if process_id not in self._files_by_process:
            self._files_by_process[process_id] = self._location.client().open_input_file(self._location.key)
        return self._files_by_process[process_id]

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
                raise OSError("the connection broke off")  # These words count as UNREACHABLE, so the read is retried.
            return data

        return np.frombuffer(self._location.attempt("read", read), np.uint8)

    def close(self) -> None:
        file = self._files_by_process.pop(os.getpid(), None)
        if file:
            file.close()


class _BucketWriter(FileWriter):
    """An upload to an object's final name. The store shows the object only once the upload is closed."""

    def __init__(self, location: BucketPath) -> None:
        self._location = location
        self._unflushed_bytes = 0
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
