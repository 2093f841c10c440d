"""What Accelerate does to a loader that it prepares, also inside Hugging Face's Trainer.

Accelerate makes a new DataLoader for the dataset, which reads one step ahead. With several processes, the first process
reads a batch for each of them at every step. A *pass* is one iteration over that DataLoader.
"""

import sys
from typing import Any

from ..._errors import UsageError
from ..._integers import ceil_div
from ..._loader.cursor import Cursor


def _running_loader(dataset: Any) -> Any:
    """Return the loader of Accelerate that is in the middle of a pass over `dataset`, or None."""
    if "accelerate" not in sys.modules:
        return None
    from accelerate.data_loader import IterableDatasetShard
    from accelerate.state import GradientState

    for loader in reversed(GradientState().dataloader_references):
        if loader is None:
            continue
        loader_dataset = loader.dataset
        if isinstance(loader_dataset, IterableDatasetShard):
            loader_dataset = loader_dataset.dataset
        if loader_dataset is dataset:
            return loader
    return None


def batches_per_step() -> int:
    """Return how many batches Accelerate takes at every step, which is one for each of its processes."""
    from accelerate.state import PartialState

    return PartialState().num_processes


def check_starting_loader(cursor: Cursor) -> None:
    """Refuse a pass that the loader which is just starting would get wrong with several processes."""
    from accelerate.state import GradientState, PartialState

    if PartialState().num_processes == 1:
        return
    if cursor.loader.options.world_size > 1:
        raise UsageError(
            "Accelerate divides the batches among its processes, and so do rank and world_size: rows would be lost.",
            "Do not pass this loader to accelerator.prepare(), or leave out rank and world_size.",
        )
    if GradientState().active_dataloader.use_stateful_dataloader:
        raise UsageError(
            "With several processes, use_stateful_dataloader saves a position that the loop has not reached.",
            "Turn it off, and pass what to_dataloader() returned to accelerator.register_for_checkpointing().",
        )


def check_skipped_batches(dataset: Any, cursor: Cursor) -> None:
    """Refuse `skip_first_batches` unless the cursor is at the start of the right epoch.

    Accelerate's `skip_first_batches` knows no epoch: it skips the first batches of whichever epoch comes next.
    """
    loader = _running_loader(dataset)
    if loader is None or not loader.skip_batches or loader.end_of_dataloader:
        return
    if cursor.resumes_inside_epoch:
        raise UsageError("skip_first_batches() and the loaded state would both skip batches.", "Choose one.")
    if cursor.loader.options.shuffle and not cursor.is_epoch_given:
        raise UsageError(
            "skip_first_batches() does not say which epoch it resumes, and another would lose and repeat rows.",
            "Call set_epoch() first. In Trainer.get_train_dataloader, return self.accelerator.prepare(loader).",
        )


def batches_used(dataset: Any, cursor: Cursor) -> int | None:
    """Return how many batches of the latest pass have reached the loop, or None if Accelerate holds none back."""
    loader = _running_loader(dataset)
    if loader is None:
        return None
    if loader.num_workers:
        raise UsageError(
            "The workers of a loader that Accelerate has prepared read ahead, so its position is not known here.",
            "Use num_workers=0, or do not pass the loader to accelerator.prepare().",
        )
    if loader.end_of_dataloader or cursor.latest is None:
        return None
    step_size = batches_per_step()
    steps_read = ceil_div(cursor.latest.batches_given, step_size)
    steps_used = max(0, steps_read - 1)
    return steps_used * step_size
