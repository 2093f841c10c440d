"""Passes over the epochs as NumPy batches, with the place that the last one has reached."""

import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

from .._errors import UsageError, quoted, warn
from .epochs import Epochs, Place
from .state import restore, state_of
from .stream import BatchGroup
from .tensors import as_array, rebuild


class Passes:
    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        #: Of the last pass, until it ends: where it began, and the place after the last batch that it handed out.
        self._current: list[Place] | None = None
        #: After `to_torch`: what is shared with the processes of a DataLoader.
        self._workers: Any = None

    def __repr__(self) -> str:
        options, view = self._epochs.options, self._epochs.view
        size = f"{len(self):,} of size {options.batch_size:,}{', shuffled' * bool(options.shuffle)}"
        return f"<Batches: {size}, from {quoted(view.name)} of {quoted(view.manifest._folder, 200)}>"

    def __len__(self) -> int:
        return self._epochs.batches(self._current[0] if self._current else self._epochs.next)

    def __iter__(self) -> Iterator[Any]:
        data = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
        if data and data.num_workers > self._epochs.options.world_size:
            warn(
                f"Each of the DataLoader's {data.num_workers} workers gives all these batches, so every row comes "
                f"{data.num_workers} times. Use DataLoader(batches.to_torch(), batch_size=None).",
                stacklevel=2,
            )
        self._catch_up()
        self._current = [self._epochs.begin()] * 2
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
                self._current = None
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
        self._current = None
        if self._workers:
            self._workers.publish()

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out, as JSON values. Its "epoch" is the one to go on with."""
        if self._workers and self._workers.have_run():
            raise UsageError(
                "A DataLoader's workers hand out these batches, so their place is not known here.",
                "Count the batches in your loop, and resume with epoch= and start_batch=; or use num_workers=0.",
            )
        return state_of(self._epochs, self._current[1] if self._current else self._epochs.next)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from a place that `state_dict` gave, and later ones are whole epochs.

        Raises:
            UsageError: The state is of other rows or another order. With `shuffle="rows"`, `world_size` and
                `batch_size` may differ.
        """
        restore(self._epochs, state)
        self._current = None
        if self._workers:
            self._workers.publish()
