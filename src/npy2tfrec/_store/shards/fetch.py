"""The records of any rows, checked. Rows come with their blocks, or alone where that is possible and saves much."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np

from ..._codec.decoding import Decoder
from ..._codec.framing import Records, find_records
from ..._columns.buffers import allocate, offsets_of, ranges
from ..._columns.column import Column
from ..._integers import arange
from .blocks import CHUNK_BYTES, BlockFetch
from .files import ShardFiles, edges_of
from .store import View

# One more read costs about as much as copying and checking this many bytes.
_READ_COST_BYTES = 4 << 10

Allocate = Callable[[int], np.ndarray]


class RowFetch:
    """`rows` ascend, and may repeat. `record_bytes` is the size of every record, if they have one."""

    def __init__(self, files: ShardFiles, rows: np.ndarray, record_bytes: int | None) -> None:
        self._files, self._rows, self._record_bytes, table = files, rows, record_bytes, files.table
        edges = np.flatnonzero(np.concatenate([[True], rows[1:] != rows[:-1] + 1, [True]]))
        firsts, lasts = table.block_of(rows[edges[:-1]]), table.block_of(rows[edges[1:] - 1])
        firsts[1:] = np.maximum(firsts[1:], lasts[:-1] + 1)
        self._blocks = ranges(firsts, np.maximum(0, lasts + 1 - firsts))
        self._first_rows, self._counts, _ = table.describe(self._blocks)
        fetched_rows = int(self._counts.sum())
        self._is_dense = 2 * len(rows) > fetched_rows
        self._is_all = len(rows) == fetched_rows and (rows[edges[1:-1]] != rows[edges[1:-1] - 1]).all()
        can_read_alone = record_bytes and files.is_local and files.is_plain.all()
        unwanted_bytes = (fetched_rows - len(rows)) * (record_bytes or 0)
        self._reads_alone = can_read_alone and not self._is_dense and unwanted_bytes > len(edges) * _READ_COST_BYTES

    def _positions(self) -> np.ndarray:
        """Of the wanted rows among all rows of the blocks."""
        homes = np.searchsorted(self._first_rows, self._rows, side="right") - 1
        return self._rows + (offsets_of(self._counts)[:-1] - self._first_rows)[homes]

    def chunks(self, whole: np.ndarray | None = None) -> Iterator[tuple[Records, np.ndarray | slice]]:
        """Some records, and which of them are wanted. They last until the next come, unless they lie in `whole`."""
        if self._reads_alone:
            yield from ((records, slice(len(records))) for records in self._alone(whole))
            return
        positions, done = None if self._is_all else self._positions(), 0
        for fetched in BlockFetch(self._files, self._blocks).chunks(whole):
            records = fetched.records(self._record_bytes)
            if positions is None:
                yield records, slice(len(records))
            else:
                first, stop = np.searchsorted(positions, [done, done + len(records)])
                yield records, positions[first:stop] - done
            done += len(records)

    def whole(self, allocator: Allocate) -> tuple[np.ndarray, np.ndarray]:
        """Memory that holds the records, and where each starts in it."""
        if not self._is_dense and not self._reads_alone:
            records = Records.join([own.take(arange(len(own))[wanted]) for own, wanted in self.chunks()])
            return records.data, records.offsets[:-1]
        if self._reads_alone:
            data = allocator(len(self._rows) * (self._record_bytes or 0))
        else:
            data = allocator(int(self._files.entries(self._blocks)[1]["record_bytes"].sum(dtype=np.int64)))
        starts, done = [], 0
        for records, wanted in self.chunks(data):
            starts.append(records.offsets[wanted] + done)
            done += len(records.data)
        return data, np.concatenate(starts)

    def _alone(self, whole: np.ndarray | None) -> Iterator[Records]:
        """Each record is checked by its own checksums, and its file by one block against the index."""
        files, size_bytes = self._files, self._record_bytes or 0
        shards = np.searchsorted(files.first_rows, self._rows, side="right") - 1
        offsets, step = (self._rows - files.first_rows[shards]) * size_bytes, max(1, CHUNK_BYTES // size_bytes)
        data = allocate((min(step, len(offsets)) * size_bytes,)) if whole is None else whole
        if strangers := set(shards[edges_of(np.diff(shards) != 0)[:-1]].tolist()) - files.identified:
            for fetched in BlockFetch(files, files.table.shard_starts[sorted(strangers)]).chunks():
                fetched.records(size_bytes)
            files.identified |= strangers
        for start in range(0, len(offsets), step):
            places = arange(min(step, len(offsets) - start) + 1) * size_bytes
            out = data[0 if whole is None else start * size_bytes :][: places[-1]]
            own = slice(start, start + step)
            if bad := files.read(shards[own], offsets[own], places, out, partial(_first_wrong, out, places)):
                shard, row = int(shards[own][bad[0]]), int(self._rows[own][bad[0]])
                if bad[1]:
                    raise files.damage(shard, "is cut short")
                raise files.damage(shard, "does not match its checksum", rows=range(row, row + 1))
            yield Records(out, places)


def _first_wrong(data: np.ndarray, places: np.ndarray) -> int | None:
    found, _ = find_records(data, len(places) - 1, check=True)
    return None if np.array_equal(found, places) else int(np.count_nonzero(found == places[: len(found)])) - 1


def _allocate(size_bytes: int) -> np.ndarray:
    return allocate((size_bytes,))


class RowReader:
    """Some features of any rows of a view."""

    def __init__(self, view: View, names: Collection[str]) -> None:
        self.view, self.decoder = view, Decoder(view.manifest.features, names)

    def records(self, rows: np.ndarray, allocator: Allocate = _allocate) -> tuple[np.ndarray, np.ndarray]:
        """As `RowFetch.whole`, for rows in any order."""
        stored, files = self.view.stored(rows), self.view.files
        if not len(stored):
            return _allocate(0), stored
        with files.decoding():
            if (stored[1:] >= stored[:-1]).all():
                return RowFetch(files, stored, self.decoder.record_bytes).whole(allocator)
            distinct, places = np.unique(stored, return_inverse=True)
            data, starts = RowFetch(files, distinct, self.decoder.record_bytes).whole(allocator)
        return data, starts[places]

    def decode(self, data: np.ndarray, starts: np.ndarray) -> dict[str, Column]:
        with self.view.files.decoding():
            return self.decoder.decode(data, starts)

    def read(self, rows: np.ndarray) -> dict[str, Column]:
        return self.decode(*self.records(rows))
