"""Shuffled epochs of an NPY file: python array_epochs.py WAY X.npy BATCH_SIZE EPOCHS [DATASET].

With a DATASET, ours reads that in place of the file. Prints the median of rows a second.
Each way has had one epoch before, so a memmap's pages are mapped already.
"""

import statistics
import sys
import time

import numpy as np


def ours(path, batch_size):
    import npy2tfrec

    return npy2tfrec.batches(path, batch_size=batch_size, shuffle=True)


class memmap:
    """Indexes a memory map with each batch's row numbers."""

    def __init__(self, path, batch_size):
        self.array = np.load(path, mmap_mode="r")
        self.batch_size = batch_size

    def __iter__(self):
        order = np.random.default_rng().permutation(len(self.array))
        for start in range(0, len(order), self.batch_size):
            yield self.array[order[start : start + self.batch_size]]


if __name__ == "__main__":
    way, path, batch_size, epochs, *dataset = sys.argv[1:]
    batches = globals()[way](dataset[0] if dataset else path, int(batch_size))
    rates = []
    for _ in range(1 + int(epochs)):
        start = time.perf_counter()
        rows = sum(map(len, batches))
        rates.append(rows / (time.perf_counter() - start))
        assert rows == len(np.load(path, mmap_mode="r"))
    print(statistics.median(rates[1:]))
