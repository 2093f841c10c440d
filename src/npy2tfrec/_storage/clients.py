"""Arrow's clients for S3 and Google Cloud Storage, and what their errors mean. Arrow gives the cause only as text."""

import os
import re
from datetime import timedelta
from functools import cache

import pyarrow as pa
from pyarrow import fs

CONNECTIONS = 64
DENIED = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|ExpiredToken|PERMISSION_DENIED|UNAUTHENTICATED|status 40[13]"
)
NO_BUCKET = re.compile(r"NO_SUCH_BUCKET|NoSuchBucket|bucket does not exist", re.IGNORECASE)
UNREACHABLE = re.compile(r"NETWORK_CONNECTION|curlCode|CURL error|broke off")
BUSY = re.compile(
    r"SLOW_DOWN|THROTTLING|UNAVAILABLE|INTERNAL|REQUEST_TIMEOUT|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED"
    r"|status (5..|429|408)"
)
#: Arrow reads an error into the buffer for the data. If that is too small, it says only this.
REASON_LOST = re.compile("Failed to flush response stream")
_HOME_REGION = re.compile(r"bucket is located in '([\w-]+)'")
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def says(error: OSError, *patterns: re.Pattern[str]) -> bool:
    text = re.sub(r"(?:key|bucket|object) '[^']*'", "", str(error))
    return any(pattern.search(text) for pattern in patterns)


def without_secrets(text: str) -> str:
    for secret in filter(None, map(os.environ.get, _SECRETS)):
        text = text.replace(secret, "***")
    return re.sub(r"//[^/\s@]+@", "//***@", text)


def settings() -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(("AWS_", "STORAGE_EMULATOR")))


def connect(scheme: str, bucket: str, retry_s: float = 0) -> fs.FileSystem:
    """`retry_s` is how long the client itself retries a request, for an upload that cannot be repeated from outside."""
    return _connect(scheme, bucket, retry_s, settings(), os.getpid())


# Each process has its own, since a connection that crosses a fork mixes up replies. None is ever dropped: closing one
# in a forked process could close it for the parent.
@cache
def _connect(scheme: str, bucket: str, retry_s: float, own: tuple[tuple[str, str], ...], process: int) -> fs.FileSystem:
    if scheme == "s3":
        return _s3(_region(bucket, own), retry_s)
    limit = timedelta(seconds=max(retry_s, 0.5))  # To Arrow, 0 means its own default.
    if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
        protocol, _, host = emulator.rpartition("://")
        return fs.GcsFileSystem(
            anonymous=True, scheme=protocol or "http", endpoint_override=host, retry_time_limit=limit
        )
    return fs.GcsFileSystem(retry_time_limit=limit)


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _region(bucket: str, own: tuple[tuple[str, str], ...]) -> str:
    """The bucket's own. That of the environment only says whom to ask."""
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region and not _endpoint():
        return fs.resolve_s3_region(bucket)
    region = region or "us-east-1"
    try:
        _s3(region, 0).get_file_info(bucket)
    except OSError as error:
        if home := _HOME_REGION.search(str(error)):
            return home[1]
        if says(error, UNREACHABLE, BUSY):
            raise
    return region


def _s3(region: str, retry_s: float) -> fs.FileSystem:
    # The "standard" strategy draws on a shared budget, which throttling empties. This one pauses for 0, 50, 100... ms.
    retries = fs.AwsDefaultS3RetryStrategy(max_attempts=int(retry_s / 0.025).bit_length())
    # Without it, even a small object takes the three requests of a multipart upload.
    delayed = {"allow_delayed_open": True} if int(pa.__version__.partition(".")[0]) >= 21 else {}
    # Arrow sizes the client's connection pool by its I/O threads at this moment.
    threads = pa.io_thread_count()
    pa.set_io_thread_count(max(threads, CONNECTIONS))
    try:
        return fs.S3FileSystem(
            region=region,
            endpoint_override=_endpoint(),
            connect_timeout=10,
            request_timeout=60,
            retry_strategy=retries,
            **delayed,
        )
    finally:
        pa.set_io_thread_count(threads)
