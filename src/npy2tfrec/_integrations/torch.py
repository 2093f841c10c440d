"""`Batches.to_torch`: an IterableDataset whose copies in a DataLoader's workers agree on the epoch.

Workers get a fresh copy for each epoch, or keep one for good. Neither hears from the main process, so what they
must know is in shared memory.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from .._errors import UsageError
from .._permutation import derive_key
from .._reader.epochs import Epochs, Place
from .._reader.passes import Passes

_MAX_WORKERS = 1024
_COUNT_BITS = 31


class _Workers:
    def __init__(self, epochs: Epochs) -> None:
        self._epochs, self._own_passes = epochs, 0
        #: The place of the first pass, whether it is pinned, and the seed in two halves.
        self._start = torch.zeros(6, dtype=torch.int64).share_memory_()
        #: A mark of the latest pass, with the number of passes in its low bits. Then the last that each worker saw.
        self._marks = torch.zeros(1 + _MAX_WORKERS, dtype=torch.int64).share_memory_()
        self.publish()

    def publish(self) -> None:
        epochs = self._epochs
        seed = divmod(epochs.seed or 0, 2**32) if epochs.options.seed is None else (0, 0)
        self._start[:] = torch.tensor([*epochs.next, epochs.is_pinned, *seed])
        self._marks.zero_()

    def have_run(self) -> bool:
        return bool(self._marks[0])

    def _first_place(self) -> Place:
        epoch, batch, offset, is_pinned, high, low = self._start.tolist()
        self._epochs.is_pinned = bool(is_pinned)
        if self._epochs.options.shuffle and self._epochs.options.seed is None:
            self._epochs.seed = high << 32 | low
        return Place(epoch, batch, offset)

    def next_place(self) -> Place:
        return self._epochs.after(self._first_place(), int(self._marks[0]) % 2**_COUNT_BITS)

    def last_place(self) -> Place:
        """Where the latest pass began."""
        return self._epochs.after(self._first_place(), int(self._marks[0]) % 2**_COUNT_BITS - 1)

    def join(self, worker: int, base_seed: int) -> Place:
        """The workers of one pass have one base seed. The first to come counts the pass, and the others see its mark.

        Two that come at once write the same number, so no lock is needed.
        """
        self._own_passes += 1
        token, mark = derive_key(base_seed, self._own_passes) % 2**31 + 1, int(self._marks[0])
        if mark >> _COUNT_BITS != token or mark == self._marks[1 + worker]:
            self._marks[0] = mark = token << _COUNT_BITS | mark % 2**_COUNT_BITS + 1
        self._marks[1 + worker] = mark
        return self._epochs.after(self._first_place(), mark % 2**_COUNT_BITS - 1)


class BatchesDataset(IterableDataset):
    def __init__(self, batches: Passes) -> None:
        batches._workers = batches._workers or _Workers(batches._epochs)
        self._batches, self._workers = batches, batches._workers

    def __repr__(self) -> str:
        return f"{self._batches!r}.to_torch()"

    def __len__(self) -> int:
        if self._workers.have_run():
            return self._batches._epochs.batches(self._workers.next_place())
        return len(self._batches)

    def set_epoch(self, epoch: int) -> None:
        """Every pass is this epoch, until this is called again."""
        self._batches.set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:
        if (worker := get_worker_info()) is None:
            return iter(self._batches)
        if worker.num_workers > _MAX_WORKERS:
            raise UsageError(f"to_torch() serves up to {_MAX_WORKERS:,} workers.")
        return self._batches._pass(
            self._workers.join(worker.id, worker.seed - worker.id), worker.id, worker.num_workers
        )
