"""NPZ archives. Members are streamed, stored or deflated alike, so that their checksums are verified."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._arrow.inference import InferredType
from .._errors import SourceError
from .._options.convert import Options
from .._storage import Entry, Location, locate
from .adapted import AdaptedSource, SplitsSource
from .arrays import array_ranges, array_types
from .base import PART_BYTES, Cursors, Part, Scan, Source
from .concat import CompositeSource
from .npy import NpyPart
from .npy_header import Header, read_header
from .sparse import SparseFile
from .streams import SeekableFile, member_stream, open_zip, reporting_damage, zip_members
from .zip import ZipSource

# Stricter than for files, since members that do not match are features, and must stay so.
_SPLITS = "train|validation|valid|val|test|dev"
_SPLIT_MEMBER = re.compile(
    rf"(?P<a>.+)[_.-](?P<s>{_SPLITS})|(?P<b>[xy])(?P<t>{_SPLITS})|(?P<u>{_SPLITS})(?:[_.-](?P<c>.+)|(?P<d>[xy]))",
    re.IGNORECASE,
)


@dataclass(kw_only=True)
class _MemberPart(NpyPart):
    member: str

    def fetch(self, cursors: Cursors) -> Part:
        key = (self.location, self.member, self.name)
        if self.header.fortran_order:
            fetched = self.from_band(cursors, locate(cursors.get(key, self._unpacked).name))
        else:
            stream = cursors.get(key, lambda: member_stream(self.location, self.member))
            fetched = replace(self, data=stream.read(*self.byte_range))
        if self.is_last:
            cursors.release(key)
        return fetched

    def _unpacked(self) -> Any:
        """A temporary copy of the member: Fortran order needs random access."""
        with locate(tempfile.gettempdir()).reporting("unpack a Fortran-order array into"):
            copy = tempfile.NamedTemporaryFile(prefix="npy2tfrec-")  # noqa: SIM115
            with closing(member_stream(self.location, self.member)) as stream:
                while len(data := stream.read(stream.position, PART_BYTES)):
                    copy.write(data.data)
            copy.flush()
        return copy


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


def _by_split(keys: list[str]) -> dict[str, dict[str, str]]:
    """Members such as x_train and ytest by split and feature; empty unless every split has the same features."""
    splits: dict[str, dict[str, str]] = {}
    for key in keys:
        if match := _SPLIT_MEMBER.fullmatch(key):
            feature = match["a"] or match["b"] or match["c"] or match["d"]
            features = splits.setdefault((match["s"] or match["t"] or match["u"]).lower(), {})
            features[feature.lower() if feature in "XY" else feature] = key
    alike = len({frozenset(features) for features in splits.values()}) == 1
    return splits if alike and sum(map(len, splits.values())) == len(keys) else {}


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
    # Choosing whole members by name is the way out when they only look like a sparse matrix or like splits.
    by_name = any(part in headers for spec in options.select for part in spec.split(","))
    if {"format", "shape", "data"} <= set(headers) and not by_name:
        return SparseFile(location, name, headers)

    def member(feature: str, key: str) -> Source:
        own = _Member(location, files[key], headers[key], feature)
        return (
            AdaptedSource(own, {field: f"{feature}.{field}" for field in own.types})
            if headers[key].dtype.names
            else own
        )

    source: CompositeSource
    if splits := {} if by_name else _by_split([key for key in headers if key not in options.drop]):
        source = SplitsSource(
            [(split, ZipSource(list(map(member, own, own.values())))) for split, own in splits.items()]
        )
        source.types |= {key: InferredType() for key in options.drop if key in headers}
    else:
        source = ZipSource([member(key, key) for key in headers])
    source.label, source.facts = str(location), {"path": str(location)}
    return source
