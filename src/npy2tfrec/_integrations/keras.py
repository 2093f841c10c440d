"""`Batches.to_keras` and `keras_callback`."""

import threading
from collections.abc import Generator
from typing import Any

from .._errors import UsageError, require
from .._reader.passes import Passes

# Keras takes up to this many batches to look at, and drops that pass.
_PEEKED_BATCHES = 3


def keras_callback(data: Any) -> Any:
    """A callback that keeps `data` at the epoch that `fit` is in, also with `initial_epoch` or `BackupAndRestore`.

    Args:
        data: What `load`, `batches`, `to_keras` or `to_torch` returned. To repeat a run, it needs a `seed`.

    Example:
        model.fit(data, epochs=10, callbacks=[npy2tfrec.keras_callback(data), BackupAndRestore("backup")])
    """
    if not hasattr(data, "set_epoch"):
        raise UsageError(
            f"keras_callback needs what load() or batches() returned, not a {type(data).__name__}.",
            "Pass the dataset from before any map() or other step; fit() may still get the one after.",
        )
    keras = require("keras", "", "keras_callback()")
    return keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: data.set_epoch(epoch))


class _Indexed:
    """Keras asks for batches by number, in an order of its own. During its epoch, each call gets the next of ours."""

    def __init__(self, batches: Passes) -> None:
        self._batches, self._epochs, self._lock = batches, batches._epochs, threading.Lock()
        self._pass: Generator[Any, None, None] | None = None
        self._served, self._is_in_epoch = 0, False
        self._check_place()

    def _check_place(self) -> None:
        if self._epochs.next[1:] != (self._epochs.options.start_batch, 0):
            raise UsageError(
                "to_keras() cannot go on from a state inside an epoch: Keras needs one length for all epochs.",
                "Use initial_epoch= with npy2tfrec.keras_callback.",
            )

    def __repr__(self) -> str:
        return f"{self._batches!r}.to_keras()"

    def __len__(self) -> int:
        return self._epochs.batches(self._epochs.next)

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(f"There are {len(self):,} batches.")
        with self._lock:
            number, start = self._served % len(self) if self._is_in_epoch else index, self._epochs.next
            if self._pass is None or number != self._served:
                self._pass = self._batches._pass(start._replace(batch=start.batch + number))
            self._served, batch = number + 1, next(self._pass)
        # Keras would take the items of a bare tuple for x and y.
        return batch if self._epochs.layout.has_labels else (batch,)

    def _restart(self, is_in_epoch: bool) -> None:
        with self._lock:
            self._pass, self._served, self._is_in_epoch = None, 0, is_in_epoch

    def set_epoch(self, epoch: int) -> None:
        """Every pass is this epoch, until this is called again."""
        self._batches.set_epoch(epoch)
        self._restart(self._is_in_epoch)

    def on_epoch_begin(self) -> None:
        import keras

        self._check_place()
        spread = keras.distribution.distribution()
        if getattr(spread, "auto_shard_dataset", False) and getattr(spread, "num_process", 1) > 1:
            raise UsageError(
                "to_keras() cannot be sharded by Keras, which would give every process the same batches.",
                "Pass rank= and world_size= to batches(), and auto_shard_dataset=False to the distribution.",
            )
        self._restart(True)

    def on_epoch_end(self) -> None:
        if self._served > _PEEKED_BATCHES or self._served == len(self):
            self._epochs.begin()
        self._restart(False)


def as_py_dataset(batches: Passes) -> Any:
    keras = require("keras", "", "to_keras()")
    if not hasattr(keras.utils, "PyDataset"):
        raise UsageError("to_keras() needs Keras 3.", "With Keras 2, use npy2tfrec.load().")
    if any(tensor.ragged_rank and not tensor.padding for tensor in batches._epochs.tensors):
        raise UsageError("to_keras() needs dense arrays, and some features are ragged.", "Pass pad=True.")

    class BatchesDataset(_Indexed, keras.utils.PyDataset):  # type: ignore[name-defined]
        def __init__(self) -> None:
            keras.utils.PyDataset.__init__(self)
            _Indexed.__init__(self, batches)

    return BatchesDataset()
