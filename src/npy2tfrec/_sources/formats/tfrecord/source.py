"""A TFRecord file of Examples as a source. It has no schema and no count of rows, so it is read once beforehand."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
from ...discovery.tfrecords import compression_of
from ...scan import Scan, WantedColumns, check_width
from ...source import Cursor, Piece, Report, Request, Source
from .reading import open_stream, place_in_file, read_record_runs
from .schema import Contents, KeyName, check_raw_names

# A part starts at the first record after a multiple of this many bytes.
_MARK_BYTES = 256 << 10
_NOT_EXAMPLES = (
    "Only tf.train.Example and SequenceExample can be read. "
    f"`{either('npy2tfrec verify', 'npy2tfrec.verify')}` checks the framing of any TFRecord file."
)


@dataclass(frozen=True)
class _RecordSpan:
    """The key of a piece: some whole records of a file. Several pieces may each take a part of them."""

    #: The records' numbers, and where their bytes lie once the file is inflated.
    records: range
    offset: int
    size_bytes: int
    #: The features to decode.
    features: tuple[Feature, ...]


class _InflatingCursor:
    """Reads spans of a compressed file in order, and each only once."""

    def __init__(self, location: Location, compression: str) -> None:
        self._stream = open_stream(location, compression)
        self._offset = -1
        self._data = np.empty(0, np.uint8)

    def fetch(self, piece: Piece) -> np.ndarray:
        span = piece.key
        if span.offset != self._offset:
            self._data = self._stream.read(span.offset, span.size_bytes)
            self._offset = span.offset
        return self._data

    def close(self) -> None:
        self._stream.close()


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
        for chunk in read_record_runs(self.location, self.compression, self.size_bytes):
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

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        features = tuple(
            _as_stored(f, scan.type_overrides.get(f.name)) for f in self.features if f.name in scan.columns
        )
        rows, offsets, start = self._rows, self._offsets, 0
        gap_bytes = bytes_of_gaps(features)
        step = max(1, 4 * scan.piece_bytes // max(1, gap_bytes))
        for stop in range(1, len(rows)):
            records, size_bytes = range(rows[start], rows[stop]), offsets[stop] - offsets[start]
            if size_bytes + len(records) * gap_bytes < scan.piece_bytes and stop < len(rows) - 1:
                continue
            for own in (records[at : at + step] for at in range(0, len(records), step)):
                share = size_bytes * len(own) // len(records)
                yield Piece(
                    source=self,
                    key=_RecordSpan(records, offsets[start], size_bytes, features),
                    rows=len(own),
                    start=own.start - records.start,
                    first_row=own.start,
                    record_bytes=share + len(own) * gap_bytes,
                    source_bytes=self.size_bytes * share / offsets[-1],
                    follows=own.start > 0 and self.compression != "none",
                )
            start = stop

    def open_cursor(self, spare_bytes: int) -> Cursor | None:
        return None if self.compression == "none" else _InflatingCursor(self.location, self.compression)

    def _records_of(self, piece: Piece) -> Records:
        span, data = piece.key, piece.data
        if data is None:
            with self.location.reader() as reader:
                data = reader.view(span.offset, span.size_bytes)
        offsets, _ = find_records(data, len(span.records), check=True)
        if len(offsets) <= len(span.records) or offsets[-1] != span.size_bytes:
            raise SourceError(f"{self.location} has changed since its records were counted.", "Convert it again.")
        return Records(data, offsets).slice(piece.start, piece.stop)

    def read(self, request: Request) -> Batch:
        piece = request.piece
        records, features = self._records_of(piece), piece.key.features
        try:
            found = Decoder(features, request.columns).decode(records.data, records.offsets[:-1])
        except ValueError as error:
            raise unreadable(self.location, piece.first_row, error) from None
        arrays = {f.name: as_arrow(f, found[f.name]) for f in features if f.name in found}
        return Batch(arrays, len(records), piece.locate)

    def row_name(self, row: int) -> str:
        return f"{self.location}, record {row:,}"

    def report(self, columns: WantedColumns, remarks: Remarks) -> Report:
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
    notes = [] if options.earlier else _array_notes(shared, features, options)
    for file in files:
        keys = {
            key: feature for key, feature in features.items() if key in file.contents.keys or not file.contents.rows
        }
        # A feature list has its steps, even if none of them has a kind.
        file.shared, file.features = shared, tuple(f for key, f in keys.items() if shared.kinds(key) or key[1])
        # Under an existing dataset's schema the shapes are settled as the parts are read.
        typed = {} if options.earlier else {f.name: replace(f, gaps=False, stored_as=None) for f in file.features}
        file.types = {f.name: InferredType(typed.get(f.name), f.gaps, refusal=shared.clash(k)) for k, f in keys.items()}
        file.notes = list(notes)
        if file.contents.unknown_fields:
            skipped = counted(file.contents.unknown_fields, "protobuf field")
            file.notes.append(Note(f"Skipped {skipped} in {file.label} that an Example does not have."))


def open_tfrecords(entries: Sequence[Entry], name: str | None, options: Options) -> list[TFRecordFile]:
    """Open some files, and give them one schema."""
    threads = options.workers or usable_cores()
    files = list(ordered_map(lambda entry: TFRecordFile(entry, options), entries, threads))
    if not any(file.contents.rows for file in files):
        raise SourceError(f"{entries[0].location} is empty: it has no rows.")
    _share_schema(files, options)
    return files


def check_raw_keys_exist(sources: Iterable[Source], options: Options) -> None:
    """Refuse a name in `raw=` that none of a conversion's TFRecord files has, unless the option was inherited."""
    if options.earlier and "raw" in options.earlier.inherited_options:
        return
    files = [file for source in sources for file in tfrecord_files(source)]
    check_raw_names(raw_types(options.raw), sorted({name for file in files for name, _ in file.contents.keys}))


def tfrecord_files(source: Source) -> list[TFRecordFile]:
    if isinstance(source, TFRecordFile):
        return [source]
    return [file for member in getattr(source, "members", ()) for file in tfrecord_files(member)]
