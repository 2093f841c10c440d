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
from .loader import Loader, Position

Batch = TypeVar("Batch")

MAX_WORKERS = 1024
# These are the places of the shared integers. The first four are the *origin*: the position that the cursor was last
# moved to, from which passes are counted.
_SEED, _EPOCH, _BATCH, _OFFSET = range(4)
_IS_PINNED = 4
_IS_PLACED = 5
# The low bits of the *mark* count the passes since the origin. The high bits are a token of the workers that began the
# latest pass.
_MARK = 6
# From here on is the mark that each worker saw when it last began a pass.
_WORKER_MARKS = 7
_COUNT_BITS = 32


@dataclass
class Pass:
    """One iteration over the batches, from `start` to the end of its epoch."""

    start: Position
    #: Which pass since the origin this is, from 1.
    number: int
    #: A DataLoader's worker gives only every n-th batch.
    every: int = 1
    batches_given: int = 0
    is_finished: bool = False
    #: Whether it was finished or abandoned.
    is_closed: bool = False

    @property
    def position(self) -> Position:
        """The position of the next batch that it gives."""
        return self.start.after(self.batches_given * self.every)

    def counting(self, batches: Iterable[Batch]) -> Generator[Batch, None, None]:
        """Yield the batches of this pass, and count them."""
        try:
            for batch in batches:
                self.batches_given += 1
                yield batch
            self.is_finished = True
        finally:
            self.is_closed = True


class Cursor:
    """The position of a loader's next pass, and the progress of its latest one.

    Each pass is the next epoch, until `set_epoch` pins one. With `start_batch`, each is the rest of one epoch.
    """

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        #: The integers: a NumPy array, or whatever `share` was given.
        self.memory: Any = np.zeros(_WORKER_MARKS + MAX_WORKERS, np.int64)
        self._sharing_process: int | None = None
        self._pass: Pass | None = None
        self._passes_joined = 0
        options = loader.options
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
        """Return the position at which iteration starts once `passes` passes have been made from the origin."""
        options = self.loader.options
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
        """Set a new origin, and forget all passes but the given number."""
        self._integers[:_IS_PINNED] = [(origin.seed or 0) % 2**64, origin.epoch, origin.batch, origin.offset]
        self._integers[_WORKER_MARKS:] = 0
        self._integers[_MARK] = passes
        self._pass = None

    def go_to(self, position: Position) -> None:
        """Make the next pass start at this position."""
        self._move(position)
        self._integers[_IS_PLACED] = True

    def set_epoch(self, epoch: int) -> None:
        """Every pass is this epoch, until this is called again. A loaded position in that epoch is kept."""
        epoch = checked("epoch", epoch, whole_number(0))
        options = self.loader.options
        if options.start_batch and epoch != options.epoch:  # It holds for every pass, so that epoch would lose batches.
            raise UsageError(
                f"Cannot go to epoch {epoch!r}: start_batch={options.start_batch} gives only the rest of "
                f"epoch={options.epoch}.",
                "Open the data again without start_batch for the other epochs, or resume with load_state_dict().",
            )
        start = self.next
        if start.epoch != epoch:
            start = Position(start.seed, epoch, options.start_batch)
        self.go_to(start)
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
        is_of_other_workers = mark >> _COUNT_BITS != token
        was_seen_before = mark == int(self._integers[_WORKER_MARKS + worker])
        if is_of_other_workers or was_seen_before:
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
            if taken > self.loader.batches_from(start):
                raise UsageError(
                    f"taken is {taken:,}, but this pass has {self.loader.batches_from(start):,} batches.",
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
