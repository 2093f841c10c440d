"""What the examples share: their flags, a folder to work in, a stopwatch, and writing an array in pieces."""

import argparse
import contextlib
import math
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def flags(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--full", action="store_true", help="use the full size instead of a small one")
    parser.add_argument("--folder", type=Path, help="work here and keep the files (default: a temporary folder)")
    return parser


class Job:
    def __init__(self):
        self.metrics = {"convert_seconds": 0.0, "train_seconds": 0.0}

    @contextlib.contextmanager
    def _timed(self, key):
        start = time.perf_counter()
        yield
        self.metrics[key] += time.perf_counter() - start

    def convert(self, arguments):
        """Run `npy2tfrec convert` as you would from a shell. Returns what it printed."""
        print(f"$ npy2tfrec convert {arguments}", flush=True)
        with self._timed("convert_seconds"):
            command = [sys.executable, "-m", "npy2tfrec", "convert", *shlex.split(arguments), "--overwrite"]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        print(printed, end="", flush=True)
        return printed

    def training(self):
        return self._timed("train_seconds")

    def report(self, **results):
        """Peak memory is that of the hungrier process: this one, or a conversion."""
        peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        metrics = results | self.metrics | {"peak_memory_mib": peak / (2**20 if sys.platform == "darwin" else 2**10)}
        for name, value in metrics.items():
            print(f"{name:<18}{value:.{4 if name in results else 1}f}")
        return metrics


@contextlib.contextmanager
def job_in(folder):
    with contextlib.ExitStack() as stack:
        folder = Path(folder or stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(contextlib.chdir(folder))
        yield Job()


def save_in_pieces(path, shape, dtype, make):
    """Write an NPY file that need not fit in memory. `make` is given a slice of the rows, and returns them."""
    dtype = np.dtype(dtype)
    step = max(1, 2**24 // (math.prod(shape[1:]) * dtype.itemsize))
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        for start in range(0, shape[0], step):
            np.asarray(make(slice(start, min(start + step, shape[0]))), dtype).tofile(file)
