"""How Lightning resumes. Its count of epochs runs ahead of the data's once a run with `max_steps` has resumed."""

import functools
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec

from ..._errors import UsageError
from ..._loader.cursor import Cursor
from ..callers import is_called_by

Arguments = ParamSpec("Arguments")

#: The names under which Lightning is imported.
LIGHTNING = ("lightning", "pytorch_lightning")


def refused_to_lightning(load_state_dict: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Make a `load_state_dict` method refuse a call that comes straight from Lightning.

    It is for data whose `len()`, once a state is loaded, counts only the rest of the epoch. Lightning would take that
    length for every later epoch too.
    """

    @functools.wraps(load_state_dict)
    def load_unless_called_by_lightning(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if is_called_by(*LIGHTNING):
            raise UsageError(
                "Lightning would take the rest of this epoch for the length of every epoch.",
                "Give it batches(...).to_dataloader(), which resumes from the same checkpoint.",
            )
        load_state_dict(*args, **kwargs)

    return load_unless_called_by_lightning


def epoch_to_resume(cursor: Cursor, callers: list[FrameType]) -> int | None:
    """Return the epoch that Lightning is about to read, if it has just loaded a position past an epoch's start."""
    if not cursor.resumes_inside_epoch:
        return None
    start = cursor.next
    has_batches_left = cursor.loader.batches_from(start) > 0
    if has_batches_left or _is_finishing_the_saved_epoch(callers):
        return start.epoch
    return start.epoch + 1


def _is_finishing_the_saved_epoch(callers: list[FrameType]) -> bool:
    """Whether Lightning goes back into the saved epoch, although all its batches were used.

    It then asks for one more batch, and drops the pass that gives it.
    """
    # The innermost method of Lightning on the stack leads to the Trainer, which `set_epoch` is not given.
    method_frame = next(frame for frame in callers if "self" in frame.f_locals)
    fit_loop = method_frame.f_locals["self"].trainer.fit_loop
    batch_counts = fit_loop.epoch_loop.batch_progress.current
    return fit_loop.restarting and batch_counts.completed == batch_counts.ready
