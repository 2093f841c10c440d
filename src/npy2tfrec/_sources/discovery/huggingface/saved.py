"""Folders that `save_to_disk` or `load_dataset` wrote. Their JSON files say which Arrow files are the data."""

import json
import re
from collections.abc import Iterable
from typing import Any

from ...._errors import SourceError
from ...._format.names import SPLIT_NAME
from ...._notes import Note
from ...._storage import Entry, Location
from ...._wording import quoted

# A `Dataset` lists its files in the first. A `DatasetDict` lists its splits in the second, and has a folder for each.
_STATE_FILE = "state.json"
_SPLITS_FILE = "dataset_dict.json"
# The cache of `load_dataset` lists its splits in this file, and has files such as imdb-train-00000-of-00002.arrow.
_INFO_FILE = "dataset_info.json"
_CACHED_SPLIT = re.compile(r".+?-(?P<split>[\w.]+)(-\d+-of-\d+)?\.arrow")
_LARGEST_JSON_BYTES = 16 << 20
_SAVE_AGAIN = "Save the dataset again with save_to_disk."


def without_caches(entries: list[Entry]) -> list[Entry]:
    """Return the files, but from the folder of a saved or cached dataset only those that hold its rows.

    `map` and `filter` leave Arrow files of other rows beside the dataset's own.
    """
    kept = {entry.location: entry for entry in entries}
    folders = dict.fromkeys(file.parent for file in kept if _is_arrow(file) or file.name == _STATE_FILE)
    for folder in folders:
        data_files = _listed_data_files(folder)
        if data_files is None:
            if _cached_splits(folder):
                kept = {file: entry for file, entry in kept.items() if file.parent != folder or not _is_derived(file)}
            continue
        # If state.json is not among the entries, a glob may have picked only some of the files on purpose.
        if folder / _STATE_FILE in kept:
            missing = data_files - kept.keys()
            if missing:
                raise SourceError(f"{min(map(str, missing))} is listed in {_STATE_FILE}, but is missing.", _SAVE_AGAIN)
        kept = {file: entry for file, entry in kept.items() if file.parent != folder or file in data_files}
    return [entry for entry in kept.values() if entry.location.name != _SPLITS_FILE]


def _listed_data_files(folder: Location) -> set[Location] | None:
    """Return the files that hold a saved dataset's rows, or None if the folder is not a saved dataset."""
    state = _read_json_object((folder / _STATE_FILE).entry())
    items = state.get("_data_files")
    if not isinstance(items, list):
        return None
    if state.get("_indices_data_files") or state.get("_indices_files"):
        raise SourceError(f"{folder} keeps the choice and order of its rows apart, as old versions did.", _SAVE_AGAIN)
    names = [item.get("filename") if isinstance(item, dict) else item for item in items]
    return {folder / str(name) for name in names}


def _cached_splits(folder: Location) -> dict[str, Any]:
    """Return the description of each split, if a folder is one in which `load_dataset` keeps a dataset."""
    splits = _read_json_object((folder / _INFO_FILE).entry()).get("splits")
    return splits if isinstance(splits, dict) and not (folder / _STATE_FILE).entry() else {}


def _is_derived(file: Location) -> bool:
    """Whether a file holds what `map`, `filter` or `shuffle` made of a dataset's rows."""
    return _is_arrow(file) and file.name.startswith("cache-")


def _splits_in_cache(entries: list[Entry]) -> dict[Entry, str]:
    """Return each file with its split, if all are those of one dataset in the cache of `load_dataset`."""
    folders = dict.fromkeys(entry.location.parent for entry in entries)
    caches = list(filter(_cached_splits, folders))
    if len(caches) > 1:
        raise SourceError(f"{caches[0]} and {caches[1]} are different datasets or versions.", "Name one folder.")
    if not caches or len(folders) > 1:
        return {}
    matches = {entry: _CACHED_SPLIT.fullmatch(entry.location.name) for entry in entries}
    split_of_file = {
        entry: split
        for split in filter(SPLIT_NAME.fullmatch, _cached_splits(caches[0]))
        for entry, match in matches.items()
        if match and match["split"] == split
    }
    return split_of_file if len(split_of_file) == len(entries) else {}


def is_in_saved_dataset(entry: Entry) -> bool:
    """Whether an entry is an Arrow file of a saved dataset. Such a file is empty only if it was cut short."""
    return _is_arrow(entry.location) and (entry.location.parent / _STATE_FILE).entry() is not None


def saved_splits(root: Location, entries: list[Entry]) -> tuple[dict[Entry, str], list[Note]]:
    """Return each file of a saved or cached `DatasetDict` with its split, in order, and notes on empty splits.

    Both are empty for any other folder.
    """
    if not all(_is_arrow(entry.location) for entry in entries):
        return {}, []
    splits_file = root / _SPLITS_FILE
    names = _read_json_object(splits_file.entry()).get("splits")
    if not isinstance(names, list):
        return _splits_in_cache(entries), []

    split_of_file: dict[Entry, str] = {}
    empty_splits = []
    for split in map(str, names):
        if not SPLIT_NAME.fullmatch(split):
            raise SourceError(f"{splits_file}: {quoted(split)} cannot name a split.", "Convert its folder alone.")
        folder = root / split
        state_file = (folder / _STATE_FILE).entry()
        if not state_file:
            raise SourceError(f"{splits_file} lists the split {quoted(split)}, whose folder is missing.", _SAVE_AGAIN)
        split_of_file |= {entry: split for entry in entries if entry.location.parent == folder}
        if not _read_json_object(state_file).get("_data_files"):
            empty_splits.append(split)
    return split_of_file, notes_on_empty_splits(empty_splits)


def notes_on_empty_splits(splits: Iterable[object]) -> list[Note]:
    """Return a note for each split that was left out because it has no rows."""
    return [Note(f"Left out the split {quoted(split)}, which has no rows.") for split in splits]


def _is_arrow(file: Location) -> bool:
    return file.name.endswith(".arrow")


def _read_json_object(file: Entry | None) -> dict[str, Any]:
    """Return the object in a JSON file. It is empty if the file is missing, too large or anything else."""
    if file is None or file.size_bytes >= _LARGEST_JSON_BYTES:
        return {}
    try:
        document = json.loads(file.location.read_bytes())
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
