"""Other ways to write the same rows: python writers.py WAY ROWS REPEATS OUTPUT SOURCE...

Prints the median seconds that the writing took. Imports, and reading the source into memory, are left out in the
baseline's favour. This file does not import npy2tfrec, so it runs in the peers' environment too.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def read(sources, rows):
    """The first rows of x.npy and maybe y.npy, or of a Parquet file, as an Arrow table. Arrays become raw bytes."""
    if sources[0].endswith(".parquet"):
        return pa.Table.from_batches([next(pq.ParquetFile(sources[0]).iter_batches(rows))])
    x, *y = (np.array(np.load(source, mmap_mode="r")[:rows]) for source in sources)
    raw = pa.Array.from_buffers(pa.binary(x[0].nbytes), len(x), [None, pa.py_buffer(x)]).cast(pa.large_binary())
    return pa.table(dict(zip("xy", [raw, *y], strict=False)))


def loop(table, output, compression=""):
    import tensorflow as tf

    train = tf.train
    makers = {
        "int": lambda value: train.Feature(int64_list=train.Int64List(value=[value])),
        "float": lambda value: train.Feature(float_list=train.FloatList(value=[value])),
        "bytes": lambda value: train.Feature(bytes_list=train.BytesList(value=[value])),
        "str": lambda value: train.Feature(bytes_list=train.BytesList(value=[value.encode()])),
    }
    rows = table.to_pylist()
    make = {name: makers[type(value).__name__] for name, value in rows[0].items()}
    yield
    with tf.io.TFRecordWriter(output, compression) as writer:
        for row in rows:
            features = train.Features(feature={name: make[name](value) for name, value in row.items()})
            writer.write(train.Example(features=features).SerializeToString())


def gzip_writer(table, output):
    """Only TFRecordWriter is timed: the Examples are built beforehand."""
    import tensorflow as tf

    list(loop(table, output))
    records = list(tf.data.TFRecordDataset(output).as_numpy_iterator())
    yield
    with tf.io.TFRecordWriter(output, "GZIP") as writer:
        for record in records:
            writer.write(record)


def tfx_bsl(table, output):
    import tensorflow as tf
    from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

    def encode(batch):
        offsets = pa.array(np.arange(len(batch) + 1))
        values = (c.cast(pa.large_binary()) if pa.types.is_string(c.type) else c for c in batch.columns)
        lists = [pa.LargeListArray.from_arrays(offsets, column) for column in values]
        return RecordBatchToExamplesEncoder().encode(pa.RecordBatch.from_arrays(lists, batch.schema.names))

    yield
    with tf.io.TFRecordWriter(output) as writer, ThreadPoolExecutor(os.cpu_count()) as pool:
        for records in pool.map(encode, table.to_batches(2048)):
            for record in records:
                writer.write(record)


def as_arrays(table):
    arrays = {name: table[name].to_numpy() for name in table.column_names}
    if "x" in arrays:
        arrays["x"] = np.frombuffer(b"".join(arrays["x"]), np.int8).reshape(len(table), -1)
    return arrays


def tfds(table, output):
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    arrays = as_arrays(table)
    features = {name: np.str_ if values.dtype == object else values.dtype.type for name, values in arrays.items()}
    if "x" in features:
        features["x"] = tfds.features.Tensor(shape=arrays["x"].shape[1:], dtype=np.int8, encoding="bytes")

    def store(folder, count):
        rows = ((i, {name: values[i] for name, values in arrays.items()}) for i in range(count))
        described = tfds.features.FeaturesDict(features)
        tfds.dataset_builders.store_as_tfds_dataset(
            "bench", "1.0.0", described, {"train": rows}, data_dir=folder, disable_shuffling=True
        )

    with tempfile.TemporaryDirectory() as folder:  # TFDS imports much on its first use.
        store(folder, 1)
    yield
    store(output, len(table))


def dataset_save(table, output):
    """In batches of 1,024, its fastest setting. The result is not TFRecords of Examples, nor shuffled by row."""
    import tensorflow as tf

    tensors = {name: tf.constant(values) for name, values in as_arrays(table).items()}
    starts = tf.data.Dataset.range(0, len(table), 1024)
    yield
    starts.map(lambda start: {name: tensor[start : start + 1024] for name, tensor in tensors.items()}).save(output)


def read_csv(source):
    from pyarrow import csv

    types = {f"f{i}": pa.int8() for i in range(192)} | {"RESULT": pa.float64()}
    yield
    csv.read_csv(source, convert_options=csv.ConvertOptions(column_types=types))


if __name__ == "__main__":
    way, rows, repeats, output, *sources = sys.argv[1:]
    seconds = []
    for _ in range(int(repeats)):
        shutil.rmtree(output, ignore_errors=True)
        steps = read_csv(sources[0]) if way == "read_csv" else globals()[way](read(sources, int(rows)), output)
        next(steps)
        start = time.perf_counter()
        next(steps, None)
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds))
