"""The median seconds of an epoch, in any release: python repeated_epochs.py DATASET BATCH_SIZE EPOCHS OPTIONS."""

import json
import statistics
import sys
import time
from collections import deque

import npy2tfrec

if __name__ == "__main__":
    path, batch_size, epochs, more_options = sys.argv[1:]
    options = {"shuffle": True, "label": False, "as_dict": True} | json.loads(more_options)
    batches = npy2tfrec.batches(path, batch_size=int(batch_size), **options)
    seconds = []
    for _ in range(int(epochs)):
        start = time.perf_counter()
        deque(batches, maxlen=0)
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds))
