"""Folders that Hugging Face's `save_to_disk` wrote. Their JSON files say which Arrow files are the data."""

import json
from collections.abc import Iterable
from typing import Any

from ..._errors import SourceError, quoted
from ..._format.names import SPLIT_NAME
from ..._notes import Note
from ..._storage import Entry, Location

_STATE, _DICT = "state.json", "dataset_dict.json"
_LARGEST_JSON_BYTES = 16 << 20
_HINT = "Save the dataset again with save_to_disk."


def _document(entry: Entry | None) -> dict[str, Any]:
    try:
        document = json.loads(entry.location.read_bytes()) if entry and entry.size_bytes < _LARGEST_JSON_BYTES else {}
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def without_caches(entries: list[Entry]) -> list[Entry]:
    """`map` and `filter` leave files of other rows beside a saved dataset's own, which its state.json lists."""
    found = {entry.location: entry for entry in entries}
    for folder in {
        location.parent for location in found if location.name.endswith(".arrow") or location.name == _STATE
    }:
        if not isinstance(files := (state := _document((folder / _STATE).entry())).get("_data_files"), list):
            continue
        if state.get("_indices_data_files") or state.get("_indices_files"):
            raise SourceError(f"{folder} keeps the choice and order of its rows apart, as old versions did.", _HINT)
        own = {folder / str(file.get("filename") if isinstance(file, dict) else file) for file in files}
        if folder / _STATE in found and (absent := own - found.keys()):  # A glob may pick only some.
            raise SourceError(f"{min(map(str, absent))} is listed in {_STATE}, but is missing.", _HINT)
        found = {location: e for location, e in found.items() if location.parent != folder or location in own}
    return [entry for entry in found.values() if entry.location.name != _DICT]


def is_saved(entry: Entry) -> bool:
    """Whether it is one of a saved dataset's files, which are never empty unless they were cut."""
    return entry.location.name.endswith(".arrow") and (entry.location.parent / _STATE).entry() is not None


def empty_splits_note(splits: Iterable[object]) -> list[Note]:
    return [Note(f"Left out the split {quoted(split)}, which has no rows.") for split in splits]


def saved_splits(root: Location, entries: list[Entry]) -> tuple[dict[Entry, str], list[Note]]:
    """Of a saved `DatasetDict`, each file with its split, in the order of the splits; and notes. None for others."""
    if not all(entry.location.name.endswith(".arrow") for entry in entries):
        return {}, []
    names = _document((root / _DICT).entry()).get("splits")
    files, empty = dict[Entry, str](), []
    for split in map(str, names if isinstance(names, list) else ()):
        if not SPLIT_NAME.fullmatch(split):
            raise SourceError(f"{root / _DICT}: {quoted(split)} cannot name a split.", "Convert its folder alone.")
        if not (state := (root / split / _STATE).entry()):
            raise SourceError(f"{root / _DICT} lists the split {quoted(split)}, whose folder is missing.", _HINT)
        files |= {entry: split for entry in entries if entry.location.parent == root / split}
        empty += [] if _document(state).get("_data_files") else [split]
    return files, empty_splits_note(empty)
