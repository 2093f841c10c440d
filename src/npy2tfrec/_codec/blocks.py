"""Cutting records into blocks, the unit that the loader reads, checks and shuffles."""

import itertools
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from .._format.index import MAX_SHARED_BLOCK_BYTES
from .._integers import arange
from .framing import Records

# Small enough that a shuffle buffer holds a thousand, large enough that a read is not all overhead.
BLOCK_BYTES = 64 << 10
_DEFLATE_LEVEL = 1


@dataclass(frozen=True)
class Blocks:
    """Consecutive blocks as they will be stored. The arrays have an item for each block."""

    data: np.ndarray
    stored_bytes: np.ndarray
    record_bytes: np.ndarray
    rows: np.ndarray
    #: For gzip's trailer: the CRC-32 of each block's records.
    gzip_crcs: list[int] | None


def _block_starts(records: Records, shard_bytes: int) -> np.ndarray:
    """The first row of each block. Long runs of blocks have equal rows, which keeps the manifest short."""
    # A shard is cut between blocks, so small shards need small blocks to come out nearly full.
    target = min(BLOCK_BYTES, shard_bytes // 32)
    cap = min(MAX_SHARED_BLOCK_BYTES, shard_bytes // 8)
    offsets = records.offsets
    is_large = records.sizes > cap // 2
    edges = [0, *(np.flatnonzero(np.diff(is_large)) + 1).tolist(), len(records)]
    starts = []
    for first, stop in itertools.pairwise(edges):
        rows = max(1, target * (stop - first) // int(offsets[stop] - offsets[first]))
        while rows > 1 and np.diff(offsets[np.append(arange(first, stop, rows), stop)]).max() > cap:
            rows //= 2
        starts.append(arange(first, stop, rows))
    return np.concatenate(starts)


def make_blocks(records: Records, shard_bytes: int, compression: str) -> Blocks:
    edges = np.append(_block_starts(records, shard_bytes), len(records))
    bounds = records.offsets[edges]
    record_bytes = np.diff(bounds)
    if compression == "none":
        return Blocks(records.data, record_bytes, record_bytes, np.diff(edges), None)
    plain = np.split(records.data, bounds[1:-1])
    deflated = list(map(_deflate, plain))
    stored_bytes = np.fromiter(map(len, deflated), np.int64)
    crcs = [isal_zlib.crc32(block.data) for block in plain]
    return Blocks(np.frombuffer(b"".join(deflated), np.uint8), stored_bytes, record_bytes, np.diff(edges), crcs)


def _deflate(block: np.ndarray) -> bytes:
    # A fresh, fully flushed stream: the blocks form one gzip member together, yet each inflates alone.
    # Several members would be simpler, but TensorFlow can lose records at their joints without an error.
    compressor = isal_zlib.compressobj(_DEFLATE_LEVEL, isal_zlib.DEFLATED, -isal_zlib.MAX_WBITS)
    # ISA-L's fast loop hashes its own memory address if it begins a stream, so its output would vary between runs.
    # A first byte that is flushed alone keeps that loop away from the beginning.
    first_byte = compressor.compress(block.data[:1]) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    rest = compressor.compress(block.data[1:]) + compressor.flush(isal_zlib.Z_FULL_FLUSH)
    return first_byte + rest


def inflate(stored: np.ndarray, record_bytes: int) -> np.ndarray:
    """Raises ValueError unless the block holds exactly `record_bytes`."""
    try:
        data = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS).decompress(stored.data, record_bytes + 1)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(str(error)) from None
    if len(data) != record_bytes:
        raise ValueError("it inflates to the wrong size")
    return np.frombuffer(data, np.uint8)
