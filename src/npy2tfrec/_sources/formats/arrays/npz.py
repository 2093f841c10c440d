"""NPZ archives. Members are streamed, stored or deflated alike, so that their checksums are verified."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...._columns.evidence import InferredType
from ...._errors import SourceError
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...base import PART_BYTES, Cursors, Part, Scan, Source
from ...memory.arrays import array_ranges, array_types
from ..streams import SeekableFile, member_stream, open_zip, reporting_damage, zip_members
from .members import Member, is_selected_by_name, join_members
from .npy import NpyPart
from .npy_header import Header, read_header
from .sparse import SparseFile


@dataclass(kw_only=True)
class _MemberPart(NpyPart):
    member: str

    def fetch(self, cursors: Cursors) -> Part:
        key = (self.location, self.member, self.name)
        if self.header.fortran_order:
            fetched = self.from_band(cursors, cursors.get(key, partial(_Unpacked, self.location, self.member)).location)
        else:
            stream = cursors.get(key, lambda: member_stream(self.location, self.member))
            fetched = replace(self, data=stream.read(*self.byte_range))
        if self.is_last:
            cursors.release(key)
        return fetched


class _Unpacked:
    """A temporary copy of a member: Fortran order needs random access."""

    def __init__(self, archive: Location, member: str) -> None:
        with locate(tempfile.gettempdir()).reporting("unpack a Fortran-order array into"):
            self._folder = tempfile.TemporaryDirectory(prefix="npy2tfrec-", ignore_cleanup_errors=True)
        self.location = locate(self._folder.name) / "member.npy"
        with closing(member_stream(archive, member)) as stream, self.location.writing(durable=False) as copy:
            while len(data := stream.read(stream.position, PART_BYTES)):
                copy.write(data.data)

    def close(self) -> None:
        self._folder.cleanup()


class _Member(Source):
    format = "npz"

    def __init__(self, location: Location, member: str, header: Header, name: str) -> None:
        self._location, self._member, self._header, self._name = location, member, header, name
        self.label, self.size_bytes = f"{location}[{member.removesuffix('.npy')}]", header.data_bytes
        single = {name: InferredType(refusal="it is a single value, not rows")}
        self.types = array_types(name, header.dtype, header.shape[1:]) if header.shape else single

    def parts(self, scan: Scan) -> Iterator[Part]:
        same: dict[str, Any] = {"location": self._location, "member": self._member, "header": self._header}
        for place in array_ranges(scan, self._header.shape[0], self._header.row_bytes):
            yield _MemberPart(name=self._name, label=self.label, follows=place["start"] > 0, **same, **place)


def _read_on(file: Any, offset: int, size_bytes: int) -> np.ndarray:
    return np.frombuffer(file.read(size_bytes), np.uint8)


def open_npz(entry: Entry, name: str, options: Options) -> Source:
    location, files, headers = entry.location, {}, {}
    with reporting_damage(location), SeekableFile(location) as raw, open_zip(raw) as archive:
        for info in zip_members(archive):
            key = info.filename.removesuffix(".npy")
            with archive.open(info) as file:
                headers[key] = read_header(f"{location}[{key}]", info.file_size, partial(_read_on, file))
            files[key] = info.filename
    if not headers:
        raise SourceError(f"{location} holds no arrays.")
    if {"format", "shape", "data"} <= set(headers) and not is_selected_by_name(list(headers), options):
        return SparseFile(location, name, headers)

    def member(key: str, feature: str) -> Member:
        return _Member(location, files[key], headers[key], feature), bool(headers[key].dtype.names)

    return join_members(location, list(headers), member, options)
