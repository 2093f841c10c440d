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
from typing import NamedTuple

import numpy as np

from .. import _native as native
from .._integers import arange, ceil_div, int64s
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
#: This must equal the constant in spans.c.
MOST_DIVERSIONS = 16


class Diversion(NamedTuple):
    """Some bytes of each span that go to an array of their own, and not to `Spans.out`."""

    #: They come after this many of the span's bytes that do go to `out`.
    after_bytes: int
    #: It has a row of bytes for each span.
    rows: np.ndarray


@dataclass(frozen=True)
class Spans:
    """Some spans to read, and where their bytes go. The arrays are contiguous, and the first three hold int64."""

    #: For each span, the number of its file and where it starts in that file.
    files: np.ndarray
    offsets: np.ndarray
    #: Where each span starts in `out`, and then where the last one ends.
    places: np.ndarray
    out: np.ndarray
    #: If these are given, reading continues each CRC32C of the first over its span, and puts the result in the second.
    crcs_before: np.ndarray | None = None
    crcs_after: np.ndarray | None = None
    #: They are in the order of the file.
    diversions: Sequence[Diversion] = ()

    @classmethod
    def with_checksums(
        cls,
        files: np.ndarray,
        offsets: np.ndarray,
        places: np.ndarray,
        out: np.ndarray,
        crcs_before: np.ndarray,
        diversions: Sequence[Diversion] = (),
    ) -> "Spans":
        crcs_after = np.empty(len(files), np.uint32)
        return cls(files, offsets, places, out, crcs_before.astype(np.uint32), crcs_after, diversions)

    def __len__(self) -> int:
        return len(self.files)

    def slice(self, first: int, stop: int) -> "Spans":
        """Return some of the spans, which fill the same arrays."""
        crcs = [None if crcs is None else crcs[first:stop] for crcs in (self.crcs_before, self.crcs_after)]
        return Spans(
            files=self.files[first:stop],
            offsets=self.offsets[first:stop],
            places=self.places[first : stop + 1],
            out=self.out,
            crcs_before=crcs[0],
            crcs_after=crcs[1],
            diversions=[Diversion(part.after_bytes, part.rows[first:stop]) for part in self.diversions],
        )

    def size_bytes(self, first: int, stop: int) -> int:
        """Return how many bytes of their files some of the spans have."""
        diverted_bytes = sum(part.rows.shape[1] for part in self.diversions)
        return int(self.places[stop] - self.places[first]) + (stop - first) * diverted_bytes

    def pieces(self, span: int) -> list[np.ndarray]:
        """Return the memory that one span fills, in the order of the file."""
        kept = np.split(self.out[self.places[span] : self.places[span + 1]], [part[0] for part in self.diversions])
        pieces = [kept[0]]
        for part, kept_after in zip(self.diversions, kept[1:], strict=True):
            pieces += [part.rows[span], kept_after]
        return pieces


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
        self._knows_latency = not self._is_local

    @cached_property
    def _c_paths(self) -> ctypes.Array:
        paths = [os.fsencode(file.path) for file in self._files]
        return (ctypes.c_char_p * len(paths))(*paths)

    def read(self, spans: Spans) -> int | None:
        """Read spans. Return the first span of the first read that was cut short, or None if none was."""
        assert len(spans.files) == len(spans.offsets) == len(spans.places) - 1
        assert spans.files.dtype == spans.offsets.dtype == spans.places.dtype == np.int64
        assert 0 <= spans.places[0] <= spans.places[-1] <= spans.out.nbytes
        assert len(spans.diversions) <= MOST_DIVERSIONS
        read_bounds = self._join_into_reads(spans)
        if self._knows_latency or len(read_bounds) <= 2:
            return self._make_reads(spans, read_bounds)
        # The first read shows how many threads the others need.
        short_span = self._make_reads(spans, read_bounds[:2])
        return self._make_reads(spans, read_bounds[1:]) if short_span is None else short_span

    def _make_reads(self, spans: Spans, read_bounds: np.ndarray) -> int | None:
        """Read i covers the spans from read_bounds[i] up to read_bounds[i + 1]. Each job is a slice of these bounds."""
        threads = self._threads
        read_count = len(read_bounds) - 1
        reads_per_job = ceil_div(read_count, threads) if self._is_local else 1
        jobs = [read_bounds[first : first + reads_per_job + 1] for first in range(0, read_count, reads_per_job)]

        run_job = partial(self._run_job, spans)
        if len(jobs) == 1:
            outcomes = [run_job(jobs[0])]
        else:
            outcomes = list(ordered_map(run_job, jobs, threads, ahead=CALLS_AHEAD_PER_THREAD * threads))
        if self._is_local:
            self._threads = _threads_to_hide([outcome.wait_per_read_s for outcome in outcomes])
            self._knows_latency = True
        for outcome in outcomes:
            if outcome.short_span is not None:
                return outcome.short_span
        return None

    def _join_into_reads(self, spans: Spans) -> np.ndarray:
        """Return the first span of each read, and then the number of spans. Adjoining spans share a read."""
        if spans.diversions:
            return arange(len(spans) + 1)
        # Spans always adjoin in `out`. Two adjoin in their file too if both are shifted from it by the same amount.
        shifts = spans.offsets - spans.places[:-1]
        starts_new_read = (spans.files[1:] != spans.files[:-1]) | (shifts[1:] != shifts[:-1])
        if not self._is_local:
            starts_new_read |= np.diff(spans.offsets // _REQUEST_BYTES) != 0
        return np.flatnonzero(np.concatenate([[True], starts_new_read, [True]]))

    def _run_job(self, spans: Spans, read_bounds: np.ndarray) -> _JobOutcome:
        """Make a job's reads, and measure how long they waited for the storage."""
        start_s = time.perf_counter()
        first = int(read_bounds[0])
        stop = int(read_bounds[-1])
        first_unread = self._read_natively(spans, first, stop)
        short_span = None
        if first_unread < stop:
            # Whatever is left is read the slow way, which also says what went wrong.
            short_span = self._read_in_python(spans, read_bounds[read_bounds >= first_unread].tolist())

        copying_s = spans.size_bytes(first, stop) / _SLOWEST_CACHE_BYTES_PER_S
        waiting_s = time.perf_counter() - start_s - copying_s
        return _JobOutcome(short_span, waiting_s / (len(read_bounds) - 1))

    def _read_natively(self, spans: Spans, first: int, stop: int) -> int:
        """Read a range of the spans with the C library, if it can. Return the first that it did not read."""
        system = _system() if self._is_local else None
        if system is None:
            return first
        paths = self._c_paths  # Another thread may replace the cached array, so this name keeps it alive.
        diversions = int64s([(part.after_bytes, part.rows.shape[1], address(part.rows)) for part in spans.diversions])
        arrays = (spans.files, spans.offsets, spans.places, spans.out, spans.crcs_before, spans.crcs_after, diversions)
        struct = int64s([*map(address, arrays), len(diversions)])
        arguments = (address(system), ctypes.addressof(paths), address(self._sizes), address(struct))
        if not spans.diversions:
            return native.read_spans(*arguments, first, stop)
        # Such spans come in the order of a batch. In the order of their files, each file is opened only once.
        order = int64s(first + np.argsort(spans.files[first:stop]))
        return stop if native.read_diverted_spans(*arguments, address(order), len(order)) else first

    def _read_in_python(self, spans: Spans, read_bounds: list[int]) -> int | None:
        """Make the reads one by one. Return the first span of the first that comes back short, if any does."""

        def file_of(read: tuple[int, int]) -> int:
            first_span, _ = read
            return int(spans.files[first_span])

        for file, reads in groupby(pairwise(read_bounds), file_of):
            with self._open_file(file) as reader:
                for first, stop in reads:
                    if not _read_from(reader, spans.slice(first, stop)):
                        return first
        return None


def _read_from(reader: Reader, spans: Spans) -> bool:
    """Read one span, or several that adjoin and have no diversions. Return whether they came whole."""
    offset = int(spans.offsets[0])
    pieces = spans.pieces(0) if spans.diversions else [spans.out[spans.places[0] : spans.places[-1]]]
    for piece in pieces:
        if reader.read_into(offset, piece) < len(piece):
            return False
        offset += len(piece)
    if spans.crcs_before is None or spans.crcs_after is None:
        return True
    if spans.diversions:
        crc = int(spans.crcs_before[0])
        for piece in pieces:
            crc = native.crc32c(address(piece), len(piece), crc)
        spans.crcs_after[0] = crc
    else:
        crcs = address(spans.crcs_before), address(spans.crcs_after)
        native.crc32c_spans(address(spans.out), address(spans.places), len(spans), *crcs)
    return True


@cache
def _system() -> np.ndarray | None:
    """Return the `System` struct of spans.c, or None where the C library cannot read files."""
    members = posix_reading()
    return None if members is None else int64s(members)


def _threads_to_hide(waits_s: list[float]) -> int:
    """Return how many threads it takes to hide the latency of reads that have waited this long."""
    median_wait_s = max(0, sorted(waits_s)[len(waits_s) // 2])
    return int(min(_MAX_THREADS, 1 + median_wait_s / _WAIT_PER_THREAD_S))
