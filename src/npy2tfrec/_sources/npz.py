"""NPZ archives. Members are streamed, stored or deflated alike, so that their checksums are verified."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._errors import SourceError
from .._storage import Entry, Location, locate
from .adapted import Adapted, constant_text
from .combine import EndToEnd
from .findings import Finding
from .npy import NpyPiece, StoredArray
from .npy_header import read_header
from .options import SourceOptions
from .protocol import PART_BYTES, SPLIT_COLUMN, Cursors, Deferred, Fetched, Piece, Request, Source
from .side_by_side import SideBySide
from .streams import SeekableFile, Stream, open_zip, reporting_damage, zip_members

_SPLITS = "train|validation|valid|val|test|dev"
_SPLIT_MEMBER = re.compile(
    rf"(?P<a>.+)[_.-](?P<s>{_SPLITS})|(?P<b>[xy])(?P<t>{_SPLITS})|(?P<u>{_SPLITS})(?:[_.-](?P<c>.+)|(?P<d>[xy]))",
    re.IGNORECASE,
)


def _member_stream(location: Location, member: str) -> Stream:
    def wrap(raw: SeekableFile, closers: ExitStack) -> Any:
        return closers.enter_context(closers.enter_context(open_zip(raw)).open(member))

    return Stream(location, wrap)


@dataclass(kw_only=True)
class _MemberPiece(NpyPiece):
    member: str

    def fetch(self, cursors: Cursors) -> Fetched:
        array, header = self.array, self.array.header
        key = (array, self.member)
        if header.fortran_order:
            fetched = self.from_band(cursors, locate(cursors.get(key, self._unpacked).name))
        else:
            stream = cursors.get(key, lambda: _member_stream(array.location, self.member))
            data = stream.read(header.data_offset + self.start * header.row_bytes, self.rows * header.row_bytes)
            rows = array.as_rows(data, self.rows)
            fetched = Deferred(lambda spellings: array.chunk(rows, self.start, spellings), (self.rows, array.findings))
        if self.is_last:
            cursors.release(key)
        return fetched

    def _unpacked(self) -> Any:
        """A temporary copy of the member: Fortran order needs random access."""
        with locate(tempfile.gettempdir()).reporting("unpack a Fortran-order array into"):
            copy = tempfile.NamedTemporaryFile(prefix="npy2tfrec-")  # noqa: SIM115
            with closing(_member_stream(self.array.location, self.member)) as stream:
                while len(data := stream.read(stream.position, PART_BYTES)):
                    copy.write(data.data)
            copy.flush()
        return copy


class _Member(Source):
    def __init__(self, array: StoredArray, member: str) -> None:
        self._array, self._member = array, member
        self.label, self.size_bytes = array.label, array.header.data_bytes
        if not array.header.shape:
            self.findings = {array.name: Finding(refusal="it is a single value, not rows")}
        else:
            self.findings = array.findings

    def named(self, name: str) -> Source:
        member = _Member(replace(self._array, name=name), self._member)
        if not self._array.header.dtype.names:
            return member
        return Adapted(member, renames={field: f"{name}.{field}" for field in member.findings})

    def pieces(self, request: Request) -> Iterator[Piece]:
        for arguments in self._array.ranges(request):
            yield _MemberPiece(**arguments, member=self._member, follows=arguments["start"] > 0)


def _by_split(members: dict[str, _Member]) -> dict[str, dict[str, _Member]]:
    """Members such as x_train and ytest by split and feature; empty unless every split has the same features."""
    splits: dict[str, dict[str, _Member]] = {}
    for name, member in members.items():
        if match := _SPLIT_MEMBER.fullmatch(name):
            feature = match["a"] or match["b"] or match["c"] or match["d"]
            features = splits.setdefault((match["s"] or match["t"] or match["u"]).lower(), {})
            features[feature.lower() if feature in "XY" else feature] = member
    alike = len({frozenset(features) for features in splits.values()}) == 1
    return splits if alike and sum(map(len, splits.values())) == len(members) else {}


def _read_on(file: Any, offset: int, size_bytes: int) -> np.ndarray:
    return np.frombuffer(file.read(size_bytes), np.uint8)


def open_npz(entry: Entry, name: str, options: SourceOptions) -> Source:
    location, members = entry.location, {}
    with reporting_damage(location), SeekableFile(location) as raw, open_zip(raw) as archive:
        for info in zip_members(archive):
            key = info.filename.removesuffix(".npy")
            label = f"{location}[{key}]"
            with archive.open(info) as file:
                header = read_header(label, info.file_size, partial(_read_on, file))
            members[key] = _Member(StoredArray(location, label, key, header), info.filename)
    if not members:
        raise SourceError(f"{location} holds no arrays.")
    if {"format", "shape", "data"} <= set(members) and not options.select:
        raise SourceError(f"{location} holds a SciPy sparse matrix.", "Save it as a dense array, with toarray().")
    # Choosing whole members by name is the way out when they do not all follow the pattern.
    by_name = any(column in members for column in options.select)
    splits = {} if by_name else _by_split({k: m for k, m in members.items() if k not in options.drop})
    source: Source
    if splits:
        values = constant_text(list(splits))
        parts: list[Source] = []
        for number, features in enumerate(splits.values()):
            together = SideBySide([member.named(feature) for feature, member in features.items()])
            parts.append(Adapted(together, constants={SPLIT_COLUMN: (values, number)}))
        source = EndToEnd(parts)
        source.findings |= {key: Finding() for key in options.drop if key in members}
    else:
        source = SideBySide([member.named(key) for key, member in members.items()])
    source.label, source.detected = str(location), [{"path": str(location), "format": "npz"}]
    return source
