"""Trains, and logs each step's rows: python restored_fit.py DATASET WAY FOLDER [STEP AT WHICH TO DIE]."""

import os
import sys

dataset, way, folder, *die_at = sys.argv[1:]
backend, _, rest = way.partition("-")
os.environ["KERAS_BACKEND"] = backend
if backend != "tensorflow":
    sys.modules["tensorflow"] = None

import contextlib  # noqa: E402

import keras  # noqa: E402

import npy2tfrec  # noqa: E402

scope = contextlib.nullcontext()
if rest == "mirrored":
    import tensorflow as tf

    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    scope = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope()


class Seen(keras.metrics.Metric):
    """The sum of the last batch's weights, each of which is a random number for its row."""

    def __init__(self):
        super().__init__(name="seen")
        self.total = self.add_variable((), "zeros", aggregation="sum")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.total.assign_add(keras.ops.sum(sample_weight))

    def result(self):
        return self.total.value


def log(batch, logs):
    with open(f"{folder}.log", "a") as file:
        print(epoch[0], batch, round(float(logs["seen"])), file=file)
    if [f"{epoch[0]}:{batch}"] == die_at:
        os._exit(9)


options = {"batch_size": 40, "shuffle": True, "seed": 1, "sample_weight": "w"}
is_loaded = rest in ("load", "mirrored")
data = npy2tfrec.load(dataset, **options) if is_loaded else npy2tfrec.batches(dataset, **options).to_keras()
keras.utils.set_random_seed(0)
with scope:
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, activation="softmax")])
    model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", weighted_metrics=[Seen()])
epoch = [0]
watcher = keras.callbacks.LambdaCallback(on_epoch_begin=lambda e, _: epoch.insert(0, e), on_train_batch_end=log)
callbacks = [npy2tfrec.keras_callback(data), keras.callbacks.BackupAndRestore(folder), watcher]
model.fit(data, epochs=4, callbacks=callbacks, verbose=0)
plain = npy2tfrec.batches(dataset, features="x", batch_size=50)
predicted = model.predict(plain.to_keras(), verbose=0).argmax(axis=1)
assert (predicted == npy2tfrec.rows(dataset)[:]["y"]).mean() > 0.9
