"""Listing and reading the members of zip and tar archives, with Python's own libraries.

A compressed stream can be read only from its start. So a compressed tar archive, and a compressed member of a zip
archive that is read in jumps, are first copied to a temporary file.
"""

import bz2
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import IO, Any, NamedTuple

import numpy as np

from .._errors import SourceError
from .._wording import quoted
from .local import LocalPath
from .location import Location, Reader
from .seekable import SeekableFile

_BUFFER_BYTES = 64 << 10
_COPY_STEP_BYTES = 4 << 20
# A reader decodes up to this much again, or in vain, before it turns to a temporary copy.
_LONGEST_JUMP_BYTES = 4 << 20
_COPIES_KEPT = 16
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_TAR_BLOCK_BYTES = 512
# zipfile reports encryption and unknown methods as RuntimeError.
_DAMAGE = (
    EOFError,
    RuntimeError,
    ValueError,
    OSError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)


class Member(NamedTuple):
    """A regular file in an archive."""

    name: str
    size_bytes: int
    #: What finds it: its `ZipInfo`, or the offset of its bytes in a tar archive.
    key: Any


class Contents(ABC):
    """An open archive. Several threads read it at once, and `label` is what a message calls a member."""

    @abstractmethod
    def members(self) -> Iterator[Member]: ...

    @abstractmethod
    def reader(self, member: Member, label: str) -> Reader: ...

    def read(self, member: Member, label: str) -> bytes:
        with self.reader(member, label) as reader:
            return reader.view(0, member.size_bytes).tobytes()


def open_contents(file: Location) -> Contents:
    return _Zip(file) if file.name.lower().endswith(".zip") else _Tar(file)


@contextmanager
def _reporting_damage(label: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".:") or "it ends too early"
        raise SourceError(f"{label} is damaged, cut short or encrypted: {cause}.", "Get a whole copy of it.") from error


def _open_buffered(file: Location) -> IO[bytes]:
    with file.reporting("read"):
        return open(file.path, "rb") if file.is_local else io.BufferedReader(SeekableFile(file), _BUFFER_BYTES)


class _TemporaryCopy:
    """A stream's content in a temporary file, which is removed when this is."""

    def __init__(self, stream: IO[bytes], label: object) -> None:
        folder = tempfile.mkdtemp(prefix="npy2tfrec-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.location = LocalPath(folder) / "content"
        with self.location.writing(durable=False) as file:
            while True:
                with _reporting_damage(label):
                    data = stream.read(_COPY_STEP_BYTES)
                if not data:
                    break
                file.write(data)


class _Window(Reader):
    """A stretch of another file, as a file."""

    def __init__(self, whole: Reader, start: int, size_bytes: int) -> None:
        self._whole = whole
        self._start = start
        self.size_bytes = size_bytes

    def read_into(self, offset: int, out: np.ndarray) -> int:
        return self._whole.read_into(self._start + offset, out[: max(0, self.size_bytes - offset)])

    def view(self, offset: int, size_bytes: int) -> np.ndarray:
        return self._whole.view(self._start + offset, max(0, min(size_bytes, self.size_bytes - offset)))

    def close(self) -> None:
        self._whole.close()


class _Tar(Contents):
    """A tar archive, whose members are stretches of its file."""

    def __init__(self, file: Location) -> None:
        self._label = file
        self._plain = file
        with _open_buffered(file) as stream:
            head = stream.read(max(map(len, _DECOMPRESSORS)))
            stream.seek(0)
            for magic, decompress in _DECOMPRESSORS.items():
                if head.startswith(magic):
                    self._copy = _TemporaryCopy(decompress(stream), file)
                    self._plain = self._copy.location

    def members(self) -> Iterator[Member]:
        by_name: dict[str, Member] = {}
        with _open_buffered(self._plain) as stream, _reporting_damage(self._label):
            archive: Any = tarfile.open(fileobj=stream, mode="r:")  # noqa: SIM115
            while info := archive.next():
                archive.members.clear()  # The library would keep every header.
                if info.isreg() and not info.issparse():
                    by_name[info.name] = Member(info.name, info.size, info.offset_data)
                elif info.islnk() and info.linkname in by_name:  # tar stores a second name of a file as a hard link.
                    by_name[info.name] = by_name[info.linkname]._replace(name=info.name)
                elif not info.isdir():
                    raise SourceError(
                        f"{self._label} holds a link or a special file, {quoted(info.name)}, which is never followed.",
                        "Pack it again with tar -h, which follows links, or unpack it.",
                    )
            # The library takes a damaged header, or a cut between two members, for the end.
            stream.seek(archive.offset)
            if stream.read(_TAR_BLOCK_BYTES) != bytes(_TAR_BLOCK_BYTES):
                raise EOFError("it lacks the mark of its end")
        return iter(by_name.values())

    def reader(self, member: Member, label: str) -> Reader:
        return _Window(self._plain.reader(), member.key, member.size_bytes)

    def read(self, member: Member, label: str) -> bytes:
        data = np.empty(member.size_bytes, np.uint8)
        with self.reader(member, label) as reader:
            return data[: reader.read_into(0, data)].tobytes()


class _Zip(Contents):
    """A zip archive. A member that is read to its end is checked against its CRC."""

    def __init__(self, file: Location) -> None:
        stream = _open_buffered(file)
        weakref.finalize(self, stream.close)
        with _reporting_damage(file):
            self._archive = zipfile.ZipFile(stream)
        self._lock = threading.Lock()
        self._copy_of = lru_cache(_COPIES_KEPT)(partial(_copy_member, self._archive))

    def members(self) -> Iterator[Member]:
        return (Member(info.filename, info.file_size, info) for info in self._archive.infolist() if not info.is_dir())

    def read(self, member: Member, label: str) -> bytes:
        with _reporting_damage(label):
            return self._archive.read(member.key)

    def reader(self, member: Member, label: str) -> Reader:
        def copy() -> _TemporaryCopy:
            with self._lock:
                return self._copy_of(member.key, label)

        return _ZipMemberReader(partial(self._archive.open, member.key), copy, member.size_bytes, label)


def _copy_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, label: str) -> _TemporaryCopy:
    with _reporting_damage(label), archive.open(info) as stream:
        return _TemporaryCopy(stream, label)


class _ZipMemberReader(Reader):
    """Reads a member as a stream while the reads go forward, and from a temporary copy once one jumps."""

    def __init__(
        self, open_stream: Callable[[], IO[bytes]], make_copy: Callable[[], _TemporaryCopy], size_bytes: int, label: str
    ) -> None:
        self.size_bytes = size_bytes
        self._make_copy = make_copy
        self._label = label
        self._lock = threading.Lock()
        self._copy_reader: Reader | None = None
        with _reporting_damage(label):
            self._stream = open_stream()

    def read_into(self, offset: int, out: np.ndarray) -> int:
        with self._lock:
            position = self._stream.tell()
            bytes_to_pass = offset - position if offset >= position else offset
            if self._copy_reader is None and bytes_to_pass > _LONGEST_JUMP_BYTES:
                self._copy = self._make_copy()
                self._copy_reader = self._copy.location.reader()
            if self._copy_reader is None:
                return self._read_from_stream(offset, out)
        return self._copy_reader.read_into(offset, out)

    def _read_from_stream(self, offset: int, out: np.ndarray) -> int:
        filled = 0
        with _reporting_damage(self._label):
            self._stream.seek(offset)
            while data := self._stream.read(min(_COPY_STEP_BYTES, len(out) - filled)):
                out[filled : filled + len(data)] = np.frombuffer(data, np.uint8)
                filled += len(data)
        return filled

    def view(self, offset: int, size_bytes: int) -> np.ndarray:
        out = np.empty(max(0, min(size_bytes, self.size_bytes - offset)), np.uint8)
        return out[: self.read_into(offset, out)]

    def close(self) -> None:
        self._stream.close()
        if self._copy_reader:
            self._copy_reader.close()
