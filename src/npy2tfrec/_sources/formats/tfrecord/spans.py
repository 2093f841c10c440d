"""Spans of whole records: where a TFRecord file can be cut into them, and reading them from a compressed file."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._storage import Location
from ...source import Piece
from .reading import RecordRun, open_stream

#: A span can start at the first record after each multiple of this many bytes.
_MARK_EVERY_BYTES = 256 << 10


class RecordSpan(NamedTuple):
    """Consecutive records of a file, whose place is known without reading it."""

    #: The records' numbers.
    records: range
    #: Where their bytes lie once the file is inflated.
    offset: int
    size_bytes: int


class RecordMarks:
    """The numbers and offsets of a few of a file's records, the marks. Keeping all would take memory for every row."""

    def __init__(self) -> None:
        self._records = array("q")
        self._offsets = array("q")
        self._record_count = 0
        #: The size of all the records, once the file is inflated.
        self.size_bytes = 0

    def add(self, run: RecordRun) -> None:
        """Take in the file's next records, and mark the first that starts in each interval of `_MARK_EVERY_BYTES`."""
        offsets = run.records.offsets + run.offset
        intervals = offsets[:-1] // _MARK_EVERY_BYTES
        last_marked_interval = self._offsets[-1] // _MARK_EVERY_BYTES if self._offsets else -1
        marked = np.flatnonzero(np.diff(intervals, prepend=last_marked_interval))
        self._records.extend((marked + run.first).tolist())
        self._offsets.extend(offsets[marked].tolist())
        self._record_count = run.first + len(run.records)
        self.size_bytes = int(offsets[-1])

    def spans(self, least_bytes: int, extra_row_bytes: int) -> Iterator[RecordSpan]:
        """Yield the whole file in spans that each end at the first mark at which they have `least_bytes`.

        Each record counts for `extra_row_bytes` more than its size in the file.
        """
        start_record = 0
        start_offset = 0
        for record, offset in zip(self._records[1:], self._offsets[1:], strict=True):
            span = RecordSpan(range(start_record, record), start_offset, offset - start_offset)
            if span.size_bytes + len(span.records) * extra_row_bytes >= least_bytes:
                yield span
                start_record = record
                start_offset = offset
        if self._record_count:
            yield RecordSpan(range(start_record, self._record_count), start_offset, self.size_bytes - start_offset)


class InflatingCursor:
    """A position in a compressed file. It keeps the last span that it read, since several pieces may share one."""

    def __init__(self, location: Location, compression: str) -> None:
        self._stream = open_stream(location, compression)
        self._offset: int | None = None
        self._data = np.empty(0, np.uint8)

    def fetch(self, piece: Piece) -> np.ndarray:
        span = piece.key.span
        if span.offset != self._offset:
            self._data = self._stream.read(span.offset, span.size_bytes)
            self._offset = span.offset
        return self._data

    def close(self) -> None:
        self._stream.close()
