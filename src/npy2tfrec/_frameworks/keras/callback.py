"""`keras_callback`: keeping the data at the epoch that Keras is in."""

from typing import Any

from ..._errors import UsageError, require
from ..._integers import ceil_div
from .dataset import IndexedBatches


def keras_callback(data: Any) -> Any:
    """Return a callback that keeps `data` at the epoch of `fit`, also with `initial_epoch` or `BackupAndRestore`.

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
        """The callback. It is defined here, since Keras is imported only when it is needed."""

        def on_train_begin(self, logs: Any = None) -> None:
            self._epochs_begun = 0

        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            if isinstance(data, IndexedBatches):
                self._place_next_pass(epoch)
                self._epochs_begun += 1
            else:
                data.set_epoch(epoch)

        def _place_next_pass(self, keras_epoch: int) -> None:
            """Tell the data where to start, if Keras begins a pass over it in this epoch.

            With `steps_per_epoch`, one pass lasts for several of Keras's epochs. The last of them is cut short.
            """
            # Keras takes batches `steps_per_execution` at a time, so its steps are rounded up to a multiple of that.
            steps_per_execution = self.model.steps_per_execution
            executions = ceil_div(self.params["steps"], steps_per_execution)
            batches_per_keras_epoch = executions * steps_per_execution
            epochs_per_pass = ceil_div(len(data), batches_per_keras_epoch)
            if self._epochs_begun % epochs_per_pass == 0:
                passes_done, epochs_into_pass = divmod(keras_epoch, epochs_per_pass)
                data.start_next_pass(epoch=passes_done, batch=epochs_into_pass * batches_per_keras_epoch)

    return FollowEpochs()
