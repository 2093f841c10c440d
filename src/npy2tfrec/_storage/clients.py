"""Creates and keeps Arrow's clients for S3 and Google Cloud Storage."""

import os
import re
from datetime import timedelta
from functools import cache

import pyarrow as pa
from pyarrow import fs

from .bucket_errors import BUSY, UNREACHABLE, has_cause

#: The names and values of the environment variables that configure a client.
ClientSettings = tuple[tuple[str, str], ...]

#: This many requests to a bucket may be in flight at once.
CONNECTIONS = 64
# S3's error names the right region in these words when it is asked in the wrong one.
_BUCKET_REGION = re.compile(r"bucket is located in '([\w-]+)'")
# To Arrow, a limit of 0 means its own default.
_SHORTEST_GOOGLE_RETRY_S = 0.5
# AWS's default strategy pauses for 0, 50, 100, 200... ms, so n attempts take about 2**n times this.
_S3_BACKOFF_UNIT_S = 0.025
_FIRST_ARROW_WITH_DELAYED_OPEN = 21


def client_settings() -> ClientSettings:
    """Return the current settings. They key the cache of clients, so that a changed variable takes effect."""
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(("AWS_", "STORAGE_EMULATOR")))


def connect(scheme: str, bucket: str, retry_s: float = 0) -> fs.FileSystem:
    """Return this process's client for a bucket.

    The client itself retries a failed request for `retry_s`. A streamed upload needs that, since the caller no longer
    has the data to send again.
    """
    return _cached_client(scheme, bucket, retry_s, client_settings(), os.getpid())


# Each process has its own clients, since a connection that crosses a fork mixes up replies. None is ever dropped:
# closing one in a forked process could close it for the parent.
@cache
def _cached_client(
    scheme: str, bucket: str, retry_s: float, settings: ClientSettings, process_id: int
) -> fs.FileSystem:
    """Create a client. `process_id` is here only to be part of the cache's key."""
    if scheme == "s3":
        return _s3_client(_find_region(bucket, settings), retry_s)
    return _google_client(retry_s)


def _google_client(retry_s: float) -> fs.FileSystem:
    retry_limit = timedelta(seconds=max(retry_s, _SHORTEST_GOOGLE_RETRY_S))
    emulator = os.environ.get("STORAGE_EMULATOR_HOST")
    if not emulator:
        return fs.GcsFileSystem(retry_time_limit=retry_limit)
    protocol, _, host = emulator.rpartition("://")
    return fs.GcsFileSystem(
        anonymous=True, scheme=protocol or "http", endpoint_override=host, retry_time_limit=retry_limit
    )


def _s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _find_region(bucket: str, settings: ClientSettings) -> str:
    """Return the region that a bucket lies in. The region in the environment only says where to ask for that."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region and not _s3_endpoint():
        return fs.resolve_s3_region(bucket)
    region = region or "us-east-1"
    try:
        _s3_client(region, retry_s=0).get_file_info(bucket)
    except OSError as error:
        redirect = _BUCKET_REGION.search(str(error))
        if redirect:
            return redirect[1]
        if has_cause(error, UNREACHABLE, BUSY):
            raise
    return region


def _s3_client(region: str, retry_s: float) -> fs.FileSystem:
    # AWS's "standard" strategy is not used, since its requests share one quota of retries, which throttling empties.
    attempts = int(retry_s / _S3_BACKOFF_UNIT_S).bit_length()
    retry_strategy = fs.AwsDefaultS3RetryStrategy(max_attempts=attempts)

    newer_options = {}
    arrow_version = int(pa.__version__.partition(".")[0])
    if arrow_version >= _FIRST_ARROW_WITH_DELAYED_OPEN:
        # Without this, even a small object takes the three requests of a multipart upload.
        newer_options["allow_delayed_open"] = True

    # Arrow sizes the client's connection pool by the number of its I/O threads at this moment.
    io_threads = pa.io_thread_count()
    pa.set_io_thread_count(max(io_threads, CONNECTIONS))
    try:
        return fs.S3FileSystem(
            region=region,
            endpoint_override=_s3_endpoint(),
            connect_timeout=10,
            request_timeout=60,
            retry_strategy=retry_strategy,
            **newer_options,
        )
    finally:
        pa.set_io_thread_count(io_threads)
