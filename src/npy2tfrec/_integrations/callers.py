"""Telling a framework's own loop from a user's call, where both use the same method and mean different things."""

import inspect
from types import FrameType


def calling_loop(package: str) -> FrameType | None:
    """Return the frame of the generator in `package` that the current method was called from, if there is one.

    Other functions of the package may lie between them, but no one else's. Each run of a generator has its own frame.
    """
    frame = inspect.currentframe()
    for _ in ("this function", "the method"):
        frame = frame and frame.f_back
    while frame and frame.f_globals.get("__name__", "").startswith(f"{package}."):
        if frame.f_code.co_flags & inspect.CO_GENERATOR:
            return frame
        frame = frame.f_back
    return None
