"""Reading any TFRecord file from start to end, with every checksum checked."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...._codec.framing import BAD_LENGTH, FRAME_BYTES, HEADER_BYTES, INCOMPLETE, Records, find_records
from ...._errors import SourceError
from ...._format.schema import MAX_RECORD_BYTES
from ...._memory import allocate
from ...._storage import Location
from ...._storage.seekable import SeekableFile
from ...streams import Stream

_READ_BYTES = 4 << 20
# A read that fails gives none of its bytes, so small reads locate damage in a compressed file more exactly.
_INFLATED_AT_ONCE_BYTES = 64 << 10
#: A record starts with its length, in this many bytes.
_LENGTH_BYTES = 8

_GIT_LFS_MAGIC = b"version https://git-lfs"
_GZIP_MAGIC = b"\x1f\x8b\x08"
_PACKER_MAGICS = {"bzip2": b"BZh", "xz": b"\xfd7zXZ", "Zstandard": b"(\xb5/\xfd", "zip": b"PK\3\4"}


class FileDamage(SourceError):
    """A record of a TFRecord file cannot be read, and so neither can those after it."""

    #: The record's number, and where it starts once the file is inflated.
    record: int
    offset: int
    #: What is wrong with it.
    cause: str


@dataclass(frozen=True)
class RecordRun:
    """Consecutive records of a file, which were read at once."""

    records: Records
    #: The number of the first record, from 0, and where it starts once the file is inflated.
    first: int
    offset: int


def place_in_file(compression: str, record: int, offset: int) -> str:
    """Return what a message calls the place of a record."""
    place = f"record {record:,} at byte {offset:,}"
    return place if compression == "none" else f"{place} once inflated"


def open_stream(location: Location, compression: str) -> Stream:
    """Open a file as a stream of records, which is inflated on the way if it is compressed."""

    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        if compression == "none":
            return raw
        return closers.enter_context(pa.CompressedInputStream(pa.PythonFile(raw, "r"), "gzip"))  # It reads zlib too.

    return Stream(location, wrap)


def read_record_runs(location: Location, compression: str, size_bytes: int) -> Iterator[RecordRun]:
    """Yield all the sound records that a file starts with, and then raise FileDamage if that is not the whole file.

    Memory grows with the bytes that have come, and never by what a record's length claims.
    """
    # These describe the first record that has not been yielded: its number, its offset, and its bytes so far.
    record = 0
    offset = 0
    pending = np.empty(0, np.uint8)
    with closing(open_stream(location, compression)) as stream:
        while True:
            # What is pending doubles at each read, so that a very long record is not copied again and again.
            wanted_bytes = max(_READ_BYTES, len(pending))
            data = allocate((len(pending) + wanted_bytes,))
            data[: len(pending)] = pending
            received_bytes, stream_fault = _fill(stream, data[len(pending) :])
            data = data[: len(pending) + received_bytes]
            is_last_read = received_bytes < wanted_bytes

            offsets, stop_reason = find_records(data, len(data), check=True)
            record_count = len(offsets) - 1
            whole_bytes = int(offsets[-1])
            if record_count:
                yield RecordRun(Records(data[:whole_bytes], offsets.copy()), record, offset)
            record += record_count
            offset += whole_bytes
            pending = data[whole_bytes:]

            cause = _record_fault(pending, stop_reason) or stream_fault
            if not cause and len(pending):
                passes_end = stream.can_seek and offset + _claimed_length(pending) + FRAME_BYTES > size_bytes
                if is_last_read or passes_end:
                    cause = "the file ends inside it"
            if cause:
                hint = "Get a whole copy."
                # A file that lacks even one sound header is probably not a TFRecord file at all.
                if record == 0 and (stop_reason == BAD_LENGTH or len(pending) < HEADER_BYTES):
                    cause, hint = _explain_other_file(pending, cause)
                raise _damage(location, compression, record, offset, cause, hint)
            if is_last_read:
                return


def _fill(stream: Stream, out: np.ndarray) -> tuple[int, str]:
    """Read into `out`. Return how many bytes came, and why no more did if a compressed stream is damaged."""
    step_bytes = len(out) if stream.can_seek else _INFLATED_AT_ONCE_BYTES
    filled = 0
    try:
        while filled < len(out):
            received_bytes = stream.read_into(out[filled : filled + step_bytes])
            if not received_bytes:
                break
            filled += received_bytes
    except SourceError:
        return filled, "the compressed stream is damaged or cut short here or soon after"
    return filled, ""


def _claimed_length(record: np.ndarray) -> int:
    """Return the length that the start of a record gives, or 0 if its header is not whole."""
    if len(record) < HEADER_BYTES:
        return 0
    return int.from_bytes(record[:_LENGTH_BYTES].tobytes(), "little")


def _record_fault(record: np.ndarray, stop_reason: int) -> str:
    """Return what is wrong with the record at which `find_records` stopped, or "" if it only lacks more bytes."""
    if stop_reason == BAD_LENGTH:
        return "its length does not match its checksum"
    if stop_reason != INCOMPLETE:
        return "its content does not match its checksum"
    length = _claimed_length(record)
    if length > MAX_RECORD_BYTES:
        return f"it claims {length:,} bytes, and a record's limit is 2 GiB"
    return ""


def _explain_other_file(content: np.ndarray, cause: str) -> tuple[str, str]:
    """Return a cause and a hint for a file that does not even start with a record's header."""

    def starts_with(magic: bytes) -> bool:
        return content[: len(magic)].tobytes() == magic

    if starts_with(_GIT_LFS_MAGIC):
        return "it is a Git LFS pointer, and not the data", "Fetch it with `git lfs pull`."
    if starts_with(_GZIP_MAGIC):
        return "it is compressed twice", "Unpack it first."
    for packer, magic in _PACKER_MAGICS.items():
        if starts_with(magic):
            return f"it is packed with {packer}, which TFRecord readers do not take", "Unpack it first."
    return cause, "It may not be a TFRecord file. If it is, get a whole copy."


def _damage(location: Location, compression: str, record: int, offset: int, cause: str, hint: str) -> FileDamage:
    damage = FileDamage(f"{location}, {place_in_file(compression, record, offset)}: {cause}.", hint)
    damage.record = record
    damage.offset = offset
    damage.cause = cause
    return damage
