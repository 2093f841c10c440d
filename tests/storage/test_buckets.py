"""S3 buckets, on a loopback server: `scripts/with-s3 scripts/test tests/storage/test_buckets.py`."""

import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from flaky_proxy import LOOPBACK_CLUSTER, READER_KEY, SECRET, WRITER_KEY, Proxy, Storm, administrator, own_environment
from pyarrow import fs
from support import arrays, files, lists, run, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, StorageError, UsageError

ENDPOINT = os.environ.get("NPY2TFREC_TEST_S3_ENDPOINT")
pytestmark = pytest.mark.skipif(not ENDPOINT, reason="NPY2TFREC_TEST_S3_ENDPOINT is not set")

X = np.random.default_rng(0).random((600, 10, 100), np.float32)
TABLE = pd.DataFrame({"n": range(3000), "half": np.arange(3000) / 2, "word": [f"w{n % 7}" for n in range(3000)]})


class Folder:
    """A test's own prefix in the bucket, seen without the product."""

    def __init__(self, store, key):
        self.store, self.key = store, key

    def __truediv__(self, name):
        return f"s3://{self.key}/{name}"

    def put(self, name, data):
        with self.store.open_output_stream(f"{self.key}/{name}", compression=None) as stream:
            stream.write(data)
        return self / name

    def save(self, name, array):
        np.save("saved.npy", array)
        return self.put(name, Path("saved.npy").read_bytes())

    def files(self, name):
        root = f"{self.key}/{name}"
        found = self.store.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
        return {i.path[len(root) + 1 :]: self.store.open_input_file(i.path).read() for i in found if i.is_file}

    def download(self, name):
        Path(name).mkdir()
        for file, data in self.files(name).items():
            Path(name, file).write_bytes(data)
        return name


@pytest.fixture(scope="module")
def bucket():
    with mock.patch.dict(os.environ, own_environment(ENDPOINT), clear=True):
        store, name = administrator(ENDPOINT), f"test-{os.urandom(4).hex()}"
        store.create_dir(name)
        yield Folder(store, name)
        store.delete_dir(name)


@pytest.fixture
def s3(bucket):
    return Folder(bucket.store, f"{bucket.key}/{os.urandom(4).hex()}")


@pytest.fixture
def no_pauses(monkeypatch):
    """A lasting fault is given up on at once."""
    monkeypatch.setenv("NPY2TFREC_RETRY_SECONDS", "0")


@contextmanager
def through_proxy(*arguments, **keywords):
    with Proxy(ENDPOINT, *arguments, **keywords) as proxy, mock.patch.dict(os.environ, AWS_ENDPOINT_URL=proxy.endpoint):
        yield proxy


def refusing(part_of_name):
    return lambda method, target: "503" if method in ("PUT", "POST") and part_of_name in target else None


@contextmanager
def stalled_writer(*arguments):
    """A conversion in a process of its own, held as it starts to write its fourth shard."""
    reached, released = threading.Event(), threading.Event()

    def stall(method, target):
        if method == "PUT" and "-00003.tfrecord" in target:
            reached.set()
            released.wait(60)
            return "drop"

    with Proxy(ENDPOINT, stall) as proxy:
        command = [sys.executable, "-m", "npy2tfrec", "convert", *map(str, arguments)]
        with subprocess.Popen(command, env=own_environment(proxy.endpoint)) as process:
            try:
                assert reached.wait(60)
                yield process
            finally:
                process.kill()
                released.set()


def named_by(manifest):
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    return {"manifest.json", *(shard.path for shard in shards), *(shard.index_path for shard in shards)}


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_npy_gives_the_shards_of_a_local_run(s3, compression):
    options = {"shard_mb": 0.5, "compression": compression}
    remote = npy2tfrec.convert({"x": s3.save("x.npy", X)}, s3 / "out", **options)
    local = npy2tfrec.convert({"x": "saved.npy"}, "local", **options)
    stored, expected = s3.files("out"), files("local")
    assert stored.keys() == named_by(remote)
    assert [stored[s.path] for s in remote.splits["train"].shards] == [
        expected[s.path] for s in local.splits["train"].shards
    ]
    assert same_bits(arrays(s3 / "out")["x"], X)


@pytest.mark.parametrize("source", ["one.parquet", "one.csv", "one.csv.gz", "parts", "parts/", "parts/p*.parquet"])
def test_tables_folders_and_globs(s3, source):
    if source.startswith("one"):
        TABLE.to_parquet(source) if "parquet" in source else TABLE.to_csv(source, index=False)
        s3.put(source, Path(source).read_bytes())
    else:
        s3.put("parts/_SUCCESS", b"")
        for number, start in ((1, 0), (2, 1000), (10, 2000)):
            s3.put(f"parts/p{number}.parquet", TABLE[start : start + 1000].to_parquet(index=False))
    npy2tfrec.convert(s3 / source, s3 / "out")
    assert lists(s3 / "out") == TABLE.to_dict("list")


def test_json_lines(s3):
    for number, start in ((1, 0), (2, 1500)):
        s3.put(f"lines/{number}.jsonl", TABLE[start : start + 1500].to_json(orient="records", lines=True).encode())
    npy2tfrec.convert(s3 / "lines/*.jsonl", s3 / "out")
    assert lists(s3 / "out") == TABLE.to_dict("list")


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow(s3, new):
    table = pa.table(TABLE.to_dict("list"))
    with new("t.arrow", table.schema) as writer:
        writer.write_table(table, 700)
    manifest = npy2tfrec.convert(s3.put("t.arrow", Path("t.arrow").read_bytes()), "out")
    assert lists(manifest) == TABLE.to_dict("list") and not manifest.runs[0]["notes"]


def test_hugging_face_folder(s3):
    import datasets

    datasets.Dataset.from_pandas(TABLE).train_test_split(1000, shuffle=False).save_to_disk("saved")
    for name, data in files("saved").items():
        s3.put(f"saved/{name}", data)
    assert lists(npy2tfrec.convert(s3 / "saved", "out"), "test") == TABLE[2000:].to_dict("list")


def test_hdf5_without_its_links_to_other_files(s3):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(70, 10, 100), compression="gzip")
        file["far"] = h5py.ExternalLink("other.h5", "/x")
    source = s3.put("a.h5", Path("a.h5").read_bytes())
    with pytest.raises(SourceError, match='"far".*only from a disk'):
        npy2tfrec.convert(source, "out")
    assert same_bits(arrays(npy2tfrec.convert(source, "out", drop="far"))["x"], X)


def test_writer_commits_appends_and_leaves_nothing_after_an_exception(s3):
    with npy2tfrec.Writer(s3 / "out", shard_mb=0.5) as writer:
        writer.write_batch({"x": X[:500]})
    with npy2tfrec.Writer(s3 / "out", append=True) as writer:
        for row in X[500:]:
            writer.write({"x": row})
    before = s3.files("out")
    assert before.keys() == named_by(writer.manifest) and same_bits(arrays(s3 / "out")["x"], X)
    with pytest.raises(ZeroDivisionError), npy2tfrec.Writer(s3 / "out", overwrite=True) as writer:
        writer.write_batch({"x": X})
        writer.write({"x": 1 / 0})
    assert s3.files("out") == before and not os.listdir()
    assert same_bits(arrays(npy2tfrec.convert(s3 / "out", "copy"))["x"], X)


def test_shuffle_and_rejected_rows(s3):
    source = s3.put("t.csv", b"a,b\n" + b"".join(b"%d,1\n" % n for n in range(200)) + b"1,2,3\n")
    manifest = npy2tfrec.convert(source, s3 / "out", shuffle=True, on_error="skip")
    found, stored = lists(manifest)["a"], s3.files("out")
    assert sorted(found) == list(range(200)) != found
    assert stored.keys() == named_by(manifest) | {"rejects.jsonl"}
    assert json.loads(stored["rejects.jsonl"])["line"] == 202


def test_command_line_converts_inspects_and_verifies(s3):
    source = s3.save("x.npy", X)
    results = [
        run("convert", source, "-o", s3 / "out", "--shard-mb", 1),
        run("inspect", source),
        run("inspect", s3 / "out"),
        run("verify", s3 / "out"),
    ]
    for result in results:
        assert result.returncode == 0, result.stderr
        assert "600" in result.stdout
    shown = "".join(result.stdout + result.stderr for result in results) + s3.files("out")["manifest.json"].decode()
    assert WRITER_KEY not in shown and SECRET not in shown


def test_damage_is_reported_by_file(s3):
    flipped, lost, whole = npy2tfrec.convert({"x": X}, s3 / "out", shard_mb=1).splits["train"].shards
    data = bytearray(s3.files("out")[flipped.path])
    data[5000] ^= 1
    s3.put(f"out/{flipped.path}", data)
    s3.store.delete_file(f"{s3.key}/out/{lost.path}")
    result = run("verify", s3 / "out")
    report = result.stdout + result.stderr
    assert (result.returncode, flipped.path in report, lost.path in report) == (1, True, True)
    assert whole.path not in report
    with pytest.raises(DatasetError, match=f"{lost.path} is missing|{flipped.path} does not match"):
        arrays(s3 / "out")


def test_second_writer_is_refused_and_a_killed_one_is_resumed(s3):
    source = s3.save("x.npy", X)
    npy2tfrec.convert(source, s3 / "whole", shard_mb=0.4)
    with stalled_writer(source, "-o", s3 / "out", "--shard-mb", 0.4), pytest.raises(StorageError, match="another"):
        npy2tfrec.convert(source, s3 / "out", overwrite=True)
    left = s3.files("out")
    assert any("lock" in name for name in left) and "manifest.json" not in left
    with through_proxy() as proxy:
        npy2tfrec.convert(source, s3 / "out", shard_mb=0.4, resume=True)
    assert s3.files("out") == s3.files("whole")
    written = "".join(target for method, target, _ in proxy.requests if method == "PUT")
    assert "-00002.tfrecord" not in written and "-00003.tfrecord" in written


def test_lock_of_another_machine_holds_until_it_expires(s3, monkeypatch):
    s3.put("out/.npy2tfrec-lock-00000000-1-00000000", b"held")
    with pytest.raises(StorageError, match="expires after 60 seconds"):
        npy2tfrec.convert({"x": X[:5]}, s3 / "out")
    monkeypatch.setattr("npy2tfrec._storage.lease._EXPIRY_S", 0)
    manifest = npy2tfrec.convert({"x": X[:5]}, s3 / "out")
    assert s3.files("out").keys() == named_by(manifest)


def test_append_then_overwrite(s3):
    npy2tfrec.convert({"x": X[:400]}, s3 / "out", shard_mb=1)
    with pytest.raises(UsageError, match="already holds a dataset"):
        npy2tfrec.convert({"x": X}, s3 / "out")
    npy2tfrec.convert({"x": X[400:]}, s3 / "out", append=True)
    assert same_bits(arrays(s3 / "out")["x"], X)
    npy2tfrec.export(s3 / "out", "tfds")
    npy2tfrec.export(s3 / "out", "dali")
    stored, first = s3.files("out"), npy2tfrec.read_manifest(s3 / "out").splits["train"].shards[0]
    assert stored["tfds/train-00000.tfrecord"] == stored[first.path]
    assert stored[f"dali/{first.path}.idx"].count(b"\n") == first.rows
    manifest = npy2tfrec.convert({"x": X[:7]}, s3 / "out", overwrite=True)
    assert s3.files("out").keys() == named_by(manifest)
    assert same_bits(arrays(s3 / "out")["x"], X[:7])


@pytest.mark.parametrize("failing", ["-00002.tfrecord", "manifest.json"])
def test_failed_overwrite_leaves_the_old_dataset_whole(s3, no_pauses, failing):
    npy2tfrec.convert({"x": X[:100]}, s3 / "out", shard_mb=0.2)
    before, source = s3.files("out"), s3.save("x.npy", X)
    with through_proxy(refusing(failing)), pytest.raises(StorageError, match=rf"(?s)Cannot write .*{failing}.*resume"):
        npy2tfrec.convert(source, s3 / "out", shard_mb=0.5, overwrite=True)
    assert before.items() <= s3.files("out").items()
    assert same_bits(arrays(s3 / "out")["x"], X[:100])
    manifest = npy2tfrec.convert(source, s3 / "out", shard_mb=0.5, overwrite=True, resume=True)
    assert s3.files("out").keys() == named_by(manifest)
    assert same_bits(arrays(s3 / "out")["x"], X)


def test_overwrite_from_bad_data_changes_nothing(s3):
    npy2tfrec.convert({"x": X[:10]}, s3 / "out")
    before, numbers = s3.files("out"), np.zeros((2500, 1000), np.int64)
    numbers[-1, -1] = 300
    with pytest.raises(SourceError, match="300"):
        npy2tfrec.convert({"x": numbers}, s3 / "out", dtype={"x": "int8"}, shard_mb=0.7, overwrite=True)
    assert s3.files("out") == before


def test_shuffled_epochs_come_in_the_order_of_a_local_copy(s3, tf):
    npy2tfrec.convert({"x": X, "y": np.arange(600)}, s3 / "out", label="y", shard_mb=0.5)
    options = {"shuffle": True, "seed": 3, "memory_mb": 2, "batch_size": 50}
    local = npy2tfrec.batches(s3.download("out"), **options)
    remote, loaded = npy2tfrec.batches(s3 / "out", **options), npy2tfrec.load(s3 / "out", **options)
    for _ in range(2):
        order = np.concatenate([y for _, y in local])
        assert sorted(order) == list(range(600)) != order.tolist()
        for epoch in (remote, loaded):
            x, y = map(np.concatenate, zip(*epoch, strict=True))
            assert same_bits(y, order) and same_bits(x, X[order])


def test_only_the_ranges_needed_are_read(s3):
    wide = np.zeros((400, 20_000), np.float32)
    source = s3.save("x.npy", wide)
    table = s3.put("t.parquet", pd.DataFrame({"n": range(400), "b": [os.urandom(20_000) for _ in wide]}).to_parquet())
    npy2tfrec.convert(source, s3 / "out")
    with through_proxy() as proxy:
        npy2tfrec.convert(table, "numbers", select="n")
        assert sum(proxy.answered_bytes) < 2_000_000
        proxy.answered_bytes.clear()
        assert sum(map(len, npy2tfrec.batches(s3 / "out", shuffle=True, seed=0, rank=3, world_size=8))) == 50
        assert sum(proxy.answered_bytes) < wide.nbytes / 4


def test_missing_bucket_and_missing_object(s3):
    absent = f"absent-{os.urandom(4).hex()}"
    for call in (
        lambda: npy2tfrec.convert(f"s3://{absent}/x.npy", "out"),
        lambda: npy2tfrec.convert({"x": X}, f"s3://{absent}/out"),
        lambda: npy2tfrec.convert({"x": X}, f"s3://{absent}"),
        lambda: npy2tfrec.batches(f"s3://{absent}/out"),
    ):
        with pytest.raises(StorageError, match=f"s3://{absent}.*the bucket does not exist"):
            call()
    with pytest.raises(SourceError, match="x.npy does not exist"):
        npy2tfrec.convert(s3 / "x.npy", "out")
    with pytest.raises(DatasetError, match="nothing"):
        npy2tfrec.batches(s3 / "nothing")


def test_denials_are_clear_and_show_no_credentials(s3, monkeypatch):
    npy2tfrec.convert({"x": X[:10]}, s3 / "out")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    assert same_bits(arrays(s3 / "out")["x"], X[:10])
    with pytest.raises(StorageError, match="access denied") as denied:
        npy2tfrec.convert({"x": X}, s3 / "out", overwrite=True)
    assert READER_KEY not in str(denied.value) and "lock" not in str(denied.value)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
    result = run("inspect", s3 / "out")
    assert result.returncode == 1 and "access denied" in result.stderr
    assert not any(word in result.stderr for word in (READER_KEY, "mistyped", "Traceback"))
    with pytest.raises(UsageError, match="no credentials") as refused:
        npy2tfrec.batches(f"s3://{WRITER_KEY}:{SECRET}@{s3.key}/out")
    assert SECRET not in str(refused.value)


def test_passing_faults_are_retried(s3):
    large = np.random.default_rng(1).random((100, 100, 300), np.float32)  # Its shard is uploaded in two parts.
    source, table = s3.save("x.npy", large), s3.put("t.csv", TABLE.to_csv(index=False).encode())
    fates, counts = itertools.cycle(["503", "drop", "cut"]), {}

    def fault(method, target):
        # Each method meets each fault, and no request can fail many times running.
        number = next(counts.setdefault(method, itertools.count()))
        return next(fates) if number % 13 == 2 else None

    with through_proxy(fault) as proxy:
        npy2tfrec.convert(source, s3 / "out")
        npy2tfrec.convert(table, s3 / "table")
        assert npy2tfrec.verify(s3 / "out").ok
        found = arrays(s3 / "out", shuffle=True, seed=1)["x"]
    assert {fate for method, _, fate in proxy.requests if method == "GET"} == {None, "503", "drop", "cut"}
    npy2tfrec.convert(source, s3 / "calm")
    assert s3.files("out") == s3.files("calm")
    assert same_bits(found, arrays(s3 / "calm", shuffle=True, seed=1)["x"])
    assert lists(s3 / "table") == TABLE.to_dict("list")


@pytest.mark.parametrize("step", ["uploads", "partNumber=2", "uploadId"])
@pytest.mark.parametrize("fate", ["503", "cut"])
def test_each_step_of_a_large_upload_survives_a_fault(s3, step, fate):
    large, fates = np.arange(3_000_000, dtype=np.float32).reshape(100, -1), iter([fate])

    def fault(method, target):
        return next(fates, None) if step in target and (method == "PUT") == ("part" in step) else None

    with through_proxy(fault) as proxy:
        npy2tfrec.convert({"x": large}, s3 / "out")
    assert fate in {fate for _, _, fate in proxy.requests}
    assert same_bits(arrays(s3 / "out")["x"], large)


def test_lasting_fault_is_given_up_on_at_the_deadline(s3, monkeypatch, caplog):
    monkeypatch.setenv("NPY2TFREC_RETRY_SECONDS", "4")
    # Digits in a name are no status code.
    with through_proxy(lambda *_: "503") as proxy, pytest.raises(StorageError, match="NPY2TFREC_RETRY_SECONDS"):
        npy2tfrec.batches(s3 / "run-403")
    assert 5 < len(proxy.requests) < 12 and "Waiting, for up to" in caplog.text
    monkeypatch.setenv("NPY2TFREC_RETRY_SECONDS", "soon")
    with pytest.raises(UsageError, match="number of seconds"):
        npy2tfrec.batches(s3 / "out")


def test_throttling_cuts_and_an_outage_change_nothing(s3):
    source, storm = s3.save("x.npy", X), Storm(outage_s=3, after_requests=40)
    local = npy2tfrec.convert({"x": X}, "local", shard_mb=0.5)
    with through_proxy(storm) as proxy:
        npy2tfrec.convert(source, s3 / "out", shard_mb=0.5)
        assert storm.outages == 1
        storm.again(after_requests=25)
        found = arrays(s3 / "out", shuffle=True, seed=1, memory_mb=0.5)["x"]
    assert storm.outages == 2 and {fate for *_, fate in proxy.requests} == {None, "503", "cut", "drop"}
    assert same_bits(found, arrays(local, shuffle=True, seed=1, memory_mb=0.5)["x"])


def test_a_denial_fails_at_once(s3):
    with through_proxy(lambda *_: "403") as proxy, pytest.raises(StorageError, match="access denied"):
        npy2tfrec.batches(s3 / "out")
    assert len(proxy.requests) <= 2


def signal_a_worker_thread(process):
    """Send SIGTERM so that it does not wake the main thread, as happens by chance on a busy machine."""
    if sys.platform != "linux":
        pytest.skip("Only Linux lets us choose the thread")
    assert "Waiting" in process.stderr.readline()
    os.kill(max(map(int, os.listdir(f"/proc/{process.pid}/task"))), signal.SIGTERM)


@pytest.mark.parametrize("interrupt", [subprocess.Popen.terminate, signal_a_worker_thread])
def test_ctrl_c_ends_the_wait_for_a_store(s3, interrupt):
    waiting = threading.Event()

    def down(method, target):
        if method == "GET" and target.endswith(".tfrecord"):
            waiting.set()
        return "503" if waiting.is_set() else None

    npy2tfrec.convert({"x": X}, s3 / "in")
    with through_proxy(down):
        command = [sys.executable, "-m", "npy2tfrec", "convert", s3 / "in", "-o", s3 / "out"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert waiting.wait(60)
                interrupt(process)
                assert "--resume" in process.communicate(timeout=30)[1] and process.returncode == 130
            finally:
                process.kill()


def test_forked_workers_read_beside_their_parent(s3):
    npy2tfrec.convert({"x": X}, s3 / "out", shard_mb=0.5)
    rows, context = npy2tfrec.rows(s3 / "out"), multiprocessing.get_context("fork")

    def read():
        for row in [*range(0, 600, 7)] * 2:
            assert same_bits(rows[row]["x"], X[row])

    read()
    workers = [context.Process(target=read, daemon=True) for _ in range(3)]
    for worker in workers:
        worker.start()
    read()
    assert [worker.join(60) or worker.exitcode for worker in workers] == [0, 0, 0]


def test_the_bucket_s_own_region_wins_and_slashes_may_repeat(s3, monkeypatch):
    npy2tfrec.convert({"x": X[:5]}, s3 / "out")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with through_proxy(region="us-east-1") as proxy:
        assert same_bits(arrays(f"s3://{s3.key.replace('/', '//')}//out/")["x"], X[:5])
    assert [fate for *_, fate in proxy.requests].count("301") == 1


def test_a_second_epoch_from_the_cache_asks_for_no_shard(s3):
    npy2tfrec.convert({"x": X}, s3 / "out", shard_mb=0.5)
    expected = arrays(s3 / "out", shuffle=True, seed=3)["x"]
    for asks in (5, 0):
        with through_proxy() as proxy:
            assert same_bits(arrays(s3 / "out", shuffle=True, seed=3, cache_dir="cache")["x"], expected)
        shards = [method for method, target, _ in proxy.requests if ".tfrecord" in target]
        assert shards.count("GET") == 2 * asks and len(shards) == 4 * asks


def test_failed_upload_never_empties_a_large_manifest(s3, no_pauses):
    """Too many shards to write here, so this goes to the storage layer as a commit does."""
    from npy2tfrec._storage import locate

    manifest, work, data = locate(s3.put("out/manifest.json", b"old")), locate(s3 / "out/work"), os.urandom(12 << 20)
    with through_proxy(refusing("uploads")), pytest.raises(StorageError, match="Cannot write .*manifest.json"):
        manifest.write_bytes(data, work)
    assert s3.files("out") == {"manifest.json": b"old"}
    manifest.write_bytes(data, work)
    assert s3.files("out") == {"manifest.json": data}


def test_rights_to_one_prefix_are_enough(s3):
    def whole_bucket(method, target):
        return "403" if method == "HEAD" and target.strip("/") == s3.key.partition("/")[0] else None

    with through_proxy(whole_bucket):
        assert same_bits(arrays(npy2tfrec.convert({"x": X[:5]}, s3 / "out"))["x"], X[:5])


def test_cluster_converts_from_bucket_to_bucket(s3):
    distributed = pytest.importorskip("distributed")
    x = np.arange(5_000_000, dtype=np.float32).reshape(500, -1)
    with distributed.LocalCluster(**LOOPBACK_CLUSTER) as cluster:
        manifest = npy2tfrec.convert(s3.save("x.npy", x), s3 / "out", shard_mb=2, scheduler=cluster)
    assert s3.files("out").keys() == named_by(manifest)
    assert same_bits(arrays(manifest)["x"], x)


def test_loader_keeps_64_requests_in_flight(s3):
    npy2tfrec.convert({"x": np.zeros((512, 10_000), np.float32)}, s3 / "out")
    all_waiting = threading.Barrier(64, timeout=10)
    arrivals = itertools.count()

    def hold(method, target):
        if method == "GET" and target.endswith(".tfrecord") and next(arrivals) < 64:
            all_waiting.wait()

    with through_proxy(hold):
        # A quarter of the blocks, so that few are neighbours and share a request.
        assert len(arrays(s3 / "out", shuffle=True, seed=0, world_size=4)["x"]) == 128
    assert next(arrivals) > 64 and not all_waiting.broken


@pytest.mark.parametrize("name", ["manifest.json", ".index", "x.npy"])
def test_a_denied_read_that_is_shorter_than_its_error_is_not_retried(s3, name, monkeypatch):
    monkeypatch.setenv("NPY2TFREC_RETRY_SECONDS", "20")
    source = s3.save("x.npy", X)
    npy2tfrec.convert({"x": X[:1, 0, :3]}, s3 / "out")
    denying = through_proxy(lambda method, target: "deny" if method == "GET" and target.endswith(name) else None)
    with denying, pytest.raises(StorageError, match="access denied"):
        npy2tfrec.convert(source, "local") if name == "x.npy" else arrays(s3 / "out")
