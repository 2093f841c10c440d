"""The one owner of the position in the epochs: where the next pass starts, and how far the latest one has come.

A *pass* is one iteration over the batches, such as a `for` loop. It is a whole epoch unless it resumes inside one.

A DataLoader's workers get a fresh copy of the data for each pass, or keep one for good, and hear nothing from the main
process. So all that they must agree on is a few integers, which can be moved to shared memory.
"""

import os
import secrets
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._errors import UsageError
from .._options.checks import checked, whole_number
from .._permutation import derive_key
from .loader import Loader, Position

Batch = TypeVar("Batch")

MAX_WORKERS = 1024

# These are the indexes of the shared integers. The first four are the *origin*: the position that the cursor was last
# moved to, from which passes are counted.
_SEED = 0
_EPOCH = 1
_BATCH = 2
_OFFSET = 3
_ORIGIN = slice(_SEED, _OFFSET + 1)
# This is true while `set_epoch` keeps every pass at one epoch.
_IS_PINNED = 4
# This is what `Cursor.is_epoch_given` returns.
_IS_EPOCH_GIVEN = 5
# This is the `_PassMark` of the latest pass. After it comes the one that each worker saw when it last began a pass.
_LATEST_MARK = 6
_FIRST_WORKER_MARK = 7

_MAX_TOKEN = 2**31
_PASS_NUMBER_LIMIT = 2**32


class _PassMark(NamedTuple):
    """Which pass was begun, and by whom. It is stored as one integer, so that no process sees half of it."""

    #: A hash that the workers of one pass have in common. It is 0 if the pass was not begun by workers.
    token: int
    #: Which pass since the origin it is, from 1. It is 0 before the first.
    number: int


@dataclass
class Pass:
    """One iteration over the batches, from `start` to the end of its epoch."""

    start: Position
    #: Which pass since the origin this is, from 1.
    number: int
    #: A DataLoader's worker gives only every n-th batch.
    every: int = 1
    batches_given: int = 0
    #: Whether it ran to its end.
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
        #: The shared integers, as a NumPy array or as whatever `share` made of it.
        self.memory: Any = np.zeros(_FIRST_WORKER_MARK + MAX_WORKERS, np.int64)
        self._sharing_process: int | None = None
        self._pass: Pass | None = None
        self._passes_joined = 0
        options = loader.options
        # This seed serves if the user gives none.
        random_seed = secrets.randbits(64)
        self._set_origin(Position(random_seed, options.epoch, options.start_batch))
        self._integers[_IS_EPOCH_GIVEN] = options.epoch > 0

    @property
    def _integers(self) -> np.ndarray:
        return np.asarray(self.memory).view(np.uint64)

    def share(self, to_shared_memory: Callable[[np.ndarray], Any]) -> None:
        """Move the position into new shared memory, unless this process has done so already.

        This process then shares it with the workers that it starts, and no longer with its own parent.
        """
        if self._sharing_process != os.getpid():
            self.memory = to_shared_memory(np.asarray(self.memory).copy())
            self._sharing_process = os.getpid()

    def _read_mark(self, index: int) -> _PassMark:
        token, number = divmod(int(self._integers[index]), _PASS_NUMBER_LIMIT)
        return _PassMark(token, number)

    def _write_mark(self, index: int, mark: _PassMark) -> None:
        self._integers[index] = mark.token * _PASS_NUMBER_LIMIT + mark.number

    @property
    def _passes_begun(self) -> int:
        """How many passes have begun since the origin, in any process."""
        return self._read_mark(_LATEST_MARK).number

    @property
    def is_epoch_given(self) -> bool:
        """Whether the epoch was ever given, by an option, `set_epoch` or a state."""
        return bool(self._integers[_IS_EPOCH_GIVEN])

    @property
    def next(self) -> Position:
        """Where the next pass starts."""
        return self._start_after(self._passes_begun)

    @property
    def resumes_inside_epoch(self) -> bool:
        """Whether the next pass goes on from a state that was saved after the start of its epoch.

        Such a pass is shorter than those after it. It is never so with `start_batch`, which shortens all passes alike
        and cannot be used with a state.
        """
        start = self.next
        return start.offset > 0 or start.batch > self.loader.options.start_batch

    @property
    def latest(self) -> Pass | None:
        """The latest pass since the origin. None if there is none, or if workers began it without `expect`."""
        if self._pass and self._pass.number >= self._passes_begun:
            return self._pass
        return None

    @property
    def latest_start(self) -> Position:
        """Where the latest pass began, or where the first one will."""
        if self.latest:
            return self.latest.start
        return self._start_after(max(0, self._passes_begun - 1))

    def _start_after(self, passes: int) -> Position:
        """Return the position at which iteration starts once `passes` passes have been made from the origin."""
        options = self.loader.options
        seed, epoch, batch, offset = self._integers[_ORIGIN].tolist()
        if not options.shuffle:
            seed = None
        elif options.seed is not None:
            seed = options.seed
        if not passes:
            return Position(seed, epoch, batch, offset)
        repeats_epoch = self._integers[_IS_PINNED] or options.start_batch
        if not repeats_epoch:
            epoch += passes
        return Position(seed, epoch, options.start_batch)

    def _set_origin(self, origin: Position, passes_begun: int = 0) -> None:
        """Count passes from a new position, and forget those that were made."""
        seed = (origin.seed or 0) % 2**64
        self._integers[_ORIGIN] = [seed, origin.epoch, origin.batch, origin.offset]
        self._integers[_FIRST_WORKER_MARK:] = 0
        self._write_mark(_LATEST_MARK, _PassMark(token=0, number=passes_begun))
        self._pass = None

    def go_to(self, position: Position) -> None:
        """Make the next pass start at this position."""
        self._set_origin(position)
        self._integers[_IS_EPOCH_GIVEN] = True

    def set_epoch(self, epoch: int) -> None:
        """Make every pass this epoch, until this is called again. A loaded position in that epoch is kept."""
        epoch = checked("epoch", epoch, whole_number(0))
        options = self.loader.options
        # start_batch holds for every pass, so another epoch would lose its first batches.
        if options.start_batch and epoch != options.epoch:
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
        self._set_origin(self.next)
        self._integers[_IS_PINNED] = False

    def expect(self) -> Pass:
        """Return the pass that a DataLoader's workers are about to begin, so that this process can count it."""
        self._pass = Pass(self.next, number=self._passes_begun + 1)
        return self._pass

    def begin(self) -> Pass:
        """Begin the next pass in this process."""
        new_pass = self.expect()
        self._write_mark(_LATEST_MARK, _PassMark(token=0, number=new_pass.number))
        return new_pass

    def join(self, worker: int, workers: int, base_seed: int) -> Pass:
        """Begin a worker's part of the next pass.

        The workers of one pass have one base seed, and so one token. The first worker to come counts the pass, and the
        others see its mark. Two that come at once write the same mark, so no lock is needed.
        """
        self._passes_joined += 1
        token = derive_key(base_seed, self._passes_joined) % _MAX_TOKEN + 1
        mark = self._read_mark(_LATEST_MARK)
        is_of_other_workers = mark.token != token
        # A later pass may have the same token, if its base seed is the same. But no worker joins one pass twice.
        was_joined_before = mark == self._read_mark(_FIRST_WORKER_MARK + worker)
        if is_of_other_workers or was_joined_before:
            mark = _PassMark(token, mark.number + 1)
            self._write_mark(_LATEST_MARK, mark)
        self._write_mark(_FIRST_WORKER_MARK + worker, mark)
        start = self._start_after(mark.number - 1)
        self._pass = Pass(start.after(worker), mark.number, every=workers)
        return self._pass

    def resume(self, start: Position, every: int) -> Pass:
        """Begin a pass at `start`, in place of any that was begun.

        Each worker of a pass calls this with its own batch. They all leave the same position for the pass after it.
        """
        epoch = self.next.epoch if self._integers[_IS_PINNED] else start.epoch
        self._set_origin(start._replace(epoch=epoch), passes_begun=1)
        self._pass = Pass(start, number=1, every=every)
        return self._pass

    def reached(self, taken: int | None = None) -> Position:
        """Return the position to resume from. `taken` is how many batches of the latest pass were used, if not all."""
        if taken is not None:
            return self._position_after(checked("taken", taken, whole_number(0)))
        latest = self.latest
        if latest is None and self._passes_begun:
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

    def _position_after(self, taken: int) -> Position:
        """Return the position after so many batches of the latest pass, which must have them."""
        start = self.latest_start
        batches = self.loader.batches_from(start)
        if taken > batches:
            raise UsageError(
                f"taken is {taken:,}, but this pass has {batches:,} batches.",
                "Count from the start of each pass, also of one that was resumed.",
            )
        return start.after(taken)
