"""The median seconds of shuffled epochs, in any release: python repeated_epochs.py DATASET BATCH_SIZE EPOCHS."""

import statistics
import sys
import time
from collections import deque

import npy2tfrec

if __name__ == "__main__":
    path, batch_size, epochs = sys.argv[1:]
    batches = npy2tfrec.batches(path, batch_size=int(batch_size), shuffle=True, label=False, as_dict=True)
    seconds = []
    for _ in range(int(epochs)):
        start = time.perf_counter()
        deque(batches, maxlen=0)
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds))
