"""Other loaders, each set up as its docs advise: python peers.py WAY STORE BATCH_SIZE ROUNDS SECONDS SOURCE...

Writes the rows and reads shuffled batches of NumPy arrays. Prints JSON. Each row carries its number, by which its
values are checked and the shuffle is judged.
"""

import io
import json
import multiprocessing
import os
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

SIZE, CLASSES = (224, 224), 100


def read_columns(sources):
    """Arrays of numbers as NumPy, and the rest as Arrow."""
    if sources[0].endswith(".npy"):
        columns = dict(zip("xy", map(np.load, sources), strict=False))
    elif sources[0].endswith(".parquet"):
        table = pq.read_table(sources[0])
        columns = {
            n: table[n].to_numpy() if pa.types.is_primitive(table[n].type) else table[n] for n in table.schema.names
        }
    else:
        columns = {"image": pa.chunked_array([[path.read_bytes() for path in sorted(Path(sources[0]).rglob("*.jpg"))]])}
    return columns | {"row": np.arange(len(next(iter(columns.values()))))}


def as_table(columns):
    def arrow(values):
        if not isinstance(values, np.ndarray) or values.ndim == 1:
            return values
        pieces = np.array_split(values, -(-values.nbytes // (32 << 20)))
        return pa.chunked_array(
            [pa.FixedSizeListArray.from_arrays(pa.array(p.ravel()), values[0].size) for p in pieces]
        )

    return pa.table({name: arrow(values) for name, values in columns.items()})


def as_rows(columns, start=0, stop=None):
    own = [v[start:stop] if isinstance(v, np.ndarray) else v[start:stop].to_numpy() for v in columns.values()]
    return (dict(zip(columns, values, strict=True)) for values in zip(*own, strict=True))


def decode(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB").resize(SIZE, Image.BILINEAR))


def collate(rows):
    batch = {name: [row[name] for row in rows] for name in rows[0]}
    if "image" in batch:
        batch["image"] = list(map(decode, batch["image"]))
    return {name: values if name == "tokens" else np.asarray(values) for name, values in batch.items()}


def from_arrow(table):
    def numpy(name, values):
        if name == "image":
            return np.stack(list(map(decode, values.to_pylist())))
        if pa.types.is_fixed_size_list(values.type):
            return values.combine_chunks().flatten().to_numpy().reshape(len(values), -1)
        return values.to_numpy()

    return {name: numpy(name, values) for name, values in zip(table.schema.names, table.columns, strict=True)}


def random_batches(rows, size):
    return np.split(np.random.default_rng().permutation(rows), range(size, rows, size))


class Ours:
    shuffle, workers = True, (0,)

    def __init__(self):
        import npy2tfrec

        self.library, self.convert = npy2tfrec, npy2tfrec.convert

    def write(self, columns, store):
        arrays = all(isinstance(values, np.ndarray) for values in columns.values())
        self.convert(
            columns if arrays else pa.table(columns), store, **{"image": "image"} if "image" in columns else {}
        )

    def read(self, columns, store, size, workers):
        images = {"image_size": SIZE} if "image" in columns else {}
        return self.library.batches(store, batch_size=size, shuffle=self.shuffle, as_dict=True, **images)


class Rows(Ours):
    shuffle = "rows"


class Lance:
    """Random rows by `take`, as its map-style PyTorch dataset reads them."""

    workers = (1, 2)

    def __init__(self):
        import lance

        self.library = lance

    def write(self, columns, store):
        self.library.write_dataset(as_table(columns), store)

    def read(self, columns, store, size, workers):
        dataset = self.library.dataset(store)
        with ThreadPoolExecutor(workers) as pool:
            yield from pool.map(lambda n: from_arrow(dataset.take(n)), random_batches(dataset.count_rows(), size))


class Huggingface:
    """Random rows of memory-mapped Arrow files. The Arrow format spares it the slower NumPy formatter."""

    workers = (0, 2)

    def __init__(self):
        import datasets

        datasets.disable_progress_bars()
        self.library = datasets

    def write(self, columns, store):
        # Without a fingerprint it would hash the whole table first.
        self.library.Dataset(as_table(columns), fingerprint="benchmark").save_to_disk(store)

    @staticmethod
    def take(numbers):
        return from_arrow(Huggingface.dataset[numbers.tolist()])

    def read(self, columns, store, size, workers):
        Huggingface.dataset = self.library.load_from_disk(store).with_format("arrow")
        batches = random_batches(len(self.dataset), size)
        if not workers:
            yield from map(self.take, batches)
            return
        with multiprocessing.get_context("fork").Pool(workers) as pool:
            yield from pool.imap(self.take, batches)


class Grain:
    """A record is a row's numbers as raw bytes, and then its other values between NULs: quicker than an Example."""

    workers = (0, 2)

    def __init__(self):
        import grain
        from absl import flags
        from array_record.python.array_record_module import ArrayRecordWriter

        flags.FLAGS.mark_as_parsed()
        self.library, self.writer = grain, ArrayRecordWriter

    @staticmethod
    def layout(columns):
        fixed = np.dtype([(n, v.dtype, v.shape[1:]) for n, v in columns.items() if isinstance(v, np.ndarray)])
        return fixed, [name for name in columns if name not in fixed.names]

    def write(self, columns, store):
        (fixed, others), writer = self.layout(columns), self.writer(store, "group_size:1,uncompressed")
        for row in as_rows(columns):
            rest = (row[name].encode() if isinstance(row[name], str) else bytes(row[name]) for name in others)
            writer.write(np.array(tuple(row[name] for name in fixed.names), fixed).tobytes() + b"\0".join(rest))
        writer.close()

    @staticmethod
    def parse(fixed, others, records):
        numbers = np.frombuffer(b"".join(record[: fixed.itemsize] for record in records), fixed)
        rest = (record[fixed.itemsize :].split(b"\0", len(others) - 1) for record in records if others)
        batch = {name: numbers[name] for name in fixed.names} | dict(zip(others, zip(*rest, strict=True), strict=True))
        if "tokens" in batch:
            batch["tokens"] = [np.frombuffer(data, np.int32) for data in batch["tokens"]]
        return batch | ({"image": np.stack(list(map(decode, batch["image"])))} if "image" in batch else {})

    def read(self, columns, store, size, workers):
        grain = self.library
        source = grain.sources.ArrayRecordDataSource(store, reader_options={"index_storage_option": "in_memory"})
        dataset = (
            grain.MapDataset.source(source)
            .shuffle(seed=0)
            .batch(size, batch_fn=partial(self.parse, *self.layout(columns)))
        )
        # Its docs advise no reading threads for data that is in memory, as the page cache is.
        dataset = dataset.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        return dataset.mp_prefetch(grain.multiprocessing.MultiprocessingOptions(num_workers=workers))


class Mosaic:
    workers = (0, 2)

    def __init__(self):
        import streaming
        from torch.utils.data import DataLoader

        self.library, self.loader = streaming, DataLoader

    def write(self, columns, store):
        def encoding(name, values):
            if not isinstance(values, np.ndarray):
                return {"image": "bytes", "tokens": "ndarray:int32"}.get(name, "str")
            shape = ",".join(map(str, values.shape[1:]))
            return f"ndarray:{values.dtype}:{shape}" if shape else str(values.dtype)

        with self.library.MDSWriter(out=store, columns={n: encoding(n, v) for n, v in columns.items()}) as writer:
            for row in as_rows(columns):
                writer.write(row)

    def read(self, columns, store, size, workers):
        self.library.base.util.clean_stale_shared_memory()
        dataset = self.library.StreamingDataset(local=store, shuffle=True, batch_size=size)
        return self.loader(dataset, size, num_workers=workers, collate_fn=collate)


class Litdata:
    workers = (0, 2)

    def __init__(self):
        import litdata

        self.library = litdata

    @staticmethod
    def rows(bounds):
        # It would pickle NumPy's scalars, and has quicker ways for Python's.
        for row in as_rows(Litdata.columns, *bounds):
            yield {name: value.item() if isinstance(value, np.generic) else value for name, value in row.items()}

    def write(self, columns, store):
        Litdata.columns, rows = columns, len(columns["row"])
        halves = [(0, rows // 2), (rows // 2, rows)]
        self.library.optimize(
            self.rows, halves, store, chunk_bytes="64MB", num_workers=2, start_method="fork", verbose=False
        )

    def read(self, columns, store, size, workers):
        dataset = self.library.StreamingDataset(store, shuffle=True)
        return self.library.StreamingDataLoader(dataset, batch_size=size, num_workers=workers, collate_fn=collate)


def check(batch, columns):
    assert batch.keys() == columns.keys()
    for at, number in enumerate(batch["row"][:8]):
        for name, expected in next(as_rows(columns, number, number + 1)).items():
            found = batch[name][at]
            if name == "image":
                assert np.abs(found - decode(expected).astype(float)).mean() < 2
            elif isinstance(expected, str):
                assert found in (expected, expected.encode())
            else:
                assert np.array_equal(np.ravel(found), np.ravel(expected))


def write_rate(way, columns, store):
    shutil.rmtree(store, ignore_errors=True) if os.path.isdir(store) else Path(store).unlink(missing_ok=True)
    os.sync()
    start = time.perf_counter()
    way.write(columns, store)
    os.sync()
    return len(columns["row"]) / (time.perf_counter() - start)


def epoch(way, columns, store, size, workers, seconds):
    """Rows a second and the share of classes. Ours is timed whole, and a peer for `seconds` from its first batch."""
    start, numbers, is_ours = time.perf_counter(), [], isinstance(way, Ours)
    batches = iter(way.read(columns, store, size, workers))
    first = next(batches)
    start, rows = (start, len(first["row"])) if is_ours else (time.perf_counter(), 0)
    for batch in batches:
        numbers.append(np.array(batch["row"]))
        if not is_ours and time.perf_counter() - start > seconds:
            break
    rate = (rows + sum(map(len, numbers))) / (time.perf_counter() - start)
    check(first, columns)
    assert len(np.unique(np.concatenate(numbers))) == sum(map(len, numbers))
    # Were the rows sorted into classes: how many a batch holds, against what a full shuffle gives.
    found = sum(len(np.unique(own * CLASSES // len(columns["row"]))) for own in numbers)
    return rate, found / sum(CLASSES * (1 - (1 - 1 / CLASSES) ** len(own)) for own in numbers)


def main(name, store, size, rounds, seconds, *sources):
    way, columns, size, rounds, seconds = (
        globals()[name.title()](),
        read_columns(sources),
        int(size),
        int(rounds),
        float(seconds),
    )
    writes = [write_rate(way, columns, store)]
    if len(columns["row"]) / writes[0] < 5:
        writes += [write_rate(way, columns, store) for _ in range(rounds - 1)]
    os.system(f"find '{store}' -type f -exec cat {{}} + > /dev/null")
    tried = {workers: epoch(way, columns, store, size, workers, seconds) for workers in way.workers}
    best = max(tried, key=tried.get)
    epochs = [tried[best], *(epoch(way, columns, store, size, best, seconds) for _ in range(rounds - 1))]
    rate, classes = map(statistics.median, zip(*epochs, strict=True))
    print("\n" + json.dumps({"write": statistics.median(writes), "epoch": rate, "classes": classes}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
