"""The one owner of the position in the epochs: where the next pass starts, and how far the latest one has come.

A DataLoader's workers get a fresh copy of the data for each pass, or keep one for good, and hear nothing from the main
process. So all that they must agree on is a few integers, which can be moved to shared memory.
"""

import os
import secrets
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._errors import UsageError
from .._options.checks import checked, whole_number
from .._permutation import derive_key
from .epochs import Epochs, Position

Batch = TypeVar("Batch")

MAX_WORKERS = 1024
# The integers start with the origin, from which passes are counted. The mark has that count in its low bits, and above
# them a token of the workers that began the latest pass. Last comes the mark that each worker saw when it last began.
_SEED, _EPOCH, _BATCH, _OFFSET, _IS_PINNED, _IS_PLACED, _MARK, _WORKER_MARKS = range(8)
_COUNT_BITS = 32


@dataclass
class Pass:
    """A run from `start` to the end of its epoch."""

    start: Position
    #: Which pass since the origin this is, from 1.
    number: int
    #: A DataLoader's worker gives only every n-th batch.
    every: int = 1
    given: int = 0
    is_finished: bool = False
    #: Whether it was finished or abandoned.
    is_closed: bool = False

    @property
    def position(self) -> Position:
        """The position of the next batch that it gives."""
        return self.start.after(self.given * self.every)

    def counting(self, batches: Iterable[Batch]) -> Generator[Batch, None, None]:
        """Yield the batches of this pass, and count them."""
        try:
            for batch in batches:
                self.given += 1
                yield batch
            self.is_finished = True
        finally:
            self.is_closed = True


class Cursor:
    """Each pass is the next epoch, until `set_epoch` pins one. With `start_batch`, each is the rest of one epoch."""

    def __init__(self, epochs: Epochs) -> None:
        self.epochs = epochs
        #: The integers: a NumPy array, or whatever `share` was given.
        self.memory: Any = np.zeros(_WORKER_MARKS + MAX_WORKERS, np.int64)
        self._sharing_process: int | None = None
        self._pass: Pass | None = None
        self._passes_joined = 0
        options = epochs.options
        self._move(Position(secrets.randbits(64), options.epoch, options.start_batch))
        self._integers[_IS_PLACED] = options.epoch > 0

    @property
    def _integers(self) -> np.ndarray:
        return np.asarray(self.memory).view(np.uint64)

    def share(self, to_shared_memory: Callable[[np.ndarray], Any]) -> None:
        """Share the position with the workers that this process starts, and no longer with the one that started it."""
        if self._sharing_process != os.getpid():
            self.memory = to_shared_memory(np.asarray(self.memory).copy())
            self._sharing_process = os.getpid()

    @property
    def is_placed(self) -> bool:
        """Whether the epoch was ever given, by an option, `set_epoch` or a state."""
        return bool(self._integers[_IS_PLACED])

    @property
    def _passes(self) -> int:
        return int(self._integers[_MARK]) % 2**_COUNT_BITS

    def _start_after(self, passes: int) -> Position:
        """Return where the pass starts that follows so many passes from the origin."""
        options = self.epochs.options
        seed, epoch, batch, offset, is_pinned = self._integers[:_IS_PLACED].tolist()
        if not options.shuffle:
            seed = None
        elif options.seed is not None:
            seed = options.seed
        if not passes:
            return Position(seed, epoch, batch, offset)
        if not (is_pinned or options.start_batch):
            epoch += passes
        return Position(seed, epoch, options.start_batch)

    @property
    def next(self) -> Position:
        """Where the next pass starts."""
        return self._start_after(self._passes)

    @property
    def latest(self) -> Pass | None:
        """The latest pass since the cursor was moved, unless it runs in workers whose batches nobody counts."""
        if self._pass and self._pass.number >= self._passes:
            return self._pass
        return None

    def _move(self, origin: Position, passes: int = 0) -> None:
        self._integers[:_IS_PINNED] = [(origin.seed or 0) % 2**64, origin.epoch, origin.batch, origin.offset]
        self._integers[_WORKER_MARKS:] = 0
        self._integers[_MARK] = passes
        self._pass = None

    def go_to(self, position: Position) -> None:
        """Start the next pass there."""
        self._move(position)
        self._integers[_IS_PLACED] = True

    def set_epoch(self, epoch: int) -> None:
        """Every pass is this epoch, until this is called again. A loaded position in that epoch is kept."""
        epoch = checked("epoch", epoch, whole_number(0))
        options = self.epochs.options
        if options.start_batch and epoch != options.epoch:  # It holds for every pass, so that epoch would lose batches.
            raise UsageError(
                f"Cannot go to epoch {epoch!r}: start_batch={options.start_batch} gives only the rest of "
                f"epoch={options.epoch}.",
                "Open the data again without start_batch for the other epochs, or resume with load_state_dict().",
            )
        start = self.next
        self.go_to(start if start.epoch == epoch else Position(start.seed, epoch, options.start_batch))
        self._integers[_IS_PINNED] = True

    def unpin(self) -> None:
        """Let the epochs advance again after the next pass."""
        self._move(self.next)
        self._integers[_IS_PINNED] = False

    def expect(self) -> Pass:
        """Return the pass that a DataLoader's workers are about to begin, so that this process can count it."""
        self._pass = Pass(self.next, self._passes + 1)
        return self._pass

    def begin(self) -> Pass:
        """Begin the next pass in this process."""
        begun = self.expect()
        self._integers[_MARK] = begun.number
        return begun

    def join(self, worker: int, workers: int, base_seed: int) -> Pass:
        """Begin a worker's part of the next pass.

        The workers of one pass have one base seed. The first to come counts the pass, and the others see its mark.
        Two that come at once write the same mark, so no lock is needed.
        """
        self._passes_joined += 1
        token = derive_key(base_seed, self._passes_joined) % 2**31 + 1
        mark = int(self._integers[_MARK])
        if mark >> _COUNT_BITS != token or mark == int(self._integers[_WORKER_MARKS + worker]):
            mark = (token << _COUNT_BITS) + mark % 2**_COUNT_BITS + 1
            self._integers[_MARK] = mark
        self._integers[_WORKER_MARKS + worker] = mark
        number = mark % 2**_COUNT_BITS
        self._pass = Pass(self._start_after(number - 1).after(worker), number, workers)
        return self._pass

    def resume(self, start: Position, every: int) -> Pass:
        """Begin a pass at `start`, in place of any that was begun. All the workers of a pass write the same."""
        epoch = self.next.epoch if self._integers[_IS_PINNED] else start.epoch
        self._move(start._replace(epoch=epoch), passes=1)
        self._pass = Pass(start, 1, every)
        return self._pass

    def reached(self, taken: int | None = None) -> Position:
        """Return the position to resume from. `taken` is how many batches of the latest pass were used, if not all."""
        latest = self.latest
        if taken is not None:
            taken = checked("taken", taken, whole_number(0))
            start = self.latest_start
            if taken > self.epochs.batches(start):
                raise UsageError(
                    f"taken is {taken:,}, but this pass has {self.epochs.batches(start):,} batches.",
                    "Count from the start of each pass, also of one that was resumed.",
                )
            return start.after(taken)
        if latest is None and self._passes:
            raise UsageError(
                "A DataLoader's workers read ahead of your loop, so its position is not known here.",
                "Use to_dataloader(), or pass the batches that it has had in this pass, as in state_dict(taken=100).",
            )
        if latest is None:
            return self.next
        if not latest.is_finished:
            return latest.position
        # After set_epoch the next pass would repeat the finished epoch, which a resumed run must not.
        return Position(latest.start.seed, latest.start.epoch + 1)

    @property
    def latest_start(self) -> Position:
        """Where the latest pass began, or where the first one will."""
        if self.latest:
            return self.latest.start
        return self._start_after(max(0, self._passes - 1))
