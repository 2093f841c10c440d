"""Running and timing processes. This one imports nothing heavy, since a child's peak memory starts from ours."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENVIRONMENT = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "NO_GCE_CHECK": "true", "CUDA_VISIBLE_DEVICES": ""}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each run would compile our source, as no installed package does.
EMBEDDINGS_4GB = 33_334
SUFFIXES = {
    **dict.fromkeys(("embeddings", "fortran", "int8", "labels", "series", "classes", "rare"), ".npy"),
    **dict.fromkeys(("wide_csv", "many_columns", "too_many_columns"), ".csv"),
}


@dataclass
class Run:
    seconds: float
    peak_mib: float
    output: str = ""


def execute(*command, status=0):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, env=ENVIRONMENT)
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if process.returncode != status:
            sys.exit(f"Failed: {' '.join(map(str, command))}\n{err.read()[-3000:]}")
        return Run(seconds, usage.ru_maxrss / 1024, out.read().strip().rpartition("\n")[2])


def warm(*paths):
    """Read files into the page cache."""
    return execute("sh", "-c", 'cat "$@" > /dev/null', "sh", *paths)


def remove(path):
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
    os.sync()


@dataclass
class Bench:
    folder: Path
    quick: bool
    #: A folder with an environment for each peer.
    peers: Path | None
    checked: set = field(default_factory=set)

    @property
    def rounds(self):
        return 1 if self.quick else 3

    def peer(self, name):
        """Its Python, if it is installed."""
        return self.peers and (self.peers / name).exists() and self.peers / name / "bin/python"

    def scaled(self, rows):
        return max(rows // 200, min(rows, 200)) if self.quick else rows

    def clear(self):
        for path in self.folder.iterdir():
            remove(path)

    def script(self, name, *arguments, python=sys.executable):
        return execute(python, HERE / f"{name}.py", *arguments)

    def input(self, kind, rows):
        path = self.folder / f"{kind}-{self.scaled(rows)}{SUFFIXES.get(kind, '.parquet')}"
        if not path.exists():
            self.script("inputs", kind, self.scaled(rows), path)
        return path

    def convert(self, name, sources, *flags, python=sys.executable):
        """The whole process, synced to disk, from a warm page cache."""
        output = self.folder / name
        remove(output)
        warm(*sources)
        named = [f"{n}={s}" if s.suffix == ".npy" else s for n, s in zip("xy", sources, strict=False)]
        return execute(python, "-m", "npy2tfrec", "convert", *named, "-o", output, *flags)

    def stream(self, way, name, source):
        """A whole process that feeds a source to npy2tfrec from Python."""
        remove(self.folder / name)
        warm(source)
        return self.script("streams", way, self.folder / name, source)

    def dataset(self, name, sources, *flags):
        if not (self.folder / name / "manifest.json").exists():
            self.convert(name, sources, *flags)
        return self.folder / name

    def check(self, name, sources):
        self.script("checks", "source", self.folder / name, *sources)

    def copy(self, source, name="copy"):
        remove(target := self.folder / name)
        warm(source)
        run = execute("sh", "-c", 'cp --reflink=never "$1" "$2" && sync', "sh", source, target)
        remove(target)
        return run

    def copy_dataset(self, name):
        """The median time to copy as many bytes as a dataset's shards have, which is the disk's share of making it."""
        joined, shards = self.folder / "joined", sorted((self.folder / name).glob("*.tfrecord"))
        execute("sh", "-c", 'out=$1; shift; cat "$@" > "$out"', "sh", joined, *shards)
        seconds = self.in_turn(copy=partial(self.copy, joined))["copy"].seconds
        remove(joined)
        return seconds

    def writer(self, way, rows, name, sources, repeats=1):
        """Another writer on the first `rows` rows. Its output is checked against the dataset `name` once."""
        remove(output := self.folder / "peer")
        warm(*sources)
        python = self.peer(way) or sys.executable
        run = self.script("writers", way, self.scaled(rows), repeats, output, *sources, python=python)
        if way != "read_csv" and (way, name) not in self.checked:
            self.script("checks", "peer", self.folder / name, way, output)
            self.checked.add((way, name))
        return Run(float(run.output), run.peak_mib)

    def in_turn(self, **contenders):
        """Each contender once a round. Gives the median time and the highest peak of each."""
        runs = [{name: run() for name, run in contenders.items()} for _ in range(self.rounds)]
        return {
            name: Run(statistics.median(r[name].seconds for r in runs), max(r[name].peak_mib for r in runs))
            for name in contenders
        }

    def epochs(self, dataset, batch_size, *ways, rounds=None):
        batch_size = min(batch_size, 16) if self.quick else batch_size
        seconds = 0.1 if self.quick else 1.5
        run = self.script("readers", "epochs", dataset, batch_size, rounds or self.rounds, seconds, *ways)
        return {way: statistics.median(rates) for way, rates in json.loads(run.output).items()}

    def numpy_epoch(self, way, dataset, batch_size, **options):
        warm(*dataset.glob("*.tfrecord"))
        return self.script("numpy_epochs", way, dataset, batch_size, *([json.dumps(options)] if options else []))


def int8_table(b, rows=10_000_000):
    return [b.input("int8", rows), b.input("labels", rows)]


def labelled_embeddings(b, rows):
    return [b.input("embeddings", rows), b.input("labels", rows)]
