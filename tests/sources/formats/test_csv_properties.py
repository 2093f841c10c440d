"""Seeded random tables in random dialects, and random damage to every format."""

import contextlib
import gzip
import io
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import convert, lists, part_size

from npy2tfrec import Npy2TfrecError

MAKERS = [
    lambda rng: rng.randint(-(10 ** rng.randint(0, 18)), 10 ** rng.randint(0, 18)),
    lambda rng: rng.randint(-4000, 4000) / 2 + 0.25,
    lambda rng: rng.random() * 10.0 ** rng.randint(-30, 30),
    lambda rng: rng.random() < 0.5,
    lambda rng: "".join(["w", *rng.choices([*',;|\t"\n é#0a', "\r\n"], k=rng.randint(0, 6)), "z"]),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_in_random_dialects(seed):
    rng = random.Random(seed)
    rows, delimiter = rng.randint(2, 25), rng.choice(",;|\t")
    decimal = rng.choice(".,") if delimiter != "," else "."
    table = {"row": list(range(rows))}
    for number in range(rng.randint(1, 5)):
        make = rng.choice(MAKERS)
        table[f"v{number}"] = [None if row and rng.random() < 0.1 else make(rng) for row in range(rows)]
    quote_all, ending, space = rng.random() < 0.3, rng.choice(["\n", "\r\n", "\r"]), rng.choice(["", "", " "])

    def cell(value):
        text = "" if value is None else str(value).replace(".", decimal)
        return '"{}"'.format(text.replace('"', '""')) if quote_all or set(text) & {delimiter, *'"\n'} else text

    lines = [(delimiter + space).join(map(cell, row)) for row in [table, *zip(*table.values(), strict=True)]]
    content = ending.join(lines) + rng.choice(["", ending])
    content = content.encode(encoding := rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    Path("t.csv").write_bytes(gzip.compress(content) if rng.random() < 0.2 else content)
    with part_size(rng.choice([1, 300, 1000, 1 << 20])):
        assert lists(convert("t.csv", encoding="cp1252" if encoding == "cp1252" else None)) == table


def whole(name):
    content, records = io.BytesIO(), np.array([(1, 0.5, "ab"), (2, 1.5, "é")], "i2,>f4,U2")
    if name == "t.csv":
        return b'a,b,c,d\n1,0.5,"x,\ny",2024-01-31\n-2,1e3,z,2024-02-01 10:00\n3,,"q""",\n'
    if name == "t.csv.gz":
        return gzip.compress(whole("t.csv"), mtime=0)
    if name == "t.parquet":
        pq.write_table(pa.table({"a": [1, None], "b": [["x"], []], "c": [{"d": 0.5}] * 2}), content)
    elif name == "t.npz":
        np.savez_compressed(content, x=np.ones((2, 3), order="F"), y=records)
    else:
        np.save(content, records if name == "records.npy" else np.ones((3, 2), order="F"))
    return content.getvalue()


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.npy", "records.npy", "t.npz", "t.parquet"])
def test_damage_gives_a_result_or_our_own_error(name, tries=50):
    rng, original = random.Random(name), whole(name)
    for _ in range(tries):
        content = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at, byte = rng.randrange(len(content)), rng.choice([rng.randrange(256), *b'",\n\r\0 09(-'])
            content[at : at + rng.choice([1, 1, 1, 1, 1, 0, 5])] = [byte]
        Path(name).write_bytes(content)
        with part_size(rng.choice([1, 1 << 20])), contextlib.suppress(Npy2TfrecError):
            convert(name, on_error=rng.choice(["fail", "skip"]))
