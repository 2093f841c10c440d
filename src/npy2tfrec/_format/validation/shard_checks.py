"""Checking the description of one shard: its path, and that its rows, blocks and bytes agree."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._wording import quoted
from ..manifest import Shard
from ..schema import MAX_RECORD_BYTES, Feature
from .json_values import InvalidManifest, expect, is_list_of_length, optional, required

_FILE_NAME = re.compile(r"\w[\w.-]{0,200}")
_BACKSLASH_NUL_OR_DRIVE = re.compile(r"[\\\0]|^\w:")

#: A record's length and its two checksums take this much.
_FRAMING_BYTES = 16
#: Each of our Examples has at least the tag and the length of its features.
_LEAST_EXAMPLE_BYTES = 2
#: Deflate cannot shrink any data by a larger factor.
_BEST_DEFLATE_RATIO = 1032
#: Checksums, and the sizes in the block index, have 32 bits.
_UINT32_LIMIT = 2**32


class RecordSizes(NamedTuple):
    """The least and the most bytes that a record of a dataset can take, with its framing."""

    smallest: int
    largest: int

    @classmethod
    def of(cls, features: Sequence[Feature], largest: int) -> "RecordSizes":
        """Check the largest size that a manifest states, and derive the smallest from its features."""
        expect(largest <= _FRAMING_BYTES + MAX_RECORD_BYTES, '"largest_record_bytes" is out of range')
        always_stored = sum(feature.row_bytes or 0 for feature in features if not feature.is_optional)
        if features[0].stored_as:
            # Another tool's Example may be empty, and may hold an int64 of 8 bytes as a varint of one byte.
            return cls(_FRAMING_BYTES + always_stored // 8, largest)
        return cls(_FRAMING_BYTES + _LEAST_EXAMPLE_BYTES + always_stored, largest)


def is_inside_folder(path: str) -> bool:
    """Whether a relative path stays below its folder on every system."""
    if _BACKSLASH_NUL_OR_DRIVE.search(path):
        return False
    return all(part not in ("", ".", "..") for part in path.split("/"))


def parse_shard(document: Any, record_sizes: RecordSizes) -> Shard:
    path = required(document, "path", str, "a shard")
    where = f"shard {quoted(path)}"
    is_foreign = optional(document, "foreign", bool, where)
    # Another tool's files may lie in subfolders. Ours lie directly in the dataset's folder.
    is_inside = is_inside_folder(path) if is_foreign else _FILE_NAME.fullmatch(path)
    expect(is_inside, f"the path of {where} is not a plain name inside the dataset's folder")
    required(document, "rows", int, where)
    required(document, "bytes", int, where)
    expect(required(document, "crc32c", int, where) < _UINT32_LIMIT, f"{where} has an impossible checksum")
    expect(required(document, "compression", str, where) in ("none", "gzip"), f"{where} has an unknown compression")
    for block_run in required(document, "blocks", list, where):
        if not _is_block_run(block_run, record_sizes):
            raise InvalidManifest(f"the blocks of {where} do not fit the features")

    shard = Shard.from_json(document)
    rows_in_blocks = sum(rows for rows, _, _ in shard.blocks)
    expect(0 < rows_in_blocks == shard.rows, f"the rows of {where} are not those of its blocks")
    expect(_can_hold_its_records(shard), f"the bytes of {where} are not those of its blocks")
    return shard


def record_bytes_of(shard: Shard) -> int:
    """Return the size of a shard's records before any compression."""
    return sum(record_bytes for _, _, record_bytes in shard.blocks)


def _is_block_run(block_run: Any, record_sizes: RecordSizes) -> bool:
    """Whether some JSON is a `BlockRun` whose bytes suit its rows, and whose blocks could fit the index's 32 bits."""
    if not is_list_of_length(block_run, 3):
        return False
    rows, rows_per_block, record_bytes = block_run
    smallest, largest = record_sizes
    return (
        type(rows) is type(rows_per_block) is type(record_bytes) is int
        and 0 < rows_per_block <= rows
        and rows_per_block * smallest < _UINT32_LIMIT
        and rows * smallest <= record_bytes <= rows * largest
    )


def _can_hold_its_records(shard: Shard) -> bool:
    if shard.compression == "none":
        return record_bytes_of(shard) == shard.bytes
    return record_bytes_of(shard) <= shard.bytes * _BEST_DEFLATE_RATIO
