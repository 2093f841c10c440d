"""Telling a framework's own calls from a user's, where both use the same method and mean different things."""

import inspect
from collections.abc import Iterator
from types import FrameType

from .._errors import UsageError

LIGHTNING = ("lightning", "pytorch_lightning")


def _callers_in(packages: tuple[str, ...]) -> Iterator[FrameType]:
    """Yield the frames that led to the current call into this package, for as long as they belong to `packages`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals["__name__"] == __name__:
        frame = frame.f_back
    frame = frame and frame.f_back  # That was the method which asks.
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in packages:
        yield frame
        frame = frame.f_back


def is_called_by(*packages: str) -> bool:
    """Whether the current method was called straight from one of these packages."""
    return next(_callers_in(packages), None) is not None


def calling_loop(package: str) -> FrameType | None:
    """Return the frame of the generator in `package` that the current method was called from, if there is one.

    Other functions of the package may lie between them, but no one else's. Each run of a generator has its own frame.
    """
    for frame in _callers_in((package,)):
        if frame.f_code.co_flags & inspect.CO_GENERATOR:
            return frame
    return None


def not_for_lightning() -> UsageError:
    """After a state is loaded, the length is that of the rest of the epoch, which Lightning would keep for good."""
    return UsageError(
        "Lightning would take the rest of this epoch for the length of every epoch.",
        "Give it batches(...).to_dataloader(), which resumes from the same checkpoint.",
    )
