"""Shuffled epochs and training, ours and the others' in turn. Prints JSON.

python readers.py epochs DATASET BATCH_SIZE ROUNDS SECONDS WAY...     rows a second, by way and round
python readers.py fit WAY DATASET X.npy Y.npy BATCH_SIZE EPOCHS       seconds of each epoch
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import tensorflow as tf

import npy2tfrec

AUTOTUNE = tf.data.AUTOTUNE
# The ways that hold rows in memory get this much of the data; tf.data refuses a constant of 2 GiB.
IN_MEMORY_BYTES = 1 << 30


class Ways:
    def __init__(self, path, batch_size, scratch):
        self.path, self.batch_size, self.scratch = path, batch_size, scratch
        self.manifest = npy2tfrec.read_manifest(path)
        self.missing = "nan" if any(feature.gaps for feature in self.manifest.features) else None
        self.buffer_rows = min(10_000, (128 << 20) // self.manifest.largest_record_bytes)

    def ours(self, shuffle=True, **options):
        return npy2tfrec.load(
            self.path,
            batch_size=self.batch_size,
            shuffle=shuffle,
            label=False,
            as_dict=True,
            missing=self.missing,
            **options,
        )

    def rows(self):
        return self.ours("rows")

    def balance(self):
        return self.ours(balance=True)

    def _parsed(self, records):
        batches = records.shuffle(self.buffer_rows).batch(self.batch_size)
        return batches.map(npy2tfrec.parser(self.path, missing=self.missing), AUTOTUNE, deterministic=False).prefetch(
            AUTOTUNE
        )

    def sequential(self):
        return self._parsed(tf.data.TFRecordDataset(self.manifest.shard_paths()))

    def interleaved(self):
        files = tf.data.Dataset.from_tensor_slices(self.manifest.shard_paths()).shuffle(1000)
        return self._parsed(files.interleave(tf.data.TFRecordDataset, 4, 64, AUTOTUNE, deterministic=False))

    def one_batch(self):
        """The most that any dataset can give to a loop in Python: the same batch again and again."""
        return tf.data.Dataset.from_tensors(next(iter(self.ours()))).repeat()

    def _arrays(self):
        rows = IN_MEMORY_BYTES // self.manifest.largest_record_bytes
        return next(iter(npy2tfrec.batches(self.path, batch_size=min(rows, 2_000_000), label=False, as_dict=True)))

    def from_tensor_slices(self):
        rows = tf.data.Dataset.from_tensor_slices(self._arrays())
        return rows.shuffle(self.buffer_rows).batch(self.batch_size).prefetch(AUTOTUNE)

    def gather(self):
        """The fastest way from memory that we know: shuffle row numbers, and gather a batch at a time."""
        tensors = {name: tf.constant(values) for name, values in self._arrays().items()}
        rows = len(next(iter(tensors.values()))) // self.batch_size * self.batch_size
        order = tf.data.Dataset.from_tensors(rows).map(
            lambda n: tf.reshape(tf.random.shuffle(tf.range(n)), (-1, self.batch_size))
        )
        batches = order.unbatch().map(lambda chosen: {n: tf.gather(t, chosen) for n, t in tensors.items()}, AUTOTUNE)
        return batches.prefetch(AUTOTUNE)

    def from_generator(self):
        arrays = self._arrays()
        spec = {n: tf.TensorSpec(a.shape[1:], tf.string if a.dtype == object else a.dtype) for n, a in arrays.items()}

        def rows():
            for row in np.random.permutation(len(next(iter(arrays.values())))):
                yield {name: values[row] for name, values in arrays.items()}

        return tf.data.Dataset.from_generator(rows, output_signature=spec).batch(self.batch_size).prefetch(AUTOTUNE)

    def dataset_load(self):
        """Saved in batches, and so shuffled only by batch: rows keep their neighbours for good."""
        folder = os.path.join(self.scratch, "saved")
        tf.data.Dataset.from_tensors(self._arrays()).rebatch(self.batch_size).save(folder)
        return tf.data.Dataset.load(folder).shuffle(16).prefetch(AUTOTUNE)

    def tfds(self):
        import tensorflow_datasets as tfds

        tfds.core.utils.gcs_utils._is_gcs_disabled = True
        builder = tfds.builder_from_directory(npy2tfrec.export(self.path, "tfds"))
        settings = tfds.ReadConfig(try_autocache=False, skip_prefetch=True)
        rows = builder.as_dataset("train", shuffle_files=True, read_config=settings)
        return rows.shuffle(self.buffer_rows).batch(self.batch_size).prefetch(AUTOTUNE)

    def drop_cache(self):
        for path in self.manifest.shard_paths():
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(paths):
    subprocess.run(["cat", *paths], stdout=subprocess.DEVNULL, check=True)


def rate(dataset, whole, seconds):
    """Ours is timed over a whole epoch from iter(). The others start at their first batch, and stop early."""
    start, iterator = time.perf_counter(), iter(dataset)
    if not whole:
        next(iterator)
        start = time.perf_counter()
    rows = 0
    for batch in iterator:
        # Not the loop's end, which may wait for seconds until tf.data's autotuner wakes.
        rows, elapsed = rows + next(iter(batch.values())).shape[0], time.perf_counter() - start
        if not whole and elapsed > seconds:
            break
    return rows / elapsed, rows


def way_of(name):
    """With "cold" it reads from the disk, not the page cache. With "graph" no batch comes to Python."""
    return "ours" if name == "cold" else name.removeprefix("cold_").removeprefix("graph_")


def rate_in_graph(dataset):
    """Over a whole epoch, taken as `fit` takes it."""
    start = tf.timestamp()
    rows, end = dataset.reduce(
        (0, start), lambda state, batch: (state[0] + tf.shape(next(iter(batch.values())))[0], tf.timestamp())
    )
    return int(rows) / float(end - start), int(rows)


def epochs(path, batch_size, rounds, seconds, *names):
    warnings.simplefilter("ignore")
    ways = Ways(path, int(batch_size), tempfile.mkdtemp(dir=os.path.dirname(path)))
    datasets, rates = {name: getattr(ways, way_of(name))() for name in names}, {name: [] for name in names}
    for _ in range(int(rounds)):
        for name, dataset in datasets.items():
            if name.startswith("cold"):
                ways.drop_cache()
            elif name in ("ours", "tfds", names[0]):  # The stock pipelines come straight after ours.
                warm(ways.manifest.shard_paths())
            is_whole = way_of(name) in ("ours", "rows", "balance")
            found, rows = rate_in_graph(dataset) if "graph" in name else rate(dataset, is_whole, float(seconds))
            assert not is_whole or rows == ways.manifest.splits["train"].rows
            rates[name].append(found)
    shutil.rmtree(ways.scratch)
    return rates


def fit(way, path, x_path, y_path, batch_size, count):
    """With "alone" and "held" the model sees one batch, and with "held" the whole arrays are in memory beside it."""
    shape = np.load(x_path, mmap_mode="r").shape[1:]
    batch_size = int(batch_size)
    layers = tf.keras.layers
    pooled = [layers.GlobalAveragePooling1D()] * (len(shape) > 1)
    model = tf.keras.Sequential([tf.keras.Input(shape), *pooled, layers.Dense(64, "relu"), layers.Dense(1)])
    model.compile("adam", "mse")
    ends = []
    timer = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    options = {"epochs": int(count), "verbose": 0, "callbacks": [timer]}
    if way == "ours":
        warm(npy2tfrec.read_manifest(path).shard_paths())
        model.fit(npy2tfrec.load(path, batch_size=batch_size, shuffle=True), shuffle=False, **options)
    elif way == "in_memory":
        arrays = (np.load(x_path), np.load(y_path))
        model.fit(npy2tfrec.load(arrays, batch_size=batch_size, shuffle=True), shuffle=False, **options)
    elif way == "held":
        arrays = (np.load(x_path), np.load(y_path))
        model.fit(*(array[:batch_size] for array in arrays), batch_size, **options)
    else:
        rows = batch_size if way == "alone" else None
        model.fit(*(np.load(source, mmap_mode="r")[:rows] for source in (x_path, y_path)), batch_size, **options)
    return np.diff(ends).tolist()


if __name__ == "__main__":
    print(json.dumps({"epochs": epochs, "fit": fit}[sys.argv[1]](*sys.argv[2:])))
