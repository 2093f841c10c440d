"""Which encoding a file has, and its text as UTF-8."""

import codecs
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import SourceError, option, quoted
from ..._storage import Location
from .. import base
from .streams import ENCODING_HINT, SeekableFile, Stream, decompressed

MAX_LINE_BYTES = 256 << 20
#: Rewrites a stream block by block. An empty block ends it.
Transform = Callable[[pa.Buffer], bytes]

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SHOWN_BYTES = 30


def detect_encoding(location: Location, assumed: str | None = None) -> str:
    """Return the encoding that a byte-order mark gives, or else UTF-8.

    `assumed` is the encoding of a dataset's earlier files. It is taken if this one is not UTF-8.
    """
    with closing(open_text(location, "utf-8")) as stream:
        head = stream.read(0, 4096).tobytes()
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    has_nul = b"\0" in head.partition(b"\n")[0]
    # The ISO 2022 encodings are ASCII with escapes.
    if assumed and assumed != "utf-8" and (has_nul or b"\x1b" in head or not _is_utf8(location)):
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
    with closing(open_text(location, "utf-8")) as stream:
        blocks = iter(lambda: stream.read(stream.position, base.PART_BYTES).tobytes(), b"")
        try:
            deque(codecs.iterdecode(blocks, "utf-8"), maxlen=0)
        except UnicodeDecodeError:
            return False
    return True


def open_text(location: Location, encoding: str, transform: Callable[[], Transform | None] | None = None) -> Stream:
    """The file's bytes, decompressed and as UTF-8 that is not yet checked. `transform` may rewrite them."""

    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        file = decompressed(location, raw, closers)
        if encoding != "utf-8":
            file = pa.transcoding_input_stream(pa.input_stream(file), encoding, "utf-8")
        if transform and (rewrite := transform()):
            file = pa.TransformInputStream(pa.input_stream(file, compression=None), rewrite)
        return file

    return Stream(location, wrap)


def line_blocks(location: Location, encoding: str) -> Iterator[dict[str, Any]]:
    """A file in blocks of whole lines, each with its place, as arguments for a part. Blank ones are left out."""
    with closing(open_text(location, encoding)) as stream:
        data, offset, line, position = stream.read(0, 3).tobytes(), 0, 1, 0
        if data == codecs.BOM_UTF8:
            data, offset = b"", 3
        while (more := stream.read(stream.position, max(len(data), base.PART_BYTES // 2)).tobytes()) or data:
            data += more
            size = data.rfind(b"\n") + 1 if more else len(data)
            if not size and len(data) > MAX_LINE_BYTES:
                raise SourceError(f"{location}, line {line:,} does not end within {MAX_LINE_BYTES >> 20} MiB.")
            block, data = data[:size], data[size:]
            if block and not block.isspace():
                place = {"offset": offset, "size_bytes": size, "first_line": line, "data": block}
                yield place | {
                    "source_bytes": stream.file_position - position,
                    "follows": not stream.can_seek and line > 1,
                }
                position = stream.file_position
            offset, line = offset + size, line + block.count(b"\n")


def check_utf8(content: bytes | memoryview, label: object, first_line: int, newline: int = ord("\n")) -> None:
    """Refuse bytes from `open_text` that are not UTF-8. The error shows their line."""
    if np.frombuffer(content, np.uint8).max(initial=0) < 0x80:
        return
    try:
        str(content, "utf-8")
    except UnicodeDecodeError as error:
        text, bad = error.object, error.start
        line = first_line + text.count(newline, 0, bad)
        start = max(bad - _SHOWN_BYTES, text.rfind(newline, 0, bad) + 1)
        shown = text[start : bad + _SHOWN_BYTES].splitlines()[0]
        raise SourceError(
            f"{label}, line {line:,}: the byte 0x{text[bad]:02x} in {quoted(shown)} is not UTF-8.", ENCODING_HINT
        ) from None
