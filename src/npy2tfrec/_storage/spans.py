"""Reads many spans of many files at once, with as many reads in flight as the storage needs.

A span is a range of bytes in a file. Spans that adjoin are joined into one read, and a job is the consecutive reads
that one thread makes.
"""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import groupby, pairwise

import numpy as np

from .. import _native as native
from .._integers import ceil_div, int64s
from .._native import address
from .._threads import ordered_map
from .location import CALLS_AHEAD_PER_THREAD, Location, Reader
from .system import posix_reading

# In a bucket, neighbouring spans are joined only up to about this size, so that the requests run in parallel.
_REQUEST_BYTES = 2 << 20
# A path that looks local may be a network mount. It gets one more thread for each such time that a read waits.
_WAIT_PER_THREAD_S = 250e-6
# Even a read from the page cache takes time. The time to copy its bytes at this rate does not count as waiting.
_SLOWEST_CACHE_BYTES_PER_S = 200e6
_MAX_THREADS = 32


@dataclass(frozen=True)
class _SpanRequest:
    """The arguments of one call of `SpanReader.read`, as the C library takes them."""

    #: For each span, the number of its file and where it starts in that file.
    files: np.ndarray
    offsets: np.ndarray
    #: Where each span starts in `out`, and then where the last one ends.
    places: np.ndarray
    out: np.ndarray


@dataclass(frozen=True)
class _JobOutcome:
    """The result of some consecutive reads that one thread made."""

    #: The first span of the first read that came back short, or None if all were whole.
    short_span: int | None
    wait_per_read_s: float


class SpanReader:
    """A reader of spans from a fixed list of files, whose sizes are known.

    `opened` opens a file by its number, and raises if that is missing or has another size.
    """

    def __init__(
        self, files: Sequence[Location], sizes: Sequence[int], opened: Callable[[int], AbstractContextManager[Reader]]
    ) -> None:
        self._files = files
        self._sizes = np.array(sizes, np.int64)
        self._open_file = opened
        self._is_local = files[0].is_local
        self._threads = files[0].parallel_reads

    @cached_property
    def _c_paths(self) -> ctypes.Array:
        paths = [os.fsencode(file.path) for file in self._files]
        return (ctypes.c_char_p * len(paths))(*paths)

    def read(self, files: np.ndarray, offsets: np.ndarray, places: np.ndarray, out: np.ndarray) -> int | None:
        """Read spans into `out`. Return the first span of the first read that was cut short, or None if none was.

        Span i starts at `offsets[i]` in the file numbered `files[i]`, and fills `out[places[i] : places[i + 1]]`.
        """
        assert len(files) == len(offsets) == len(places) - 1
        assert 0 <= places[0] <= places[-1] <= out.nbytes
        request = _SpanRequest(int64s(files), int64s(offsets), int64s(places), out)
        threads = self._threads

        # Read i covers the spans from read_bounds[i] up to read_bounds[i + 1]. Each job is a slice of these bounds.
        read_bounds = self._join_into_reads(request)
        read_count = len(read_bounds) - 1
        reads_per_job = ceil_div(read_count, threads) if self._is_local else 1
        jobs = [read_bounds[first : first + reads_per_job + 1] for first in range(0, read_count, reads_per_job)]

        run_job = partial(self._run_job, request)
        if len(jobs) == 1:
            outcomes = [run_job(jobs[0])]
        else:
            outcomes = list(ordered_map(run_job, jobs, threads, ahead=CALLS_AHEAD_PER_THREAD * threads))
        if self._is_local:
            self._threads = _threads_to_hide([outcome.wait_per_read_s for outcome in outcomes])
        for outcome in outcomes:
            if outcome.short_span is not None:
                return outcome.short_span
        return None

    def _join_into_reads(self, request: _SpanRequest) -> np.ndarray:
        """Return the first span of each read, and then the number of spans. Adjoining spans share a read."""
        # Spans always adjoin in `out`. Two adjoin in their file too if both are shifted from it by the same amount.
        shifts = request.offsets - request.places[:-1]
        starts_new_read = (request.files[1:] != request.files[:-1]) | (shifts[1:] != shifts[:-1])
        if not self._is_local:
            starts_new_read |= np.diff(request.offsets // _REQUEST_BYTES) != 0
        return np.flatnonzero(np.concatenate([[True], starts_new_read, [True]]))

    def _run_job(self, request: _SpanRequest, read_bounds: np.ndarray) -> _JobOutcome:
        """Make a job's reads, and measure how long they waited for the storage."""
        start_s = time.perf_counter()
        first = int(read_bounds[0])
        stop = int(read_bounds[-1])
        first_unread = first + self._read_natively(request, first, stop)
        short_span = None
        if first_unread < stop:
            # Whatever is left is read the slow way, which also says what went wrong.
            short_span = self._read_in_python(request, read_bounds[read_bounds >= first_unread].tolist())

        copying_s = int(request.places[stop] - request.places[first]) / _SLOWEST_CACHE_BYTES_PER_S
        waiting_s = time.perf_counter() - start_s - copying_s
        return _JobOutcome(short_span, waiting_s / (len(read_bounds) - 1))

    def _read_natively(self, request: _SpanRequest, first: int, stop: int) -> int:
        """Read a range of the spans with the C library, if it can. Return how many were read before it gave up."""
        system = _system() if self._is_local else None
        if system is None:
            return 0
        paths = self._c_paths  # Another thread may replace the cached array, so this name keeps it alive.
        return native.read_spans(
            address(system),
            ctypes.addressof(paths),
            address(self._sizes),
            address(request.files[first:]),
            address(request.offsets[first:]),
            address(request.places[first:]),
            stop - first,
            address(request.out),
        )

    def _read_in_python(self, request: _SpanRequest, read_bounds: list[int]) -> int | None:
        """Make the reads one by one. Return the first span of the first that comes back short, if any does."""

        def file_of(read: tuple[int, int]) -> int:
            first_span, _ = read
            return int(request.files[first_span])

        for file, reads in groupby(pairwise(read_bounds), file_of):
            with self._open_file(file) as reader:
                for first, stop in reads:
                    target = request.out[request.places[first] : request.places[stop]]
                    if reader.read_into(int(request.offsets[first]), target) < len(target):
                        return first
        return None


@cache
def _system() -> np.ndarray | None:
    """Return the `System` struct of spans.c, or None where the C library cannot read files."""
    members = posix_reading()
    return None if members is None else int64s(members)


def _threads_to_hide(waits_s: list[float]) -> int:
    """Return how many threads it takes to hide the latency of reads that have waited this long."""
    median_wait_s = max(0, sorted(waits_s)[len(waits_s) // 2])
    return int(min(_MAX_THREADS, 1 + median_wait_s / _WAIT_PER_THREAD_S))
