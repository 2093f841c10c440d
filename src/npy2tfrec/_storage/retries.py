"""Retries requests to a bucket while its service is throttled or down."""

import logging
import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from .._errors import UsageError
from .._notes import Note
from .._threads import pause
from .._wording import quoted

Result = TypeVar("Result")

#: This environment variable sets how many seconds a request may keep failing.
RETRY_VARIABLE = "NPY2TFREC_RETRY_SECONDS"
_DEFAULT_DEADLINE_S = 600.0
_BRIEF_DEADLINE_S = 1.0
_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 5.0
# The user is told of a wait once it has lasted this long, and then at intervals.
_LOG_AFTER_S = 2.0
_LOG_EVERY_S = 30.0

# This uses the system's randomness, so that forked workers do not all retry together and the user's seed is left alone.
_jitter = random.SystemRandom()
_this_thread = threading.local()
_last_logged_s = -math.inf


def deadline_s(default_s: float = _DEFAULT_DEADLINE_S) -> float:
    """Return how long one request may keep failing. That is `default_s`, unless RETRY_VARIABLE is set."""
    setting = os.environ.get(RETRY_VARIABLE)
    seconds = _parse_seconds(setting) if setting else default_s
    return min(seconds, getattr(_this_thread, "longest_deadline_s", math.inf))


def _parse_seconds(setting: str) -> float:
    try:
        seconds = float(setting)
    except ValueError:
        seconds = math.nan
    if math.isnan(seconds) or seconds < 0:
        raise UsageError(f"{RETRY_VARIABLE} is {quoted(setting)}.", "Set it to a number of seconds, 0 or more.")
    return seconds


@contextmanager
def briefly() -> Iterator[None]:
    """Shorten this thread's retries, for work that may be left undone, such as clearing up after a failure."""
    _this_thread.longest_deadline_s = _BRIEF_DEADLINE_S
    try:
        yield
    finally:
        _this_thread.longest_deadline_s = math.inf


def retry(
    operation: Callable[[], Result], patience_s: Callable[[OSError], float], describe: Callable[[OSError], str]
) -> Result:
    """Call `operation` until it does not raise OSError, with pauses that grow and are jittered.

    `patience_s(error)` says how long to keep trying, counted from the first failure. After that the error is raised.
    `describe(error)` gives the sentence that tells the user why we are waiting.
    """
    first_failure_s = None
    backoff_s = _FIRST_PAUSE_S
    while True:
        try:
            return operation()
        except OSError as error:
            now_s = time.monotonic()
            if first_failure_s is None:
                first_failure_s = now_s
            waited_s = now_s - first_failure_s
            left_s = patience_s(error) - waited_s
            if left_s <= 0:
                raise
            if waited_s > _LOG_AFTER_S:
                _log_wait(describe(error), left_s)
        pause(min(left_s, backoff_s * _jitter.uniform(0.5, 1)))
        backoff_s = min(2 * backoff_s, _LONGEST_PAUSE_S)


def _log_wait(problem: str, left_s: float) -> None:
    """Tell the user why we are waiting, unless any thread has done so recently."""
    global _last_logged_s
    now_s = time.monotonic()
    if now_s - _last_logged_s > _LOG_EVERY_S:
        _last_logged_s = now_s
        Note(f"{problem} Waiting, for up to {left_s:.0f} more seconds ({RETRY_VARIABLE}).").log(logging.WARNING)
