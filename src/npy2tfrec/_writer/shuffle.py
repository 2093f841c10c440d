"""Putting more records in order than fit in memory: by pseudo-random keys for a uniform shuffle, or by time.

Records are spread over files by the leading byte of their keys, and a file that is still too large by the next byte.
The order is therefore the same whatever the memory.

A file is a sequence of segments. Each has the number of its records, their keys, their sizes, and then the records.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._codec.framing import Records
from .._columns.buffers import gather, offsets_of, string_parts
from .._storage import Location, Reader

KEY_BITS = 64
_BITS_PER_LEVEL = 8
# This is the size of each count, key and size in a file.
_WORD_BYTES = 8
# The sorted records are handed on in chunks of this size. No block of a shard spans two chunks, and the loader shuffles
# blocks, so the order that a seed gives depends on this.
_CHUNK_BYTES = 8 << 20


class _KeyRange(NamedTuple):
    """The lowest and the highest key in a spilled file."""

    lowest: int
    highest: int


class _SpillSegment(NamedTuple):
    """The records that one write added to a spilled file."""

    keys: np.ndarray
    sizes: np.ndarray
    #: The offset in the file of each record, and then of the segment's end.
    offsets: np.ndarray


class _SpillPiece(NamedTuple):
    """Some records of a spilled file: their keys, and bytes that hold them at these starts and with these sizes."""

    keys: np.ndarray
    data: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    is_whole_file: bool

    def records(self, rows: np.ndarray | slice = slice(None)) -> Records:
        """Return a copy of the chosen records, by default of all."""
        return Records(*string_parts(gather(self.data, self.starts[rows], self.sizes[rows])))

    def in_key_order(self) -> Iterator[Records]:
        """Yield the records in the order of their keys, about a chunk at a time."""
        order = np.argsort(self.keys, kind="stable")
        step = max(1, _CHUNK_BYTES * len(order) // len(self.data))
        for start in range(0, len(order), step):
            yield self.records(order[start : start + step])


class Spill:
    """Records on disk, each with a uint64 key, which are read back in the keys' order. Equal keys keep their order."""

    def __init__(self, folder: Location, name: str, memory_bytes: int) -> None:
        self._folder = folder
        self._name = name
        self._piece_bytes = memory_bytes // 4
        #: For each prefix of file names, the range of the keys in each of its files, by the file's number.
        self._key_ranges: defaultdict[str, dict[int, _KeyRange]] = defaultdict(dict)
        self.rows = 0

    def add(self, records: Records, keys: np.ndarray) -> None:
        self._scatter(self._name, 1, keys, records)
        self.rows += len(records)

    def chunks(self) -> Iterator[Records]:
        """Yield all records in order, in chunks that are cut by the records' sizes alone. The files are used up."""
        waiting: list[Records] = []
        room_bytes = _CHUNK_BYTES
        for records in self._in_key_order(self._name, 1):
            while len(records.data) >= room_bytes:
                cut = int(np.searchsorted(records.offsets, room_bytes))
                yield Records.join([*waiting, records.slice(0, cut)])
                records = records.slice(cut, len(records))
                waiting = []
                room_bytes = _CHUNK_BYTES
            if len(records):
                waiting.append(records)
                room_bytes -= len(records.data)
        if waiting:
            yield Records.join(waiting)

    def _file(self, prefix: str, number: int) -> Location:
        return self._folder / f"{prefix}-{number:02x}"

    def _scatter(self, prefix: str, level: int, keys: np.ndarray, records: Records) -> None:
        """Append each record to the file of `prefix` that one byte of its key names. Level 1 is the highest byte."""
        file_numbers = (keys >> np.uint64(KEY_BITS - _BITS_PER_LEVEL * level)).astype(np.uint8)
        order = np.argsort(file_numbers, kind="stable")
        keys = keys[order]
        records = records.take(order)
        sizes = records.sizes
        bounds = offsets_of(np.bincount(file_numbers)).tolist()
        for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
            if stop > start:
                data = records.data[records.offsets[start] : records.offsets[stop]]
                self._widen_key_range(prefix, number, keys[start:stop])
                _append_segment(self._file(prefix, number), keys[start:stop], sizes[start:stop], data)

    def _widen_key_range(self, prefix: str, number: int, keys: np.ndarray) -> None:
        key_ranges = self._key_ranges[prefix]
        added = _KeyRange(int(keys.min()), int(keys.max()))
        earlier = key_ranges.get(number, added)
        key_ranges[number] = _KeyRange(min(earlier.lowest, added.lowest), max(earlier.highest, added.highest))

    def _in_key_order(self, prefix: str, level: int) -> Iterator[Records]:
        """Yield the records in the files of `prefix` in the order of their keys, and remove the files."""
        key_ranges = self._key_ranges.pop(prefix, {})
        for number, key_range in sorted(key_ranges.items()):
            file = self._file(prefix, number)
            has_one_key = key_range.lowest == key_range.highest
            for piece in _read_pieces(file, self._piece_bytes):
                # Records with equal keys are in order already, so they can be yielded piece by piece.
                if piece.is_whole_file or has_one_key:
                    yield from piece.in_key_order()
                else:
                    self._scatter(file.name, level + 1, piece.keys, piece.records())
            file.remove()
            # This yields nothing unless the file was too large to sort, and was scattered again.
            yield from self._in_key_order(file.name, level + 1)


def _append_segment(file: Location, keys: np.ndarray, sizes: np.ndarray, data: np.ndarray) -> None:
    with file.reporting("write"), open(file.path, "ab") as stream:
        stream.write(np.int64(len(keys)).tobytes() + keys.tobytes() + sizes.tobytes())
        stream.write(data.data)


def _read_segment(reader: Reader, offset: int) -> _SpillSegment:
    count = int(reader.view(offset, _WORD_BYTES).view(np.int64)[0])
    table_offset = offset + _WORD_BYTES
    table_bytes = 2 * count * _WORD_BYTES
    table = reader.view(table_offset, table_bytes).copy().view(np.int64)
    keys = table[:count].view(np.uint64)
    sizes = table[count:]
    return _SpillSegment(keys, sizes, offsets=offsets_of(sizes) + (table_offset + table_bytes))


def _read_pieces(file: Location, limit_bytes: int) -> Iterator[_SpillPiece]:
    """Yield a file's records, in pieces of whole segments that take about `limit_bytes`."""
    with file.reader() as reader:
        segments = []
        start = 0
        stop = 0
        while stop < reader.size_bytes:
            segments.append(_read_segment(reader, stop))
            stop = int(segments[-1].offsets[-1])
            if stop - start >= limit_bytes or stop == reader.size_bytes:
                yield _join_segments(reader, segments, start, stop)
                segments = []
                start = stop


def _join_segments(reader: Reader, segments: list[_SpillSegment], start: int, stop: int) -> _SpillPiece:
    """Return as one piece the segments that lie between two offsets of a file."""
    return _SpillPiece(
        keys=np.concatenate([segment.keys for segment in segments]),
        data=reader.view(start, stop - start),
        starts=np.concatenate([segment.offsets[:-1] - start for segment in segments]),
        sizes=np.concatenate([segment.sizes for segment in segments]),
        is_whole_file=stop - start == reader.size_bytes,
    )
