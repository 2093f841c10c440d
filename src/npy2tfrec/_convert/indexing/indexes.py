"""Reading TFRecord files to check and measure their records, and writing an index of blocks for each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..._codec.blocks import make_blocks
from ..._codec.decoding import Decoder
from ..._columns.buffers import offsets_of
from ..._columns.column import Column
from ..._errors import SourceError
from ..._format.manifest import Manifest, Shard
from ..._format.names import INDEX_FOLDER
from ..._media.media_type import BadMedia
from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.formats.tfrecord.reading import RecordRun, read_record_runs
from ..._sources.formats.tfrecord.source import TFRecordFile, decoding_error, missing_value_bytes
from ..._sources.scan import Scan
from ..._storage import Entry, Location
from ..._threads import ordered_map, usable_cores
from ..._wording import option, quoted
from ..._writer.column_plan import Schema
from ..._writer.encoding.media_hints import likely_media
from ..._writer.shard_index import ShardIndex
from ..._writer.totals import SplitTotals, Totals
from ..._writer.writer import Written
from .files import path_in
from .hints import CONVERT


def write_indexes(
    folder: Location, files_by_split: dict[str, list[TFRecordFile]], schema: Schema, progress: Progress
) -> Written:
    """Index the files on threads, and return them as the shards of their splits. Empty files are passed over."""
    indexers = (
        _FileIndexer(folder, split, file, schema, progress)
        for split, files in files_by_split.items()
        for file in files
        if file.contents.rows
    )
    (folder / INDEX_FOLDER).make_folder()
    written = Written({}, Totals())
    for indexed in ordered_map(_FileIndexer.write_index, indexers, usable_cores()):
        written.shards.setdefault(indexed.split, []).append(indexed.shard)
        written.totals.merge(indexed.totals, schema)
    return written


@dataclass(frozen=True)
class _IndexedFile:
    """A file as a shard of a split, and the totals of its rows."""

    split: str
    shard: Shard
    totals: Totals


class _FileIndexer:
    """The one pass over a file that checks its records, measures them and writes their index."""

    def __init__(self, folder: Location, split: str, file: TFRecordFile, schema: Schema, progress: Progress) -> None:
        self._folder = folder
        self._split = split
        self._file = file
        self._schema = schema
        self._progress = progress
        self._decoder = Decoder(schema.features, [feature.name for feature in schema.features])
        # A key that a record lacks takes memory once it is decoded, so small records can grow manyfold.
        missing_bytes_per_row = max(1, missing_value_bytes(schema.features))
        self._rows_per_decode = max(1, 4 * Scan().piece_bytes // missing_bytes_per_row)
        self._totals = Totals()

    def write_index(self) -> _IndexedFile:
        """Read the file and write its index. Raise a SourceError if a record is bad or the file changes meanwhile."""
        file = self._file
        shard_index = ShardIndex()
        for run in read_record_runs(file.location, "none", file.size_bytes):
            blocks = make_blocks(run.records, Options().shard_bytes, "none")
            shard_index.add(blocks, offsets_of(blocks.stored_bytes), 0, len(blocks.rows))
            for start in range(0, len(run.records), self._rows_per_decode):
                self._measure(run, slice(start, start + self._rows_per_decode))
            self._progress("Indexing", len(run.records.data))
        if shard_index.size_bytes != file.size_bytes:
            raise SourceError(f"{file.location} changed while it was being indexed.", "Try again once it is complete.")
        shard, index_data = shard_index.finish(path_in(self._folder, Entry(file.location, 0, 0)), "none")
        shard = replace(shard, foreign=True)  # Another tool wrote the file.
        (self._folder / shard.index_path).write_bytes(index_data)
        return _IndexedFile(self._split, shard, self._totals)

    def _measure(self, run: RecordRun, rows: slice) -> None:
        """Decode and check the `rows` of some consecutive records, and add them to the totals."""
        schema = self._schema
        records = run.records
        first_record = run.first + rows.start
        record_starts = records.offsets[:-1][rows]
        try:
            columns = self._decoder.decode(records.data, record_starts)
        except ValueError as error:
            raise decoding_error(self._file.location, first_record, error) from None
        self._check_media(columns, first_record)
        self._totals.note_counts.update(likely_media(schema.features, columns))
        record_bytes = int(records.sizes[rows].sum())
        totals = Totals(
            splits={self._split: SplitTotals.of_rows(0, schema, columns, record_bytes, measured=True)},
            largest_record_bytes=int(records.sizes.max()),
            stretches=[(self._split, len(record_starts))],
        )
        self._totals.merge(totals, schema)

    def _check_media(self, columns: dict[str, Column], first_record: int) -> None:
        """Refuse a record with a media file that cannot be decoded."""
        for feature in self._schema.features:
            media_type = feature.media_type
            if media_type is None:
                continue
            for record, value in enumerate(columns[feature.name].values, first_record):
                try:
                    media_type.check(value.as_py())
                except BadMedia as error:
                    raise SourceError(
                        f"{self._file.location}, record {record:,}: the {quoted(feature.name)} {error}.",
                        f"Use {CONVERT} with {option('on_error', 'skip')} to leave it out.",
                    ) from None


@dataclass(frozen=True)
class StagedIndexes:
    """The indexes that a run has written, as the `StagedFiles` of its commit."""

    folder: Location
    check_lock: Callable[[], None]

    def sync(self) -> None:
        (self.folder / INDEX_FOLDER).sync_folder()

    def check(self, manifest: Manifest) -> None:
        self.check_lock()

    def remove_replaced(self, manifest: Manifest) -> None:
        """Remove the indexes of files that the manifest no longer names. The TFRecord files are never removed."""
        in_use = {self.folder / shard.index_path for split in manifest.splits.values() for shard in split.shards}
        for entry in (self.folder / INDEX_FOLDER).entries():
            if entry.location not in in_use and entry.location.name.endswith(".index"):
                entry.location.remove()
