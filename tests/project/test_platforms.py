"""What differs between systems, shells and mounts. Each test asserts the same result on all of them."""

import errno
import json
import mmap
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest
from support import arrays, files, lists, run, write

import npy2tfrec
from npy2tfrec import StorageError, UsageError
from npy2tfrec._storage import local


def test_named_sources_take_the_system_s_own_paths():
    write({"in put/x.npy": np.arange(3), "y=1/y.npy": np.arange(3) + 5})
    done = run(
        "convert", f"a={Path('in put/x.npy').resolve()}", Path("y=1/y.npy"), "-o", f"{Path('out').resolve()}{os.sep}"
    )
    assert done.returncode == 0, done.stderr
    assert lists(Path("out").resolve()) == {"a": [0, 1, 2], "y": [5, 6, 7]}


def test_globs_and_ids_that_no_shell_expanded():
    write({f"parts/p{n}.npy": np.array([n]) for n in (1, 2, 10)})
    for output, source in {"a": Path("parts/p*.npy"), "b": Path.cwd() / "*" / "p*.npy"}.items():
        assert run("convert", f"x={source}", "-o", output).returncode == 0
        assert lists(output) == {"x": [1, 2, 10]}
    assert run("convert", f"x={Path('parts/p{id}.npy')}", "-o", "c").returncode == 0
    assert lists("c")["id"] == ["1", "2", "10"]
    assert "matches no files" in run("convert", Path("parts/q*.npy")).stderr


@pytest.mark.slow
def test_output_in_a_legacy_code_page():
    write({"t.csv": "\u4ef7\u683c,caf\u00e9\n1,\u732b\n2,\u72d7\n"})
    for arguments in (["convert", "t.csv", "-o", "data"], ["inspect", "data", "--head", 2], ["inspect", "t.csv"]):
        done = run(*arguments, env=os.environ | {"PYTHONIOENCODING": "cp437"}, encoding="cp437")
        assert done.returncode == 0 and "caf\u00e9" in done.stdout and "\\u4ef7" in done.stdout, done.stderr


def test_a_printed_command_can_be_pasted_into_the_system_s_shell():
    write({"my files/a&b (1).csv": "n;it's\n1;x\n2;y\n"})
    shown = run("inspect", Path("my files/a&b (1).csv"), "--label", "it's").stdout
    arguments = shown.rpartition("npy2tfrec convert ")[2].splitlines()[0]
    subprocess.run(f'"{sys.executable}" -m npy2tfrec convert {arguments} -o data', shell=True, check=True)
    assert lists("data") == {"n": [1, 2], "it's": ["x", "y"]}


def test_a_dataset_and_its_source_can_be_replaced_while_its_batches_live():
    np.save("x", np.arange(1_000_000, dtype=np.int64))
    npy2tfrec.convert("x.npy", "data")
    batch, rows = next(iter(npy2tfrec.batches("data", batch_size=500_000))), npy2tfrec.rows("data")
    assert rows[7]["x"] == 7
    os.remove("x.npy")
    npy2tfrec.convert(np.ones(3), "data", overwrite=True)
    assert len(files("data")) == 3 and batch[-1] == 499_999


def test_names_that_differ_only_in_case_are_kept_apart_or_refused():
    write({"t.csv": "a,A,s\n1,5,val\n2,6,Val\n", "probe": ""})
    if Path("PROBE").exists():
        with pytest.raises(UsageError, match="ignores case"):
            npy2tfrec.convert("t.csv", "data", split_column="s")
        assert not Path("data").exists()
    else:
        npy2tfrec.convert("t.csv", "data", split_column="s")
        assert [lists("data", split) for split in ("val", "Val")] == [{"a": [1], "A": [5]}, {"a": [2], "A": [6]}]


def refusing(code):
    def refuse(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    return refuse


def test_a_mount_without_memory_maps_rename_sync_or_locks(monkeypatch):
    values = np.arange(600_000, dtype=np.int64).reshape(-1, 100)
    np.save("x", values)
    pyarrow.feather.write_feather(pa.table({"y": values[:, 0]}), "y.arrow")

    class NoMaps(mmap.mmap):
        __new__ = refusing(errno.ENODEV)

    monkeypatch.setattr(mmap, "mmap", NoMaps)
    locking = "filelock.FileLock.acquire" if os.name == "nt" else "fcntl.flock"
    for name in ("os.replace", "os.rename", "os.fsync", locking):
        monkeypatch.setattr(name, refusing(errno.ENOSYS))
    npy2tfrec.convert(["x.npy", "y.arrow"], "data", shard_mb=1)
    with npy2tfrec.Writer("data", append=True) as writer:
        writer.write_batch({"x": values, "y": values[:, 0]})
        with pytest.raises(StorageError, match="another npy2tfrec process"):
            npy2tfrec.convert("x.npy", "data", overwrite=True)
    found = arrays("data")
    assert np.array_equal(found["x"], np.tile(values, (2, 1))) and np.array_equal(found["y"], found["x"][:, 0])
    assert npy2tfrec.verify("data") and not list(Path("data").glob(".*"))


@pytest.mark.slow
def test_a_slow_mount_gets_many_reads_at_once(monkeypatch):
    x = np.random.default_rng(0).random((600, 20_000), np.float32)
    expected = arrays(npy2tfrec.convert({"x": x}, "data"), shuffle=True, seed=1)["x"]
    waiting, counts = [], []

    def slow_read(reader, *arguments, read=local._LocalReader.read_into):
        waiting.append(reader)
        counts.append(len(waiting))
        time.sleep(0.05)
        waiting.pop()
        return read(reader, *arguments)

    monkeypatch.setattr("npy2tfrec._storage.spans._system", lambda: None)
    monkeypatch.setattr(local._LocalReader, "read_into", slow_read)
    assert np.array_equal(arrays("data", shuffle=True, seed=1)["x"], expected)
    assert max(counts) >= 16


def test_a_commit_never_names_a_shard_that_is_gone():
    npy2tfrec.convert({"x": np.arange(5)}, "data")
    before, writer = Path("data/manifest.json").read_bytes(), npy2tfrec.Writer("data", append=True)
    writer.write_batch({"x": np.arange(5)})
    next(Path("data").glob("*.tfrecord")).unlink()
    with pytest.raises(StorageError, match="missing or changed, so nothing was committed"):
        writer.close()
    assert Path("data/manifest.json").read_bytes() == before


def test_row_numbers_past_32_bits():
    """One shard, listed often, stands in for a dataset of over 2**32 rows."""
    npy2tfrec.convert({"x": np.arange(1_000_003, dtype=np.int32)}, "data")
    document = json.loads(Path("data/manifest.json").read_text())
    train = document["splits"]["train"]
    [shard], copies = train["shards"], 4400
    train["shards"] = [shard | {"path": f"{number}.tfrecord"} for number in range(copies - 1)] + [shard]
    train.update({key: train[key] * copies for key in ("rows", "bytes") if key in train})
    Path("data/manifest.json").write_text(json.dumps(document))
    rows = npy2tfrec.rows("data")
    assert len(rows) == copies * 1_000_003 > 2**32
    assert rows[-2:]["x"].tolist() == [1_000_001, 1_000_002] and rows[len(rows) - 1_000_003]["x"] == 0
    batches = npy2tfrec.batches("data", batch_size=1_000_003, start_batch=copies - 1)
    assert np.array_equal(next(iter(batches)), np.arange(1_000_003))
