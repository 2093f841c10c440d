"""Putting more records in order than fit in memory: by pseudo-random keys for a uniform shuffle, or by time.

Keys are spread over files by their leading byte, and a file that is still too large by the next. The
order is therefore the same whatever the memory.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._codec.framing import Records
from .._columns.buffers import gather, offsets_of, string_parts
from .._storage import Location

_KEY_BITS, _FILE_BITS = 64, 8
# Blocks are cut within a chunk, so a seed's order depends on this.
_CHUNK_BYTES = 8 << 20


class _Piece(NamedTuple):
    """Some records of a spilled file: their keys, and bytes that hold them at these starts and with these sizes."""

    keys: np.ndarray
    data: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    is_whole_file: bool


class Spill:
    """Takes records with a uint64 key each, and gives them back in the keys' order. Equal keys keep their order."""

    def __init__(self, folder: Location, name: str, memory_bytes: int) -> None:
        self._folder = folder
        self._name = name
        self._load_bytes = memory_bytes // 4
        #: For each prefix, the lowest and the highest key in each of its files.
        self._key_ranges: defaultdict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
        self.rows = 0

    def add(self, records: Records, keys: np.ndarray) -> None:
        self._scatter(self._name, 1, keys, records)
        self.rows += len(records)

    def _scatter(self, prefix: str, depth: int, keys: np.ndarray, records: Records) -> None:
        files = (keys >> np.uint64(_KEY_BITS - _FILE_BITS * depth)).astype(np.uint8)
        order = np.argsort(files, kind="stable")
        keys, records, bounds = keys[order], records.take(order), offsets_of(np.bincount(files)).tolist()
        sizes = records.sizes
        key_ranges = self._key_ranges[prefix]
        for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
            if stop > start:
                extremes = (int(keys[start:stop].min()), int(keys[start:stop].max()), *key_ranges.get(number, ()))
                key_ranges[number] = min(extremes), max(extremes)
                location = self._folder / f"{prefix}-{number:02x}"
                with location.reporting("write"), open(location.path, "ab") as file:
                    file.write(
                        np.int64(stop - start).tobytes() + keys[start:stop].tobytes() + sizes[start:stop].tobytes()
                    )
                    file.write(records.data[records.offsets[start] : records.offsets[stop]].data)

    @staticmethod
    def _read(location: Location, limit_bytes: int) -> Iterator[_Piece]:
        """Yield a file's records, about `limit_bytes` at a time."""
        with location.reader() as reader:
            offset = first = 0
            keys, starts, sizes = [], [], []
            while offset < reader.size_bytes:
                count = int(reader.view(offset, 8).view(np.int64)[0])
                table = reader.view(offset + 8, 16 * count).copy()
                keys.append(table[: 8 * count].view(np.uint64))
                sizes.append(table[8 * count :].view(np.int64))
                starts.append((bounds := offsets_of(sizes[-1]) + offset + 8 + 16 * count)[:-1] - first)
                offset = int(bounds[-1])
                if offset - first >= limit_bytes or offset == reader.size_bytes:
                    yield _Piece(
                        np.concatenate(keys),
                        reader.view(first, offset - first),
                        np.concatenate(starts),
                        np.concatenate(sizes),
                        is_whole_file=offset - first == reader.size_bytes,
                    )
                    first, keys, starts, sizes = offset, [], [], []

    def _in_key_order(self, prefix: str, depth: int) -> Iterator[Records]:
        for number, (lowest_key, highest_key) in sorted(self._key_ranges.pop(prefix, {}).items()):
            location = self._folder / f"{prefix}-{number:02x}"
            for keys, data, starts, sizes, is_whole_file in self._read(location, self._load_bytes):
                if not is_whole_file and lowest_key < highest_key:
                    self._scatter(location.name, depth + 1, keys, Records(*string_parts(gather(data, starts, sizes))))
                    continue
                order = np.argsort(keys, kind="stable")
                step = max(1, _CHUNK_BYTES * len(order) // len(data))
                for rows in np.split(order, range(step, len(order), step)):
                    yield Records(*string_parts(gather(data, starts[rows], sizes[rows])))
            location.remove()
            yield from self._in_key_order(location.name, depth + 1)

    def chunks(self) -> Iterator[Records]:
        """The records in order, cut by their sizes alone."""
        waiting: list[Records] = []
        room = _CHUNK_BYTES
        for records in self._in_key_order(self._name, 1):
            while len(records.data) >= room:
                cut = int(np.searchsorted(records.offsets, room))
                yield Records.join([*waiting, records.slice(0, cut)])
                records, waiting, room = records.slice(cut, len(records)), [], _CHUNK_BYTES
            if len(records):
                waiting.append(records)
                room -= len(records.data)
        if waiting:
            yield Records.join(waiting)
