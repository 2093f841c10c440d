"""Keras, on the back end that KERAS_BACKEND names."""

import contextlib
import os
import sys

if os.environ["KERAS_BACKEND"] != "tensorflow":
    sys.modules["tensorflow"] = None

import keras
import numpy as np

import npy2tfrec

MOST_ROWS = 512


def join(run):
    if run.processes > 1:
        import jax

        jax.config.update("jax_cpu_collectives_implementation", "gloo")
        jax.distributed.initialize(f"127.0.0.1:{23460 + run.start}", run.processes, run.rank)


def leave(run):
    if run.processes > 1:
        import jax

        jax.distributed.shutdown()


class Seen(keras.metrics.Metric):
    """Counts each row inside the compiled step. Row n has the weight 1 + n / MOST_ROWS."""

    def __init__(self):
        super().__init__(name="seen")
        self.counts = self.add_variable((MOST_ROWS,), "zeros", aggregation="sum")

    def update_state(self, y_true, y_pred, sample_weight=None):
        rows = keras.ops.cast((sample_weight - 1) * MOST_ROWS, "int32")
        self.counts.assign_add(keras.ops.sum(keras.ops.one_hot(rows, MOST_ROWS), axis=0))

    def result(self):
        return keras.ops.sum(self.counts)


class Log(keras.callbacks.Callback):
    def __init__(self, run, seen):
        super().__init__()
        self.run, self.seen = run, seen

    def on_epoch_begin(self, epoch, logs=None):
        self.before = 0

    def on_train_batch_begin(self, batch, logs=None):
        self.run.before_step()

    def on_train_batch_end(self, batch, logs=None):
        assert self.model  # On JAX, this brings the variables up to date.
        counts = self.seen.counts.numpy().astype(int)
        if self.run.rank == 0 or self.run.processes == 1:
            self.run.log(np.repeat(np.arange(MOST_ROWS), counts - self.before).tolist())
        else:
            self.run.log([])  # The counts are of all processes.
        self.before = counts


def mirrored_scope():
    import tensorflow as tf

    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope()


class Wrapper(keras.utils.PyDataset):
    """As a user would write it, to change the batches."""

    def __init__(self, data):
        super().__init__()
        self.data = data

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return self.data[index]

    def on_epoch_end(self):
        self.data.on_epoch_end()


def fit(run, given="to_keras", steps=None, workers=1, mirrored=False, auto_shard=False):
    """Three passes. A run has the callbacks if it is to be stopped, or if Keras's look at the data costs an epoch."""
    scope = mirrored_scope() if mirrored else contextlib.nullcontext()
    if run.processes > 1:
        keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=auto_shard))
    if given == "load":
        data = run.batches(read=npy2tfrec.load, sample_weight="w")
    elif given == "to_dataloader":
        data = run.batches(sample_weight="w").to_dataloader()
    else:
        data = run.batches(by_rank=not auto_shard, sample_weight="w").to_keras()
        data.workers = workers
    keras.utils.set_random_seed(0)
    with scope:
        seen = Seen()
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, activation="softmax")])
        model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", weighted_metrics=[seen])
    callbacks = [Log(run, seen)]
    if run.stop or run.start or mirrored or given == "to_dataloader":
        callbacks += [npy2tfrec.keras_callback(data), keras.callbacks.BackupAndRestore(f"backup{run.rank}")]
    epochs = 3 * -(-len(data) // (steps or len(data)))
    model.fit(
        Wrapper(data) if given == "wrapper" else data,
        epochs=epochs,
        steps_per_epoch=steps,
        callbacks=callbacks,
        verbose=0,
    )

    weights, bias = model.get_weights()
    run.finish(lambda x: x @ weights + bias)
    if run.processes == 1:
        inputs = npy2tfrec.batches(run.dataset, features="x", label=False, batch_size=4).to_keras()
        inputs.workers = workers
        expected = keras.ops.convert_to_numpy(model(npy2tfrec.rows(run.dataset)[:]["x"]))
        np.testing.assert_allclose(model.predict(inputs, verbose=0), expected, atol=1e-5)


def recipe(run, code):
    """Run a program of the docs, which leaves a `model`."""
    exec(code, names := {"__name__": "__main__"})
    weights, bias = names["model"].get_weights()
    run.finish(lambda x: x @ weights + bias)
