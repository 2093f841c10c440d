"""How Lightning resumes. Its count of epochs runs ahead of the data's once a run with `max_steps` has resumed."""

from types import FrameType

from ..._errors import UsageError
from ..._loader.cursor import Cursor

LIGHTNING = ("lightning", "pytorch_lightning")


def not_for_lightning() -> UsageError:
    """After a state is loaded, the length is that of the rest of the epoch, which Lightning would keep for good."""
    return UsageError(
        "Lightning would take the rest of this epoch for the length of every epoch.",
        "Give it batches(...).to_dataloader(), which resumes from the same checkpoint.",
    )


def epoch_to_resume(cursor: Cursor, callers: list[FrameType]) -> int | None:
    """Return the epoch that Lightning is about to read, if it has just loaded a position past an epoch's start."""
    start = cursor.next
    if cursor.loader.options.start_batch or not (start.batch or start.offset):
        return None
    if cursor.loader.batches_from(start) or _is_finishing_the_saved_epoch(callers):
        return start.epoch
    return start.epoch + 1


def _is_finishing_the_saved_epoch(callers: list[FrameType]) -> bool:
    """Lightning then asks for one more batch, although all were used, and drops the pass that gives it."""
    caller = next(frame for frame in callers if "self" in frame.f_locals)
    fit_loop = caller.f_locals["self"].trainer.fit_loop
    batches = fit_loop.epoch_loop.batch_progress.current
    return fit_loop.restarting and batches.completed == batches.ready
