"""Fails unless outputs hold the same data.

python checks.py source DATASET SOURCE...     every row of our dataset, against its sources
python checks.py peer DATASET WAY OUTPUT      the first rows of another writer's output, against ours
python checks.py readings DATASET             train and then val hold the timed readings in order
"""

import glob
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

import npy2tfrec

ROWS = 2000


def source_batches(sources, rows):
    if sources[0].endswith(".npy"):
        arrays = [np.load(source, mmap_mode="r") for source in sources]
        for start in range(0, len(arrays[0]), rows):
            yield {name: array[start : start + rows] for name, array in zip("xy", arrays, strict=False)}
        return
    table = csv.read_csv(sources[0]) if sources[0].endswith(".csv") else pq.read_table(sources[0])
    for start in range(0, len(table), rows):
        part = table.slice(start, rows)
        text = [field.name for field in part.schema if pa.types.is_string(field.type)]
        yield {
            n: (part[n].fill_null("").cast("binary") if n in text else part[n]).to_numpy() for n in part.column_names
        }


def assert_same(ours, theirs):
    if ours.dtype == object and isinstance(ours[0], np.ndarray):
        assert list(map(len, ours)) == list(map(len, theirs))
        ours, theirs = np.concatenate(ours), np.concatenate(theirs)
    assert np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == "f")


def against_source(path, *sources):
    manifest = npy2tfrec.read_manifest(path)
    rows = max(1, (32 << 20) // manifest.largest_record_bytes)
    ours = npy2tfrec.batches(path, batch_size=rows, label=False, as_dict=True, missing="nan")
    for found, expected in zip(ours, source_batches(sources, rows), strict=True):
        for feature in manifest.features:
            members = feature.members and np.stack([expected[name] for name in feature.members], axis=1)
            assert_same(found[feature.name], members if feature.members else expected[feature.name])


def against_peer(path, way, output):
    import tensorflow as tf

    if way == "dataset_save":
        theirs = next(iter(tf.data.Dataset.load(output)))
    else:
        files = sorted(glob.glob(f"{output}/**/*.tfrecord*", recursive=True)) or [output]
        records = tf.data.TFRecordDataset(files, "GZIP" if way == "gzip_writer" else "")
        theirs = npy2tfrec.parser(path)(next(iter(records.batch(ROWS))))
    rows = len(next(iter(theirs.values())))
    ours = next(iter(npy2tfrec.batches(path, batch_size=rows, label=False, as_dict=True)))
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        assert_same(values, theirs[name].numpy())


def in_time_order(path):
    numbers = np.concatenate(list(npy2tfrec.batches(path, "train+val", features="n", batch_size=1 << 16)))
    assert np.array_equal(numbers, np.arange(len(numbers)))


if __name__ == "__main__":
    {"source": against_source, "peer": against_peer, "readings": in_time_order}[sys.argv[1]](*sys.argv[2:])
