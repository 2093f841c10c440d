"""Cuts records into blocks, the unit that the loader reads, checks and shuffles."""

import itertools
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from .._format.index import MAX_SHARED_BLOCK_BYTES
from .._integers import arange
from .framing import Records

# This is small enough that a shuffle buffer holds a thousand blocks, and large enough that a read is not all overhead.
BLOCK_BYTES = 64 << 10
_DEFLATE_LEVEL = 1
# A negative window size asks for a bare deflate stream, without a header or a trailer.
_RAW_DEFLATE = -isal_zlib.MAX_WBITS


@dataclass(frozen=True)
class Blocks:
    """Consecutive blocks as they will be stored. Apart from `data`, each field has an item for each block."""

    data: np.ndarray
    stored_bytes: np.ndarray
    #: The size of each block's records before compression.
    record_bytes: np.ndarray
    rows: np.ndarray
    #: The CRC-32 of each block's records, which gzip's trailer needs. It is None without compression.
    gzip_crcs: list[int] | None


def make_blocks(records: Records, shard_bytes: int, compression: str) -> Blocks:
    """Cut records into blocks that suit shards of the given size, and compress each block if that is asked for."""
    row_bounds = np.append(_block_starts(records, shard_bytes), len(records))
    byte_bounds = records.offsets[row_bounds]
    rows = np.diff(row_bounds)
    record_bytes = np.diff(byte_bounds)
    if compression == "none":
        return Blocks(records.data, stored_bytes=record_bytes, record_bytes=record_bytes, rows=rows, gzip_crcs=None)

    blocks = np.split(records.data, byte_bounds[1:-1])
    deflated = [_deflate(block) for block in blocks]
    return Blocks(
        data=np.frombuffer(b"".join(deflated), np.uint8),
        stored_bytes=np.fromiter(map(len, deflated), np.int64),
        record_bytes=record_bytes,
        rows=rows,
        gzip_crcs=[isal_zlib.crc32(block.data) for block in blocks],
    )


def _block_starts(records: Records, shard_bytes: int) -> np.ndarray:
    """Return the first row of each block. Long runs of blocks have equally many rows, to keep the manifest short."""
    # A shard is cut between blocks, so small shards need small blocks to come out nearly full.
    target_bytes = min(BLOCK_BYTES, shard_bytes // 32)
    limit_bytes = min(MAX_SHARED_BLOCK_BYTES, shard_bytes // 8)

    # Runs of large records get blocks of their own. Among the rest, they would force all blocks down to one row.
    is_large = records.sizes > limit_bytes // 2
    run_starts = np.flatnonzero(np.diff(is_large)) + 1
    starts = []
    for start, stop in itertools.pairwise([0, *run_starts.tolist(), len(records)]):
        rows = _rows_per_block(records.offsets[start : stop + 1], target_bytes, limit_bytes)
        starts.append(arange(start, stop, rows))
    return np.concatenate(starts)


def _rows_per_block(offsets: np.ndarray, target_bytes: int, limit_bytes: int) -> int:
    """Return a number of rows that makes blocks of about the target size. A block above the limit has one row."""
    total_rows = len(offsets) - 1
    total_bytes = int(offsets[-1] - offsets[0])
    rows = max(1, target_bytes * total_rows // total_bytes)
    while rows > 1:
        row_bounds = np.append(arange(0, total_rows, rows), total_rows)
        if np.diff(offsets[row_bounds]).max() <= limit_bytes:
            break
        rows //= 2
    return rows


def _deflate(block: np.ndarray) -> bytes:
    # Each block is a fresh, fully flushed stream. The blocks form one gzip member together, yet each inflates alone.
    # A member for each block would be simpler, but TensorFlow can lose records at their joints without an error.
    compressor = isal_zlib.compressobj(_DEFLATE_LEVEL, isal_zlib.DEFLATED, _RAW_DEFLATE)
    # ISA-L's fast loop hashes its own memory address if it begins a stream, so its output would vary between runs.
    # A first byte that is flushed alone keeps that loop away from the beginning.
    first_byte = compressor.compress(block.data[:1]) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    rest = compressor.compress(block.data[1:]) + compressor.flush(isal_zlib.Z_FULL_FLUSH)
    return first_byte + rest


def inflate(stored: np.ndarray, record_bytes: int) -> np.ndarray:
    """Decompress a block. Raise ValueError unless it holds exactly `record_bytes`."""
    try:
        # Allowing one byte more is enough to notice a block that is too long.
        data = isal_zlib.decompressobj(_RAW_DEFLATE).decompress(stored.data, record_bytes + 1)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(str(error)) from None
    if len(data) != record_bytes:
        raise ValueError("it inflates to the wrong size")
    return np.frombuffer(data, np.uint8)
