"""Building the block index of a TFRecord file, and its entry in the manifest.

A *block* is some consecutive records, which the loader reads, checks and shuffles as a unit.
"""

import numpy as np

from .._codec.blocks import Blocks
from .._codec.framing import crc32c, running_crcs
from .._format import index
from .._format.manifest import BlockRun, Shard


class ShardIndex:
    """The index of one file, which is built as the file's bytes go by."""

    def __init__(self) -> None:
        #: The size of the file so far.
        self.size_bytes = 0
        self._crc = 0
        self._entries: list[np.ndarray] = []

    def skip(self, data: bytes) -> None:
        """Account for bytes that belong to no block, such as a gzip header."""
        self.size_bytes += len(data)
        self._crc = crc32c(data, self._crc)

    def add(self, blocks: Blocks, bounds: np.ndarray, first: int, stop: int) -> None:
        """Account for the blocks from `first` up to `stop`. `bounds` holds the offsets of all blocks in their data."""
        crcs = running_crcs(blocks.data, bounds[first : stop + 1], self._crc)
        entries = np.empty(stop - first, index.ENTRY)
        entries["offset"] = bounds[first:stop] - bounds[first] + self.size_bytes
        entries["stored_bytes"] = blocks.stored_bytes[first:stop]
        entries["record_bytes"] = blocks.record_bytes[first:stop]
        entries["rows"] = blocks.rows[first:stop]
        entries["crc_before"] = crcs[:-1]
        entries["crc_after"] = crcs[1:]
        self._entries.append(entries)
        self._crc = int(crcs[-1])
        self.size_bytes += int(bounds[stop] - bounds[first])

    def finish(self, path: str, compression: str) -> tuple[Shard, bytes]:
        """Return the file's entry in the manifest, and the bytes of its index."""
        entries = np.concatenate(self._entries)
        # A reader undoes this XOR with the file's checksum from the manifest, so another file's index fails its checks.
        entries["crc_after"] ^= self._crc
        rows = entries["rows"].tolist()
        block_runs = _block_runs(rows, entries["record_bytes"].tolist())
        return Shard(path, sum(rows), self.size_bytes, self._crc, compression, block_runs), entries.tobytes()


def _block_runs(block_rows: list[int], block_sizes: list[int]) -> tuple[BlockRun, ...]:
    """Summarise blocks as runs: blocks of equal rows, and perhaps one with fewer after them.

    A block of a MiB or more shares a run only with blocks of about its size.
    """
    runs: list[BlockRun] = []
    previous_magnitude = None
    for rows, size_bytes in zip(block_rows, block_sizes, strict=True):
        magnitude = (size_bytes >> 20).bit_length()  # This is 0 below 1 MiB, and grows by 1 with each doubling.
        if magnitude == previous_magnitude and _can_join(runs[-1], rows):
            run_rows, rows_per_block, run_bytes = runs[-1]
            runs[-1] = (run_rows + rows, rows_per_block, run_bytes + size_bytes)
        else:
            runs.append((rows, rows, size_bytes))
        previous_magnitude = magnitude
    return tuple(runs)


def _can_join(run: BlockRun, rows: int) -> bool:
    """Whether a block of so many rows can follow in a run."""
    run_rows, rows_per_block, _ = run
    has_only_full_blocks = run_rows % rows_per_block == 0
    return has_only_full_blocks and rows <= rows_per_block
