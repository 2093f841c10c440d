"""An export replaces only what an earlier export wrote, and only when it is asked to and succeeds."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import convert, files, folder_of, run, write

import npy2tfrec
from npy2tfrec import StorageError, UsageError, export
from npy2tfrec._storage import local


def visible(folder):
    return sorted(Path(name).as_posix() for name in files(folder) if not name.startswith("."))


def with_splits(*names, first=0):
    return convert(pa.table({"n": range(first, first + len(names)), "set": names}), split_column="set")


@pytest.mark.parametrize(("to", "train"), [("parquet", "train.parquet"), ("npy", "train/n.npy")])
def test_overwriting_an_export_removes_its_other_splits_and_nothing_else(to, train):
    export(with_splits("train", "test", "holdout"), to, "out")
    write({"out/notes.txt": "mine", "out/mine.parquet": {"n": [1]}, "out/mine/n.npy": [1]})
    export(with_splits("train", first=7), to, "out", overwrite=True)
    assert visible("out") == ["mine.parquet", "mine/n.npy", "notes.txt", train]
    found = pq.read_table(f"out/{train}")["n"].to_pylist() if to == "parquet" else np.load(f"out/{train}").tolist()
    assert found == [7] and not Path("out/test").exists()


def test_overwriting_an_export_removes_the_features_that_are_gone():
    export(convert({"a": np.arange(2), "b": np.arange(2)}), "npy", "out")
    export(convert({"a": np.arange(3)}), "npy", "out", overwrite=True)
    assert visible("out") == ["train/a.npy"]


def test_a_split_that_no_export_is_known_to_have_written_is_neither_removed_nor_left_to_mislead():
    write({"out/train.parquet": {"n": [1]}, "out/test.parquet": {"n": [2]}})
    before = files("out")
    with pytest.raises(UsageError, match="test.parquet.*would pass for a split"):
        export(with_splits("train"), "parquet", "out", overwrite=True)
    assert files("out") == before


@pytest.mark.parametrize("to", ["parquet", "npy"])
def test_a_failed_export_leaves_the_old_one_whole(to, monkeypatch):
    export(with_splits("train", "test"), to, "out")
    before, new = files("out"), with_splits("train", "test", first=7)
    syncs = itertools.count()

    def sync_that_fails_for_the_second_file(descriptor):
        if next(syncs):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(local, "_sync", sync_that_fails_for_the_second_file)
    with pytest.raises(StorageError, match="No space"):
        export(new, to, "out", overwrite=True)
    assert files("out") == before


KILLED_EXPORT = """
import os, sys, npy2tfrec
os.fsync = lambda descriptor: os._exit(9)
npy2tfrec.export("data", sys.argv[1], *sys.argv[2:])
"""


@pytest.mark.parametrize("arguments", [("parquet", "out"), ("npy", "out"), ("dali",)])
def test_the_next_export_removes_what_a_killed_one_left(arguments):
    npy2tfrec.convert({"n": np.arange(9)}, "data")
    assert subprocess.run([sys.executable, "-c", KILLED_EXPORT, *arguments], timeout=60).returncode == 9
    assert list(Path().rglob("*.part"))
    export("data", *arguments)
    assert not list(Path().rglob("*.part"))


def test_an_export_replaces_nothing_unasked():
    manifest = convert({"n": np.arange(3)})
    Path("train.parquet").write_text("mine")
    done = run("export", folder_of(manifest), "--to", "parquet", "-o", ".")
    assert done.returncode == 2 and "--overwrite" in done.stderr and Path("train.parquet").read_text() == "mine"
    export(manifest, "parquet", ".", overwrite=True)
    assert pq.read_table("train.parquet")["n"].to_pylist() == [0, 1, 2] and len(os.listdir()) == 2
    assert "--output" in run("export", folder_of(manifest), "--to", "npy").stderr
