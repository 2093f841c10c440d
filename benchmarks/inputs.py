"""Makes one input: python inputs.py KIND ROWS PATH. Seeded, and written in pieces."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

rng = np.random.default_rng(0)
WORDS = pa.array(["".join(rng.choice(list("abcdefghijklmnop"), rng.integers(3, 11))) for _ in range(5000)])


def pieces(rows, step):
    return (min(step, rows - start) for start in range(0, rows, step))


def save_npy(path, shape, dtype, blocks, fortran_order=False):
    with open(path, "wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": fortran_order, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            block.tofile(file)


def save_parquet(path, tables):
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def embeddings(rows, path, fortran_order=False):
    blocks = (rng.random((n, 100, 300), np.float32) - 0.5 for n in pieces(rows, 500))
    save_npy(path, (rows, 100, 300), "float32", blocks, fortran_order)


def fortran(rows, path):
    embeddings(rows, path, fortran_order=True)


def int8(rows, path):
    save_npy(path, (rows, 192), "int8", (rng.integers(-128, 128, (n, 192), np.int8) for n in pieces(rows, 200_000)))


def labels(rows, path):
    np.save(path, rng.random(rows, np.float32))


def rare(rows, path):
    np.save(path, (rng.random(rows) < 0.1).astype(np.int8))


def wide_table(rows):
    columns = {f"f{i}": rng.integers(-128, 128, rows, np.int8) for i in range(192)}
    return pa.table(columns | {"RESULT": rng.random(rows).round(6)})


def wide_csv(rows, path):
    with csv.CSVWriter(path, wide_table(1).schema) as writer:
        for n in pieces(rows, 100_000):
            writer.write_table(wide_table(n))


def wide_parquet(rows, path):
    save_parquet(path, map(wide_table, pieces(rows, 250_000)))


def random_lists(values, lengths):
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype("int32"), values(int(lengths.sum())))


def sentences(rows, fewest, most):
    words = random_lists(lambda n: WORDS.take(rng.integers(0, len(WORDS), n)), rng.integers(fewest, most, rows))
    return pc.binary_join(words, " ")


def mixed_table(rows, missing):
    """15 integer, 15 float and 10 text columns: 8 of categories and 2 of free text."""
    columns = {f"int{i}": pa.array(rng.integers(0, 10 ** (1 + i % 8), rows)) for i in range(15)}
    columns |= {f"float{i}": pa.array(rng.normal(size=rows).astype("float32")) for i in range(15)}
    columns |= {f"category{i}": WORDS.take(rng.integers(0, 2 ** (2 + i), rows)) for i in range(8)}
    columns |= {f"text{i}": sentences(rows, 1, 8) for i in range(2)}
    return pa.table({name: pc.if_else(rng.random(rows) < missing, None, values) for name, values in columns.items()})


def mixed(rows, path, missing=0.0):
    save_parquet(path, (mixed_table(n, missing) for n in pieces(rows, 1_000_000)))


def gaps(rows, path):
    mixed(rows, path, missing=0.1)


def categories(rows, path):
    """The mixed table, with two more columns of categories in the place of its free text."""
    table = mixed_table(rows, missing=0.0).drop_columns(["text0", "text1"])
    for number in (8, 9):
        table = table.append_column(f"category{number}", WORDS.take(rng.integers(0, 10, rows)))
    pq.write_table(table, path)


def long_text(rows, path):
    save_parquet(path, (pa.table({"text": sentences(n, 50, 2000)}) for n in pieces(rows, 10_000)))


def tokens(rows, path, lengths=lambda n: rng.integers(5, 500, n)):
    def table(n):
        return pa.table({"tokens": random_lists(lambda k: rng.integers(0, 30_000, k, np.int32), lengths(n))})

    save_parquet(path, map(table, pieces(rows, 100_000)))


def log_normal(rows, path):
    tokens(rows, path, lambda n: np.ceil(rng.lognormal(4, 1, n)).astype(int))


def skewed(rows, path, distinct=False):
    """One row group of one-character cells, and then a fiftieth as many of 200 KB."""
    large = [f"{n if distinct else 0:08d}" * 25_000 for n in range(rows // 50)]
    pq.write_table(pa.table({"text": ["a"] * rows + large}), path, compression="zstd", write_batch_size=64)


def skewed_distinct(rows, path):
    skewed(rows, path, distinct=True)


def skewed_lists(rows, path):
    """One row group of one-item lists, and then 300 that each have as many items as there were rows."""
    lengths = np.append(np.ones(rows, int), np.full(300, rows))
    pq.write_table(pa.table({"items": random_lists(lambda n: np.ones(n, np.int8), lengths)}), path)


def many_columns(rows, path):
    csv.write_csv(pa.table({f"f{i}": rng.integers(0, 1000, rows) for i in range(5000)}), path)


def too_many_columns(columns, path):
    with open(path, "w") as file:
        file.write(",".join(f"f{i}" for i in range(columns)) + "\n" + ("1," * (columns - 1) + "1\n") * 3)


def series(rows, path):
    save_npy(path, (rows, 1024), "float32", (rng.random((n, 1024), np.float32) for n in pieces(rows, 10_000)))


def readings(rows, path, order=1):
    """A reading each second, numbered in the order of time."""
    numbers = np.arange(rows)[::order]
    tables = (
        pa.table({"time": own.astype("M8[s]"), "n": own, "value": rng.random(len(own), np.float32)})
        for own in np.array_split(numbers, rows // 1_000_000 + 1)
    )
    save_parquet(path, tables)


def readings_newest_first(rows, path):
    readings(rows, path, order=-1)


def classes(rows, path):
    np.save(path, rng.integers(0, min(50_000, rows // 10), rows, np.int32))


if __name__ == "__main__":
    kind, rows, path = sys.argv[1:]
    globals()[kind](int(rows), path)
