"""Google Cloud Storage buckets, against an emulator on loopback."""

import io
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from urllib.request import Request, urlopen

import numpy as np
import pytest
from support import arrays, run, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, StorageError

X = np.random.default_rng(0).random((600, 100), np.float32)


# Arrow holds the GIL during some requests, so the server has a process of its own.
SERVER = """
import functools, http.server
from gcp_storage_emulator import server, storage
from gcp_storage_emulator.handlers import buckets
buckets.create_bucket("bucket", store := storage.Storage(use_memory_fs=True))
http.server.HTTPServer.request_queue_size = 128
listening = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(server.RequestHandler, store))
print(listening.server_port, flush=True)
listening.serve_forever()
"""


@pytest.fixture
def server(monkeypatch):
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as process:
        try:
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{int(process.stdout.readline())}")
            monkeypatch.setenv("NPY2TFREC_RETRY_SECONDS", "3")
            yield
        finally:
            process.kill()


def save(name, array):
    """Without a marker object for the folder, as Google's own tools upload."""
    np.save(data := io.BytesIO(), array)
    url = f"{os.environ['STORAGE_EMULATOR_HOST']}/upload/storage/v1/b/bucket/o?uploadType=media&name={quote(name, '')}"
    urlopen(Request(url, data.getvalue(), {"Content-Type": "application/octet-stream"})).close()


def sockets():
    count = 0
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            count += os.readlink(link).startswith("socket:")
    return count


def test_convert_append_overwrite_and_read(server):
    save("x.npy", X)
    local = npy2tfrec.convert({"x": X}, "local", shard_mb=0.1)
    npy2tfrec.convert("gs://bucket/x.npy", "gs://bucket/out", shard_mb=0.1)
    for cache in ({}, {"cache_dir": "cache"}):
        found = arrays("gs://bucket/out", shuffle=True, seed=1, **cache)["x"]
        assert same_bits(found, arrays(local, shuffle=True, seed=1)["x"])
    npy2tfrec.convert({"x": X[:5]}, "gs://bucket/out", append=True)
    assert same_bits(arrays("gs://bucket/out")["x"], np.concatenate([X, X[:5]]))
    npy2tfrec.convert({"x": X[:7]}, "gs://bucket/out", overwrite=True)
    assert same_bits(arrays("gs://bucket/out")["x"], X[:7])
    assert run("verify", "gs://bucket/out").returncode == 0


@pytest.mark.parametrize("source", ["raw", "raw/*/x.npy", "raw/**/*.npy", "r*/*/x.npy"])
def test_folders_without_marker_objects_are_found(server, source):
    for number in range(3):
        save(f"raw/part{number}/x.npy", X[200 * number :][:200])
    assert same_bits(arrays(npy2tfrec.convert({"x": f"gs://bucket/{source}"}, "out"))["x"], X)


@pytest.mark.slow
def test_many_shards_leave_few_sockets_open(server):
    assert len(npy2tfrec.convert({"x": X}, "gs://bucket/out", shard_mb=0.004).shard_paths()) > 50
    before, rows = sockets(), npy2tfrec.rows("gs://bucket/out")
    for at in range(0, len(X), 10):
        assert same_bits(rows[at]["x"], X[at])
    assert sockets() - before < 10


def test_errors_are_ours(server, monkeypatch):
    with pytest.raises(SourceError, match="gs://bucket/none.npy"):
        npy2tfrec.convert("gs://bucket/none.npy", "out")
    with pytest.raises(DatasetError, match="gs://bucket/none"):
        npy2tfrec.batches("gs://bucket/none")
    with pytest.raises(StorageError, match="bucket does not exist"):
        npy2tfrec.convert({"x": X}, "gs://other/out")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("NPY2TFREC_RETRY_SECONDS", "0")
        with pytest.raises(StorageError, match="Check the network"):
            npy2tfrec.batches("gs://bucket/out")
