"""What the latency of a bucket or a mount costs an epoch, and what a terabyte costs to open.

Usage: scale.py JOB FOLDER SIZE ROUNDS. It prints the rows of a table as JSON. The job "mount" needs a C compiler.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
from report import duration, memory, speed

import npy2tfrec

TESTS = Path(__file__).resolve().parents[1] / "tests"
ROW_SHAPE = (100, 300)
RUNS_PER_SHARD = 16

# Each runs in a process of its own: the proxy so as not to share the loader's GIL, and the
# planner so that its time and memory are those of a whole process.
PROXY = """
import sys
from flaky_proxy import Proxy
with Proxy(sys.argv[1], delay_s=float(sys.argv[2])) as proxy:
    print(proxy.endpoint, flush=True)
    sys.stdin.read()
"""
# Preloaded, it makes every read of a shard wait 20 ms.
SLOW_READS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#define SLOW(name) long name(long a, long b, long c, long d, long e) { \\
  extern int usleep(unsigned); usleep(20000); \\
  return ((long (*)(long, long, long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c, d, e); }
SLOW(readv) SLOW(pread) SLOW(pread64) SLOW(preadv64) SLOW(preadv64v2)
"""
EPOCH = """
import sys, time, npy2tfrec
start = time.perf_counter()
print(sum(map(len, npy2tfrec.batches(sys.argv[1], shuffle=True))) / (time.perf_counter() - start))
"""
READ_DELAY_S = 0.02
BLOCK_BYTES = 64 << 10
PLAN = """
import pathlib, re, resource, sys
import npy2tfrec
from npy2tfrec._sampling.block_order import block_draws
from npy2tfrec._sampling.items import Items
from npy2tfrec._store.block_table import BlockTable

share = {"seed": 0, "rank": int(sys.argv[2]), "world_size": int(sys.argv[3])}
manifest = npy2tfrec.read_manifest(sys.argv[1])
batches = npy2tfrec.batches(manifest, shuffle=True, drop_remainder=True, **share)
table = BlockTable([shard.blocks for shard in manifest.splits["train"].shards])
assert len(next(block_draws(table, Items(table.rows), 256 << 20, **share)).items()[1])
if sys.platform == "linux":  # There ru_maxrss starts from the parent's peak.
    print(int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) / 2**10)
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


@contextmanager
def proxy(endpoint, delay_s):
    command = [sys.executable, "-c", PROXY, endpoint, str(delay_s)]
    with subprocess.Popen(command, cwd=TESTS, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()


def epoch_seconds(dataset, rows, **options):
    """From nothing: the manifest and the indexes are fetched too."""
    start = time.perf_counter()
    assert sum(map(len, npy2tfrec.batches(dataset, shuffle=True, seed=0, **options))) == rows
    return time.perf_counter() - start


def bucket(scratch, rows, repeats):
    endpoint = os.environ["NPY2TFREC_TEST_S3_ENDPOINT"]
    sys.path.insert(0, str(TESTS))
    from flaky_proxy import Proxy, administrator, own_environment

    environment = own_environment(endpoint)
    os.environ.clear()
    os.environ.update(environment)
    source, megabytes = scratch / "x.npy", rows * 4 * np.prod(ROW_SHAPE) / 1e6
    np.save(source, np.random.default_rng(0).random((rows, *ROW_SHAPE), np.float32))
    store, bucket_name = administrator(endpoint), f"benchmark-{os.urandom(4).hex()}"
    store.create_dir(bucket_name)
    try:
        dataset = npy2tfrec.convert(source, f"s3://{bucket_name}/data").path
        with proxy(endpoint, 0) as prompt, proxy(endpoint, READ_DELAY_S) as slow:
            routes = {"direct": endpoint, "proxy, no delay": prompt, "proxy, 20 ms a request": slow}
            seconds = {name: [] for name in routes}
            # The routes take turns, so that a change in the machine's load falls on all. The first turn warms up.
            for _ in range(1 + repeats):
                for name, route in routes.items():
                    os.environ["AWS_ENDPOINT_URL"] = route
                    seconds[name].append(epoch_seconds(dataset, rows))
        with Proxy(endpoint) as counting:
            os.environ["AWS_ENDPOINT_URL"], cache = counting.endpoint, {"cache_dir": scratch / "cache"}
            epoch_seconds(dataset, rows, **cache)
            counting.requests.clear()
            local = npy2tfrec.convert(source, scratch / "local")
            turns = [
                (epoch_seconds(dataset, rows, **cache), epoch_seconds(local, rows)) for _ in range(1 + 3 * repeats)
            ]
            shard_requests = sum(".tfrecord" in target for _, target, _ in counting.requests)
    finally:
        store.delete_dir(bucket_name)
    direct, undelayed, delayed = (rows / median(own[1:]) for own in seconds.values())
    work = f"shuffled epoch from S3 on loopback, {megabytes:,.0f} MB of (100, 300), 20 ms a request"
    yield speed(work, delayed, "the same proxy with no delay", undelayed)
    yield speed(work, delayed, "no proxy", direct)
    cached, local = map(median, zip(*turns[1:], strict=True))
    yield duration(f"the same from the cache, with {shard_requests} requests for shards", cached, "a local disk", local)


def mount(scratch, rows, repeats):
    compiling = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", scratch / "slow.so"]
    subprocess.run(compiling, input=SLOW_READS, text=True, check=True)
    slow = os.environ | {"LD_PRELOAD": str(scratch / "slow.so")}
    for shape in ((rows, *ROW_SHAPE), (rows * 625, 48)):
        dataset = npy2tfrec.convert({"x": np.ones(shape, np.float32)}, scratch / "mount", overwrite=True)
        command = [sys.executable, "-c", EPOCH, dataset.path]
        rate = median(float(subprocess.check_output(command, env=slow)) for _ in range(repeats))
        rows_per_block = max(1, BLOCK_BYTES // dataset.largest_record_bytes)
        work = f"shuffled epoch of {shape} float32 from a disk with 20 ms a read"
        yield speed(work, rate, "one block at a time, worked out", rows_per_block / READ_DELAY_S)


def synthetic_dataset(folder, row_shape, shards):
    """A real manifest whose one shard is repeated, at 100 MB each, with a run of blocks for each part."""
    document = npy2tfrec.convert({"x": np.zeros((2**20 // np.prod(row_shape), *row_shape), np.float32)}, folder)
    document = document.to_json()
    split = document["splits"]["train"]
    model = split["shards"][0]
    record_bytes, block_rows = model["bytes"] // model["rows"], model["blocks"][0][1]
    run_rows = -(-100_000_000 // RUNS_PER_SHARD // record_bytes)
    shard = model | {
        "rows": run_rows * RUNS_PER_SHARD,
        "bytes": run_rows * RUNS_PER_SHARD * record_bytes,
        "blocks": [[run_rows, block_rows, run_rows * record_bytes]] * RUNS_PER_SHARD,
    }
    split["shards"] = [shard | {"path": model["path"].replace("-00000.", f"-{n:05d}.")} for n in range(shards)]
    split["rows"] = document["runs"][0]["rows"] = shard["rows"] * shards
    (folder / "manifest.json").write_text(json.dumps(document))
    return split["rows"], shard["bytes"] * shards


def terabyte(scratch, shards, repeats):
    for row_shape in (ROW_SHAPE, (16,)):
        folder = scratch / f"synthetic{row_shape[0]}"
        rows, size_bytes = synthetic_dataset(folder, row_shape, shards)
        for rank, world_size in ((0, 1), (7, 8)):
            seconds, peaks = [], []
            for _ in range(repeats):
                start = time.perf_counter()
                command = [sys.executable, "-c", PLAN, folder, str(rank), str(world_size)]
                peaks.append(float(subprocess.check_output(command)))
                seconds.append(time.perf_counter() - start)
            work = (
                f"open {size_bytes / 1e12:.2f} TB in {shards:,} shards and plan the first shuffle buffer, "
                f"{rows:,} rows of {row_shape}, rank {rank} of {world_size} (in {median(seconds):.2f} s)"
            )
            yield memory(work, median(peaks))


if __name__ == "__main__":
    job, folder, size, rounds = sys.argv[1:]
    print(json.dumps(list(globals()[job](Path(folder), int(size), int(rounds)))))
