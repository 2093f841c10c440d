"""Waiting out a store that is throttled or down."""

import logging
import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from .._errors import UsageError, quoted
from .._notes import Note
from .._threads import pause

Result = TypeVar("Result")

VARIABLE = "NPY2TFREC_RETRY_SECONDS"
_DEFAULT_S = 600.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 5.0
_QUIET_S, _LOG_EVERY_S = 2.0, 30.0

# The system's randomness, so that forked workers do not all retry together and the user's seed is left alone.
_jitter = random.SystemRandom()
_thread = threading.local()
_logged_s = -math.inf


def deadline_s(default_s: float = _DEFAULT_S) -> float:
    """How long one request may keep failing."""
    try:
        seconds = float(text) if (text := os.environ.get(VARIABLE)) else default_s
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise UsageError(f"{VARIABLE} is {quoted(text)}.", "Set it to a number of seconds, 0 or more.")
    return min(seconds, getattr(_thread, "most_s", math.inf))


@contextmanager
def briefly() -> Iterator[None]:
    """For work that may be left undone, such as clearing up after a failure."""
    _thread.most_s = 1.0
    try:
        yield
    finally:
        _thread.most_s = math.inf


def retrying(
    operation: Callable[[], Result], patience_s: Callable[[OSError], float], describe: Callable[[OSError], str]
) -> Result:
    """With capped, jittered backoff. `patience_s` says how long after the first failure an error is given up on."""
    global _logged_s
    first_s, longest_s = None, _FIRST_PAUSE_S
    while True:
        try:
            return operation()
        except OSError as error:
            now_s = time.monotonic()
            first_s = first_s or now_s
            if (left_s := first_s + patience_s(error) - now_s) <= 0:
                raise
            if now_s - first_s > _QUIET_S and now_s - _logged_s > _LOG_EVERY_S:
                _logged_s = now_s
                note = Note(f"{describe(error)} Waiting, for up to {left_s:.0f} more seconds ({VARIABLE}).")
                note.log(logging.WARNING)
        pause(min(left_s, longest_s * _jitter.uniform(0.5, 1)))
        longest_s = min(2 * longest_s, _LONGEST_PAUSE_S)
