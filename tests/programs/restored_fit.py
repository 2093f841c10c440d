"""A fit that is killed and one that restores it, for each way: python restored_fit.py DATASET BACKEND WAY...

Each step's rows are logged to WAY.log. Each fit has a process of its own, forked so that Keras is imported once.
"""

import os
import sys

dataset, backend, *ways = sys.argv[1:]
os.environ["KERAS_BACKEND"] = backend
if backend != "tensorflow":
    sys.modules["tensorflow"] = None

import contextlib  # noqa: E402
import multiprocessing  # noqa: E402

import keras  # noqa: E402

import npy2tfrec  # noqa: E402


class Seen(keras.metrics.Metric):
    """The sum of the weights so far in the epoch, each of which is a random number for its row."""

    def __init__(self):
        super().__init__(name="seen")
        self.total = self.add_variable((), "zeros", aggregation="sum")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.total.assign_add(keras.ops.sum(sample_weight))

    def result(self):
        return self.total.value


def mirrored_scope():
    import tensorflow as tf

    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope()


def fit(way, die_at):
    def log(batch, logs):
        with open(f"{way}.log", "a") as file:
            print(epoch[0], batch, round(float(logs["seen"])), file=file)
        if (epoch[0], batch) == die_at:
            os._exit(9)

    scope = mirrored_scope() if way == "mirrored" else contextlib.nullcontext()
    options = {"batch_size": 40, "shuffle": True, "seed": 1, "sample_weight": "w"}
    data = npy2tfrec.batches(dataset, **options).to_keras() if way == "to_keras" else npy2tfrec.load(dataset, **options)
    keras.utils.set_random_seed(0)
    with scope:
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, activation="softmax")])
        model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", weighted_metrics=[Seen()])
    epoch = [0]
    watcher = keras.callbacks.LambdaCallback(on_epoch_begin=lambda e, _: epoch.insert(0, e), on_train_batch_end=log)
    callbacks = [npy2tfrec.keras_callback(data), keras.callbacks.BackupAndRestore(way), watcher]
    model.fit(data, epochs=4, callbacks=callbacks, verbose=0)
    plain = npy2tfrec.batches(dataset, features="x", batch_size=50)
    predicted = model.predict(plain.to_keras(), verbose=0).argmax(axis=1)
    assert (predicted == npy2tfrec.rows(dataset)[:]["y"]).mean() > 0.9


if __name__ == "__main__":
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    for way in ways:
        for die_at, status in (((2, 3), 9), (None, 0)):
            process = context.Process(target=fit, args=(way, die_at))
            process.start()
            process.join()
            assert process.exitcode == status, (way, die_at, process.exitcode)
