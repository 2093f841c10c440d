"""The share of a loader's CPU time that holds the GIL: python gil_share.py DATASET BATCH_SIZE SECONDS [OPTIONS].

The system's profiling timer interrupts whichever thread is using a core, and gil_share.c asks whether that thread
holds the GIL. OPTIONS is a JSON object of keywords for `batches`.
"""

import ctypes
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import npy2tfrec

SAMPLING_S = 0.001


def counting_library():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", f"{folder}/counter.so"], check=True)
        return ctypes.CDLL(f"{folder}/counter.so")


def main(path, batch_size, seconds, options="{}"):
    options = {"shuffle": True, "label": False, "as_dict": True} | json.loads(options)
    batches = npy2tfrec.batches(path, batch_size=int(batch_size), **options)
    deque(batches, maxlen=0)
    library = counting_library()
    library.install()
    signal.setitimer(signal.ITIMER_PROF, SAMPLING_S, SAMPLING_S)
    end = time.perf_counter() + float(seconds)
    while time.perf_counter() < end:
        deque(batches, maxlen=0)
    signal.setitimer(signal.ITIMER_PROF, 0)
    samples, with_gil = (ctypes.c_long.in_dll(library, name).value for name in ("samples", "samples_with_gil"))
    print(with_gil / max(1, samples))


if __name__ == "__main__":
    main(*sys.argv[1:])
