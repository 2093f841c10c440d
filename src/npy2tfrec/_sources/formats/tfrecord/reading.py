"""Reading any TFRecord file from start to end, with every checksum checked."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...._codec.framing import BAD_LENGTH, FRAME_BYTES, HEADER_BYTES, INCOMPLETE, Records, find_records
from ...._columns.buffers import allocate
from ...._errors import SourceError
from ...._format.schema import MAX_RECORD_BYTES
from ...._storage import Location
from ...streams import SeekableFile, Stream

_CHUNK_BYTES = 4 << 20
# A read that fails gives none of its bytes, so small ones find the damage closely.
_INFLATED_AT_ONCE = 64 << 10
_OTHER_FILES = {
    b"version https://git-lfs": ("it is a Git LFS pointer, and not the data", "Fetch it with `git lfs pull`."),
    b"\x1f\x8b\x08": ("it is compressed twice", "Unpack it first."),
    **{
        magic: (f"it is packed with {name}, which TFRecord readers do not take", "Unpack it first.")
        for name, magic in {"bzip2": b"BZh", "xz": b"\xfd7zXZ", "Zstandard": b"(\xb5/\xfd", "zip": b"PK\3\4"}.items()
    },
}


class FileDamage(SourceError):
    #: The number of the first record that cannot be read, where it starts, and what is wrong.
    record: int
    offset: int
    cause: str


def place_in_file(compression: str, record: int, offset: int) -> str:
    return f"record {record:,} at byte {offset:,}{'' if compression == 'none' else ' once inflated'}"


@dataclass(frozen=True)
class RecordRun:
    records: Records
    #: The number of its first record, from 0, and where that starts.
    first: int
    offset: int


def open_stream(location: Location, compression: str) -> Stream:
    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        if compression == "none":
            return raw
        return closers.enter_context(pa.CompressedInputStream(pa.PythonFile(raw, "r"), "gzip"))  # It reads zlib too.

    return Stream(location, wrap)


def _fill(stream: Stream, out: np.ndarray) -> tuple[int, str]:
    """How many bytes came, and why no more did if a compressed stream is damaged."""
    step, done = len(out) if stream.can_seek else _INFLATED_AT_ONCE, 0
    try:
        while done < len(out) and (got := stream.read_into(out[done : done + step])):
            done += got
    except SourceError:
        return done, "the compressed stream is damaged or cut short here or soon after"
    return done, ""


def read_record_runs(location: Location, compression: str, size_bytes: int) -> Iterator[RecordRun]:
    """Raises FileDamage. Memory grows with the bytes that have come, and never by what a length claims."""
    first = offset = 0
    rest = np.empty(0, np.uint8)
    with closing(open_stream(location, compression)) as stream:
        while True:
            data = allocate((len(rest) + max(_CHUNK_BYTES, len(rest)),))
            data[: len(rest)] = rest
            got, cause = _fill(stream, data[len(rest) :])
            is_last, data = len(rest) + got < len(data), data[: len(rest) + got]
            offsets, stop = find_records(data, len(data), check=True)
            if len(offsets) > 1:
                yield RecordRun(Records(data[: offsets[-1]], offsets.copy()), first, offset)
            first, offset, rest = first + len(offsets) - 1, offset + int(offsets[-1]), data[offsets[-1] :]
            length = int.from_bytes(rest[:8].tobytes(), "little") if len(rest) >= HEADER_BYTES else 0
            if stop != INCOMPLETE:
                cause = f"its {'length' if stop == BAD_LENGTH else 'content'} does not match its checksum"
            elif length > MAX_RECORD_BYTES:
                cause = f"it claims {length:,} bytes, and a record's limit is 2 GiB"
            elif len(rest) and (is_last or (stream.can_seek and offset + length + FRAME_BYTES > size_bytes)):
                cause = cause or "the file ends inside it"
            if cause:
                hint = "Get a whole copy."
                if not first and (stop == BAD_LENGTH or len(rest) < HEADER_BYTES):
                    known = (own for magic, own in _OTHER_FILES.items() if rest[: len(magic)].tobytes() == magic)
                    cause, hint = next(known, (cause, "It may not be a TFRecord file. If it is, get a whole copy."))
                damage = FileDamage(f"{location}, {place_in_file(compression, first, offset)}: {cause}.", hint)
                damage.record, damage.offset, damage.cause = first, offset, cause
                raise damage
            if is_last:
                return
