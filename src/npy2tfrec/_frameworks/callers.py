"""Telling a framework's own calls from a user's, where both use the same method and mean different things.

The *current method* is whichever function calls into this module. So a method must ask for itself: a helper that asked
on its behalf would learn only that the method had called it.

For example, Accelerate calls `set_epoch` with its own count at the start of each pass, which must not pin the epoch as
a user's call does.
"""

import inspect
from types import FrameType


def _caller_of_current_method() -> FrameType | None:
    frame = inspect.currentframe()
    while frame and frame.f_globals["__name__"] == __name__:
        frame = frame.f_back
    return frame.f_back if frame else None


def _package_of(frame: FrameType) -> str:
    module = frame.f_globals.get("__name__", "")
    return module.partition(".")[0]


def callers_in(*packages: str) -> list[FrameType]:
    """Return the frames that led to the current method, innermost first, for as long as they belong to `packages`."""
    callers = []
    frame = _caller_of_current_method()
    while frame and _package_of(frame) in packages:
        callers.append(frame)
        frame = frame.f_back
    return callers


def is_called_by(*packages: str) -> bool:
    """Whether the current method was called straight from one of these packages."""
    return bool(callers_in(*packages))


def calling_loop(*packages: str) -> FrameType | None:
    """Return the frame of the generator in `packages` that the current method was called from, if there is one.

    Other functions of theirs may lie between them, but no one else's. Each run of a generator has its own frame.
    """
    for frame in callers_in(*packages):
        if frame.f_code.co_flags & inspect.CO_GENERATOR:
            return frame
    return None
