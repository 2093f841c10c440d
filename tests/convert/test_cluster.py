"""Converting on a Dask cluster gives the dataset of a local run, whatever happens to the workers."""

import errno
import os
import pickle
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from flaky_proxy import LOOPBACK_CLUSTER
from support import arrays, convert, files, folder_of, run, same_bits

import npy2tfrec
from npy2tfrec import SourceError, StorageError, UsageError

distributed = pytest.importorskip("distributed")

ROWS = 9000
SPLIT = {"split": {"train": 0.8, "val": 0.2}, "shard_mb": 1}


@pytest.fixture(scope="module")
def cluster():
    with (
        distributed.LocalCluster(**LOOPBACK_CLUSTER) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=60)
    return cluster


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Sources of about 27 MB, which is four parts."""
    folder, random = tmp_path_factory.mktemp("sources"), np.random.default_rng(0)
    np.save(folder / "x.npy", random.normal(size=(ROWS, 750)).astype(np.float32))
    table = pd.DataFrame(
        {
            "n": range(ROWS),
            "value": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS)),
            "kind": random.choice(["cat", "dog", "eel"], ROWS, p=[0.7, 0.29, 0.01]),
            "text": [f"z{random.bytes(1500).hex()}" for _ in range(ROWS)],
        }
    )
    table.to_parquet(folder / "t.parquet", row_group_size=1000)
    table.to_csv(folder / "t.csv", index=False)
    table.to_json(folder / "t.jsonl", orient="records", lines=True)
    return folder


def assert_same_dataset(found, expected):
    assert (found.features, found.training) == (expected.features, expected.training)
    assert list(found.splits) == list(expected.splits)
    for name, split in expected.splits.items():
        assert found.splits[name].statistics == split.statistics
        ours, theirs = (b"".join(Path(p).read_bytes() for p in one.shard_paths(name)) for one in (found, expected))
        is_same = ours == theirs  # Keeps pytest from comparing megabytes for its report.
        assert is_same
    shards = [shard for split in found.splits.values() for shard in split.shards]
    named = {"manifest.json", *(shard.path for shard in shards), *(shard.index_path for shard in shards)}
    assert set(os.listdir(folder_of(found))) - {"rejects.jsonl"} == named
    assert npy2tfrec.verify(found).ok


class Watched:
    """A client whose `submit` goes through `instead(submit, task)`."""

    def __init__(self, client, instead):
        self.client, self.instead = client, instead

    def submit(self, task, key):
        return self.instead(lambda one: self.client.submit(one, pure=False), task)

    def __getattr__(self, name):
        return getattr(self.client, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.npy", "t.parquet", "t.csv"])
def test_killed_worker_changes_nothing(client, data, name):
    victim = min(client.run(os.getpid).values())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(npy2tfrec.convert, data / name, "out", scheduler=client, **SPLIT)
        # Shard names tell the tasks apart. Once two have written, each worker has something to lose.
        while not running.done() and len({path.name.split("-")[2] for path in Path().glob("out/*.tfrecord")}) < 2:
            time.sleep(0.002)
        os.kill(victim, signal.SIGKILL)
        was_midway = not Path("out/manifest.json").exists()
        found = running.result(100)
    assert was_midway
    assert [split.rows for split in found.splits.values()] == [7200, 1800]
    assert_same_dataset(found, convert(data / name, **SPLIT))


@pytest.mark.slow
def test_stratified_split_of_sources_side_by_side(client, data):
    sources, options = [data / "x.npy", data / "t.csv"], {"label": "kind", "stratify": "kind", "drop": "text"} | SPLIT
    assert_same_dataset(convert(sources, scheduler=client, **options), convert(sources, **options))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.h5", "t.feather", "saved", "dataset"])
def test_hdf5_arrow_and_datasets(client, data, name):
    table = pq.read_table(data / "t.parquet")
    if name == "a.h5":
        with h5py.File(name, "w") as file:
            file.create_dataset("x", data=np.load(data / "x.npy"), chunks=(700, 750))
            file["n"], file["kind"] = table["n"].to_numpy(), table["kind"].to_pylist()
    elif name == "saved":
        import datasets

        datasets.Dataset(table).train_test_split(1000, shuffle=False).save_to_disk(name)
    elif name == "dataset":
        npy2tfrec.convert(table, name)
    else:
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table, 700)
    found = convert(name, scheduler=client, **SPLIT)
    assert_same_dataset(found, convert(name, **SPLIT))
    assert sorted(n for split in found.splits for n in arrays(found, split, features="n")["n"]) == list(range(ROWS))


@pytest.mark.slow
def test_late_fraction_widens_every_task(client, data):
    Path("late.csv").write_bytes((data / "t.csv").read_bytes() + b"0.5,1,cat,z\n")
    found = convert("late.csv", scheduler=client, shard_mb=1)
    assert same_bits(arrays(found, features=["n"])["n"], [*range(ROWS), 0.5])
    assert_same_dataset(found, convert("late.csv", shard_mb=1))


def test_bad_row_is_named_or_set_aside(client, data):
    Path("bad.csv").write_bytes((data / "t.csv").read_bytes() + b"1,2,3,4,5\n")
    with pytest.raises(SourceError, match="line 9,?002"):
        npy2tfrec.convert("bad.csv", "out", scheduler=client, shard_mb=1)
    assert not Path("out").exists()
    found, expected = (convert("bad.csv", on_error="skip", shard_mb=1, scheduler=one) for one in (client, None))
    assert found.runs[0]["rejected_rows"] == 1
    assert [s.statistics for s in found.splits.values()] == [s.statistics for s in expected.splits.values()]
    assert b'"line": 9002' in (folder_of(found) / "rejects.jsonl").read_bytes()


def test_task_run_twice_duplicates_nothing(client, data):
    def thrice(submit, task):
        together = [submit(task), submit(task)]
        for future in together:
            future.result()
        submit(task).result()
        return together[0]

    found = convert(data / "x.npy", scheduler=Watched(client, thrice), **SPLIT)
    assert_same_dataset(found, convert(data / "x.npy", **SPLIT))


def test_resume_keeps_finished_tasks(client, data):
    def interrupted(submit, task):
        if any(Path().glob("out/*.tfrecord")):
            raise KeyboardInterrupt
        future = submit(task)
        future.result()
        return future

    with pytest.raises(KeyboardInterrupt):
        npy2tfrec.convert(data / "x.npy", "out", scheduler=Watched(client, interrupted), **SPLIT)
    kept = {path: path.stat().st_mtime_ns for path in Path().glob("out/*.tfrecord")}
    assert kept and not Path("out/manifest.json").exists()
    found = npy2tfrec.convert(data / "x.npy", "out", scheduler=client, resume=True, **SPLIT)
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    assert_same_dataset(found, convert(data / "x.npy", **SPLIT))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.npy", "t.parquet", "t.csv", "t.jsonl"])
def test_no_rows_pass_through_the_client(client, data, name):
    from distributed.protocol.pickle import dumps

    sizes = []

    def measured(submit, task):
        future = submit(task)
        sizes.extend([len(dumps(task)), len(pickle.dumps(future.result()))])
        return future

    convert(data / name, scheduler=Watched(client, measured), stats=False, shard_mb=1)
    assert max(sizes) < 200_000


def test_command_line_takes_an_address_and_appends(client):
    x = np.arange(600).reshape(200, 3)
    np.save("x.npy", x)
    for flags in ((), ("--append",)):
        result = run("convert", "x.npy", "-o", "out", "--scheduler", client.scheduler.address, *flags)
        assert result.returncode == 0, result.stderr
    assert same_bits(arrays("out")["x"], np.concatenate([x, x]))


def test_cluster_object_stands_for_its_address(client):
    np.save("x.npy", np.arange(5))
    assert arrays(convert("x.npy", scheduler=client.cluster))["x"].tolist() == [0, 1, 2, 3, 4]


def test_refusals(client, data):
    with pytest.raises(UsageError, match="Data in memory cannot be converted with scheduler="):
        convert({"x": np.arange(5)}, scheduler=client)
    with pytest.raises(UsageError, match="shuffle= cannot be used with scheduler="):
        convert(data / "x.npy", shuffle=True, scheduler=client)
    with pytest.raises(UsageError, match="an address or a Dask Client"):
        convert(data / "x.npy", scheduler=8786)
    assert not files(".")


def test_absent_scheduler(data, monkeypatch):
    monkeypatch.setattr("npy2tfrec._convert.runners.cluster._CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as deaf, pytest.raises(StorageError, match="Cannot reach a Dask scheduler"):
        deaf.bind(("127.0.0.1", 0))
        convert(data / "x.npy", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_worker_of_another_version_is_refused_before_any_work(client, data):
    def pretend(version):
        npy2tfrec.__version__ = version

    odd = min(client.nthreads())
    client.run(pretend, "0.9", workers=[odd])
    try:
        with pytest.raises(UsageError, match=f"{odd} has npy2tfrec 0.9, and this machine has {npy2tfrec.__version__}"):
            npy2tfrec.convert(data / "x.npy", "out", scheduler=client)
    finally:
        client.run(pretend, npy2tfrec.__version__)
    assert not Path("out").exists()


def test_a_task_that_fails_on_storage_is_tried_again(client, data):
    def fail_once():
        replace = os.replace

        def failing(source, target):
            if not target.endswith(".tfrecord"):
                return replace(source, target)
            os.replace = replace
            raise OSError(errno.EIO, "Input/output error")

        os.replace = failing

    client.run(fail_once)
    found = npy2tfrec.convert(data / "x.npy", "out", scheduler=client, **SPLIT)
    assert all(client.run(lambda: os.replace.__name__ == "replace").values())
    assert_same_dataset(found, convert(data / "x.npy", **SPLIT))
