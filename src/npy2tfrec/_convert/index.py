"""`index`: a manifest and indexes for another tool's TFRecord files, which stay as they are."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .._codec.blocks import make_blocks
from .._codec.decoding import Decoder
from .._columns.batch import Remarks
from .._columns.buffers import offsets_of
from .._columns.column import Column
from .._errors import DatasetError, SourceError, UsageError, either, listed, option, quoted
from .._format.manifest import Manifest, Shard
from .._format.names import INDEX_FOLDER, MANIFEST, SPLIT_COLUMN, WORK_FOLDER
from .._format.validation import is_inside_folder, read_manifest
from .._media.media_type import BadMedia
from .._notes import Note
from .._options.checks import progress_bar
from .._options.convert import Options
from .._options.keywords import Path
from .._options.selector import ColumnSelector
from .._options.values import raw_types
from .._progress import ProgressBar
from .._sources.combine.adapted import SplitsSource
from .._sources.discovery.data_files import data_files
from .._sources.discovery.paths import list_files, names_below, natural_key
from .._sources.discovery.split_names import innermost_split
from .._sources.discovery.tfrecords import compression_of, tfrecords_among
from .._sources.formats.images.checks import CheckedImages
from .._sources.formats.tfrecord.reading import read_record_runs
from .._sources.formats.tfrecord.source import TFRecordFile, bytes_of_gaps, tfrecord_files, unreadable
from .._sources.opening.open_sources import open_tfrecord_files
from .._sources.scan import Scan
from .._sources.source import Source
from .._storage import Entry, Location, locate
from .._threads import ordered_map, usable_cores
from .._writer.column_plan import Schema
from .._writer.commit import commit
from .._writer.encoding.encoder import ChunkEncoder
from .._writer.encoding.media_hints import likely_media
from .._writer.manifest.assemble import assemble
from .._writer.manifest.lineage import Lineage
from .._writer.manifest.run_record import describe_run, notes_of
from .._writer.output import digest
from .._writer.shard_index import ShardIndex
from .._writer.splitting.splitter import Splitter
from .._writer.totals import SplitTotals, Totals
from .._writer.writer import Written
from .columns.selection import select, with_channel_axes

_CONVERT = f"`{either('npy2tfrec convert', 'npy2tfrec.convert')}`"


def index(
    path: Path,
    *,
    label: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    raw: str | Sequence[str] | Mapping[str, Any] | None = None,
    image: str | Sequence[str] | None = None,
    channel_axis: str | Sequence[str] | Mapping[str, int | str | None] | None = None,
    allow: str | Sequence[str] | None = None,
    progress: bool = False,
) -> Manifest:
    """Make a folder of another tool's uncompressed TFRecord files a dataset, without copying or changing them.

    It adds a manifest and a hidden folder of indexes. An earlier index keeps the options that are not given again,
    and the splits that none of these files is named for.

    Args:
        path: The folder. A quoted glob or a file chooses among the files of its folder.
        label: The target; there may be several.
        id: Features that are not fed to the model.
        raw: Keys whose bytes are an array, as in {"x": "float32:28,28"} or {"x": "tensor"}.
        image: Keys whose bytes are image files. Each is checked now, and decoded when it is loaded.
        channel_axis: For scaling: the axis of an array's channels, as in {"x": 0} or {"x": "none"}.
        allow: Turn off the checks of these names, which errors show.
        progress: Show a progress bar.

    Returns:
        The dataset's manifest.

    Raises:
        UsageError: The files are compressed, or the folder holds a dataset that `convert` wrote.
        SourceError: A file is damaged, or does not hold Examples.

    Example:
        npy2tfrec.index("old", label="y")
        model.fit(npy2tfrec.load("old", batch_size=32, shuffle=True))
    """
    options = Options.parse(label=label, id=id, raw=raw, image=image, channel_axis=channel_axis, allow=allow)
    return run_index(locate(path), options, progress_bar(progress))


def _check_folder(folder: Location, entries: list[Entry]) -> Manifest | None:
    """Returns the earlier index."""
    earlier = None
    if (folder / MANIFEST).entry() or (folder / WORK_FOLDER).entry():
        try:
            is_indexed = (earlier := read_manifest(folder))._is_indexed
        except DatasetError:
            is_indexed = bool((folder / INDEX_FOLDER).entry())
        if not is_indexed:
            raise UsageError(
                f"{folder / MANIFEST} is not an earlier index, so it is not ours to replace.",
                f"If {_CONVERT} wrote it, load that dataset as it is. Otherwise move it.",
            )
    if not entries:
        raise SourceError(f"{folder} holds no TFRecord files.", f"Other formats are for {_CONVERT}.")
    for entry, compression in zip(entries, folder.each(compression_of, (e.location for e in entries)), strict=True):
        if compression != "none":
            raise UsageError(
                f"{entry.location} is {compression}-compressed, so no part of it can be read alone.",
                f"Use {_CONVERT} instead, which can compress the copy too.",
            )
        if not is_inside_folder("/".join(names_below(entry, folder))):
            raise UsageError(f"A manifest cannot name {entry.location}.", f"Rename it, or use {_CONVERT}.")
    return earlier


def _with_earlier_options(options: Options, earlier: Manifest) -> Options:
    """Fill in the options that are not given again. A label that was forgotten would become an input."""
    earlier_options = earlier.runs[-1]["options"] if earlier.runs else {}
    return replace(
        options,
        label=options.label or tuple(name for name in earlier.labels if not ColumnSelector(options.id).may_pick(name)),
        id=options.id or tuple(name for name in earlier.ids if not ColumnSelector(options.label).may_pick(name)),
        raw=options.raw or Options.parse(raw=earlier_options.get("raw")).raw,
        image=options.image or tuple(feature.name for feature in earlier.features if feature.media),
        channel_axis=options.channel_axis
        or Options.parse(channel_axis=earlier_options.get("channel_axis")).channel_axis,
    )


def _files_of_other_splits(folder: Location, chosen: list[Entry], earlier: Manifest) -> list[Entry]:
    """Return the files of an earlier index that stay, since they are named for other splits than the chosen ones."""
    chosen_splits = {innermost_split("/".join(names_below(entry, folder))) for entry in chosen}
    if None in chosen_splits:
        return []
    paths = [shard.path for split in earlier.splits.values() for shard in split.shards]
    staying = [folder / path for path in paths if innermost_split(path) not in chosen_splits]
    return list(filter(None, folder.each(lambda file: file.entry(), staying)))


def _members_by_split(source: Source, folder: Location, entries: list[Entry], options: Options) -> Mapping[str, list]:
    files = source.members[0] if isinstance(source, CheckedImages) else source
    if isinstance(files, SplitsSource):
        return files.by_split
    splits = {innermost_split("/".join(names_below(entry, folder))) for entry in entries}
    if len(splits) == 1 and not options.merges_splits:
        return {splits.pop() or "train": [files]}
    return {"train": [files]}


def _schema(source: Source, options: Options) -> Schema:
    shared, selection = tfrecord_files(source)[0].shared, select(source, options, None)
    features = shared.features(raw_types(options.raw))
    for key in filter(shared.clash, features):
        raise SourceError(
            f"The key {quoted(key[0])} has no one type: {shared.clash(key)}.",
            f"Use {_CONVERT} with {option('drop', key[0])}.",
        )
    decoded = {name: own.feature.media for name, own in source.types.items() if own.feature}
    features = {key: replace(feature, media=decoded.get(feature.name)) for key, feature in features.items()}
    features = dict(zip(features, with_channel_axes(features.values(), options), strict=True))
    stored = {feature.name for feature in features.values()}
    if "" in stored:
        raise SourceError("A key has no name.", f"Use {_CONVERT} with {option('select')}.")
    if paths := [
        name for name in options.image if not any(f.name == name and f.dtype == "binary" for f in features.values())
    ]:
        raise UsageError(f"{option('image')}: {listed(paths)} does not hold the bytes of images.", f"Use {_CONVERT}.")
    if outside := [name for name in selection.labels + selection.ids if name not in stored]:
        raise UsageError(
            f"{listed(outside)} is in the names of the folders, and not in the records.", f"Use {_CONVERT}."
        )
    left_out = [name for name in selection.columns if name not in stored]
    notes = [Note(f"Left out {listed(left_out)}, which only the names of the folders hold.")] if left_out else []
    return Schema(
        {}, tuple(features.values()), {}, tuple(selection.labels), tuple(selection.ids), False, left_out, notes
    )


def _check_images(schema: Schema, columns: dict[str, Column], file: Location, first: int) -> None:
    for name, media_type in ((f.name, f.media_type) for f in schema.features if f.media_type):
        for record, value in enumerate(columns[name].values, first):
            try:
                media_type.check(value.as_py())
            except BadMedia as error:
                raise SourceError(
                    f"{file}, record {record:,}: the {quoted(name)} {error}.",
                    f"Use {_CONVERT} with {option('on_error', 'skip')} to leave it out.",
                ) from None


def _index_file(
    folder: Location, schema: Schema, bar: ProgressBar, job: tuple[str, TFRecordFile]
) -> tuple[Shard, Totals]:
    (split, file), entries, totals = job, ShardIndex(), Totals()
    decoder = Decoder(schema.features, [feature.name for feature in schema.features])
    step = max(1, 4 * Scan(frozenset()).piece_bytes // max(1, bytes_of_gaps(schema.features)))
    for chunk in read_record_runs(file.location, "none", file.size_bytes):
        records, blocks = chunk.records, make_blocks(chunk.records, Options().shard_bytes, "none")
        entries.add(blocks, offsets_of(blocks.stored_bytes), 0, len(blocks.rows))
        for start in range(0, len(records), step):
            starts = records.offsets[:-1][start : start + step]
            try:
                columns = decoder.decode(records.data, starts)
            except ValueError as error:
                raise unreadable(file.location, chunk.first + start, error) from None
            _check_images(schema, columns, file.location, chunk.first + start)
            totals.remarks.update(likely_media(schema.features, columns))
            record_bytes = int(records.sizes[start : start + step].sum())
            own = SplitTotals.of_rows(0, schema, columns, record_bytes, measured=True)
            totals.merge(Totals(0, {split: own}, int(records.sizes.max()), stretches=[(split, len(starts))]), schema)
        bar("Indexing", len(records.data))
    if entries.size_bytes != file.size_bytes:
        raise SourceError(f"{file.location} changed while it was being indexed.", "Try again once it is complete.")
    shard, data = entries.finish("/".join(names_below(Entry(file.location, 0, 0), folder)), "none")
    shard = replace(shard, foreign=True)
    (folder / shard.index_path).write_bytes(data)
    return shard, totals


@dataclass(frozen=True)
class _StagedIndexes:
    """The indexes that a run has written, as the `StagedFiles` of its commit."""

    folder: Location
    check_lock: Callable[[], None]

    def sync(self) -> None:
        (self.folder / INDEX_FOLDER).sync_folder()

    def check(self, manifest: Manifest) -> None:
        self.check_lock()

    def remove_replaced(self, manifest: Manifest) -> None:
        in_use = {self.folder / shard.index_path for split in manifest.splits.values() for shard in split.shards}
        for entry in (self.folder / INDEX_FOLDER).entries():
            if entry.location not in in_use and entry.location.name.endswith(".index"):
                entry.location.remove()


def run_index(given: Location, options: Options, bar: ProgressBar) -> Manifest:
    folder, all_entries = list_files(given, None)
    entries, notes = data_files(given, folder, all_entries, "tfrecord")
    with folder.lock() as check_lock, closing(bar):
        earlier = _check_folder(folder, tfrecords_among(entries))
        for own in (folder, folder / INDEX_FOLDER):
            own.remove_unfinished_files()
        if earlier:
            options = _with_earlier_options(options, earlier)
            entries += _files_of_other_splits(folder, entries, earlier)
            entries.sort(key=lambda entry: natural_key(entry.location.path))
        inputs = open_tfrecord_files(folder, entries, notes, options)
        source, schema = inputs.source, _schema(inputs.source, options)
        members = _members_by_split(source, folder, entries, options)
        jobs = [
            (s, f) for s, own in members.items() for member in own for f in tfrecord_files(member) if f.contents.rows
        ]
        (folder / INDEX_FOLDER).make_folder()
        bar.total_bytes, written = source.size_bytes, Written({}, Totals())
        results = ordered_map(partial(_index_file, folder, schema, bar), jobs, usable_cores())
        for (split, _), (shard, totals) in zip(jobs, results, strict=True):
            written.shards.setdefault(split, []).append(shard)
            written.totals.merge(totals, schema)
        report = source.report({}, Remarks())
        splitter = Splitter(naming_column=SPLIT_COLUMN) if len(members) > 1 else Splitter(default=next(iter(members)))
        run_id = digest(repr(inputs.fingerprint).encode())
        notes = report.notes + notes_of(schema, written.totals)
        run = describe_run(
            run_id, report.detected, notes, ChunkEncoder(schema, splitter, True), written.totals, options
        )
        manifest = assemble(folder, Lineage(), schema, written, run, options)
        is_replacing = (folder / MANIFEST).entry() is not None
        manifest = commit(folder, manifest, _StagedIndexes(folder, check_lock), is_replacing=is_replacing)
    for note in notes:
        note.log()
    return manifest
