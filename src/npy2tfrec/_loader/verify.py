"""`verify`: a dataset against its manifest, or any TFRecord files against their own checksums.

*Loose files* are TFRecord files that belong to no dataset, and so have no manifest to be checked against.
"""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from glob import has_magic

from .._errors import SourceError
from .._format.manifest import Manifest
from .._format.names import INDEX_FOLDER, MANIFEST, index_name, tag_of
from .._format.validation import is_dataset, read_manifest
from .._notes import Note
from .._options.checks import checked, progress_bar, whole_number
from .._options.keywords import Dataset
from .._progress import ProgressBar
from .._sources.discovery.completeness import missing_shards
from .._sources.discovery.data_files import data_files
from .._sources.discovery.paths import list_files
from .._sources.discovery.tfrecords import are_tfrecords, compression_of
from .._sources.formats.tfrecord.reading import FileDamage, place_in_file, read_record_runs
from .._storage import Entry, Location, locate
from .._store.shards.verify import Damage, Verification, verify_dataset
from .._threads import ordered_map, usable_cores
from .._wording import counted, listed


def verify(path: Dataset, workers: int | None = None, *, progress: bool = False) -> Verification:
    """Check a dataset's sizes, checksums, framing, counts and indexes; or the framing and checksums of any TFRecords.

    Args:
        path: The dataset's folder or manifest. Or TFRecord files, compressed or not: one, a folder or a glob.
        workers: Threads. Default: the usable cores.
        progress: Show a progress bar.

    Returns:
        What was found, with every damaged shard. Damage is not raised.

    Raises:
        DatasetError: The manifest is missing or damaged.
    """
    threads = usable_cores() if workers is None else checked("workers", workers, whole_number(1))
    with closing(progress_bar(progress)) as bar:
        entries = _loose_files(path)
        if entries:
            return _verify_loose_files(path, entries, threads, bar)
        manifest = read_manifest(path)
        bar.total_bytes = sum(split.bytes for split in manifest.splits.values())
        bar("Verifying", 0)
        return verify_dataset(manifest, threads, partial(bar, "Verifying"))


def _verify_loose_files(path: Dataset, entries: list[Entry], threads: int, bar: ProgressBar) -> Verification:
    bar.total_bytes = sum(entry.size_bytes for entry in entries)
    results = list(ordered_map(partial(_check_file, partial(bar, "Verifying")), entries, threads))
    damage = tuple(file_damage for _, file_damage in results if file_damage)
    # If the path is a single file, such as train-00003-of-00012, the other eleven do not count as missing.
    if not isinstance(path, Manifest) and entries[0].location != locate(path):
        damage += missing_files(entry.location for entry in entries)
    return Verification(len(entries), sum(rows for rows, _ in results), bar.total_bytes, damage)


def missing_files(files: Iterable[Location]) -> tuple[Damage, ...]:
    """Return the damage of numbered files, such as train-00003-of-00012, of which some are not there."""
    return tuple(
        Damage("", pattern, range(0), f"going by their names, lack {counted(count, 'file')}")
        for pattern, count in missing_shards(files).items()
    )


def _loose_files(path: Dataset) -> list[Entry]:
    """Return the TFRecord files that a path names, unless they are a dataset or have merely lost their manifest."""
    if isinstance(path, Manifest):
        return []
    location = locate(path)
    if is_dataset(str(location)):
        return []
    if has_magic(location.path) and not location.entry():
        entries = _find_loose_files(location)
        if not entries:
            raise SourceError(f"{location} matches no TFRecord files.", "For a dataset, give its folder.")
        return entries
    with suppress(SourceError):  # The caller then says that there is no dataset.
        return _find_loose_files(location)
    return []


def _find_loose_files(location: Location) -> list[Entry]:
    root, all_entries = list_files(location, None)
    entries, notes = data_files(location, root, all_entries, "tfrecord")
    entries = [entry for entry in entries if not _describes_shards(entry.location.name)]
    first = entries[0].location if entries else root
    if root == location and _has_our_indexes(root, first):
        return []
    is_one_file = bool(entries) and first == location and not location.name.endswith(".json")
    if not is_one_file and not are_tfrecords(entries):
        return []
    empty = [entry.location for entry in entries if not entry.size_bytes]
    if empty:
        notes.append(Note(f"Found {counted(len(empty), 'empty file')}, which may be cut short: {listed(empty, 3)}."))
    for note in notes:
        note.log()
    return entries


def _describes_shards(name: str) -> bool:
    """Whether a file is a manifest or one of our block indexes."""
    return name == MANIFEST or bool(tag_of(name) and name.endswith(".index"))


def _has_our_indexes(folder: Location, first_file: Location) -> bool:
    """Whether `index` or `convert` wrote block indexes here, which shows a dataset that has lost its manifest."""
    if (folder / INDEX_FOLDER).entry():
        return True
    return bool(tag_of(first_file.name) and (first_file.parent / index_name(first_file.name)).entry())


def _check_file(progress: Callable[[int], object], entry: Entry) -> tuple[int, Damage | None]:
    """Return how many sound records a file starts with, and its first damage if it has any."""
    compression = compression_of(entry.location)
    rows = 0
    try:
        for chunk in read_record_runs(entry.location, compression, entry.size_bytes):
            rows += len(chunk.records)
    except FileDamage as damage:
        problem = f"{place_in_file(compression, damage.record, damage.offset)}: {damage.cause}"
        return rows, Damage("", str(entry.location), range(damage.record, damage.record + 1), problem)
    finally:
        progress(entry.size_bytes)
    return rows, None
