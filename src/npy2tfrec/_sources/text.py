"""Which encoding a file has, and its text as UTF-8."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa

from .._codec.buffers import TEXT, make_strings
from .._errors import SourceError, option
from .._storage import Location
from . import base
from .streams import ENCODING_HINT, SeekableFile, Stream, decompressed

#: UTF-8 or else Windows-1252. They agree on ASCII, so each part decides for itself, however late it comes.
AUTO = "auto"
WINDOWS = "cp1252"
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
# Valid UTF-8 among the bad bytes, a run too long for a Western word, or a byte that Windows-1252 lacks.
# An accented letter before punctuation, as in «CAFÉ», is valid UTF-8 only by chance.
_PUNCTUATION = rb"[\x85\x91-\x94\x96\x97\x99\x9b\xa0\xab\xae\xb0\xb2\xbb]"
_NOT_WINDOWS = re.compile(
    rb"\xc2[\x80-\xbf]|\xc3(?!(?<=[A-Z]\xc3)[\x94\xbb](?![A-Za-z]))[\x80-\xbf]|[\xc4-\xdf](?!%s)[\x80-\xbf]"
    rb"|[\xe0-\xf4](?!%s{2})[\x80-\xbf]{2}|[\x80-\xff]{5}|[\x81\x8d\x8f\x90\x9d]" % (_PUNCTUATION, _PUNCTUATION)
)


def fallback_for(assumed: str | None) -> str:
    """What AUTO reads bytes that are not UTF-8 as, given the encoding of a dataset's earlier files."""
    return assumed if assumed and not assumed.startswith("utf") else WINDOWS


def detect_encoding(location: Location, assumed: str | None = None) -> str:
    """The encoding that a file's first bytes show, or AUTO. `assumed` is taken if they are not UTF-8."""
    with closing(open_text(location, AUTO)) as stream:
        head = stream.read(0, 4096).tobytes()
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 8 + 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    if even + odd > 1 + len(head) // 100:
        raise SourceError(
            f"{location} is not text, and not NPY, NPZ or Parquet.",
            f"If it is one of those, say so with {option('format')}, or name its {option('encoding')}.",
        )
    # The last character may be cut in two, and the ISO 2022 encodings are ASCII with escapes.
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    is_other = text.count("\ufffd") > head.count("\ufffd".encode()) or (text.isascii() and "\x1b" in text)
    return assumed if assumed and is_other and assumed == fallback_for(assumed) else AUTO


def open_text(location: Location, encoding: str, transform: Callable[[], Transform | None] | None = None) -> Stream:
    """The file's bytes, decompressed, and in UTF-8 unless the encoding is AUTO. `transform` may rewrite them."""

    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        file = decompressed(location, raw, closers)
        if encoding not in (AUTO, "utf-8"):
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


def first_word(data: np.ndarray) -> str:
    """The first word of some UTF-8 that is not ASCII, for the user to judge an encoding by."""
    at = int((data >= 0x80).argmax())
    around = data[max(0, at - 20) : at + 40].tobytes().decode(errors="ignore")
    return next((word for word in re.findall("[A-Za-z\x80-\uffff]+", around) if not word.isascii()), "")


def to_utf8(
    data: np.ndarray, encoding: str, label: str, first_line: int, fallback: str = WINDOWS
) -> tuple[np.ndarray, str | None]:
    """Bytes from `open_text` as UTF-8, and the encoding that they turned out to have (None for ASCII)."""
    if data.max(initial=0) < 0x80:
        return data, None
    try:
        make_strings(data, np.array([0, len(data)]), kind=TEXT).validate(full=True)
        return data, "utf-8"
    except pa.ArrowInvalid:
        content = data.tobytes()
    if encoding == AUTO and not (fallback == WINDOWS and _NOT_WINDOWS.search(content)):
        with suppress(UnicodeDecodeError):
            return np.frombuffer(content.decode(fallback).encode(), np.uint8), fallback
    bad = 0
    try:
        content.decode()
    except UnicodeDecodeError as error:
        bad = error.start
    line = first_line + content.count(b"\n", 0, bad)
    raise SourceError(
        f"{label}, line {line:,}: the byte 0x{content[bad]:02x} is not UTF-8, and the encoding is unclear.",
        ENCODING_HINT,
    )
