"""Objects in S3 or Google Cloud Storage, through Arrow's file systems."""

import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import fs

from .lease import lease
from .location import Entry, Location, Reader, Writer

Result = TypeVar("Result")

_CONNECTIONS = 64
# The SDK retries a failed request. We retry what it cannot, such as a body that breaks off.
_SDK_ATTEMPTS = 4
_PAUSES_S = (0.1, 0.5, 2.0)
# Uploads run in the background and queue without limit unless we wait for them.
_FLUSH_EVERY_BYTES = 32 << 20
# Up to this size Arrow sends an object in one request.
_SINGLE_PUT_BYTES = 4 << 20
_DENIED = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|ExpiredToken|PERMISSION_DENIED|UNAUTHENTICATED|status 40[13]"
)
_NO_BUCKET = re.compile(r"NO_SUCH_BUCKET|NoSuchBucket|bucket does not exist", re.IGNORECASE)
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def _says(error: OSError, pattern: re.Pattern[str]) -> bool:
    """Arrow gives the cause only as text, which also quotes the key and the bucket."""
    return bool(pattern.search(re.sub(r"(?:key|bucket|object) '[^']*'", "", str(error))))


@lru_cache(maxsize=16)
def _connect(scheme: str, bucket: str, settings: tuple[tuple[str, str], ...]) -> fs.FileSystem:
    environment = dict(settings)
    if scheme == "gs":
        limit = timedelta(seconds=30)
        if emulator := environment.get("STORAGE_EMULATOR_HOST"):
            protocol, _, host = emulator.rpartition("://")
            return fs.GcsFileSystem(
                anonymous=True, scheme=protocol or "http", endpoint_override=host, retry_time_limit=limit
            )
        return fs.GcsFileSystem(retry_time_limit=limit)
    endpoint = environment.get("AWS_ENDPOINT_URL_S3") or environment.get("AWS_ENDPOINT_URL")
    region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    # Arrow sizes the client's connection pool by its I/O threads at this moment.
    threads = pa.io_thread_count()
    pa.set_io_thread_count(max(threads, _CONNECTIONS))
    try:
        return fs.S3FileSystem(
            region=region,
            endpoint_override=endpoint,
            allow_delayed_open=True,
            connect_timeout=10,
            request_timeout=60,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_SDK_ATTEMPTS),
        )
    finally:
        pa.set_io_thread_count(threads)


class BucketPath(Location):
    parallel_reads = _CONNECTIONS
    is_local = False

    @property
    def key(self) -> str:
        return self.path.partition("://")[2]

    @property
    def store(self) -> fs.FileSystem:
        settings = tuple((k, v) for k, v in os.environ.items() if k.startswith(("AWS_", "STORAGE_EMULATOR")))
        return _connect(self.path[:2], self.key.partition("/")[0], settings)

    def attempt(self, action: str, operation: Callable[[], Result]) -> Result:
        with self.reporting(action):
            for pause_s in _PAUSES_S:
                try:
                    return operation()
                except OSError as error:
                    if isinstance(error, FileNotFoundError) or _says(error, _DENIED) or _says(error, _NO_BUCKET):
                        raise
                time.sleep(pause_s)
            return operation()

    def explain(self, error: OSError) -> tuple[str, str]:
        if _says(error, _DENIED):
            return "access denied", "Check the credentials, and that they have rights to this bucket."
        if _says(error, _NO_BUCKET):
            return "the bucket does not exist", "Check its name and the endpoint, or create it."
        if isinstance(error, FileNotFoundError):
            return "no such object", ""
        text = str(error)
        for secret in filter(None, map(os.environ.get, _SECRETS)):
            text = text.replace(secret, "***")
        return re.sub(r"//[^/\s@]+@", "//***@", text), "Check the network, the endpoint and the region."

    def absolute(self) -> Location:
        return self

    def _entry_of(self, info: fs.FileInfo) -> Entry:
        location = type(self)(f"{self.path[:2]}://{info.path}")
        return Entry(location, info.size or 0, info.mtime_ns or 0, info.type == fs.FileType.Directory)

    def entry(self) -> Entry | None:
        info = self.attempt("read", lambda: self.store.get_file_info(self.key))
        if info.type != fs.FileType.NotFound:
            return self._entry_of(info)
        if not self.attempt("read", self._has_bucket):
            raise self.failure("reach", OSError("NoSuchBucket"))
        return None

    def _has_bucket(self) -> bool:
        try:
            return self.store.get_file_info(self.key.partition("/")[0]).type != fs.FileType.NotFound
        except OSError as error:
            if _says(error, _DENIED):  # Rights are often given to one prefix only.
                return True
            raise

    def entries(self, recursive: bool = False) -> list[Entry]:
        selector = fs.FileSelector(self.key, allow_not_found=True, recursive=recursive)
        found = map(self._entry_of, self.attempt("list", lambda: self.store.get_file_info(selector)))
        return [entry for entry in found if not (recursive and entry.is_folder)]

    def reader(self) -> Reader:
        return _BucketReader(self)

    def read_bytes(self) -> bytes:
        return self.attempt("read", lambda: self.store.open_input_file(self.key).read())

    def writer(self, scratch: Location | None = None, durable: bool = True) -> Writer:
        return _BucketWriter(self)

    def write_bytes(self, data: Any, scratch: Location | None = None, durable: bool = True) -> None:
        # Arrow cannot abort an upload: one that fails or is interrupted is closed as a short object. So a
        # large one is copied into place once it is whole, and none runs on the thread that Ctrl-C stops.
        is_staged = scratch and len(data) > _SINGLE_PUT_BYTES
        staged = BucketPath(f"{scratch}/.{os.urandom(8).hex()}.part") if is_staged else None

        def put() -> None:
            with self.store.open_output_stream((staged or self).key, compression=None) as stream:
                stream.write(data)

        try:
            with ThreadPoolExecutor(1, thread_name_prefix="npy2tfrec") as pool:
                self.attempt("write", lambda: pool.submit(put).result())
            if staged:
                self.attempt("write", lambda: self.store.copy_file(staged.key, self.key))
        finally:
            if staged:
                with suppress(OSError):
                    self.store.delete_file(staged.key)

    def make_folder(self) -> None:
        """Folders are only prefixes."""

    def sync_folder(self) -> None:
        """An object is durable once it is written."""

    def remove(self) -> None:
        def delete() -> None:
            with suppress(FileNotFoundError):
                self.store.delete_file(self.key)

        self.attempt("remove", delete)

    def remove_folder(self) -> None:
        # Arrow leaves a marker object where it removed a folder's last file.
        if "/" in self.key and not self.entries(recursive=True):
            with suppress(OSError):
                self.store.delete_dir(self.key)

    def free_bytes(self) -> float:
        return float("inf")

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease(self)


class _BucketReader(Reader):
    def __init__(self, location: BucketPath) -> None:
        self._location = location
        self._file = location.attempt("read", lambda: location.store.open_input_file(location.key))
        self.size_bytes = self._file.size()

    def read_into(self, offset: int, out: np.ndarray) -> int:
        data = self.view(offset, len(out))
        out[: len(data)] = data
        return len(data)

    def view(self, offset: int, size_bytes: int) -> np.ndarray:
        size_bytes = min(size_bytes, self.size_bytes - offset)
        if size_bytes <= 0:
            return np.empty(0, np.uint8)

        def read() -> bytes:
            data = self._file.read_at(size_bytes, offset)
            if len(data) < size_bytes:
                raise OSError("the connection broke off")
            return data

        return np.frombuffer(self._location.attempt("read", read), np.uint8)

    def close(self) -> None:
        self._file.close()


class _BucketWriter(Writer):
    def __init__(self, location: BucketPath) -> None:
        self._location, self._unflushed_bytes = location, 0
        self._stream = location.attempt(
            "write", lambda: location.store.open_output_stream(location.key, compression=None)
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
        with suppress(OSError):
            self._stream.close()
            self._location.store.delete_file(self._location.key)
