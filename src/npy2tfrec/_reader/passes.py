"""Passes over the epochs as NumPy batches, with the place that the last one has reached."""

import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

from .._errors import UsageError, quoted
from .._options.checks import checked, whole_number
from .epochs import Epochs, Place
from .state import restore, state_of
from .stream import BatchGroup
from .tensors import as_array, rebuild


def _dataloader_workers() -> int:
    """How many workers the DataLoader has that this process is one of, or 0."""
    worker = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
    return worker.num_workers if worker else 0


class Passes:
    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        #: Of the last pass, until it ends: where it began, and the place after the last batch that it handed out.
        self._current: list[Place] | None = None
        #: After `to_torch`: what is shared with the processes of a DataLoader.
        self._workers: Any = None
        #: Where the last pass began, and its epoch if it went through to the end.
        self._began: Place | None = None
        self._finished: int | None = None
        #: Only then can `rank` and `world_size` tell a DataLoader's workers apart.
        self._was_opened_in_worker = bool(_dataloader_workers())

    def __repr__(self) -> str:
        options, view = self._epochs.options, self._epochs.view
        size = f"{len(self):,} of size {options.batch_size:,}{', shuffled' * bool(options.shuffle)}"
        return f"<Batches: {size}, from {quoted(view.name)} of {quoted(view.manifest._folder, 200)}>"

    def __len__(self) -> int:
        return self._epochs.batches(self._current[0] if self._current else self._epochs.next)

    def __iter__(self) -> Iterator[Any]:
        workers = _dataloader_workers()
        if workers > 1 and (not self._was_opened_in_worker or self._epochs.options.world_size % workers):
            raise UsageError(
                f"Each of the DataLoader's {workers} workers would give all these batches, so that every row came "
                f"{workers} times.",
                "Use DataLoader(batches.to_torch(), batch_size=None).",
            )
        self._catch_up()
        self._began = self._epochs.begin()
        self._current = [self._began] * 2
        if self._workers:
            self._workers.publish()
        return self._counted(self._current)

    def _catch_up(self) -> None:
        if self._workers and self._workers.have_run():
            self._epochs.next = self._workers.next_place()

    def _counted(self, current: list[Place]) -> Iterator[Any]:
        try:
            with closing(self._pass(current[0])) as batches:
                for batch in batches:
                    current[1] = current[1]._replace(batch=current[1].batch + 1)
                    yield batch
            if self._current is current:
                self._current, self._finished = None, current[1].epoch
        finally:
            current[0] = self._epochs.next

    def _pass(self, place: Place, worker: int = 0, workers: int = 1) -> Generator[Any, None, None]:
        with closing(self._epochs.read(place, self._finish, worker, workers)) as results:
            for groups in results:
                for group in groups:
                    yield from group

    def _finish(self, group: BatchGroup) -> list[Any]:
        size = self._epochs.options.batch_size
        arrays = [map(as_array, tensor.split(group, size)) for tensor in self._epochs.tensors]
        return [rebuild(self._epochs.nest, iter(batch)) for batch in zip(*arrays, strict=True)]

    def set_epoch(self, epoch: int) -> None:
        """Every pass is this epoch, until this is called again. A state that was loaded for that epoch still holds."""
        self._catch_up()
        self._epochs.set_epoch(epoch)
        self._current = self._began = self._finished = None
        if self._workers:
            self._workers.publish()

    def state_dict(self, taken: int | None = None) -> dict[str, Any]:
        """The place after the last batch that was handed out, as JSON values. Its "epoch" is the one to go on with.

        Args:
            taken: How many batches your loop has had from the latest pass. It is needed where something reads ahead
                of the loop, as a DataLoader's workers do.
        """
        epochs, has_workers = self._epochs, self._workers and self._workers.have_run()
        if taken is not None:
            start = self._workers.last_place() if has_workers else self._began or epochs.next
            if (taken := checked("taken", taken, whole_number(0))) > epochs.batches(start):
                raise UsageError(
                    f"taken is {taken:,}, but this pass has {epochs.batches(start):,} batches.",
                    "Count from the start of each pass, also of one that was resumed.",
                )
            return state_of(epochs, start._replace(batch=start.batch + taken))
        if has_workers:
            raise UsageError(
                "A DataLoader's workers read ahead of your loop, so its place is not known here.",
                "Pass the number of batches that it has had in this pass, as in state_dict(taken=100).",
            )
        if self._current:
            return state_of(epochs, self._current[1])
        # After set_epoch the next pass would repeat a finished epoch, which a resumed run must not.
        return state_of(epochs, Place(epochs.next.epoch + 1) if self._finished == epochs.next.epoch else epochs.next)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from a place that `state_dict` gave, and later ones are whole epochs.

        Raises:
            UsageError: The state is of other rows or another order. With `shuffle="rows"`, `world_size` and
                `batch_size` may differ.
        """
        restore(self._epochs, state)
        self._current = self._began = self._finished = None
        if self._workers:
            self._workers.publish()
