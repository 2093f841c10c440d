"""NPZ archives. Members are streamed, stored or deflated alike, so that their checksums are verified."""

import tempfile
from contextlib import closing
from functools import partial
from typing import IO

import numpy as np

from ...._errors import SourceError
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...._storage.seekable import SeekableFile
from ...arrays.array_source import ArraySource
from ...arrays.file_bytes import is_opaque, media_columns
from ...scan import PIECE_BYTES
from ...source import Piece, PieceCursor, SizedSource
from ...streams import member_stream, open_zip, reporting_damage, zip_members
from .fortran import FortranCursor, transposed
from .members import Member, is_selected_by_name, join_members
from .npy import as_rows, byte_range
from .npy_header import NpyHeader, read_header
from .refused import RefusedMember
from .sparse import SparseFile

# `scipy.sparse.save_npz` writes these arrays for every layout.
_SPARSE_MEMBERS = {"format", "shape", "data"}


def open_npz(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open an archive's arrays side by side, or as one matrix if SciPy saved a sparse one."""
    archive = entry.location
    file_names, headers = read_headers(archive)
    if not headers:
        raise SourceError(f"{archive} holds no arrays.")
    if headers.keys() >= _SPARSE_MEMBERS and not is_selected_by_name(list(headers), options):
        return SparseFile(archive, name, headers)

    def open_member(key: str, feature_name: str) -> Member:
        header = headers[key]
        label = f"{archive}[{key}]"
        source: SizedSource
        if header.shape:
            source = _NpzMember(archive, file_names[key], header, feature_name, label)
            has_bytes = len(header.shape) == 1 and (header.dtype.kind == "S" or is_opaque(header.dtype))
            if has_bytes and feature_name in media_columns(options):
                source.read_rows_as_files()
        else:
            source = RefusedMember(label, "npz", feature_name, "it is a single value, not rows")
        return Member(source, has_fields=bool(header.dtype.names))

    return join_members(archive, list(headers), open_member, options)


def read_headers(archive: Location) -> tuple[dict[str, str], dict[str, NpyHeader]]:
    """Return each array's file name in the archive, and its header. Both are keyed by the array's name."""
    file_names = {}
    headers = {}
    with reporting_damage(archive), SeekableFile(archive) as raw, open_zip(raw) as opened:
        for info in zip_members(opened):
            key = info.filename.removesuffix(".npy")
            file_names[key] = info.filename
            with opened.open(info) as file:
                headers[key] = read_header(f"{archive}[{key}]", info.file_size, partial(_read_next, file))
    return file_names, headers


def _read_next(file: IO[bytes], offset: int, size_bytes: int) -> np.ndarray:
    """Return a file's next bytes. A header is read from start to end, so the offset is always the file's own."""
    return np.frombuffer(file.read(size_bytes), np.uint8)


class _NpzMember(ArraySource):
    """One array of an archive."""

    format = "npz"
    is_sequential = True

    def __init__(self, archive: Location, file_name: str, header: NpyHeader, name: str, label: str) -> None:
        super().__init__(name, label, header.dtype, header.shape)
        self._archive = archive
        self._file_name = file_name
        self._header = header

    def open_cursor(self, spare_bytes: int) -> PieceCursor:
        if self._header.fortran_order:
            return _UnpackedFortranCursor(self._archive, self._file_name, self._header, spare_bytes)
        return _StreamCursor(self._archive, self._file_name, self._header)

    def values(self, piece: Piece) -> np.ndarray:
        if self._header.fortran_order:
            return transposed(self._header, piece.data)
        return as_rows(piece.data, self._header, piece)


class _StreamCursor:
    """Reads the rows of a member in C order straight from the archive."""

    def __init__(self, archive: Location, file_name: str, header: NpyHeader) -> None:
        self._stream = member_stream(archive, file_name)
        self._header = header

    def fetch(self, piece: Piece) -> np.ndarray:
        return self._stream.read(*byte_range(self._header, piece))

    def close(self) -> None:
        self._stream.close()


class _UnpackedFortranCursor(FortranCursor):
    """Reads a member in Fortran order from a temporary copy, since that order needs random access."""

    def __init__(self, archive: Location, file_name: str, header: NpyHeader, spare_bytes: int) -> None:
        with locate(tempfile.gettempdir()).reporting("unpack a Fortran-order array into"):
            self._folder = tempfile.TemporaryDirectory(prefix="npy2tfrec-", ignore_cleanup_errors=True)
        copy = locate(self._folder.name) / "member.npy"
        with closing(member_stream(archive, file_name)) as stream, copy.writing(durable=False) as file:
            while len(data := stream.read(stream.position, PIECE_BYTES)):
                file.write(data.data)
        super().__init__(copy, header, spare_bytes)

    def close(self) -> None:
        self._folder.cleanup()
