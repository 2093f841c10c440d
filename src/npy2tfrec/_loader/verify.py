"""`verify`: a dataset against its manifest, or any TFRecord files against their own checksums."""

from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext, suppress
from functools import partial
from glob import has_magic

from .._errors import SourceError, counted, listed
from .._format.manifest import Manifest
from .._format.names import INDEX_FOLDER, MANIFEST, index_name, tag_of
from .._format.validation import is_dataset, read_manifest
from .._notes import Note
from .._options.checks import checked, progress_bar, whole_number
from .._options.keywords import Dataset
from .._sources.discovery.completeness import missing_shards
from .._sources.discovery.paths import find_files
from .._sources.formats.tfrecord.files import are_tfrecords, compression_of
from .._sources.formats.tfrecord.scan import FileDamage, chunks, place_in_file
from .._storage import Entry, Location, locate
from .._store.shards.verify import Damage, Verification, verify_dataset
from .._threads import ordered_map, usable_cores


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
        if entries := _loose_files(path):
            bar.total_bytes = sum(entry.size_bytes for entry in entries)
            found = list(ordered_map(partial(_check_file, partial(bar, "Verifying")), entries, threads))
            damage = tuple(own for _, own in found if own)
            # One file that is named alone stands for itself.
            if not isinstance(path, Manifest) and entries[0].location != locate(path):
                damage += missing_files(entry.location for entry in entries)
            return Verification(len(entries), sum(rows for rows, _ in found), bar.total_bytes, damage)
        manifest = read_manifest(path)
        bar.total_bytes = sum(split.bytes for split in manifest.splits.values())
        bar("Verifying", 0)
        return verify_dataset(manifest, threads, partial(bar, "Verifying"))


def missing_files(files: Iterable[Location]) -> tuple[Damage, ...]:
    """Return the damage of numbered files, such as train-00003-of-00012, of which some are not there."""
    lacking = missing_shards(files).items()
    return tuple(Damage("", glob, range(0), f"going by their names, lack {counted(n, 'file')}") for glob, n in lacking)


def _describes_shards(name: str) -> bool:
    return name == MANIFEST or bool(tag_of(name) and name.endswith(".index"))


def _loose_files(path: Dataset) -> list[Entry]:
    """Empty unless the path names TFRecord files that are no dataset, and no dataset that has lost its manifest."""
    if isinstance(path, Manifest) or is_dataset(str(location := locate(path))):
        return []
    is_glob = has_magic(location.path) and not location.entry()
    with nullcontext() if is_glob else suppress(SourceError):
        root, entries, notes = find_files(location, None, "tfrecord")
        entries = [entry for entry in entries if not _describes_shards(entry.location.name)]
        first = entries[0].location if entries else root
        has_indexes = root == location and (
            (root / INDEX_FOLDER).entry() or (tag_of(first.name) and (first.parent / index_name(first.name)).entry())
        )
        is_one_file = bool(entries) and first == location and not location.name.endswith(".json")
        if not has_indexes and (is_one_file or are_tfrecords(entries)):
            if empty := [entry.location for entry in entries if not entry.size_bytes]:
                notes.append(
                    Note(f"Found {counted(len(empty), 'empty file')}, which may be cut short: {listed(empty, 3)}.")
                )
            for note in notes:
                note.log()
            return entries
        if is_glob:
            raise SourceError(f"{location} matches no TFRecord files.", "For a dataset, give its folder.")
    return []


def _check_file(progress: Callable[[int], object], entry: Entry) -> tuple[int, Damage | None]:
    rows, compression = 0, compression_of(entry.location)
    try:
        for chunk in chunks(entry.location, compression, entry.size_bytes):
            rows += len(chunk.records)
    except FileDamage as damage:
        problem = f"{place_in_file(compression, damage.record, damage.offset)}: {damage.cause}"
        return rows, Damage("", str(entry.location), range(damage.record, damage.record + 1), problem)
    finally:
        progress(entry.size_bytes)
    return rows, None
