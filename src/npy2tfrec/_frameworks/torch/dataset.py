"""`Batches.to_torch`: an IterableDataset whose copies in a DataLoader's workers take the batches in turn."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from ..._errors import UsageError
from ..._loader.cursor import MAX_WORKERS, Cursor, Pass
from ..._loader.state import position_of, state_of
from ..callers import calling_loop
from . import accelerate
from .lightning import refused_to_lightning


def _to_shared_memory(array: np.ndarray) -> Any:
    return torch.from_numpy(array).clone().share_memory_()


class BatchesDataset(IterableDataset):
    """The batches of a split, for `DataLoader(..., batch_size=None)` or torchdata's `StatefulDataLoader`."""

    def __init__(self, cursor: Cursor, description: str) -> None:
        self._cursor = cursor
        self._description = description
        #: Accelerate takes a batch for each of its processes at every step.
        self._batches_per_step = 1
        cursor.share(_to_shared_memory)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a copy, with its position in shared memory.

        A worker's position is there already, but that of a copy from `pickle` or `deepcopy` is not.
        """
        self.__dict__.update(state)
        self._cursor.memory.share_memory_()

    @property
    def cursor(self) -> Cursor:
        """The position. A process that was forked for another rank gets its own here, and a worker keeps sharing."""
        if get_worker_info() is None:
            self._cursor.share(_to_shared_memory)
        return self._cursor

    def __repr__(self) -> str:
        return f"{self._description}.to_torch()"

    def __len__(self) -> int:
        return self.cursor.loader.batches_from(self.cursor.next)

    def __iter__(self) -> Iterator[Any]:
        accelerate.check_skipped_batches(self, self.cursor)
        return _PassIterator(self.cursor)

    def set_epoch(self, epoch: int) -> None:
        """Make every pass this epoch, until this is called again."""
        if calling_loop("accelerate"):
            # Accelerate starts each pass with its own count, which is 0 again after a restart. So that is ignored.
            accelerate.check_starting_loader(self.cursor)
            self._batches_per_step = accelerate.batches_per_step()
            self.cursor.unpin()
        else:
            self.cursor.set_epoch(epoch)

    def state_dict(self, taken: int | None = None) -> dict[str, Any]:
        """Return the position after the last batch that was handed out, as `Batches.state_dict` gives it."""
        cursor = self.cursor
        worker = get_worker_info()
        if worker and worker.dataset is not self:
            raise UsageError(
                "In a DataLoader's worker, a dataset that wraps to_torch() cannot save its position.",
                "Use num_workers=0, or give the loader to_torch() itself and move your own steps to its collate_fn.",
            )
        if worker:
            return {}  # A StatefulDataLoader's worker is resumed by its iterator's state.
        if taken is None:
            taken = accelerate.batches_used(self, cursor)
        elif self._batches_per_step > 1:
            # The loop has counted its steps, and the last of them may have taken fewer batches than the others.
            batches_in_pass = cursor.loader.batches_from(cursor.latest_start)
            taken = min(taken * self._batches_per_step, batches_in_pass)
        return state_of(cursor.loader, cursor.reached(taken))

    @refused_to_lightning
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a position that `state_dict` gave."""
        if get_worker_info() is None:
            self.cursor.go_to(position_of(self.cursor.loader, state))


class _PassIterator:
    """A pass, or a worker's part of one. StatefulDataLoader saves and loads its state, in each worker."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._pass: Pass | None = None
        self._batches: Iterator[Any] = iter(())
        worker = get_worker_info()
        if worker is None:
            return  # The pass begins at its first batch, since trainers make an iterator before they set the epoch.
        if worker.num_workers > MAX_WORKERS:
            raise UsageError(f"to_torch() serves up to {MAX_WORKERS:,} workers.")
        base_seed = worker.seed - worker.id  # PyTorch seeds each worker with one base seed plus the worker's id.
        self._start_reading(cursor.join(worker.id, worker.num_workers, base_seed))

    def _start_reading(self, new_pass: Pass) -> None:
        self._pass = new_pass
        batches = self._cursor.loader.arrays(new_pass.start, new_pass.every)
        self._batches = new_pass.counting(batches)

    def __iter__(self) -> "_PassIterator":
        return self

    def __next__(self) -> Any:
        if self._pass is None:
            self._start_reading(self._cursor.begin())
        return next(self._batches)

    def state_dict(self) -> dict[str, Any]:
        if self._pass is None:
            return state_of(self._cursor.loader, self._cursor.next)
        return state_of(self._cursor.loader, self._pass.position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        start = position_of(self._cursor.loader, state)
        # A worker has joined its pass already, and keeps taking every n-th batch.
        every = self._pass.every if self._pass else 1
        self._start_reading(self._cursor.resume(start, every))
