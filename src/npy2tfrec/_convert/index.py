"""`index`: a manifest and indexes for another tool's TFRecord files, which stay as they are."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from .._columns.batch import NoteCounts
from .._format.manifest import Manifest
from .._format.names import INDEX_FOLDER, MANIFEST, SPLIT_COLUMN
from .._notes import Note
from .._options.checks import progress_bar
from .._options.convert import Options
from .._options.keywords import Path
from .._progress import ProgressBar
from .._sources.discovery.data_files import data_files
from .._sources.discovery.paths import list_files, natural_key
from .._sources.discovery.tfrecords import tfrecords_among
from .._sources.opening.open_sources import open_tfrecord_files
from .._storage import Entry, Location, locate
from .._writer.commit import commit
from .._writer.encoding.encoder import ChunkEncoder
from .._writer.manifest.assemble import assemble
from .._writer.manifest.lineage import Lineage
from .._writer.manifest.run_record import describe_run, notes_of
from .._writer.output import digest
from .._writer.splitting.splitter import Splitter
from .indexing.earlier_index import files_of_other_splits, read_earlier_index, with_earlier_options
from .indexing.features import schema_of_records
from .indexing.files import check_can_be_indexed, files_by_split
from .indexing.indexes import StagedIndexes, write_indexes


def index(
    path: Path,
    *,
    label: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    raw: str | Sequence[str] | Mapping[str, Any] | None = None,
    image: str | Sequence[str] | None = None,
    audio: str | Sequence[str] | None = None,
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
        audio: The same for sound files.
        channel_axis: The axis of an array's channels, as in {"x": 0} or {"x": "none"}.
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
    options = Options.parse(
        label=label, id=id, raw=raw, image=image, audio=audio, channel_axis=channel_axis, allow=allow
    )
    return run_index(locate(path), options, progress_bar(progress))


def run_index(path: Location, options: Options, progress: ProgressBar) -> Manifest:
    """Do what `index` does, with options that have been parsed. The command line calls this."""
    folder, all_entries = list_files(path, None)
    entries, notes_on_files = data_files(path, folder, all_entries, "tfrecord")
    with folder.lock() as check_lock, closing(progress):
        tfrecords = tfrecords_among(entries)
        earlier = read_earlier_index(folder)
        check_can_be_indexed(folder, tfrecords)
        folder.remove_unfinished_files()
        (folder / INDEX_FOLDER).remove_unfinished_files()
        if earlier:
            options = with_earlier_options(options, earlier)
            entries += files_of_other_splits(folder, entries, earlier)
            entries.sort(key=lambda entry: natural_key(entry.location.path))
        manifest, notes = _index_files(folder, entries, notes_on_files, options, progress)
        is_replacing = (folder / MANIFEST).entry() is not None
        manifest = commit(folder, manifest, StagedIndexes(folder, check_lock), is_replacing=is_replacing)
    for note in notes:
        note.log()
    return manifest


def _index_files(
    folder: Location, entries: list[Entry], notes_on_files: list[Note], options: Options, progress: ProgressBar
) -> tuple[Manifest, list[Note]]:
    """Write an index for each file. Return the manifest to commit, and all the run's notes."""
    inputs = open_tfrecord_files(folder, entries, notes_on_files, options)
    source = inputs.source
    schema = schema_of_records(source, options)
    files = files_by_split(source, folder, entries, options)
    progress.total_bytes = source.size_bytes
    written = write_indexes(folder, files, schema, progress)

    # The run is recorded as a conversion that had put the rows in these splits would be.
    if len(files) > 1:
        splitter = Splitter(naming_column=SPLIT_COLUMN)
    else:
        [only_split] = files
        splitter = Splitter(default=only_split)
    encoder = ChunkEncoder(schema, splitter, measure=True)
    report = source.report({}, NoteCounts())
    notes = report.notes + notes_of(schema, written.totals)
    run_id = digest(repr(inputs.fingerprint).encode())
    run = describe_run(run_id, report.detected, notes, encoder, written.totals, options)
    return assemble(folder, Lineage(), schema, written, run, options), notes
