"""Tells what an error from S3 or Google Cloud Storage means. Arrow gives the cause only as text."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from .retries import RETRY_VARIABLE, deadline_s

DENIED = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|ExpiredToken|PERMISSION_DENIED|UNAUTHENTICATED|status 40[13]"
)
NO_BUCKET = re.compile(r"NO_SUCH_BUCKET|NoSuchBucket|bucket does not exist", re.IGNORECASE)
UNREACHABLE = re.compile(r"NETWORK_CONNECTION|curlCode|CURL error|broke off")
BUSY = re.compile(
    r"SLOW_DOWN|THROTTLING|UNAVAILABLE|INTERNAL|REQUEST_TIMEOUT|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED"
    r"|status (5..|429|408)"
)
#: Arrow receives an error's text in the buffer that was meant for the data. If it does not fit, we get only this.
REASON_LOST = re.compile("Failed to flush response stream")

_QUOTED_NAME = re.compile(r"(?:key|bucket|object) '[^']*'")
_CREDENTIALS_IN_URL = re.compile(r"//[^/\s@]+@")
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

# A service that has never answered more often has a wrong address than an outage, so it is retried only this long.
_FIRST_CONTACT_S = 10
# An unknown error is seldom temporary, so it is retried only this long.
_UNKNOWN_ERROR_S = 2


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Raise Arrow's exceptions as OSError, apart from a lack of memory."""
    try:
        yield
    except MemoryError:
        raise
    except pa.ArrowException as error:
        raise OSError(str(error)) from error


def has_cause(error: OSError, *causes: re.Pattern[str]) -> bool:
    """Return whether an error's text matches any of the causes, which are patterns such as DENIED."""
    text = _QUOTED_NAME.sub("", str(error))  # A user's name for an object could hold any word.
    return any(cause.search(text) for cause in causes)


def patience_s(error: OSError, *, store_has_answered: bool) -> float:
    """Return how long to keep retrying a request that fails with this error."""
    if isinstance(error, FileNotFoundError) or has_cause(error, DENIED, NO_BUCKET):
        return 0
    if has_cause(error, UNREACHABLE):
        return deadline_s() if store_has_answered else deadline_s(_FIRST_CONTACT_S)
    if has_cause(error, BUSY):
        return deadline_s()
    return min(deadline_s(), _UNKNOWN_ERROR_S)


def cause_and_hint(error: OSError) -> tuple[str, str]:
    """Return the cause of an error in words for the user, and what to do about it."""
    if has_cause(error, DENIED):
        return "access denied", "Check the credentials, and that they have rights to this bucket."
    if has_cause(error, NO_BUCKET):
        return "the bucket does not exist", "Check its name and the endpoint, or create it."
    if isinstance(error, FileNotFoundError):
        return "no such object", ""
    hint = "Check the network, the endpoint and the region."
    if has_cause(error, UNREACHABLE, BUSY):
        hint += f" To wait longer, set {RETRY_VARIABLE}."
    return _without_secrets(str(error)), hint


def _without_secrets(text: str) -> str:
    for variable in _SECRET_VARIABLES:
        secret = os.environ.get(variable)
        if secret:
            text = text.replace(secret, "***")
    return _CREDENTIALS_IN_URL.sub("//***@", text)
