"""1,024 random rows of an array: python random_access.py WAY X.npy STORE. Prints the median seconds of a request.

The store is made on the first run, as each tool's docs advise for random access. Every answer is checked.
"""

import os
import statistics
import sys
import time

import numpy as np

ROWS = 1024
# Quick requests are repeated for longer, so that one slow moment of the host does not decide the median.
FEWEST_REQUESTS = 21
LEAST_SECONDS = 0.5


def ours(array, store):
    import npy2tfrec

    if not os.path.exists(store):
        npy2tfrec.convert({"x": array}, store)
    rows = npy2tfrec.rows(store)
    return lambda numbers: rows[numbers]["x"]


def memmap(array, store):
    return array.__getitem__


def lance(array, store):
    import lance
    import pyarrow as pa

    if not os.path.exists(store):
        pieces = np.array_split(array, -(-array.nbytes // (32 << 20)))
        lists = [pa.FixedSizeListArray.from_arrays(pa.array(piece.ravel()), array[0].size) for piece in pieces]
        lance.write_dataset(pa.table({"x": pa.chunked_array(lists)}), store)
    dataset = lance.dataset(store)
    return lambda numbers: (
        dataset.take(numbers)["x"].combine_chunks().flatten().to_numpy().reshape(-1, *array.shape[1:])
    )


def grain(array, store):
    """ArrayRecord, which is Grain's format, with each row's raw bytes as a record."""
    from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

    if not os.path.exists(store):
        writer = ArrayRecordWriter(store, "group_size:1,uncompressed")
        for row in array:
            writer.write(row.tobytes())
        writer.close()
    reader = ArrayRecordReader(store, "readahead_buffer_size:0")
    return lambda numbers: np.frombuffer(b"".join(reader.read(numbers.tolist())), array.dtype).reshape(
        -1, *array.shape[1:]
    )


if __name__ == "__main__":
    way, source, store = sys.argv[1:]
    array, seconds = np.load(source, mmap_mode="r"), []
    take = globals()[way](array, store)
    os.system(f"find '{store}' -type f -exec cat {{}} + > /dev/null 2>&1")
    generator = np.random.default_rng(0)
    while len(seconds) < FEWEST_REQUESTS or sum(seconds) < LEAST_SECONDS:
        numbers = generator.integers(0, len(array), ROWS)
        start = time.perf_counter()
        found = take(numbers)
        seconds.append(time.perf_counter() - start)
        assert np.array_equal(found, np.load(source, mmap_mode="r")[numbers])
    print(statistics.median(seconds))
