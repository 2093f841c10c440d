"""A TFRecord file of Examples as a source. It has no schema and no count of rows, so it is read once beforehand."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...._codec.decoding import Decoder
from ...._codec.framing import Records, find_records
from ...._codec.parsing import BadRecord
from ...._columns.batch import Batch, NoteCounts
from ...._columns.to_arrow import as_arrow
from ...._errors import SourceError
from ...._format.schema import Feature
from ...._notes import Note
from ...._options.convert import Options
from ...._options.values import raw_types
from ...._storage import Entry, Location
from ...._threads import ordered_map, usable_cores
from ...._wording import counted
from ...discovery.tfrecords import compression_of
from ...scan import Scan, WantedColumns, check_width
from ...source import Piece, PieceCursor, Report, Request, SizedSource
from .contents import Contents
from .raw import RawTypes, check_raw_names
from .reading import RecordRun, place_in_file, read_record_runs
from .shared_schema import NOT_EXAMPLES_HINT, SharedSchema
from .spans import InflatingCursor, RecordMarks, RecordSpan

#: What a missing value is taken to cost in memory, if its feature has no fixed size.
_MISSING_VALUE_BYTES = 32
#: The missing values of one piece may take this many times the usual size of a piece.
_MISSING_VALUES_FACTOR = 4


class _SpanToDecode(NamedTuple):
    """The key of a piece. Several pieces may each take some of the span's records."""

    span: RecordSpan
    features: tuple[Feature, ...]


class TFRecordFile(SizedSource):
    """One file of Examples or SequenceExamples. It has types only after `adopt_schema`."""

    format = "tfrecord"
    columns_vary = True
    #: What it and the files that go with it hold together.
    shared: Contents
    #: The features that can be decoded from it.
    features: tuple[Feature, ...]

    def __init__(self, entry: Entry, options: Options) -> None:
        self.location = entry.location
        self.label = str(entry.location)
        self.size_bytes = entry.size_bytes
        self.compression = compression_of(entry.location)
        #: What this file alone holds.
        self.contents = Contents()
        self._marks = RecordMarks()
        raw = raw_types(options.raw)
        for run in read_record_runs(self.location, self.compression, self.size_bytes):
            self.contents.add(self._contents_of(run, raw))
            check_width(self.label, len(self.contents.keys))
            self._marks.add(run)

    def _contents_of(self, run: RecordRun, raw: RawTypes) -> Contents:
        try:
            return Contents.of(run.records, run.first, self.label, raw)
        except BadRecord as error:
            offset = run.offset + int(run.records.offsets[error.row])
            place = place_in_file(self.compression, run.first + error.row, offset)
            raise SourceError(f"{self.label}, {place} {error.problem}.", NOT_EXAMPLES_HINT) from None

    def adopt_schema(self, schema: SharedSchema) -> None:
        """Take the types that follow from this file and those that go with it."""
        self.shared = schema.contents
        self.features = schema.features_of(self.contents)
        self.types = schema.types_of(self.contents)
        notes = list(schema.notes)
        if self.contents.unknown_fields:
            skipped = counted(self.contents.unknown_fields, "protobuf field")
            notes.append(Note(f"Skipped {skipped} in {self.label} that an Example does not have."))
        self.notes = notes

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        wanted = [feature for feature in self.features if feature.name in scan.columns]
        features = tuple(_listed_like(feature, scan.type_overrides.get(feature.name)) for feature in wanted)
        missing_row_bytes = missing_value_bytes(features)
        # A missing value takes its full size once decoded, so even a span of tiny records may need several pieces.
        most_rows = max(1, _MISSING_VALUES_FACTOR * scan.piece_bytes // max(1, missing_row_bytes))
        for span in self._marks.spans(scan.piece_bytes, missing_row_bytes):
            for start in range(0, len(span.records), most_rows):
                records = span.records[start : start + most_rows]
                share_bytes = span.size_bytes * len(records) // len(span.records)
                yield Piece(
                    source=self,
                    key=_SpanToDecode(span, features),
                    rows=len(records),
                    start=start,
                    first_row=records.start,
                    record_bytes=share_bytes + len(records) * missing_row_bytes,
                    source_bytes=self.size_bytes * share_bytes / self._marks.size_bytes,
                    follows=records.start > 0 and self.compression != "none",
                )

    def open_cursor(self, spare_bytes: int) -> PieceCursor | None:
        if self.compression == "none":
            return None
        return InflatingCursor(self.location, self.compression)

    def read(self, request: Request) -> Batch:
        piece = request.piece
        features = piece.key.features
        records = self._read_records(piece)
        try:
            columns = Decoder(features, request.columns).decode(records.data, records.offsets[:-1])
        except ValueError as error:
            raise decoding_error(self.location, piece.first_row, error) from None
        arrays = {}
        for feature in features:
            if feature.name in columns:
                arrays[feature.name] = as_arrow(feature, columns[feature.name])
        return Batch(arrays, len(records), piece.locate)

    def _read_records(self, piece: Piece) -> Records:
        """Return a piece's records, with their checksums checked again."""
        span = piece.key.span
        data = piece.data
        if data is None:
            with self.location.reader() as reader:
                data = reader.view(span.offset, span.size_bytes)
        offsets, _ = find_records(data, len(span.records), check=True)
        record_count = len(offsets) - 1
        if record_count < len(span.records) or offsets[-1] != span.size_bytes:
            raise SourceError(f"{self.location} has changed since its records were counted.", "Convert it again.")
        return Records(data, offsets).slice(piece.start, piece.stop)

    def row_name(self, row: int) -> str:
        return f"{self.location}, record {row:,}"

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        detected = {
            "path": self.label,
            "format": self.format,
            "kind": self.shared.kind,
            "compression": self.compression,
            "records": self.contents.rows,
        }
        return Report([detected], list(self.notes))


def _listed_like(feature: Feature, target: Feature | None) -> Feature:
    """Return the feature as lists of one value, if these records have scalars where `target` has lists.

    `target` is the type that the user or an existing dataset has fixed. An Example stores a scalar as a list of one.
    """
    stored_as = feature.stored_as
    if stored_as is None or target is None:
        return feature
    if stored_as.listed or len(target.shape) != len(feature.shape) + 1:
        return feature
    list_axis = 1 if stored_as.steps else 0
    shape = (*feature.shape[:list_axis], 1, *feature.shape[list_axis:])
    return replace(feature, shape=shape, stored_as=stored_as._replace(listed=True))


def missing_value_bytes(features: Sequence[Feature]) -> int:
    """Return the most memory that one row's missing values take once decoded, although they take none in the file."""
    return sum(feature.row_bytes or _MISSING_VALUE_BYTES for feature in features if feature.gaps)


def decoding_error(location: Location, first: int, error: ValueError) -> SourceError:
    """Return the error to show when `Decoder` raised `error` for records whose first has the number `first`."""
    if isinstance(error, BadRecord):
        return SourceError(f"{location}, record {first + error.row:,} {error.problem}.")
    return SourceError(f"{location}, record {first:,} or later: {error}.")


def open_tfrecords(entries: Sequence[Entry], name: str | None, options: Options) -> list[TFRecordFile]:
    """Open some files, and give them one schema."""
    threads = options.workers or usable_cores()
    files = list(ordered_map(lambda entry: TFRecordFile(entry, options), entries, threads))
    if not any(file.contents.rows for file in files):
        raise SourceError(f"{entries[0].location} is empty: it has no rows.")
    schema = SharedSchema([(file.label, file.contents) for file in files], options)
    for file in files:
        file.adopt_schema(schema)
    return files


def check_raw_keys_exist(sources: Iterable[SizedSource], options: Options) -> None:
    """Refuse a name in `raw=` that none of the TFRecord files has, unless an existing dataset supplied the option."""
    if options.earlier and "raw" in options.earlier.inherited_options:
        return
    files = [file for source in sources for file in tfrecord_files(source)]
    names = {key.name for file in files for key in file.contents.keys}
    check_raw_names(raw_types(options.raw), sorted(names))


def tfrecord_files(source: SizedSource) -> list[TFRecordFile]:
    """Return the TFRecord files that a source is made of, at any depth."""
    if isinstance(source, TFRecordFile):
        return [source]
    return [file for member in getattr(source, "members", ()) for file in tfrecord_files(member)]
