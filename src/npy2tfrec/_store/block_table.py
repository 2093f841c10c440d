"""Where each block of some rows starts, and how large it is. This is arithmetic alone, and touches no file.

A block is some consecutive rows that are cheap to read together. A *run* is consecutive blocks that have equally many
rows, except that the last may have fewer. It is the tuple (rows in all, rows per block, bytes in all).
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._columns.buffers import offsets_of, ranges
from .._format.manifest import BlockRun
from .._integers import ceil_div, int64s

#: What a loader holds for each row beside its record: its position, its rank in the order, and its item number.
ROW_OVERHEAD_BYTES = 32


class BlockExtents(NamedTuple):
    """Where some blocks lie, and how large they are. Each array has an item for each block."""

    first_rows: np.ndarray
    #: How many rows each block has.
    rows: np.ndarray
    #: The mean size of a record in the block's run.
    row_bytes: np.ndarray


class BlockTable:
    """The blocks of some rows, numbered from 0. It holds runs of equal blocks, so a terabyte needs no large table."""

    def __init__(self, runs_by_shard: Sequence[Sequence[BlockRun]]) -> None:
        runs = np.array([run for shard in runs_by_shard for run in shard], np.int64)
        # Each of these has an item for each run. The two that start with "first" have the total last.
        self._rows, self._rows_per_block, run_bytes = runs.T
        self._row_bytes = ceil_div(run_bytes, self._rows)
        self._blocks = ceil_div(self._rows, self._rows_per_block)
        self._first_rows = offsets_of(self._rows)
        self._first_blocks = offsets_of(self._blocks)

        first_runs = offsets_of(int64s([len(shard) for shard in runs_by_shard]))
        #: The first block of each shard, and the number of blocks last.
        self.shard_starts = self._first_blocks[first_runs]
        self.count = int(self._first_blocks[-1])
        self.rows = int(self._first_rows[-1])
        #: The mean size of a record.
        self.row_bytes = ceil_div(sum(run_bytes.tolist()), self.rows)

    @classmethod
    def uniform(cls, rows: int, rows_per_block: int, row_bytes: int) -> "BlockTable":
        """Return a table in which all blocks but the last are alike."""
        return cls([[(rows, rows_per_block, rows * row_bytes)]])

    def describe(self, blocks: np.ndarray) -> BlockExtents:
        """Look up the blocks that have these numbers."""
        run = np.searchsorted(self._first_blocks, blocks, side="right") - 1
        rows_before = (blocks - self._first_blocks[run]) * self._rows_per_block[run]
        return BlockExtents(
            first_rows=self._first_rows[run] + rows_before,
            rows=np.minimum(self._rows_per_block[run], self._rows[run] - rows_before),
            row_bytes=self._row_bytes[run],
        )

    def block_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of the block that holds each row."""
        run = np.searchsorted(self._first_rows, rows, side="right") - 1
        return self._first_blocks[run] + (rows - self._first_rows[run]) // self._rows_per_block[run]

    def row_bytes_near(self, rows: np.ndarray) -> np.ndarray:
        """Return the mean size of the records around each row."""
        return self.describe(self.block_of(rows)).row_bytes

    def runs(self, start: int, stop: int) -> Iterator[BlockRun]:
        """Yield the runs that cover the rows from `start` to `stop`. Only the blocks at the two ends are cut short."""
        for run in range(bisect_right(self._first_rows, start) - 1, bisect_left(self._first_rows, stop)):
            run_start, run_stop = self._first_rows[run : run + 2].tolist()
            rows_per_block = int(self._rows_per_block[run])
            first_row = max(run_start, start)
            rows = min(run_stop, stop) - first_row
            rows_of_cut_block = min(rows, (run_start - first_row) % rows_per_block)
            for count in (rows_of_cut_block, rows - rows_of_cut_block):
                if count:
                    yield count, min(count, rows_per_block), count * int(self._row_bytes[run])

    def unusual_blocks(self, most: int) -> tuple[int, np.ndarray] | None:
        """Return the commonest number of rows in a block, and the numbers of the blocks that have more or fewer.

        Return None if there are more than `most` such blocks.
        """
        sizes, size_of_run = np.unique(self._rows_per_block, return_inverse=True)
        usual_rows = int(sizes[np.bincount(size_of_run, self._blocks).argmax()])
        # In a run of usual blocks, only the last may be short.
        counts = np.where(self._rows_per_block == usual_rows, self._rows % usual_rows > 0, self._blocks)
        if counts.sum() > most:
            return None
        return usual_rows, ranges(self._first_blocks[1:] - counts, counts)

    def memory_bytes(self, extra_rows_per_block: int = 0) -> int:
        """Return the memory that a loader would need to hold all the blocks.

        The extra rows are those of the windows that start in a block and reach past its end.
        """
        rows = self._rows + extra_rows_per_block * self._blocks
        return sum((rows * (self._row_bytes + ROW_OVERHEAD_BYTES)).tolist())
