"""`Batches.to_keras` and `keras_callback`."""

from collections.abc import Iterator
from types import FrameType
from typing import Any

from .._errors import UsageError, require
from .._loader.cursor import Cursor, Pass
from .._loader.loader import Position
from .._loader.lookup import BatchLookup
from .callers import calling_loop, is_called_by

# To build a model, Keras takes up to this many batches to look at, and drops that pass.
_PEEKED_BATCHES = 3
# Keras does not say when it abandons a pass, so only the latest ones are remembered.
_MOST_OPEN_PASSES = 16


def keras_callback(data: Any) -> Any:
    """A callback that keeps `data` at the epoch that `fit` is in, also with `initial_epoch` or `BackupAndRestore`.

    Args:
        data: What `load`, `batches`, `to_keras`, `to_torch` or `to_dataloader` returned. To repeat a run, it needs a
            `seed`.

    Example:
        model.fit(data, epochs=10, callbacks=[npy2tfrec.keras_callback(data), BackupAndRestore("backup")])
    """
    if not hasattr(data, "set_epoch"):
        raise UsageError(
            f"keras_callback needs what load() or batches() returned, not a {type(data).__name__}.",
            "Pass the dataset from before any map() or other step; fit() may still get the one after.",
        )
    keras = require("keras", "", "keras_callback()")

    class FollowEpochs(keras.callbacks.Callback):  # type: ignore[name-defined]
        """Moves the data to the epoch that Keras is beginning."""

        def on_train_begin(self, logs: Any = None) -> None:
            self._epochs_begun = 0

        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            if not isinstance(data, IndexedBatches):
                data.set_epoch(epoch)
                return
            # With steps_per_epoch, one pass lasts for several of Keras's epochs. The last of them is cut short.
            at_once = self.model.steps_per_execution
            steps = -(-self.params["steps"] // at_once) * at_once
            epochs_per_pass = -(-len(data) // steps)
            if self._epochs_begun % epochs_per_pass == 0:
                passes_done, epochs_into_pass = divmod(epoch, epochs_per_pass)
                data.start_next_pass(passes_done, epochs_into_pass * steps)
            self._epochs_begun += 1

    return FollowEpochs()


class _WrapperEpochs:
    """Finds where the passes begin when other code indexes the batches, as a PyDataset that wraps them does.

    With `steps_per_epoch`, `on_epoch_end` also comes in the middle of a pass. So a pass is over only if the next index
    after that call has been asked for before.
    """

    def __init__(self) -> None:
        self._asked: set[int] = set()
        self._requests = 0
        self._ends = 0
        self._is_after_an_end = False

    def starts_next_epoch(self, index: int) -> bool:
        is_next_epoch = self._is_after_an_end and index in self._asked
        self._is_after_an_end = False
        if is_next_epoch:
            self._asked.clear()
        self._asked.add(index)
        self._requests += 1
        return is_next_epoch

    def end_keras_epoch(self) -> None:
        self._ends += 1
        was_only_a_peek = self._ends == 1 and self._requests <= _PEEKED_BATCHES
        if was_only_a_peek:
            self._asked.clear()
        self._is_after_an_end = True


class IndexedBatches:
    """Index i is batch i of the current epoch.

    `fit` shuffles the indexes by default, and scattered batches would be slow to read and impossible to resume. So each
    of Keras's own loops over the indexes is one pass, and gets the batches in their order.
    """

    def __init__(self, cursor: Cursor, description: str) -> None:
        self._cursor = cursor
        self._description = description
        self._loader = cursor.loader
        self._lookup = BatchLookup(self._loader)
        #: The positions that each loop of Keras has yet to get.
        self._loops: dict[FrameType, Iterator[Position]] = {}
        self._loops_begun = 0
        self._batches_to_skip = 0
        self._wrapper = _WrapperEpochs()
        self._check_position()

    def __repr__(self) -> str:
        return f"{self._description}.to_keras()"

    def __len__(self) -> int:
        return self._loader.batches_per_pass

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(f"There are {len(self):,} batches.")
        loop = calling_loop("keras")
        if loop:
            position = self._next_position(loop)
        else:
            if not is_called_by("keras") and self._wrapper.starts_next_epoch(index):
                self._cursor.begin()
            position = self._cursor.next.after(index)
        batch = self._lookup.get(position)
        # Keras would take the items of a bare tuple for x and y.
        return batch if self._loader.preprocessor.roles.labels else (batch,)

    def _next_position(self, loop: FrameType) -> Position:
        if loop not in self._loops:
            self._loops[loop] = self._positions(loop, self._begin_pass())
            if len(self._loops) > _MOST_OPEN_PASSES:
                del self._loops[next(iter(self._loops))]
        return next(self._loops[loop])

    def _begin_pass(self) -> Pass:
        self._loops_begun += 1
        latest = self._cursor.latest
        if self._loops_begun == 2 and latest and not latest.is_finished and latest.batches_given <= _PEEKED_BATCHES:
            latest.batches_given = 0
            return latest
        return self._cursor.begin()

    def _positions(self, loop: FrameType, current: Pass) -> Iterator[Position]:
        """Keras needs as many batches from each loop, so one that starts inside an epoch runs on into the next."""
        first = current.start.batch + self._batches_to_skip
        self._batches_to_skip = 0
        for number in range(first, first + len(self)):
            current.batches_given += 1
            if current.batches_given == len(self):
                current.is_finished = current.is_closed = True
                self._loops.pop(loop, None)
            epochs_on, batch = divmod(number, self._loader.batches_per_epoch)
            yield Position(current.start.seed, current.start.epoch + epochs_on, batch)

    def set_epoch(self, epoch: int) -> None:
        """Every pass is this epoch, until this is called again."""
        self._cursor.set_epoch(epoch)
        self._batches_to_skip = 0

    def start_next_pass(self, epoch: int, batch: int) -> None:
        """Start the next loop of Keras at this batch of this epoch."""
        self.set_epoch(epoch)
        self._batches_to_skip = batch

    def on_epoch_begin(self) -> None:
        self._check_position()
        _check_keras_does_not_shard()

    def on_epoch_end(self) -> None:
        self._batches_to_skip = 0
        self._wrapper.end_keras_epoch()

    def _check_position(self) -> None:
        start = self._cursor.next
        if start.offset or start.batch != self._loader.options.start_batch:
            raise UsageError(
                "to_keras() cannot go on from a state inside an epoch: Keras needs one length for all epochs.",
                "Use initial_epoch= with npy2tfrec.keras_callback.",
            )

    # The batches are read ahead on threads already. Keras's workers would only ask for them out of order, and would
    # start again at each epoch of steps_per_epoch. So these settings are accepted, and have no effect.
    workers = property(lambda self: 1, lambda self, workers: None)
    use_multiprocessing = property(lambda self: False, lambda self, use_multiprocessing: None)


def _check_keras_does_not_shard() -> None:
    import keras

    distribution = keras.distribution.distribution()
    if distribution is not None and _process_count(keras.backend.backend()) > 1 and distribution.auto_shard_dataset:
        raise UsageError(
            "Keras would divide the batches of to_keras() among its processes, which can hang on the last ones.",
            "Pass rank=, world_size= and drop_remainder=True to batches(), and auto_shard_dataset=False to the "
            "distribution.",
        )


def _process_count(backend: str) -> int:
    """Ask the back end, since a distribution tells this only in the newest versions of Keras."""
    if backend == "jax":
        import jax

        return jax.process_count()
    if backend == "torch":
        from .torch.dataloader import process_count

        return process_count()
    return 1


def as_py_dataset(cursor: Cursor, description: str) -> Any:
    keras = require("keras", "", "to_keras()")
    if not hasattr(keras.utils, "PyDataset"):
        raise UsageError("to_keras() needs Keras 3.", "With Keras 2, use npy2tfrec.load().")
    if any(tensor.ragged_rank and not tensor.padding for tensor in cursor.loader.preprocessor.tensors):
        raise UsageError("to_keras() needs dense arrays, and some features are ragged.", "Pass pad=True.")

    class BatchesDataset(IndexedBatches, keras.utils.PyDataset):  # type: ignore[name-defined]
        """The batches as a PyDataset. It is defined here, since Keras is imported only when it is needed."""

        def __init__(self) -> None:
            keras.utils.PyDataset.__init__(self)
            IndexedBatches.__init__(self, cursor, description)

    return BatchesDataset()
