"""Datasets that cross between two systems.

python exchange.py write FOLDER            on each system
python exchange.py compare THEIRS OURS     on each system
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

import npy2tfrec

ROWS = 5000
CONVERSIONS = {
    "plain": {"shard_mb": 0.1},
    "split": {"split": "train=0.8,val=0.2", "stratify": "y", "shuffle": True},
    "gzip": {"compression": "gzip"},
}
ORDERS = [
    {},
    {"shuffle": True, "seed": 7},
    {"shuffle": "rows", "seed": 7},
    {"balance": True, "shuffle": True, "seed": 7},
]


def digests(dataset):
    found = []
    for order in ORDERS:
        batches = npy2tfrec.batches(dataset, batch_size=100, pad=True, **order)
        values = [({name: x[name].tolist() for name in x}, y.tolist()) for x, y in batches]
        found.append(hashlib.sha256(repr(values).encode()).hexdigest())
    return found


def write(folder):
    numbers = np.arange(ROWS, dtype=np.int64)
    sources = {
        "x": (numbers[:, None] * [1, 2**33, -7]).astype(np.int64),
        "f": numbers.astype(np.float32) / 8,
        "text": pa.array([f"caf\u00e9\r\n\x1a{n}" for n in range(ROWS)]),
        "tokens": pa.array([list(range(n % 9)) for n in range(ROWS)]),
        "y": numbers % 7 // 5,
    }
    for name, options in CONVERSIONS.items():
        npy2tfrec.convert(sources, Path(folder, name), label="y", **options)
        Path(folder, f"{name}.json").write_text(json.dumps(digests(Path(folder, name))))


def shard_bytes(dataset):
    manifest = npy2tfrec.read_manifest(dataset)
    return [Path(path).read_bytes() for split in manifest.splits for path in manifest.shard_paths(split)]


def compare(theirs, ours):
    for name in CONVERSIONS:
        dataset = Path(theirs, name)
        assert npy2tfrec.verify(dataset), name
        assert digests(dataset) == json.loads(Path(theirs, f"{name}.json").read_text()), name
        assert digests(dataset) == digests(Path(ours, name)), name
        assert name == "gzip" or shard_bytes(dataset) == shard_bytes(Path(ours, name)), name
    print(f"{sys.platform} reads {theirs} in the same orders, and writes the same shards.")


if __name__ == "__main__":
    {"write": write, "compare": compare}[sys.argv[1]](*sys.argv[2:])
