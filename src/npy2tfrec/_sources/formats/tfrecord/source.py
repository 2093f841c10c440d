"""A TFRecord file of Examples as a source. It has no schema and no count of rows, so it is read once beforehand."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...._codec.decoding import Decoder
from ...._codec.framing import Records, find_records
from ...._codec.parsing import BadRecord
from ...._columns.batch import Batch, Remarks
from ...._columns.evidence import InferredType
from ...._columns.to_arrow import as_arrow
from ...._errors import SourceError, counted, either, listed, option
from ...._format.schema import Feature
from ...._notes import Note
from ...._options.convert import Options
from ...._options.values import raw_types
from ...._storage import Entry, Location
from ...._threads import ordered_map, usable_cores
from ...base import Columns, Cursors, Part, Report, Scan, Source, check_width
from .files import compression_of
from .scan import chunks, open_stream, place_in_file
from .schema import Contents, KeyName, check_raw_names

# A part starts at the first record after a multiple of this many bytes.
_MARK_BYTES = 256 << 10
_NOT_EXAMPLES = (
    "Only tf.train.Example and SequenceExample can be read. "
    f"`{either('npy2tfrec verify', 'npy2tfrec.verify')}` checks the framing of any TFRecord file."
)


@dataclass(kw_only=True)
class _RecordsPart(Part):
    location: Location
    compression: str
    features: tuple[Feature, ...]
    #: The records in its bytes. Its own are so many `rows` from the number `first` on.
    records: range
    first: int
    rows: int
    offset: int
    size_bytes: int
    is_last: bool
    data: np.ndarray | None = field(default=None, repr=False)

    def fetch(self, cursors: Cursors) -> Part:
        if self.compression == "none":
            return self
        stream = cursors.get(self.location, lambda: open_stream(self.location, self.compression))
        data = cursors.get((self.location, self.offset), lambda: stream.read(self.offset, self.size_bytes))
        if self.first + self.rows == self.records.stop:
            cursors.release((self.location, self.offset))
        if self.is_last:
            cursors.release(self.location)
        return replace(self, data=data)

    def _records(self) -> Records:
        if (data := self.data) is None:
            with self.location.reader() as reader:
                data = reader.view(self.offset, self.size_bytes)
        offsets, _ = find_records(data, len(self.records), check=True)
        if len(offsets) <= len(self.records) or offsets[-1] != self.size_bytes:
            raise SourceError(f"{self.location} has changed since its records were counted.", "Convert it again.")
        return Records(data, offsets).slice(skipped := self.first - self.records.start, skipped + self.rows)

    def read(self, columns: Columns) -> Batch:
        records = self._records()
        try:
            found = Decoder(self.features, columns).decode(records.data, records.offsets[:-1])
        except ValueError as error:
            raise unreadable(self.location, self.first, error) from None
        arrays = {f.name: as_arrow(f, found[f.name]) for f in self.features if f.name in found}
        return Batch(arrays, self.rows, lambda column, row: f"{self.location}, record {self.first + row:,}")


def bytes_of_gaps(features: Sequence[Feature]) -> int:
    """A key that a record lacks takes memory all the same."""
    return sum(feature.row_bytes or 32 for feature in features if feature.gaps)


def unreadable(location: Location, first: int, error: ValueError) -> SourceError:
    """For an error of the decoder, in the records from number `first` on."""
    if isinstance(error, BadRecord):
        return SourceError(f"{location}, record {first + error.row:,} {error.problem}.")
    return SourceError(f"{location}, record {first:,} or later: {error}.")


def _as_stored(feature: Feature, target: Feature | None) -> Feature:
    """Where a dataset has lists, a key that happens to have one value in each of these records is a list too."""
    stored = feature.stored_as
    if not (stored and target) or stored.listed or len(target.shape) != len(feature.shape) + 1:
        return feature
    shape = (*feature.shape[: stored.steps], 1, *feature.shape[stored.steps :])
    return replace(feature, shape=shape, stored_as=stored._replace(listed=True))


class TFRecordFile(Source):
    """It has its types once it has met the files that go with it."""

    format = "tfrecord"
    columns_vary = True
    #: What it and the files that go with it hold, and the features that follow.
    shared: Contents
    features: tuple[Feature, ...]

    def __init__(self, entry: Entry, options: Options) -> None:
        self.location, self.label, self.size_bytes = entry.location, str(entry.location), entry.size_bytes
        self.compression, self.contents = compression_of(entry.location), Contents()
        self._rows, self._offsets = array("q"), array("q")
        raw, end = raw_types(options.raw), 0
        for chunk in chunks(self.location, self.compression, self.size_bytes):
            offsets = chunk.records.offsets + chunk.offset
            try:
                self.contents.add(Contents.of(chunk.records, chunk.first, self.label, raw))
            except BadRecord as error:
                where = place_in_file(self.compression, chunk.first + error.row, int(offsets[error.row]))
                raise SourceError(f"{self.label}, {where} {error.problem}.", _NOT_EXAMPLES) from None
            check_width(self.label, len(self.contents.keys))
            before = self._offsets[-1] // _MARK_BYTES if self._offsets else -1
            marked = np.flatnonzero(np.diff(offsets[:-1] // _MARK_BYTES, prepend=before))
            self._rows.extend((marked + chunk.first).tolist())
            self._offsets.extend(offsets[marked].tolist())
            end = int(offsets[-1])
        self._rows.append(self.contents.rows)
        self._offsets.append(end)

    def parts(self, scan: Scan) -> Iterator[Part]:
        features = tuple(
            _as_stored(f, scan.type_overrides.get(f.name)) for f in self.features if f.name in scan.columns
        )
        rows, offsets, start = self._rows, self._offsets, 0
        gap_bytes = bytes_of_gaps(features)
        step = max(1, 4 * scan.part_bytes // max(1, gap_bytes))
        for stop in range(1, len(rows)):
            records, size_bytes = range(rows[start], rows[stop]), offsets[stop] - offsets[start]
            if size_bytes + len(records) * gap_bytes < scan.part_bytes and stop < len(rows) - 1:
                continue
            for own in (records[at : at + step] for at in range(0, len(records), step)):
                share = size_bytes * len(own) // len(records)
                yield _RecordsPart(
                    location=self.location,
                    compression=self.compression,
                    features=features,
                    records=records,
                    first=own.start,
                    rows=len(own),
                    offset=offsets[start],
                    size_bytes=size_bytes,
                    is_last=own.stop == rows[-1],
                    record_bytes=share + len(own) * gap_bytes,
                    source_bytes=self.size_bytes * share / offsets[-1],
                    follows=own.start > 0 and self.compression != "none",
                )
            start = stop

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        facts = {"kind": self.shared.kind, "compression": self.compression, "records": self.contents.rows}
        return Report([{"path": self.label, "format": self.format, **facts}], list(self.notes))


def _array_notes(shared: Contents, features: Mapping[KeyName, Feature], options: Options) -> list[Note]:
    """Bytes that always have one size are seldom anything but an array."""
    names = sorted(
        key[0]
        for key, facts in shared.keys.items()
        if features[key].dtype == "binary" and options.stores(features[key].name)
        if facts.rows > 1 and facts.shortest_bytes == facts.longest_bytes
    )
    if not names:
        return []
    flag = option("raw", f"{names[0]}=DTYPE:SHAPE")
    return [Note(f"The bytes of {listed(names, 3)} have one size in every record. If they are an array, use {flag}.")]


def _share_schema(files: Sequence[TFRecordFile], options: Options) -> None:
    """One file may have a single value, or only text, where another has a list or any bytes."""
    shared = Contents()
    for file in files:
        shared.add(file.contents)
    with_values = {key for key in shared.keys if shared.kinds(key)}
    for own, label in ((file.contents, file.label) for file in files if file.contents.rows):
        # Other messages can parse as Examples, but then their keys hold nothing.
        if not any(map(own.kinds, own.keys)) and (
            not with_values or own.unknown_fields or own.keys.keys() - with_values
        ):
            raise SourceError(
                f"{label} does not hold Examples: no key of its {counted(own.rows, 'record')} has values.",
                _NOT_EXAMPLES,
            )
    features = shared.features(raw_types(options.raw))
    notes = [] if options.assumed else _array_notes(shared, features, options)
    for file in files:
        keys = {
            key: feature for key, feature in features.items() if key in file.contents.keys or not file.contents.rows
        }
        # A feature list has its steps, even if none of them has a kind.
        file.shared, file.features = shared, tuple(f for key, f in keys.items() if shared.kinds(key) or key[1])
        # Under an existing dataset's schema the shapes are settled as the parts are read.
        typed = {} if options.assumed else {f.name: replace(f, gaps=False, stored_as=None) for f in file.features}
        file.types = {f.name: InferredType(typed.get(f.name), f.gaps, refusal=shared.clash(k)) for k, f in keys.items()}
        file.notes = list(notes)
        if file.contents.unknown_fields:
            skipped = counted(file.contents.unknown_fields, "protobuf field")
            file.notes.append(Note(f"Skipped {skipped} in {file.label} that an Example does not have."))


def open_together(groups: Sequence[Sequence[Entry]], options: Options) -> dict[Entry, TFRecordFile]:
    """The files of each group get one schema."""
    entries = list(dict.fromkeys(entry for group in groups for entry in group))
    threads = options.workers or usable_cores()
    files = dict(zip(entries, ordered_map(lambda entry: TFRecordFile(entry, options), entries, threads), strict=True))
    for group in groups:
        if not any(files[entry].contents.rows for entry in group):
            raise SourceError(f"{group[0].location} is empty: it has no rows.")
        _share_schema([files[entry] for entry in group], options)
    if "raw" not in options.assumed.get("inherited", ()):
        check_raw_names(raw_types(options.raw), sorted({name for f in files.values() for name, _ in f.contents.keys}))
    return files


def open_alone(entry: Entry, name: str, options: Options) -> Source:
    return open_together([[entry]], options)[entry]


def tfrecord_files(source: Source) -> list[TFRecordFile]:
    if isinstance(source, TFRecordFile):
        return [source]
    return [file for member in getattr(source, "members", ()) for file in tfrecord_files(member)]
