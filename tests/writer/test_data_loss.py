"""No call loses rows or files that the user did not ask to have replaced, and none fails late that could fail early."""

import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import convert, files, lists, run, write

import npy2tfrec
from npy2tfrec import SourceError, StorageError, UsageError, Writer, export
from npy2tfrec._storage import local

SHARES = {"train": 0.8, "val": 0.2}


@pytest.mark.parametrize("beside", ["the first file", "an export"])
def test_a_folder_with_a_manifest_means_the_dataset(beside):
    write({"first.csv": "n\n" + "".join(f"{n}\n" for n in range(10))})
    npy2tfrec.convert("first.csv", "d")
    if beside == "an export":
        export("d", "parquet", "d")
    else:
        os.rename("first.csv", "d/first.csv")
    npy2tfrec.convert({"n": np.arange(10, 1010)}, "d", append=True)
    done = run("convert", "d", "-o", "d", "--overwrite", "--compression", "gzip")
    assert done.returncode == 0 and lists("d") == {"n": list(range(1010))}


@pytest.mark.parametrize("options", [{"append": True}, {"overwrite": True, "format": "csv"}])
def test_a_call_that_can_only_mean_the_other_files_is_told_how_to_name_them(options):
    write({"d/a.csv": "n\n1\n"})
    npy2tfrec.convert("d", "d")
    before = files("d")
    with pytest.raises(UsageError, match=r"d/\*\.csv"):
        npy2tfrec.convert("d", "d", **options)
    assert files("d") == before


FORKING = """
import multiprocessing, npy2tfrec

def child(how):
    try:
        with writer:
            getattr(writer, how)(*[{"n": [2]}][: how != "close"])
    except npy2tfrec.UsageError as error:
        print(how, "belongs to the process" in str(error), flush=True)

with npy2tfrec.Writer("data") as writer:
    writer.write({"n": 0})
    for how in ("write", "write_batch", "close"):
        process = multiprocessing.get_context("fork").Process(target=child, args=(how,))
        process.start()
        process.join()
    writer.write({"n": 1})
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_cannot_write_and_does_no_harm():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == ["write True", "write_batch True", "close True"], done.stderr
    assert lists("data") == {"n": [0, 1]}


def test_a_writer_cannot_be_sent_to_another_process():
    with Writer("data") as writer:
        with pytest.raises(UsageError, match="belongs to the process"):
            pickle.dumps(writer)
        writer.write({"n": 0})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"id": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"label": "lable"}, UsageError, 'Did you mean "label"'),
        ({"series": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"time": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"split": SHARES, "group": "nmae"}, UsageError, 'Did you mean "name"'),
        ({"dtype": {"x": "int8"}}, SourceError, "300 does not fit int8"),
        ({"pack": {"p": ["x"]}, "dtype": {"p": "int8"}}, SourceError, "300 does not fit int8"),
    ],
)
def test_a_mistake_fails_at_the_first_rows(options, error, message):
    row = {"name": "a", "x": 300, "label": 1}
    writer = Writer("data", **options)
    with pytest.raises(error, match=message):
        for _ in range(50):
            writer.write(row)
    with pytest.raises(error, match=message):
        Writer("data", **options).write_batch({key: [value] for key, value in row.items()})
    assert not Path("data").exists()


def test_a_late_overflow_fails_long_before_the_end():
    npy2tfrec.convert({"n": np.zeros(1, "int16")}, "data")
    writer = Writer("data", append=True)
    with pytest.raises(SourceError, match="Row 32,768.*does not fit int16"):
        for n in range(70_000):
            writer.write({"n": n})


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
