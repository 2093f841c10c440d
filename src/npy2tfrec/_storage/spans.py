"""Many spans of many files at once, with as many reads in flight as the storage needs."""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property
from itertools import groupby, pairwise

import numpy as np

from .. import _native as native
from .._integers import int64s
from .._native import address
from .._threads import ordered_map
from .location import Location, Reader
from .system import posix_reading

_REQUEST_BYTES = 2 << 20
# A path that looks local may be a network mount. It gets one more thread for each such wait that a read costs.
_WAIT_PER_THREAD_S = 250e-6
_SLOWEST_CACHE_BYTES_PER_S = 200e6
_MOST_THREADS = 32


@cache
def _system() -> np.ndarray | None:
    return None if (found := posix_reading()) is None else int64s(found)


def _edges(files: np.ndarray, offsets: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Whether each span but the first needs another read than the one before it."""
    shifts = offsets - places[:-1]
    return (files[1:] != files[:-1]) | (shifts[1:] != shifts[:-1])


class SpanReader:
    """`opened` gives a file by its number, and raises if that is missing or has another size."""

    def __init__(
        self, files: Sequence[Location], sizes: Sequence[int], opened: Callable[[int], AbstractContextManager[Reader]]
    ) -> None:
        self._files, self._sizes, self._opened = files, np.array(sizes, np.int64), opened
        self._threads = files[0].parallel_reads

    @cached_property
    def _paths(self) -> ctypes.Array:
        return (ctypes.c_char_p * len(self._files))(*(os.fsencode(file.path) for file in self._files))

    def read(self, files: np.ndarray, offsets: np.ndarray, places: np.ndarray, out: np.ndarray) -> int | None:
        """Span i goes from `places[i]` to `places[i + 1]` of `out`. Returns the first that was cut short, if any."""
        files, offsets, places = map(int64s, (files, offsets, places))
        assert len(files) == len(offsets) == len(places) - 1 and 0 <= places[0] <= places[-1] <= out.nbytes
        is_local, new_read = self._files[0].is_local, _edges(files, offsets, places)
        if not is_local:
            new_read |= np.diff(offsets // _REQUEST_BYTES) != 0
        reads, threads = np.flatnonzero(np.concatenate([[True], new_read, [True]])), self._threads
        waits: list[float] = []

        def job(own: np.ndarray) -> int | None:
            first, stop, start_s = int(own[0]), int(own[-1]), time.perf_counter()
            done = first + (self._natively(files[first:stop], offsets[first:], places[first:], out) if is_local else 0)
            # Whatever is left is read the slow way, which also says what went wrong.
            short = self._in_python(files, offsets, places, out, own[own >= done].tolist()) if done < stop else None
            copying_s = int(places[stop] - places[first]) / _SLOWEST_CACHE_BYTES_PER_S
            waits.append((time.perf_counter() - start_s - copying_s) / (len(own) - 1))
            return short

        step = -(-(len(reads) - 1) // threads) if is_local else 1
        jobs = [reads[at : at + step + 1] for at in range(0, len(reads) - 1, step)]
        results = [job(jobs[0])] if len(jobs) == 1 else list(ordered_map(job, jobs, threads, ahead=8 * threads))
        if is_local:
            self._threads = int(min(_MOST_THREADS, 1 + max(0, sorted(waits)[len(waits) // 2]) / _WAIT_PER_THREAD_S))
        return next((short for short in results if short is not None), None)

    def _natively(self, files: np.ndarray, offsets: np.ndarray, places: np.ndarray, out: np.ndarray) -> int:
        if (system := _system()) is None:
            return 0
        paths = self._paths
        arrays = map(address, (self._sizes, files, offsets, places))
        return native.read_spans(address(system), ctypes.addressof(paths), *arrays, len(files), address(out))

    def _in_python(
        self, files: np.ndarray, offsets: np.ndarray, places: np.ndarray, out: np.ndarray, reads: list[int]
    ) -> int | None:
        for file, own in groupby(pairwise(reads), lambda read: int(files[read[0]])):
            with self._opened(file) as reader:
                for first, stop in own:
                    part = out[places[first] : places[stop]]
                    if reader.read_into(int(offsets[first]), part) < len(part):
                        return first
        return None
