"""Seeded random tables come back from CSV files in random dialects."""

import gzip
import random
from pathlib import Path

import pytest
from support import convert, lists, part_size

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
