"""Shuffled epochs without TensorFlow: python numpy_epochs.py WAY DATASET BATCH_SIZE [OPTIONS]. Prints JSON.

OPTIONS is a JSON object of keywords for `batches`.
"""

import itertools
import json
import sys
import time

import numpy as np

import npy2tfrec


def ours(path, batch_size, options="{}"):
    """Rows a second over a whole epoch, with the time to open the dataset."""
    start = time.perf_counter()
    options = {"shuffle": True, "label": False, "as_dict": True} | json.loads(options)
    rows = sum(len(next(iter(batch.values()))) for batch in npy2tfrec.batches(path, batch_size=batch_size, **options))
    assert rows == npy2tfrec.read_manifest(path).splits["train"].rows
    return rows / (time.perf_counter() - start)


def tfrecord(path, batch_size):
    """The `tfrecord` package, with its own shuffle queue. Rows a second over ten batches, after the first."""
    from tfrecord import iterator_utils, reader

    manifest = npy2tfrec.read_manifest(path)
    kinds = {f.name: {"int64": "int", "float32": "float", "string": "byte"}[f.dtype] for f in manifest.features}
    rows = itertools.chain.from_iterable(reader.tfrecord_loader(file, None, kinds) for file in manifest.shard_paths())
    rows = iterator_utils.shuffle_iterator(rows, batch_size)

    def batch():
        own = list(itertools.islice(rows, batch_size))
        return {name: np.array([row[name] for row in own]) for name in kinds}

    batch()
    start = time.perf_counter()
    return sum(len(next(iter(batch().values()))) for _ in range(10)) / (time.perf_counter() - start)


def padding(path, batch_size, options="{}"):
    """The share of a batch's cells that are padding."""
    batches = npy2tfrec.batches(path, batch_size=batch_size, shuffle=True, pad=True, mask=True, **json.loads(options))
    used, cells = np.sum([(batch["tokens_mask"].sum(), batch["tokens_mask"].size) for batch in batches], axis=0)
    return 1 - used / cells


if __name__ == "__main__":
    way, path, batch_size, *rest = sys.argv[1:]
    print(json.dumps(globals()[way](path, int(batch_size), *rest)))
