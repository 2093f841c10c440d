"""Files as forward streams of bytes, decompressed on the way."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import SourceError, UsageError
from .._memory import allocate
from .._storage import Location
from .._storage.seekable import SeekableFile
from .._wording import listed, option, quoted

ENCODING_HINT = (
    f"Name its encoding, such as {option('encoding', 'cp1252')}, "
    f"{option('encoding', 'cp1251')} or {option('encoding', 'shift_jis')}. "
    f"It holds for every file, so add files in other encodings with {option('append', True)}."
)

#: A decoded stream is read this many bytes at a time, since a decoder may buffer all that it is asked for.
_STEP_BYTES = 4 << 20
_ZIP_BUFFER_BYTES = 64 << 10
# zipfile reports encryption and unknown methods as RuntimeError, and a bad name as ValueError.
_DAMAGE_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_MAGIC_BYTES = 10
_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_XZ_MAGIC = b"\xfd7zXZ"
_ZIP_MAGIC = b"PK\x03\x04"
_BZIP2_MAGIC = b"BZh"
# Text may begin with BZh too. In bzip2, a digit follows, and then the marker of a block or of the stream's end.
_BZIP2_FIRST_MARKS = (b"1AY&SY", b"\x17rE8P\x90")


@contextmanager
def reporting_damage(label: object) -> Iterator[None]:
    """Turn the errors that libraries raise for a damaged file into a `SourceError` that names the file."""
    try:
        yield
    except UsageError:  # It is a ValueError too.
        raise
    except UnicodeDecodeError as error:
        nearby = error.object[max(0, error.start - 30) : error.end + 10]
        shown = quoted(nearby.decode(error.encoding, "replace"))
        raise SourceError(f"{label} is not {error.encoding} text, at {shown}.", ENCODING_HINT) from None
    except _DAMAGE_ERRORS as error:
        cause = str(error).strip().rstrip(".") or "it ends too early"
        raise SourceError(f"{label} is damaged or cut short: {cause}.", "Get a whole copy of the file.") from error


class Stream:
    """The content of a file, read forwards. Going back means opening the file again, unless it can seek.

    `wrap` is given the open file and returns the file to read from, such as a decompressor. It adds whatever it opens
    to the `ExitStack`.
    """

    _raw: SeekableFile
    _file: Any
    #: How much of the content has been read.
    position: int

    def __init__(self, location: Location, wrap: Callable[[Any, ExitStack], Any]) -> None:
        self.location = location
        self._wrap = wrap
        self._closers = ExitStack()
        self._open()

    @property
    def can_seek(self) -> bool:
        """Whether the content is just the bytes of the file, so that any of it can be read at once."""
        return self._file is self._raw

    @property
    def file_position(self) -> int:
        """How much of the file has been read, in its stored form."""
        return self._raw.tell()

    def read(self, offset: int, size_bytes: int) -> np.ndarray:
        """Return some bytes of the content. There are fewer if it ends first."""
        self.skip_to(offset)
        out = allocate((size_bytes,))
        return out[: self.read_into(out)]

    def read_into(self, out: np.ndarray) -> int:
        """Fill `out` with the next bytes, and return how many there were."""
        step_bytes = len(out) if self.can_seek else _STEP_BYTES
        filled = 0
        with reporting_damage(self.location):
            while filled < len(out):
                received_bytes = self._file.readinto(out[filled : filled + step_bytes].data)
                if not received_bytes:
                    break
                filled += received_bytes
        self.position += filled
        return filled

    def skip_to(self, offset: int) -> None:
        """Move to an offset of the content, so that the next read starts there."""
        if self.can_seek:
            self.position = self._raw.seek(offset)
            return
        if offset < self.position:
            self._open()
        while self.position < offset:
            step_bytes = min(_STEP_BYTES, offset - self.position)
            if not self.read_into(allocate((step_bytes,))):
                break

    def close(self) -> None:
        self._closers.close()

    def _open(self) -> None:
        """Open the file at its start, after closing it if it was open."""
        self.close()
        self.position = 0
        self._raw = self._closers.enter_context(SeekableFile(self.location))
        try:
            with reporting_damage(self.location):
                self._file = self._wrap(self._raw, self._closers)
        except BaseException:
            self.close()
            raise


def open_zip(raw: SeekableFile) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BufferedReader(raw, _ZIP_BUFFER_BYTES))


def zip_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return the files in an archive, without those that macOS adds."""
    files = [member for member in archive.infolist() if not member.is_dir()]
    return [member for member in files if not member.filename.startswith("__MACOSX/")]


def member_stream(location: Location, member: str) -> Stream:
    """Open one file of a ZIP archive."""

    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        archive = closers.enter_context(open_zip(raw))
        return closers.enter_context(archive.open(member))

    return Stream(location, wrap)


def decompressed(location: Location, raw: Any, closers: ExitStack) -> Any:
    """Return a file with the content of `raw`, which may be compressed whatever its name says."""
    magic = raw.read(_MAGIC_BYTES)
    raw.seek(0)
    codec = _arrow_codec(magic)
    if codec:
        return closers.enter_context(pa.CompressedInputStream(pa.PythonFile(raw, "r"), codec))
    if magic.startswith(_XZ_MAGIC):
        return closers.enter_context(lzma.open(raw))
    if magic.startswith(_ZIP_MAGIC):
        archive = closers.enter_context(open_zip(raw))
        return closers.enter_context(archive.open(_only_member(location, archive)))
    return raw


def _arrow_codec(magic: bytes) -> str | None:
    """Return Arrow's name for the compression that a file's first bytes show, if Arrow can read it."""
    if magic.startswith(_GZIP_MAGIC):
        return "gzip"
    if magic.startswith(_ZSTD_MAGIC):
        return "zstd"
    if magic.startswith(_BZIP2_MAGIC) and magic[4:] in _BZIP2_FIRST_MARKS:
        return "bz2"
    return None


def _only_member(location: Location, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the one file in an archive, and refuse any other archive."""
    members = zip_members(archive)
    names = [member.filename for member in members]
    if "[Content_Types].xml" in names:
        raise SourceError(f"{location} is an Office document.", "Save it as CSV first.")
    if len(members) != 1:
        raise SourceError(
            f"{location} holds {len(members)} files: {listed(names)}.", "If it is an archive, give it the ending .zip."
        )
    return members[0]
