"""The jobs of growth.py. Usage: growth_jobs.py JOB SIZE FOLDER. It prints the seconds and the MiB that the job took."""

import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import npy2tfrec

RANDOM = np.random.default_rng(0)


def status_mib(key):
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measured(work):
    """Return the seconds that some work takes, and how far it raises the memory in use."""
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak, which making the input has raised.
    before_mib = status_mib("VmRSS")
    start = time.perf_counter()
    work()
    return time.perf_counter() - start, status_mib("VmHWM") - before_mib


def count_rows(batches):
    return sum(len(batch[-1] if isinstance(batch, tuple) else batch) for batch in batches)


def horizons(count):
    rows = 50_000
    npy2tfrec.convert({name: RANDOM.random(rows, np.float32) for name in "xy"}, "data", label="y")

    def epoch():
        batches = npy2tfrec.batches("data", window=96, horizon=range(1, count + 1), memory_mb=256, shuffle=True)
        assert count_rows(batches) == rows - 95 - count

    return measured(epoch)


def write_keys_as_data(count):
    lines = [json.dumps({"id": row, "counts": {f"key{row}": 1}}) + "\n" for row in range(count)]
    Path("keys.jsonl").write_text("".join(lines))


def dropped_keys(count):
    write_keys_as_data(count)
    return measured(lambda: npy2tfrec.convert("keys.jsonl", "data", drop="counts"))


def kept_keys(count):
    write_keys_as_data(count)

    def convert_or_refuse():
        try:
            npy2tfrec.convert("keys.jsonl", "data")
        except npy2tfrec.SourceError:
            assert count >= 8000

    return measured(convert_or_refuse)


def cache(shards):
    manifest = npy2tfrec.convert({"x": RANDOM.random((shards, 300), np.float32)}, "data", shard_mb=0.002)
    assert len(manifest.shard_paths()) == shards
    figures = measured(lambda: count_rows(npy2tfrec.batches("data", cache_dir="cache")))
    assert len(list(Path("cache").glob("*-shard"))) == shards
    return figures


def folds(count):
    columns = {f"x{number}": RANDOM.random(2000, np.float32) for number in range(100)}
    return measured(lambda: npy2tfrec.convert(columns, "data", folds=count))


def first_batch(rows):
    npy2tfrec.convert({"x": RANDOM.random(rows, np.float32)}, "data")
    return measured(lambda: next(iter(npy2tfrec.batches("data", batch_size=1, shuffle=True))))


def write_ten_rows(**options):
    columns = {"x": RANDOM.random((10, 4), np.float32), "y": RANDOM.integers(0, 3, 10)}
    npy2tfrec.convert(columns, "data", label="y", **options)


def repeat_last_run(times):
    """Give the dataset the files and the history of many appends, since really making them takes minutes."""
    path = Path("data/manifest.json")
    manifest = json.loads(path.read_text())
    train = manifest["splits"]["train"]
    shard = train["shards"][-1]
    for number in range(times):
        name = f"train-{number:08x}-00000.tfrecord"
        for ending in ("", ".index"):
            os.link(f"data/{shard['path']}{ending}", f"data/{name}{ending}")
        train["shards"].append(shard | {"path": name})
        train["rows"] += shard["rows"]
        manifest["runs"].append(manifest["runs"][-1] | {"id": f"{number:016x}"})
    path.write_text(json.dumps(manifest))


def append(number):
    """Return the median time of five appends, of which the first has this number."""
    write_ten_rows()
    if number > 1:
        write_ten_rows(append=True)
        repeat_last_run(number - 2)
    seconds = [measured(lambda: write_ten_rows(append=True))[0] for _ in range(5)]
    return statistics.median(seconds), 0


def import_everything():
    """Convert and load a few rows, so that no job's figures include an import."""
    Path("few.jsonl").write_text('{"x": 1.5}\n')
    count_rows(npy2tfrec.batches(npy2tfrec.convert("few.jsonl", "few"), shuffle=True))


if __name__ == "__main__":
    job, size, folder = sys.argv[1:]
    os.mkdir(folder)
    os.chdir(folder)
    import_everything()
    print(json.dumps(globals()[job](int(size))))
