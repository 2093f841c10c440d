"""Telling TFRecord files by their content, and finding them among others."""

import re
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from ..._format.names import EXPORTS, MANIFEST, tag_of
from ..._storage import Entry, Location

_NAMED = re.compile(r".*\.(?:tfrecords?|tfrec)(?:-\d+(?:-of-\d+)?)?(?:\.(?:gz|gzip|zlib|zz|z|bz2|xz|zst|zip))?", re.I)
_HEAD_BYTES = 4096
_TRIED = 3


def _is_header(head: bytes) -> bool:
    from ..._codec.framing import masked_crc

    return len(head) >= 12 and struct.unpack_from("<I", head, 8)[0] == masked_crc(head[:8])


def _compression_of_head(head: bytes) -> str:
    is_zlib = len(head) >= 2 and head[0] & 0x8F == 8 and int.from_bytes(head[:2], "big") % 31 == 0
    return "none" if _is_header(head) else "gzip" if head.startswith(b"\x1f\x8b") else "zlib" if is_zlib else "none"


def _head(location: Location) -> bytes:
    with location.reader() as reader:
        return reader.view(0, _HEAD_BYTES).tobytes()


def compression_of(location: Location) -> str:
    return _compression_of_head(_head(location))


def is_tfrecord(location: Location) -> bool:
    """A record starts with its length and a checksum of that, which no other file has by chance."""
    if _compression_of_head(head := _head(location)) != "none":
        with suppress(zlib.error):
            head = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(head, 12)
    return _is_header(head)


def are_tfrecords(entries: Sequence[Entry]) -> bool:
    """Of files that go together, going by the first few. A name tells only where the content is too damaged to."""
    if any(_NAMED.fullmatch(entry.location.name) for entry in entries[:_TRIED]):
        return True
    return any(map(is_tfrecord, islice((entry.location for entry in entries if entry.size_bytes), _TRIED)))


def _is_ours(location: Location) -> bool:
    """A shard of a dataset, or a link to one in its export."""
    if location.parent.name in EXPORTS:
        return bool((location.parent.parent / MANIFEST).entry())
    return bool(tag_of(location.name) and (location.parent / MANIFEST).entry())


def tfrecords_among(entries: Sequence[Entry]) -> list[Entry]:
    """Files whose names differ only in digits go together, so that a damaged one is an error and is not passed over."""
    alike: dict[str, list[Entry]] = {}
    for entry in entries:
        alike.setdefault(re.sub(r"\d+", "0", entry.location.name), []).append(entry)
    chosen = {entry for own in alike.values() if are_tfrecords(own) for entry in own}
    return [entry for entry in entries if entry in chosen and not _is_ours(entry.location)]
