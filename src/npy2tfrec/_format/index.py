"""The block index: one fixed-width entry for each block of a shard."""

import struct

import numpy as np

#: An index file is an array of these, with no header.
ENTRY = np.dtype(
    [
        # Where the block starts in the shard, and its size there.
        ("offset", "<u8"),
        ("stored_bytes", "<u4"),
        # The size of its records once they are inflated, and their number.
        ("record_bytes", "<u4"),
        ("rows", "<u4"),
        # The CRC32C of the file up to the block, and up to its end. The second is XORed with the CRC32C of
        # the whole file, as the manifest has it, so a shard and index from elsewhere fail the check.
        ("crc_before", "<u4"),
        ("crc_after", "<u4"),
    ]
)

#: A block of more than one record is never larger.
MAX_SHARED_BLOCK_BYTES = 1 << 20

#: This header says that the data is deflated, and gives no file name, time or operating system.
GZIP_HEADER = bytes.fromhex("1f8b08000000000000ff")
_EMPTY_FINAL_DEFLATE_BLOCK = b"\x03\x00"


def gzip_trailer(crc32: int, record_bytes: int) -> bytes:
    """Return the bytes that follow the last block of a gzip shard, which end with gzip's own checksum and length."""
    return _EMPTY_FINAL_DEFLATE_BLOCK + struct.pack("<II", crc32, record_bytes % 2**32)
