"""Telling TFRecord files by their content, and finding them among others."""

import re
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from ..._format.names import EXPORTS, MANIFEST, tag_of
from ..._storage import Entry, Location

_TFRECORD_NAME = re.compile(
    r"""
    .*\.(?:tfrecords?|tfrec)
    (?:-\d+(?:-of-\d+)?)?                       # The number of a shard.
    (?:\.(?:gz|gzip|zlib|zz|z|bz2|xz|zst|zip))? # A compression.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HEAD_BYTES = 4096
_FILES_TO_TRY = 3

# A record starts with its length, and then a checksum of those bytes.
_LENGTH_BYTES = 8
_RECORD_HEADER_BYTES = 12

_GZIP_SIGNATURE = b"\x1f\x8b"
# With this window size, zlib takes the header of either gzip or zlib.
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def tfrecords_among(entries: Sequence[Entry]) -> list[Entry]:
    """Return the TFRecord files, apart from those that belong to a dataset that npy2tfrec wrote.

    Files whose names differ only in digits are judged together, so that a damaged one is an error and is not passed
    over.
    """
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        name_without_numbers = re.sub(r"\d+", "0", entry.location.name)
        groups.setdefault(name_without_numbers, []).append(entry)
    tfrecords = {entry for group in groups.values() if are_tfrecords(group) for entry in group}
    return [entry for entry in entries if entry in tfrecords and not _belongs_to_dataset(entry.location)]


def are_tfrecords(entries: Sequence[Entry]) -> bool:
    """Whether files that go together are TFRecords, going by the first few.

    The usual name is enough, since the content may be too damaged to tell.
    """
    if any(_TFRECORD_NAME.fullmatch(entry.location.name) for entry in entries[:_FILES_TO_TRY]):
        return True
    with_content = (entry.location for entry in entries if entry.size_bytes)
    return any(map(is_tfrecord, islice(with_content, _FILES_TO_TRY)))


def is_tfrecord(location: Location) -> bool:
    """Whether a file starts with a record, once it is decompressed."""
    head = _read_head(location)
    if _compression_of_head(head) != "none":
        with suppress(zlib.error):
            head = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(head, _RECORD_HEADER_BYTES)
    return _starts_with_record(head)


def compression_of(location: Location) -> str:
    """Return how a TFRecord file is compressed: "gzip", "zlib" or "none"."""
    return _compression_of_head(_read_head(location))


def _read_head(location: Location) -> bytes:
    with location.reader() as reader:
        return reader.view(0, _HEAD_BYTES).tobytes()


def _compression_of_head(head: bytes) -> str:
    if _starts_with_record(head):  # A record's length may look like either signature.
        return "none"
    if head.startswith(_GZIP_SIGNATURE):
        return "gzip"
    if _starts_like_zlib(head):
        return "zlib"
    return "none"


def _starts_with_record(head: bytes) -> bool:
    """Whether some bytes start with a length and its checksum, which no other file has by chance."""
    from ..._codec.framing import masked_crc

    if len(head) < _RECORD_HEADER_BYTES:
        return False
    (checksum,) = struct.unpack_from("<I", head, _LENGTH_BYTES)
    return checksum == masked_crc(head[:_LENGTH_BYTES])


def _starts_like_zlib(head: bytes) -> bool:
    """Whether the first two bytes are a zlib header: they name deflate, and are a multiple of 31 (RFC 1950)."""
    if len(head) < 2:
        return False
    method = head[0] & 0x0F
    window_bits = 8 + (head[0] >> 4)
    return method == zlib.DEFLATED and window_bits <= zlib.MAX_WBITS and int.from_bytes(head[:2], "big") % 31 == 0


def _belongs_to_dataset(file: Location) -> bool:
    """Whether a file is a shard of a dataset of our own, or a link to one in the dataset's export."""
    folder = file.parent
    if folder.name in EXPORTS:
        return bool((folder.parent / MANIFEST).entry())
    return bool(tag_of(file.name) and (folder / MANIFEST).entry())
