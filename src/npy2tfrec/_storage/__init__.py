"""Files on a disk or in a bucket, behind one interface."""

import os
import re

from .._errors import UsageError
from .._wording import quoted
from .location import Entry, FileWriter, Location, Reader
from .system import tidy_path

__all__ = ["Entry", "FileWriter", "Location", "Reader", "is_archive_name", "locate"]

# A scheme has at least two characters, so that a Windows drive is not taken for one.
_URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+]+)://(?P<rest>.*)", re.DOTALL)
# This matches the start of a query, as in "?region=". Any other "?" may be a glob's wildcard.
_URL_PARAMETER = re.compile(r"\?[\w-]+=")
_ARCHIVE_IN_A_PATH = re.compile(r"\.(zip|tar|tgz|tar\.gz|tar\.bz2|tar\.xz)(?=/)", re.IGNORECASE)


def locate(path: str | os.PathLike[str] | Location) -> Location:
    """Return the location that a local path, an s3:// URL or a gs:// URL names. Nothing need exist there.

    A path may go on inside a zip or tar archive, as photos.zip/train does.
    """
    if isinstance(path, Location):
        return path
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"Expected a path, not {type(path).__name__}.")
    text = os.fsdecode(path)
    location = _locate_plain(text)
    for ending in _ARCHIVE_IN_A_PATH.finditer(location.path):
        archive = location.with_path(location.path[: ending.end()]).entry()
        if archive and not archive.is_folder:
            from .archive import inside_of

            return inside_of(archive).with_path(location.path)
    return location


def is_archive_name(name: str) -> bool:
    return bool(_ARCHIVE_IN_A_PATH.search(name + "/"))


def _locate_plain(text: str) -> Location:
    url = _URL.match(text)
    if url:
        return _locate_in_bucket(url["scheme"], url["rest"])
    from .local import LocalPath

    return LocalPath(tidy_path(text))


def _locate_in_bucket(scheme: str, bucket_and_key: str) -> Location:
    prefix = f"{scheme}://"
    if scheme not in ("s3", "gs"):
        raise UsageError(f"{quoted(prefix)} paths are not supported.", "Use a local path, s3:// or gs://.")
    bucket = bucket_and_key.partition("/")[0]
    if "@" in bucket or ":" in bucket or _URL_PARAMETER.search(bucket_and_key):
        raise UsageError(
            f"A {prefix} path must hold only a bucket and a key: no credentials, port or parameters.",
            "Set them in the environment, such as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.",
        )
    if not bucket:
        raise UsageError(f"{quoted(prefix + bucket_and_key)} names no bucket.")
    from .bucket import BucketPath

    with_single_slashes = re.sub("/+", "/", bucket_and_key)
    return BucketPath(prefix + with_single_slashes.rstrip("/"))
