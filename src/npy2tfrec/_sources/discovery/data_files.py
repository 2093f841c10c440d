"""Choosing the files of a folder or a glob that hold the data."""

from typing import NamedTuple

from ..._errors import SourceError
from ..._format.names import MANIFEST
from ..._notes import Note
from ..._storage import Entry, Location
from ..._wording import listed
from ..registry import FORMATS
from .file_formats import format_by_name, may_be_anything, parse_file_name
from .huggingface.saved import without_caches
from .huggingface.subsets import check_is_one_subset
from .json_files import json_tables
from .paths import is_hidden, names_below, natural_key
from .tfrecords import tfrecords_among


class ChosenFiles(NamedTuple):
    """The files that hold data, in natural order."""

    entries: list[Entry]
    #: A note on the others, if there are any.
    notes: list[Note]


def visible_files(folder: Location, entries: list[Entry]) -> list[Entry]:
    """Return a folder's files without markers, metadata and caches."""
    return without_caches([entry for entry in entries if not any(map(is_hidden, names_below(entry, folder)))])


def data_files(path: Location, root: Location, entries: list[Entry], format: str | None) -> ChosenFiles:
    """Choose among the `entries` that `list_files` gave for a path. `format` is the one that the user named."""
    if [entry.location for entry in entries] == [path]:
        return ChosenFiles(entries, [])
    is_folder = path == root
    entries = visible_files(root, entries) if is_folder else without_caches(entries)
    if not entries:
        raise SourceError(f"{path} {'holds' if is_folder else 'matches'} no files.", "Check the path.")
    chosen = []
    if format == "tfrecord" or (not format and all(may_be_anything(entry.location.name) for entry in entries)):
        chosen = tfrecords_among(entries)
    if not chosen and is_folder:
        of_format = [
            entry for entry in entries if format and format_by_name(entry.location.name) is FORMATS.get(format)
        ]
        chosen = _of_the_likeliest_formats(of_format or entries)
        lacks_tables = not of_format if format else all(map(_is_documentation, chosen))
        if lacks_tables and format in (None, "jsonl"):
            chosen = json_tables(entries) or chosen
        check_is_one_subset(root, chosen)
    chosen = chosen or entries
    other_names = {entry.location.name for entry in entries} - {entry.location.name for entry in chosen} - {MANIFEST}
    notes = [Note(f"Skipped in {root}: {listed(sorted(other_names))}.")] if other_names else []
    return ChosenFiles(sorted(chosen, key=lambda entry: natural_key(entry.location.path)), notes)


def _of_the_likeliest_formats(entries: list[Entry]) -> list[Entry]:
    """Return the files whose formats have the lowest `Format.rank`. A README counts only if there is nothing else."""
    formats = {entry: format_by_name(entry.location.name) for entry in entries}
    ranks = {entry: format.rank for entry, format in formats.items() if format}
    candidates = [entry for entry in ranks if not _is_documentation(entry)] or list(ranks)
    lowest = min((ranks[entry] for entry in candidates), default=0)
    return [entry for entry in candidates if ranks[entry] == lowest]


def _is_documentation(entry: Entry) -> bool:
    return parse_file_name(entry.location.name).stem.lower() in ("readme", "license")
