"""`Batches.to_keras`: a PyDataset, which Keras asks for each batch by its index.

A *pass* is one iteration over the batches. A *loop* is one run of a generator in Keras that asks for them, and is
recognised by its stack frame. A *wrapper* is other code that asks for them, such as a user's own PyDataset.
"""

from collections.abc import Iterator
from types import FrameType
from typing import Any

from ..._errors import UsageError, require
from ..._loader.cursor import Cursor, Pass
from ..._loader.loader import Position
from ..._loader.lookup import BatchLookup
from ..._serving.preprocessor import Preprocessor
from ..callers import calling_loop, is_called_by
from .distribution import check_keras_does_not_shard

# To build a model, Keras takes up to this many batches to look at, and drops that pass.
_PEEKED_BATCHES = 3
# Keras does not say when it abandons a pass, so only the latest ones are remembered.
_MOST_OPEN_PASSES = 16


def as_py_dataset(cursor: Cursor, description: str) -> Any:
    """Return the batches of a cursor as a `keras.utils.PyDataset`."""
    keras = require("keras", "", "to_keras()")
    if not hasattr(keras.utils, "PyDataset"):
        raise UsageError("to_keras() needs Keras 3.", "With Keras 2, use npy2tfrec.load().")
    if any(tensor.ragged_rank and not tensor.padding for tensor in cursor.loader.pipeline.tensors):
        raise UsageError("to_keras() needs dense arrays, and some features are ragged.", "Pass pad=True.")

    class BatchesPyDataset(IndexedBatches, keras.utils.PyDataset):  # type: ignore[name-defined]
        """The batches as a PyDataset. It is defined here, since Keras is imported only when it is needed."""

        def __init__(self) -> None:
            keras.utils.PyDataset.__init__(self)
            IndexedBatches.__init__(self, cursor, description)

    return BatchesPyDataset()


class IndexedBatches:
    """All that the PyDataset does, without its base class. Index i is batch i of the current epoch.

    `fit` shuffles the indexes by default, and scattered batches would be slow to read and impossible to resume. So each
    of Keras's own loops over the indexes is one pass, and gets the batches in their order.
    """

    def __init__(self, cursor: Cursor, description: str) -> None:
        self._cursor = cursor
        self._description = description
        self._loader = cursor.loader
        self._lookup = BatchLookup(self._loader)
        #: The positions that each loop of Keras has yet to get, by the frame of that loop.
        self._open_loops: dict[FrameType, Iterator[Position]] = {}
        self._loops_begun = 0
        #: How far into its epoch the next loop starts.
        self._batches_to_skip = 0
        self._wrapper_epochs = _WrapperEpochs()
        self._check_pass_is_whole()

    def __repr__(self) -> str:
        return f"{self._description}.to_keras()"

    @property
    def preprocessor(self) -> Preprocessor:
        """What makes the inputs and labels of these batches."""
        return self._cursor.loader.preprocessor

    def __len__(self) -> int:
        return self._loader.batches_per_pass

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(f"There are {len(self):,} batches.")
        loop = calling_loop("keras")
        if loop:
            position = self._next_position_in(loop)
        else:
            is_asked_by_wrapper = not is_called_by("keras")
            if is_asked_by_wrapper and self._wrapper_epochs.starts_next_epoch(index):
                self._cursor.begin()
            position = self._cursor.next.after(index)
        batch = self._lookup.get(position)
        if self._loader.pipeline.roles.labels:
            return batch
        # Keras would take the items of a bare tuple for x and y.
        return (batch,)

    def _next_position_in(self, loop: FrameType) -> Position:
        """Return the position of the next batch of one of Keras's loops. Its first request begins a pass."""
        if loop not in self._open_loops:
            self._open_loops[loop] = self._positions(loop, self._begin_pass())
            if len(self._open_loops) > _MOST_OPEN_PASSES:
                oldest_loop = next(iter(self._open_loops))
                del self._open_loops[oldest_loop]
        return next(self._open_loops[loop])

    def _begin_pass(self) -> Pass:
        """Begin the next pass, or the first one again if Keras has only peeked at it."""
        self._loops_begun += 1
        latest = self._cursor.latest
        is_second_loop = self._loops_begun == 2
        if is_second_loop and latest and _may_be_a_peek(latest):
            latest.batches_given = 0
            return latest
        return self._cursor.begin()

    def _positions(self, loop: FrameType, loop_pass: Pass) -> Iterator[Position]:
        """Yield the positions of a loop's batches, and count them in its pass.

        Keras needs equally many batches from each loop, so a loop that starts inside an epoch runs on into the next.
        """
        start = loop_pass.start
        first_batch = start.batch + self._batches_to_skip
        self._batches_to_skip = 0
        for number in range(first_batch, first_batch + len(self)):
            loop_pass.batches_given += 1
            if loop_pass.batches_given == len(self):
                loop_pass.is_finished = True
                loop_pass.is_closed = True
                self._open_loops.pop(loop, None)
            epochs_later, batch = divmod(number, self._loader.batches_per_epoch)
            yield Position(start.seed, start.epoch + epochs_later, batch)

    def set_epoch(self, epoch: int) -> None:
        """Make every pass this epoch, until this is called again."""
        self._cursor.set_epoch(epoch)
        self._batches_to_skip = 0

    def start_next_pass(self, epoch: int, batch: int) -> None:
        """Start the next loop of Keras at this batch of this epoch."""
        self.set_epoch(epoch)
        self._batches_to_skip = batch

    def on_epoch_begin(self) -> None:
        """Check again when Keras begins an epoch: a state or a distribution may have been set since `to_keras`."""
        self._check_pass_is_whole()
        check_keras_does_not_shard()

    def on_epoch_end(self) -> None:
        self._batches_to_skip = 0
        self._wrapper_epochs.end_keras_epoch()

    def _check_pass_is_whole(self) -> None:
        """Refuse a loaded state that lies inside an epoch, since the first pass would be shorter than the others."""
        if self._cursor.resumes_inside_epoch:
            raise UsageError(
                "to_keras() cannot go on from a state inside an epoch: Keras needs one length for all epochs.",
                "Use initial_epoch= with npy2tfrec.keras_callback.",
            )

    # The batches are read ahead on threads already. Keras's workers would only ask for them out of order, and would
    # start again at each epoch of steps_per_epoch. So these settings are accepted, and have no effect.

    @property
    def workers(self) -> int:
        return 1

    @workers.setter
    def workers(self, workers: int) -> None:
        pass

    @property
    def use_multiprocessing(self) -> bool:
        return False

    @use_multiprocessing.setter
    def use_multiprocessing(self, use_multiprocessing: bool) -> None:
        pass


def _may_be_a_peek(first_pass: Pass) -> bool:
    """Whether a pass went no further than Keras goes to build a model."""
    return not first_pass.is_finished and first_pass.batches_given <= _PEEKED_BATCHES


class _WrapperEpochs:
    """A record of the indexes that other code asks for, as a PyDataset that wraps the batches does.

    It tells where that code's passes begin. With `steps_per_epoch`, `on_epoch_end` also comes in the middle of a pass.
    So a pass is over only if the next index after that call has been asked for before.
    """

    def __init__(self) -> None:
        self._indexes_in_pass: set[int] = set()
        self._requests = 0
        self._keras_epochs_ended = 0
        self._has_just_ended = False

    def starts_next_epoch(self, index: int) -> bool:
        """Record a request for an index, and return whether it is the first of a new pass."""
        is_next_epoch = self._has_just_ended and index in self._indexes_in_pass
        self._has_just_ended = False
        if is_next_epoch:
            self._indexes_in_pass.clear()
        self._indexes_in_pass.add(index)
        self._requests += 1
        return is_next_epoch

    def end_keras_epoch(self) -> None:
        """Record a call of `on_epoch_end`."""
        self._keras_epochs_ended += 1
        was_only_a_peek = self._keras_epochs_ended == 1 and self._requests <= _PEEKED_BATCHES
        if was_only_a_peek:
            self._indexes_in_pass.clear()
        self._has_just_ended = True
