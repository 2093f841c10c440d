"""Describing the files of tables and arrays, which are read end to end: the format, split and partition of each."""

from collections.abc import Sequence
from dataclasses import replace

from ..._errors import SourceError, UsageError
from ..._format.names import MANIFEST, tag_of
from ..._format.validation import read_manifest
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..._wording import counted, option
from ..registry import FORMATS, Format
from .completeness import check_no_shard_is_missing
from .data_files import data_files, visible_files
from .file_formats import format_of
from .file_set import DataFile, FileSet
from .huggingface.saved import is_in_saved_dataset, saved_splits
from .paths import partitions_of
from .splits import folder_splits
from .table_formats import check_is_no_table_format
from .tfrecords import are_tfrecords


def table_files(path: Location, root: Location, all_entries: list[Entry], options: Options) -> FileSet:
    """Return those of a path's files that hold its tables or arrays."""
    entries, notes = data_files(path, root, all_entries, options.format)
    _check_are_no_shards_with_a_rule(entries[0].location, options)
    files = describe_files(path, root, entries, notes, options)
    if not notes:
        return files
    passed_over = set(visible_files(root, all_entries)).difference(entries)
    return replace(files, passed_over=sorted(passed_over, key=lambda entry: entry.location.path))


def describe_files(
    path: Location, root: Location, entries: list[Entry], notes: Sequence[Note], options: Options
) -> FileSet:
    """Decide the format, split and partition of each of a path's data files."""
    is_tfrecord = options.format == "tfrecord" if options.format else are_tfrecords(entries)

    def format_of_entry(entry: Entry) -> Format:
        if is_tfrecord:
            return FORMATS["tfrecord"]
        format = format_of(entry, options.format, may_be_raw=bool(options.raw))
        if format.unit == "folder":
            raise SourceError(f"{path} is not in the layout of {format.name}.", f"Leave out {option('format')}.")
        return format

    if entries[0].location == path:
        return FileSet(path, root, [DataFile(entries[0], format_of_entry(entries[0]))])
    check_is_no_table_format((entry.location for entry in entries), options)
    saved, notes_on_splits = saved_splits(root, entries)
    entries = list(saved) or entries
    check_no_shard_is_missing([entry for entry in entries if not is_in_saved_dataset(entry)], options)
    entries, notes_on_empty_files = _without_empty_files(path, entries)
    formats = path.map_in_parallel(format_of_entry, entries)
    partitions = partitions_of(entries, root)
    splits, split_key = folder_splits(root, entries, saved, partitions, options, are_tfrecords=is_tfrecord)
    files = []
    for entry, format, split, partition in zip(entries, formats, splits, partitions, strict=True):
        other_keys = {key: text for key, text in partition.items() if key != split_key}
        files.append(DataFile(entry, format, split=split, partition=other_keys))
    return FileSet(path, root, files, [*notes, *notes_on_splits, *notes_on_empty_files], split_key=split_key)


def _without_empty_files(path: Location, entries: list[Entry]) -> tuple[list[Entry], list[Note]]:
    """Leave out the empty files, which a writer with no rows leaves, and return a note on them.

    An empty file stays, to be refused later, if it belongs to a Hugging Face dataset, has vanished, or all are empty.
    """
    kept = [entry for entry in entries if entry.size_bytes or is_in_saved_dataset(entry) or not entry.location.entry()]
    if not kept or len(kept) == len(entries):
        return entries, []
    return kept, [Note(f"Skipped {counted(len(entries) - len(kept), 'empty file')} in {path}.")]


def find_manifest(path: Location) -> Entry | None:
    """Return the manifest that a path names. A folder with one means the dataset, whatever else it holds."""
    entry = path.entry()
    if entry is None:
        return None
    if not entry.is_folder:
        return entry if path.name == MANIFEST else None
    manifest = (path / MANIFEST).entry()
    if manifest and b'"format_version"' in manifest.location.read_bytes():  # Other tools use that file name too.
        return manifest
    return None


def _check_are_no_shards_with_a_rule(file: Location, options: Options) -> None:
    """Refuse to split a dataset's shards anew as loose files, unless the dataset was split at random.

    Any other split rule, such as by group, is recorded only in the manifest, and a new split would break it.
    """
    if not options.has_shares or Check.SPLIT_RULE in options.allow or not tag_of(file.name):
        return
    manifest = find_manifest(file.parent)
    rule = read_manifest(manifest.location)._split_rule if manifest else None
    if rule and rule.is_binding:
        raise UsageError(
            f"{file} is a shard of a dataset, whose split rule only the manifest has.",
            f"Name the folder, {file.parent}. To ignore how it was split, use {Check.SPLIT_RULE.override}.",
        )
