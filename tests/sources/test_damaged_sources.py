"""Random damage to a file of each format gives a dataset or one of our own errors."""

import gzip
import io
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import convert, part_size

from npy2tfrec import Npy2TfrecError, verify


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
    Path(name).write_bytes(original)
    assert convert(name).splits["train"].rows in (2, 3)

    refusals = 0
    for _ in range(tries):
        content = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at, byte = rng.randrange(len(content)), rng.choice([rng.randrange(256), *b'",\n\r\0 09(-'])
            content[at : at + rng.choice([1, 1, 1, 1, 1, 0, 5])] = [byte]
        Path(name).write_bytes(content)
        try:
            with part_size(rng.choice([1, 1 << 20])):
                manifest = convert(name, on_error=rng.choice(["fail", "skip"]))
        except Npy2TfrecError:
            refusals += 1
        else:
            assert verify(manifest)
    assert refusals > 0
    # A checksum covers nearly every byte of a gzip file, but the other formats have bytes that may be anything.
    assert refusals < tries or name == "t.csv.gz"
