"""Which encoding a file has, and its text as UTF-8."""

import codecs
import io
import re
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import SourceError
from ..._records.buffers import TEXT, make_strings
from ..._storage import Location
from ..streams import SeekableFile, Stream, decompressed

#: UTF-8 or else Windows-1252. They agree on ASCII, so each piece decides for itself, however late it comes.
AUTO = "auto"
WINDOWS = "cp1252"

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Valid UTF-8 among the bad bytes, a run too long for a Western word, or a byte that Windows-1252 lacks.
_NOT_WINDOWS = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\x80-\xff]{5}|[\x81\x8d\x8f\x90\x9d]")
HINT = "Name its encoding, such as --encoding cp1252, --encoding cp1251 or --encoding shift_jis."


def detect_encoding(location: Location, head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 8 + 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    if even + odd > 1 + len(head) // 100:
        raise SourceError(
            f"{location} is not text, and not NPY, NPZ or Parquet.",
            "If it is one of those, say so with --format, or name its --encoding.",
        )
    return AUTO


class _Transcoder(io.RawIOBase):
    def __init__(self, location: Location, file: Any, encoding: str) -> None:
        self._location, self._file, self._encoding = location, file, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._ready, self._lines, self._ended = memoryview(b""), 1, False

    def readinto(self, buffer: Any) -> int:
        while not len(self._ready) and not self._ended:
            data = self._file.read(1 << 20)
            self._ended = not data
            try:
                text = self._decoder.decode(data, self._ended)
                self._ready = memoryview(text.encode())
            except UnicodeError:
                raise SourceError(
                    f"{self._location}, line {self._lines:,} or later: not {self._encoding} text.", HINT
                ) from None
            self._lines += text.count("\n")
        count = min(len(buffer), len(self._ready))
        buffer[:count], self._ready = self._ready[:count], self._ready[count:]
        return count


def open_text(location: Location, encoding: str) -> Stream:
    """The file's bytes, decompressed, and in UTF-8 unless the encoding is AUTO."""

    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        file = decompressed(location, raw, closers)
        return file if encoding in (AUTO, "utf-8") else _Transcoder(location, file, encoding)

    return Stream(location, wrap)


def to_utf8(data: np.ndarray, encoding: str, label: str, first_line: int) -> tuple[np.ndarray, str | None]:
    """Bytes from `open_text` as UTF-8, and the encoding that they turned out to have (None for ASCII)."""
    if data.max(initial=0) < 0x80:
        return data, None
    try:
        make_strings(data, np.array([0, len(data)]), kind=TEXT).validate(full=True)
        return data, "utf-8"
    except pa.ArrowInvalid:
        content = data.tobytes()
    if encoding == AUTO and not _NOT_WINDOWS.search(content):
        return np.frombuffer(content.decode(WINDOWS).encode(), np.uint8), WINDOWS
    bad = 0
    try:
        content.decode()
    except UnicodeDecodeError as error:
        bad = error.start
    line = first_line + content.count(b"\n", 0, bad)
    raise SourceError(
        f"{label}, line {line:,}: the byte 0x{content[bad]:02x} is not UTF-8, and the encoding is unclear.", HINT
    )
