"""Fetching the records of any rows, and checking them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codec.framing import Records, find_records
from ..._columns.buffers import offsets_of, ranges
from ..._integers import arange
from ..._memory import allocate
from ..._storage.spans import Spans
from .blocks import CHUNK_BYTES, BlockFetch
from .files import ShardFiles
from .index_pages import stretch_bounds

# One more read costs about as much as copying and checking this many bytes.
_READ_COST_BYTES = 4 << 10


class RecordFetch:
    """One fetch of the records of some rows, which ascend and may repeat.

    Usually whole blocks are read. Records are read *alone*, without their block, only if few of a block's rows are
    wanted, and if the shards are on a local disk, uncompressed, and all records have the one size `record_bytes`.
    """

    def __init__(self, files: ShardFiles, rows: np.ndarray, record_bytes: int | None) -> None:
        self._files = files
        self._rows = rows
        self._record_bytes = record_bytes

        # Shuffled blocks are long stretches of consecutive rows, so only the ends of each stretch are looked up.
        bounds = np.flatnonzero(np.concatenate([[True], rows[1:] != rows[:-1] + 1, [True]]))
        first_blocks = files.blocks.block_of(rows[bounds[:-1]])
        last_blocks = files.blocks.block_of(rows[bounds[1:] - 1])
        first_blocks[1:] = np.maximum(first_blocks[1:], last_blocks[:-1] + 1)  # Two stretches may share a block.
        self._block_numbers = ranges(first_blocks, np.maximum(0, last_blocks + 1 - first_blocks))
        self._blocks = files.blocks.describe(self._block_numbers)

        rows_in_blocks = int(self._blocks.rows.sum())
        has_repeats = (rows[bounds[1:-1]] == rows[bounds[1:-1] - 1]).any()
        self._wants_all_rows = len(rows) == rows_in_blocks and not has_repeats
        self._wants_most_rows = 2 * len(rows) > rows_in_blocks
        can_read_alone = bool(record_bytes) and files.is_local and files.is_uncompressed.all()
        unwanted_bytes = (rows_in_blocks - len(rows)) * (record_bytes or 0)
        is_cheaper_alone = not self._wants_most_rows and unwanted_bytes > len(bounds) * _READ_COST_BYTES
        self._reads_alone = can_read_alone and is_cheaper_alone

    def chunks(self, memory: np.ndarray | None = None) -> Iterator[tuple[Records, np.ndarray | slice]]:
        """Yield a few MiB of records at a time, and which of them are wanted.

        The chunks lie end to end in `memory`. Without it, each overwrites the one before.
        """
        if self._reads_alone:
            for records in self._read_alone(memory):
                yield records, slice(len(records))
            return
        positions = None if self._wants_all_rows else self._positions_in_blocks()
        records_before = 0
        for blocks in BlockFetch(self._files, self._block_numbers).chunks(memory):
            records = blocks.records(self._record_bytes)
            if positions is None:
                yield records, slice(len(records))
            else:
                first, stop = np.searchsorted(positions, [records_before, records_before + len(records)])
                yield records, positions[first:stop] - records_before
            records_before += len(records)

    def all_at_once(self) -> tuple[np.ndarray, np.ndarray]:
        """Return memory that holds the wanted records, and where each starts in it."""
        if self._reads_alone:
            memory = allocate((len(self._rows) * (self._record_bytes or 0),))
        elif self._wants_most_rows:
            _, entries = self._files.entries(self._block_numbers)
            memory = allocate((int(entries["record_bytes"].sum(dtype=np.int64)),))
        else:  # Keeping the whole blocks would waste most of the memory, so the wanted records are copied out.
            kept = Records.join([records.take(arange(len(records))[wanted]) for records, wanted in self.chunks()])
            return kept.data, kept.offsets[:-1]
        starts = []
        bytes_before = 0
        for records, wanted in self.chunks(memory):
            starts.append(records.offsets[wanted] + bytes_before)
            bytes_before += len(records.data)
        return memory, np.concatenate(starts)

    def _positions_in_blocks(self) -> np.ndarray:
        """Return the position of each wanted row among all the rows of the fetched blocks."""
        block_of_row = np.searchsorted(self._blocks.first_rows, self._rows, side="right") - 1
        shifts = offsets_of(self._blocks.rows)[:-1] - self._blocks.first_rows
        return self._rows + shifts[block_of_row]

    def _read_alone(self, memory: np.ndarray | None) -> Iterator[Records]:
        """Yield just the wanted records. Each is checked by its own checksums, since no block is at hand."""
        files = self._files
        record_bytes = self._record_bytes or 0
        shards = np.searchsorted(files.first_rows, self._rows, side="right") - 1
        self._check_files_match_index(shards)
        offsets = (self._rows - files.first_rows[shards]) * record_bytes
        rows_per_chunk = max(1, CHUNK_BYTES // record_bytes)
        buffer = allocate((min(rows_per_chunk, len(offsets)) * record_bytes,)) if memory is None else memory
        for start in range(0, len(offsets), rows_per_chunk):
            chunk = slice(start, start + rows_per_chunk)
            bounds = arange(len(offsets[chunk]) + 1) * record_bytes
            first_byte = 0 if memory is None else start * record_bytes
            out = buffer[first_byte : first_byte + bounds[-1]]
            bad = files.read(Spans(shards[chunk], offsets[chunk], bounds, out), partial(_first_bad_record, out, bounds))
            if bad:
                shard = int(shards[start + bad.span])
                row = int(self._rows[start + bad.span])
                if bad.is_cut_short:
                    raise files.damage(shard, "is cut short")
                raise files.damage(shard, "does not match its checksum", rows=range(row, row + 1))
            yield Records(out, bounds)

    def _check_files_match_index(self, shards: np.ndarray) -> None:
        """Check one block of each shard, once. A record's own checksums would also pass in another dataset's file."""
        files = self._files
        first_of_each = stretch_bounds(np.diff(shards) != 0)[:-1]
        unchecked = set(shards[first_of_each].tolist()) - files.checked_shards
        if unchecked:
            for blocks in BlockFetch(files, files.blocks.shard_starts[sorted(unchecked)]).chunks():
                blocks.records(self._record_bytes)
            files.checked_shards |= unchecked


def _first_bad_record(data: np.ndarray, bounds: np.ndarray) -> int | None:
    """Return the number of the first record that fails its checksums or does not lie between its bounds."""
    offsets, _ = find_records(data, len(bounds) - 1, check=True)
    if np.array_equal(offsets, bounds):
        return None
    return int(np.count_nonzero(offsets == bounds[: len(offsets)])) - 1
