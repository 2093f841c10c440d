"""A cache that is too small, full or damaged costs time, never data."""

import errno
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import arrays, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, UsageError

X = np.random.default_rng(0).random((3000, 200), np.float32)
ORDERS = [{}, {"shuffle": True, "seed": 1, "memory_mb": 0.5}, {"shuffle": "rows", "seed": 1, "memory_mb": 0.1}]


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    return npy2tfrec.convert({"x": X}, "data", shard_mb=0.5)


def copies():
    return sorted(Path("cache").glob("*-shard"))


def reads_the_same(order, **cache):
    return same_bits(arrays("data", cache_dir="cache", **order, **cache)["x"], arrays("data", **order)["x"])


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_copies_serve_without_the_originals(compression, tf):
    manifest = npy2tfrec.convert({"x": X}, "data", shard_mb=0.5, compression=compression, overwrite=True)
    expected = [arrays("data", **order)["x"] for order in ORDERS]
    rows = npy2tfrec.rows("data", cache_dir=Path("cache"))
    assert same_bits(rows[0]["x"], X[0]) and len(copies()) == 1
    assert reads_the_same({}) and len(copies()) == len(manifest.shard_paths())
    for file in Path("data").glob("*.tfrecord*"):
        file.unlink()
    for order, own in zip(ORDERS, expected, strict=True):
        assert same_bits(arrays("data", cache_dir="cache", **order)["x"], own)
    assert same_bits(np.concatenate(list(npy2tfrec.load("data", cache_dir="cache"))), X)
    assert same_bits(pickle.loads(pickle.dumps(rows))[[2999, 5]]["x"], X[[2999, 5]])


@pytest.mark.parametrize(("cache_mb", "held"), [(0.1, 0), (1.2, 2)])
def test_a_small_cache_keeps_what_fits(cache_mb, held, caplog):
    assert reads_the_same({}, cache_mb=cache_mb) and "it is full" in caplog.text
    before = {file: file.stat().st_ino for file in copies()}
    assert all(reads_the_same(order, cache_mb=cache_mb) for order in ORDERS)
    assert len(before) == held and before == {file: file.stat().st_ino for file in copies()}


def test_other_datasets_make_way_and_other_files_do_not():
    assert reads_the_same({}, cache_mb=3)
    Path("cache/mine.bin").write_bytes(bytes(4 << 20))
    npy2tfrec.convert({"x": -X}, "data", shard_mb=0.5, overwrite=True)
    assert same_bits(arrays("data", cache_dir="cache", cache_mb=3)["x"], -X)
    assert sum(file.stat().st_size for file in copies()) <= 3 << 20 and Path("cache/mine.bin").exists()
    for file in Path("data").glob("*.tfrecord*"):
        file.unlink()
    assert same_bits(arrays("data", cache_dir="cache", cache_mb=3)["x"], -X)


def flipped(at):
    def damage(file):
        data = bytearray(file.read_bytes())
        data[at] ^= 1
        file.write_bytes(data)

    return damage


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "damage", [flipped(200_000), flipped(-10), flipped(-1), Path.unlink, lambda f: os.truncate(f, 9)]
)
def test_damaged_copies_are_made_again(order, damage):
    assert reads_the_same({})
    sound, open_rows = [file.read_bytes() for file in copies()], npy2tfrec.rows("data", cache_dir="cache")
    open_rows[:]
    for read in (lambda: reads_the_same(order), lambda: same_bits(open_rows[:]["x"], X)):
        for file in copies():
            damage(file)
        assert read() and reads_the_same({}) and reads_the_same({})
        assert [file.read_bytes() for file in copies()] == sound


def test_a_damaged_original_is_reported_and_not_kept(data):
    flipped(100)(Path(data.shard_paths()[0]))
    with pytest.raises(DatasetError, match="00000.tfrecord does not match"):
        arrays("data", cache_dir="cache")
    flipped(100)(Path(data.shard_paths()[0]))
    assert reads_the_same({})


def test_a_full_or_unusable_disk(caplog):
    with mock.patch.object(shutil, "disk_usage", lambda path: mock.Mock(total=10**12, free=10**6)):
        assert reads_the_same({}) and not copies()
    with mock.patch("os.replace", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert reads_the_same({}) and "No space left" in caplog.text
    assert not list(Path("cache").glob("*-part"))
    shutil.rmtree("cache")
    Path("cache").touch()
    assert reads_the_same({})


READ = """
import sys, numpy as np, npy2tfrec
from npy2tfrec._store.shards.cache import ShardCache

download = ShardCache._download
ShardCache._download = lambda self, shard: (print(shard, flush=True), download(self, shard))
options = {"shuffle": True, "seed": int(sys.argv[1])}
pairs = zip(npy2tfrec.batches("data", cache_dir="cache", **options), npy2tfrec.batches("data", **options), strict=True)
assert all(np.array_equal(*pair) for pair in pairs)
"""


def test_processes_share_each_download(data):
    processes = [subprocess.Popen([sys.executable, "-c", READ, str(n)], stdout=subprocess.PIPE) for n in range(3)]
    downloads = b"".join(process.communicate(timeout=100)[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert len(b"".join(downloads.split())) == len(data.shard_paths()) == len(copies())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"cache_mb": 5}, "cache_dir="), ({"cache_dir": True}, "path of a folder"), ({"cache_dir": "s3://b/c"}, "local")],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        npy2tfrec.batches("data", **options)
