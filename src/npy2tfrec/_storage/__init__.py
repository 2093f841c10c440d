"""Files on a disk or in a bucket, behind one interface."""

import os
import re

from .._errors import UsageError, quoted
from .location import Entry, Location, Reader, Writer
from .system import tidy_path

__all__ = ["Entry", "Location", "Reader", "Writer", "locate"]


def locate(path: str | os.PathLike[str] | Location) -> Location:
    if isinstance(path, Location):
        return path
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"Expected a path, not {type(path).__name__}.")
    text = os.fsdecode(path)
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+]+)://", text)
    if not scheme:
        from .local import LocalPath

        return LocalPath(tidy_path(text))
    if scheme[1] not in ("s3", "gs"):
        raise UsageError(f"{quoted(scheme[0])} paths are not supported.", "Use a local path, s3:// or gs://.")
    bucket = text[scheme.end() :].partition("/")[0]
    if "@" in bucket or ":" in bucket or re.search(r"\?[\w-]+=", text):
        raise UsageError(
            f"A {scheme[0]} path must hold only a bucket and a key: no credentials, port or parameters.",
            "Set them in the environment, such as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL.",
        )
    if not bucket:
        raise UsageError(f"{quoted(text)} names no bucket.")
    from .bucket import BucketPath

    return BucketPath(scheme[0] + re.sub("/+", "/", text[scheme.end() :]).rstrip("/"))
