"""Our own streaming ways to write: python streams.py WAY OUTPUT SOURCE. Prints the seconds that the writing took.

The source is read in pieces, as a model or a query would make it.
"""

import sys
import time

import numpy as np
import pyarrow.parquet as pq

import npy2tfrec


def npy_batches(source, rows=64):
    """In one buffer that is used again and again."""
    with open(source, "rb") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        buffer = np.empty((rows, *shape[1:]), dtype)
        while size_bytes := file.readinto(buffer):
            yield buffer[: size_bytes // buffer[0].nbytes]


def write_batch(output, source):
    yield
    with npy2tfrec.Writer(output) as writer:
        for batch in npy_batches(source):
            writer.write_batch({"x": batch})


def generator(output, source):
    yield
    npy2tfrec.convert(({"x": row} for batch in npy_batches(source) for row in batch), output)


def write(output, source):
    """As for the loop that it is compared with, the rows are dicts in memory beforehand."""
    rows = pq.read_table(source).to_pylist()
    yield
    with npy2tfrec.Writer(output, float32=True) as writer:
        for row in rows:
            writer.write(row)


def to_hdf5(output, source):
    """Makes an input: the array as one contiguous dataset."""
    import h5py

    yield
    array, start = np.load(source, mmap_mode="r"), 0
    with h5py.File(output, "w") as file:
        dataset = file.create_dataset("x", array.shape, array.dtype)
        for batch in npy_batches(source):
            dataset[start : start + len(batch)] = batch
            start += len(batch)


if __name__ == "__main__":
    way, *paths = sys.argv[1:]
    next(steps := globals()[way](*paths))
    start = time.perf_counter()
    next(steps, None)
    print(time.perf_counter() - start)
