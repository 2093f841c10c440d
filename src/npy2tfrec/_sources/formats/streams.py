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

from ..._columns.buffers import allocate
from ..._errors import SourceError, UsageError, listed, option, quoted
from ..._storage import Location

_ARROW_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
ENCODING_HINT = (
    f"Name its encoding, such as {option('encoding', 'cp1252')}, "
    f"{option('encoding', 'cp1251')} or {option('encoding', 'shift_jis')}. "
    f"It holds for every file, so add files in other encodings with {option('append', True)}."
)
_STEP_BYTES = 4 << 20
# zipfile reports encryption and unknown methods as RuntimeError, and a bad name as ValueError.
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class SeekableFile(io.RawIOBase):
    """A location as a Python file, for libraries that want one."""

    def __init__(self, location: Location) -> None:
        self._reader, self._position = None, 0
        self._reader = location.reader()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        assert self._reader
        position = offset + (0, self._position, self._reader.size_bytes)[whence]
        if not 0 <= position < 1 << 62:
            raise OSError("an offset lies outside the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        assert self._reader
        got = self._reader.read_into(self._position, np.frombuffer(buffer, np.uint8))
        self._position += got
        return got

    def close(self) -> None:
        if self._reader and not self.closed:
            self._reader.close()
        super().close()


@contextmanager
def reporting_damage(label: object) -> Iterator[None]:
    try:
        yield
    except UsageError:  # It is a ValueError too.
        raise
    except UnicodeDecodeError as error:
        around = quoted(error.object[max(0, error.start - 30) : error.end + 10].decode(error.encoding, "replace"))
        raise SourceError(f"{label} is not {error.encoding} text, at {around}.", ENCODING_HINT) from None
    except _DAMAGE as error:
        cause = str(error).strip().rstrip(".") or "it ends too early"
        raise SourceError(f"{label} is damaged or cut short: {cause}.", "Get a whole copy of the file.") from error


class Stream:
    """Reads on from where it stopped. An earlier offset means opening the file again, unless it can seek."""

    def __init__(self, location: Location, wrap: Callable[[Any, ExitStack], Any]) -> None:
        self.location, self._wrap = location, wrap
        self._closers = ExitStack()
        self._start()

    def _start(self) -> None:
        self.close()
        self.position = 0
        self._raw = self._closers.enter_context(SeekableFile(self.location))
        try:
            with reporting_damage(self.location):
                self._file = self._wrap(self._raw, self._closers)
        except BaseException:
            self.close()
            raise

    @property
    def can_seek(self) -> bool:
        return self._file is self._raw

    @property
    def file_position(self) -> int:
        return self._raw.tell()

    def read_into(self, out: np.ndarray) -> int:
        done = 0
        with reporting_damage(self.location):
            while done < len(out):
                got = self._file.readinto(out[done : None if self.can_seek else done + _STEP_BYTES].data)
                if not got:
                    break
                done += got
        self.position += done
        return done

    def read(self, offset: int, size_bytes: int) -> np.ndarray:
        if self.can_seek:
            self.position = self._raw.seek(offset)
        elif offset < self.position:
            self._start()
        while self.position < offset and self.read_into(allocate((min(_STEP_BYTES, offset - self.position),))):
            pass
        out = allocate((size_bytes,))
        return out[: self.read_into(out)]

    def close(self) -> None:
        self._closers.close()


def zip_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]


def open_zip(raw: SeekableFile) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BufferedReader(raw, 1 << 16))


def member_stream(location: Location, member: str) -> Stream:
    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        return closers.enter_context(closers.enter_context(open_zip(raw)).open(member))

    return Stream(location, wrap)


def decompressed(location: Location, raw: Any, closers: ExitStack) -> Any:
    """The content of a file that may be compressed, whatever its name says."""
    head = raw.read(10)
    raw.seek(0)
    codec = next((name for magic, name in _ARROW_CODECS.items() if head.startswith(magic)), None)
    if codec or (head.startswith(b"BZh") and head[4:] in (b"1AY&SY", b"\x17rE8P\x90")):
        return closers.enter_context(pa.CompressedInputStream(pa.PythonFile(raw, "r"), codec or "bz2"))
    if head.startswith(b"\xfd7zXZ"):
        return closers.enter_context(lzma.open(raw))
    if not head.startswith(b"PK\x03\x04"):
        return raw
    archive = closers.enter_context(open_zip(raw))
    members = zip_members(archive)
    if any(member.filename == "[Content_Types].xml" for member in members):
        raise SourceError(f"{location} is an Office document.", "Save it as CSV first.")
    if len(members) != 1:
        names = listed(member.filename for member in members)
        raise SourceError(f"{location} holds {len(members)} files: {names}.", "Unpack it, and name those to convert.")
    return closers.enter_context(archive.open(members[0]))
