"""The block index: one fixed-width entry for each block of a shard."""

import struct

import numpy as np

ENTRY = np.dtype(
    [
        ("offset", "<u8"),
        ("stored_bytes", "<u4"),
        ("record_bytes", "<u4"),
        ("rows", "<u4"),
        # The CRC32C of the file up to the block, and up to its end. The second is XORed with the CRC32C of
        # the whole file, as the manifest has it, so an index vouches for no shard but its own.
        ("crc_before", "<u4"),
        ("crc_after", "<u4"),
    ]
)

#: A block of more than one record is never larger.
MAX_SHARED_BLOCK_BYTES = 1 << 20

GZIP_HEADER = bytes.fromhex("1f8b08000000000000ff")


def gzip_trailer(crc32: int, record_bytes: int) -> bytes:
    """An empty final deflate block, and gzip's own checksum and length."""
    return b"\x03\x00" + struct.pack("<II", crc32, record_bytes % 2**32)
