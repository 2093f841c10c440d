"""Whatever fails and whenever, the old dataset is whole, and --resume ends with an unbroken run's bytes."""

import errno
import itertools
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import PROCESSES, arrays, files, lists, part_size, run

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, StorageError, UsageError

MODES = {"convert": {}, "overwrite": {"overwrite": True}, "append": {"append": True}}
SPLIT = {"split": "train=0.8,val=0.2", "on_error": "skip"}


def write_csv(name, rows, last=""):
    Path(name).write_text("n,t\n" + "".join(f"{n},{'x' * (n % 9)}\n" for n in rows) + "bad,row,here\n" + last)


def convert_new(folder, **options):
    with part_size(options.pop("part_bytes", 4000)):
        return npy2tfrec.convert("new.csv", folder, **({"shard_mb": 0.004} | SPLIT | options))


def prepare(mode, **options):
    """Makes the folder `start`. Returns its rows, the rows after the run, and the files after the run."""
    os.mkdir("start")
    if mode != "convert":
        write_csv("old.csv", range(-50, 0))
        npy2tfrec.convert("old.csv", "start", **SPLIT)
    shutil.copytree("start", "unbroken")
    convert_new("unbroken", **MODES[mode], **options)
    return state("start"), state("unbroken"), files("unbroken")


def state(folder):
    if not Path(folder, "manifest.json").exists():
        return None
    assert npy2tfrec.verify(folder)
    return {split: arrays(folder, split, features=["n"])["n"].tolist() for split in ("train", "val")}


def reset(origin="start"):
    shutil.rmtree("data", ignore_errors=True)
    shutil.copytree(origin, "data")


@contextmanager
def failing(fails):
    """Make the file operations whose numbers `fails` picks raise. Yields the names of those that did."""
    numbers, failed = itertools.count(), []

    class FaultyOs:
        def __getattr__(self, name):
            def operation(*arguments, **keywords):
                if (name != "open" or arguments[1] != os.O_RDONLY) and fails(next(numbers)):
                    failed.append(name)
                    raise OSError(errno.ENOSPC, "No space left on device")
                return getattr(os, name)(*arguments, **keywords)

            changes_files = name in ("open", "write", "fsync", "replace", "unlink", "makedirs", "rmdir")
            return operation if changes_files else getattr(os, name)

    with mock.patch("npy2tfrec._storage.local.os", FaultyOs()):
        yield failed


@pytest.mark.slow
@pytest.mark.parametrize("for_good", [False, True], ids=["once", "for good"])
@pytest.mark.parametrize("mode", [*MODES, "resume"])
def test_each_file_operation_fails_in_turn(mode, for_good):
    write_csv("new.csv", range(120))
    options = MODES.get(mode, MODES["overwrite"])
    old, new, expected = prepare("overwrite" if mode == "resume" else mode)
    if mode == "resume":
        with failing(lambda number: number >= 30), pytest.raises(StorageError):
            convert_new("start", **options)
    for step in itertools.count():
        reset()
        with failing(lambda number, step=step: number >= step if for_good else number == step) as failed:
            try:
                convert_new("data", resume=mode == "resume", **options)
            except StorageError as error:
                assert "No space left" in str(error)
        if not failed:
            break
        assert state("data") in (old, new)
        convert_new("data", resume=True, **options)
        assert files("data") == expected, (step, failed[0])
    assert step > 20


def convert_when_told(folder, options, started):
    os.chdir(folder)
    started.set()
    convert_new("data", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "options"),
    [("convert", {}), ("overwrite", {"compression": "gzip"}), ("append", {}), ("overwrite", {"shuffle": True})],
)
def test_killed_at_seeded_moments(mode, options):
    write_csv("new.csv", range(1500), last="0.5,widens\n" * (mode == "convert"))
    options = options | {"part_bytes": 10_000}
    old, new, expected = prepare(mode, **options)

    def run_for(seconds):
        reset()
        started = PROCESSES.Event()
        process = PROCESSES.Process(target=convert_when_told, args=(os.getcwd(), MODES[mode] | options, started))
        process.start()
        assert started.wait(60)
        begun = time.monotonic()
        process.join(seconds)
        process.kill()
        process.join()
        return time.monotonic() - begun, process.exitcode

    duration, moments, statuses = min(run_for(60)[0] for _ in range(2)), random.Random(0), []
    for _ in range(6 if os.environ.get("CI") else 25):
        statuses.append(run_for(moments.uniform(0, duration))[1])
        assert state("data") in (old, new)
        convert_new("data", resume=True, **MODES[mode], **options)
        assert files("data") == expected
    # Windows reports a kill as a positive status.
    assert any(status != 0 if os.name == "nt" else status < 0 for status in statuses)


def interrupt(sources, **options):
    with failing(lambda number: number >= 150), pytest.raises(StorageError, match="resume=True"), part_size(4000):
        npy2tfrec.convert(sources, "data", shard_mb=0.004, **options)


def test_resuming_keeps_finished_shards_and_does_not_read_their_input(monkeypatch):
    monkeypatch.setattr("npy2tfrec._writer.writer._SNAPSHOT_SHARE", 1e9)
    values = np.arange(4000)
    np.save("n", values)
    interrupt("n.npy")
    kept = {path: path.stat().st_ino for path in sorted(Path("data").glob("*.tfrecord"))[:-1]}
    with pytest.raises(DatasetError, match="resume=True"):
        npy2tfrec.read_manifest("data")
    # Other first rows under the same size and time: they would show if they were read again.
    stamp = os.stat("n.npy")
    np.save("n", np.where(values < 100, -1, values))
    os.utime("n.npy", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    with part_size(4000):
        manifest = npy2tfrec.convert("n.npy", "data", shard_mb=0.004, resume=True, workers=1)
    assert len(kept) > 2 and kept == {path: path.stat().st_ino for path in kept}
    assert lists(manifest)["n"] == values.tolist() and manifest.splits["train"].statistics["n"]["min"] == 0


def test_resuming_refuses_changes_and_keeps_the_work():
    np.save("n", np.arange(4000))
    interrupt("n.npy")
    before = files("data")
    with pytest.raises(UsageError, match="change to shard_mb="):
        npy2tfrec.convert("n.npy", "data", resume=True)
    np.save("n", np.arange(4001))
    with pytest.raises(UsageError, match="change to the sources"):
        npy2tfrec.convert("n.npy", "data", shard_mb=0.004, resume=True)
    assert files("data") == before
    assert npy2tfrec.convert("n.npy", "data").splits["train"].rows == 4001 and len(files("data")) == 3


def test_overwrite_removes_only_our_files():
    os.mkdir("data")
    np.save("data/x", np.arange(5))
    for name in ("notes.txt", "mine.tfrecord", "rejects.jsonl", "train-00000000-00000.tfrecord"):
        Path("data", name).write_text("keep")
    foreign = files("data")
    npy2tfrec.convert("data/x.npy", "data")
    with pytest.raises(UsageError, match="overwrite=True"):
        npy2tfrec.convert("data/x.npy", "data")
    manifest = Path("data/manifest.json")
    manifest.write_text(manifest.read_text().replace('"runs"', '"x.npy", "mine.tfrecord", "runs"'))
    npy2tfrec.convert("data/x.npy", "data", overwrite=True)
    assert foreign.items() <= files("data").items() and len(files("data")) == len(foreign) + 3
    manifest.write_text('{"name": "a web app"}')
    with pytest.raises(UsageError, match="not ours"):
        npy2tfrec.convert("data/x.npy", "data", overwrite=True)


def test_bad_data_late_in_an_overwrite_leaves_the_old_dataset_alone():
    npy2tfrec.convert({"n": np.arange(5)}, "data")
    before = files("data")
    with part_size(1000), pytest.raises(SourceError, match='(?s)128 does not fit.*"n": "int16".*Nothing was written'):
        npy2tfrec.convert(
            {"n": np.arange(-5000, 129) % 129 * (np.arange(5129) > 5000)},
            "data",
            overwrite=True,
            dtype="n=int8",
            shard_mb=0.004,
        )
    assert files("data") == before


def test_a_second_writer_is_refused():
    np.save("x", np.ones(3))
    with npy2tfrec.Writer("data") as writer:
        writer.write({"x": 1.0})
        with pytest.raises(StorageError, match="another npy2tfrec process"):
            npy2tfrec.convert("x.npy", "data")
        assert "another npy2tfrec process" in run("convert", "x.npy", "-o", "data").stderr
    assert npy2tfrec.convert("x.npy", "data", append=True).splits["train"].rows == 4 and len(files("data")) == 5


def test_a_loader_open_during_an_overwrite_fails_clearly():
    npy2tfrec.convert(np.arange(50_000), "data", shard_mb=0.1)
    iterator = iter(npy2tfrec.batches("data", memory_mb=0.1))
    seen = next(iterator).tolist()
    npy2tfrec.convert(-np.arange(50_000), "data", shard_mb=0.1, overwrite=True)
    with pytest.raises(DatasetError, match="(?s)is missing.*overwritten"):
        for batch in iterator:
            seen += batch.tolist()
    assert seen == list(range(len(seen)))


def test_a_disk_too_small_is_refused_beforehand(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: mock.Mock(total=10**6, free=1000))
    with pytest.raises(StorageError, match="1,000 bytes free.*at least 78.1 KiB"):
        npy2tfrec.convert(np.ones((100, 100)), "data")
    assert not Path("data").exists()


def test_an_unwritable_folder_gets_a_clear_error():
    Path("file").touch()
    with pytest.raises(StorageError, match="Cannot create file/data: (Not a directory|.*[Pp]ath)"):
        npy2tfrec.convert(np.ones(3), "file/data")


# On Windows only a console can send these signals, so the process sends its own.
SIGNALS_ITSELF = """
import glob, runpy, signal, sys, threading, time

def stop(number):
    while not glob.glob("data/*.index"):
        time.sleep(0.005)
    signal.raise_signal(number)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=stop, args=[int(sys.argv.pop(1))], daemon=True).start()
runpy.run_module("npy2tfrec", run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGBREAK if os.name == "nt" else signal.SIGTERM])
def test_a_signal_stops_the_run_and_prints_the_command_that_continues_it(stop):
    np.save("my x", values := np.arange(3_000_000))
    command, pipe = ["convert", "my x.npy", "-o", "data", "--shard-mb", "1"], {"stderr": subprocess.PIPE, "text": True}
    if os.name == "nt":
        process = subprocess.Popen([sys.executable, "-c", SIGNALS_ITSELF, str(stop.value), *command], **pipe)
    else:
        process = subprocess.Popen(
            [sys.executable, "-m", "npy2tfrec", *command],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            **pipe,
        )
        while not list(Path("data").glob("*.index")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
    message = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "Traceback" not in message
    assert run(*shlex.split(message.partition("npy2tfrec ")[2])).returncode == 0
    assert np.array_equal(arrays("data", batch_size=10**6)["my x"], values)
