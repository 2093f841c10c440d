"""Which encoding a file has, and its text as UTF-8."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import SourceError
from .._storage import Location
from .._storage.seekable import SeekableFile
from .._wording import option, quoted
from . import scan
from .streams import ENCODING_HINT, Stream, decompressed

MAX_LINE_BYTES = 256 << 20
#: A function that rewrites a stream block by block. It is given an empty block at the end.
Transform = Callable[[pa.Buffer], bytes]

# The mark of UTF-32 LE begins with that of UTF-16 LE, so it must come first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_HEAD_BYTES = 4096
#: An error shows this many bytes on either side of a byte that is not UTF-8.
_SHOWN_BYTES = 30


def detect_encoding(location: Location, assumed: str | None = None) -> str:
    """Return the encoding that a byte-order mark gives, or else UTF-8.

    `assumed` is the encoding of the files that an existing dataset was made from, when appending or with `like=`.
    It is returned if this file has no byte-order mark and is not UTF-8.
    """
    with closing(open_text(location, "utf-8")) as stream:
        head = stream.read(0, _HEAD_BYTES).tobytes()
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding

    first_line = head.partition(b"\n")[0]
    has_nul = b"\0" in first_line
    has_escape = b"\x1b" in head  # The ISO 2022 encodings are ASCII with escapes, and so would pass for UTF-8.
    if assumed and assumed != "utf-8" and (has_nul or has_escape or not _is_utf8(location)):
        return assumed
    if has_nul:
        raise SourceError(
            f"{location}, line 1 is not text, and the file is not NPY, NPZ or Parquet.",
            f"If it is one of those, say so with {option('format')}. "
            f"If it is UTF-16 or UTF-32 without a byte-order mark, use {option('encoding', 'utf-16-le')}, "
            "or utf-16-be, utf-32-le or utf-32-be.",
        )
    return "utf-8"


def _is_utf8(location: Location) -> bool:
    """Read a whole file to tell whether it is UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with closing(open_text(location, "utf-8")) as stream:
        try:
            while block := stream.read(stream.position, scan.PIECE_BYTES).tobytes():
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True


def open_text(
    location: Location, encoding: str, make_transform: Callable[[], Transform | None] | None = None
) -> Stream:
    """Open a file as a stream of UTF-8, decompressed but not yet checked.

    `make_transform` may return a function that rewrites the text. It is called each time that the stream starts anew.
    """

    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        file = decompressed(location, raw, closers)
        if encoding != "utf-8":
            file = pa.transcoding_input_stream(pa.input_stream(file), encoding, "utf-8")
        transform = make_transform() if make_transform else None
        if transform:
            file = pa.TransformInputStream(pa.input_stream(file, compression=None), transform)
        return file

    return Stream(location, wrap)


@dataclass(frozen=True)
class LineBlock:
    """Some whole lines of a file, and their place in it."""

    data: bytes = field(repr=False)
    #: Where the lines lie in the stream that `open_text` returns.
    offset: int
    size_bytes: int
    first_line: int
    #: Their share of the file as that is stored, which may be compressed.
    source_bytes: int
    #: Whether reaching them means decoding the lines before them too.
    follows: bool


def _size_of_whole_lines(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def line_blocks(
    location: Location, encoding: str, size_of_whole_rows: Callable[[bytes], int] = _size_of_whole_lines
) -> Iterator[LineBlock]:
    """Yield a file in blocks of whole rows, which are lines by default. A block of mere whitespace is left out."""
    with closing(open_text(location, encoding)) as stream:
        pending = stream.read(0, len(codecs.BOM_UTF8)).tobytes()
        offset = 0
        if pending == codecs.BOM_UTF8:
            offset = len(pending)
            pending = b""
        line = 1
        file_position = 0
        while True:
            # What is pending doubles at each read, so that a very long line is not copied again and again.
            more = stream.read(stream.position, max(len(pending), scan.PIECE_BYTES // 2)).tobytes()
            pending += more
            if not pending:
                return
            # A block ends after its last whole row. At the end of the file, it takes all that is left.
            size_bytes = size_of_whole_rows(pending) if more else len(pending)
            if not size_bytes and len(pending) > MAX_LINE_BYTES:
                raise SourceError(f"{location}, line {line:,} does not end within {MAX_LINE_BYTES >> 20} MiB.")

            block = pending[:size_bytes]
            pending = pending[size_bytes:]
            if block and not block.isspace():
                yield LineBlock(
                    data=block,
                    offset=offset,
                    size_bytes=size_bytes,
                    first_line=line,
                    source_bytes=stream.file_position - file_position,
                    follows=not stream.can_seek and offset > len(codecs.BOM_UTF8),
                )
                file_position = stream.file_position
            offset += size_bytes
            line += block.count(b"\n")


def check_utf8(content: bytes | memoryview, label: object, first_line: int, newline: int = ord("\n")) -> None:
    """Refuse bytes from `open_text` that are not UTF-8. The error shows their line."""
    is_ascii = np.frombuffer(content, np.uint8).max(initial=0) < 0x80
    if is_ascii:
        return
    try:
        str(content, "utf-8")
    except UnicodeDecodeError as error:
        text = error.object
        position = error.start
        line = first_line + text.count(newline, 0, position)
        line_start = text.rfind(newline, 0, position) + 1
        shown_start = max(position - _SHOWN_BYTES, line_start)
        shown = text[shown_start : position + _SHOWN_BYTES].splitlines()[0]
        raise SourceError(
            f"{label}, line {line:,}: the byte 0x{text[position]:02x} in {quoted(shown)} is not UTF-8.", ENCODING_HINT
        ) from None
