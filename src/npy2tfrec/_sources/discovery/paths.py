"""Listing the files of a path, a folder or a glob, and taking their paths apart."""

import re
from collections.abc import Iterator, Sequence
from glob import has_magic
from urllib.parse import unquote

from ..._errors import SourceError, UsageError
from ..._storage import Entry, Location
from ..._wording import did_you_mean

# In a Hive folder's name, such as year=2024, this value stands for null.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MOST_NAMES_TO_SUGGEST_FROM = 10_000
#: A folder that has one of these files is a Zarr store, or a group or an array in one.
ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")


def natural_key(text: str) -> tuple[list[str | int], str]:
    """Return a key that sorts part2 before part10."""
    pieces: list[str | int] = [*re.split(r"([0-9]+)", text)]  # Text and numbers take turns.
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, text


def is_hidden(name: str) -> bool:
    """Whether a name is that of a marker or of metadata, such as _SUCCESS. A Hive folder may start with _ too."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def names_below(entry: Entry, folder: Location) -> list[str]:
    """Return the names on the way from a folder down to a file in it."""
    prefix = "" if folder.path == "." else folder.path
    return entry.location.path.removeprefix(prefix).strip("/").split("/")


def below_common_folder(locations: Sequence[Location]) -> list[str]:
    """Return each path without the folders that all of them lie in."""
    paths = [location.absolute().path.split("/") for location in locations]
    # What the first and the last in sorted order share, all share.
    first = min(paths)
    last = max(paths)
    shared = 0
    while shared + 1 < min(len(first), len(last)) and first[shared] == last[shared]:
        shared += 1
    return ["/".join(names[shared:]) for names in paths]


def glob(folder: Location, patterns: list[str]) -> Iterator[Entry]:
    """Yield the files below a folder whose names match the patterns, one for each level. ** is any number of levels."""
    pattern, *deeper = patterns
    if pattern == "**":
        yield from glob(folder, deeper or ["*"])
        for entry in folder.entries():
            if entry.is_folder and not is_hidden(entry.location.name):
                yield from glob(entry.location, patterns)
        return
    if deeper and not has_magic(pattern):
        yield from glob(folder / pattern, deeper)
        return
    for entry in folder.entries():
        is_visible = not entry.location.name.startswith(".") or pattern.startswith(".")
        if not is_visible or not entry.location.matches(pattern):
            continue
        if deeper and entry.is_folder:
            yield from glob(entry.location, deeper)
        elif not deeper and not entry.is_folder:
            yield entry


def split_at_wildcard(pattern: Location, wildcard: str) -> tuple[Location, list[str]]:
    """Return the deepest folder whose path the expression `wildcard` is not found in, and the names below it."""
    root = pattern
    names: list[str] = []
    while re.search(wildcard, root.path) and root.parent != root:
        names.insert(0, root.name)
        root = root.parent
    return root, names


def list_files(path: Location, output: Location | None) -> tuple[Location, list[Entry]]:
    """Return the folder that was searched, and the files that a path names.

    The files in the folder `output` are left out, unless that is the very folder that was searched.
    """
    named = path.entry()
    if named and not named.is_folder:
        return path.parent, [named]
    if named:
        root = path
        entries = path.entries(recursive=True)
    elif has_magic(path.path):
        root, patterns = split_at_wildcard(path, r"[*?\[]")
        entries = [entry for entry in glob(root, patterns) if entry.location.name != "_SUCCESS"]
        entries = entries or _files_of_zarr_stores(root, patterns)
        if not entries and any(glob(root, [*patterns, "**"])):
            raise SourceError(
                f"{path} matches folders, and no files.",
                f'For the files in them, name "{path / "**"}", with the quotes.',
            )
    else:
        raise _does_not_exist(path)
    if output and output.absolute() != root.absolute():
        output = output.absolute()
        entries = [entry for entry in entries if entry.location.parent.absolute() != output]
    return root, entries


def _files_of_zarr_stores(root: Location, patterns: list[str]) -> list[Entry]:
    """Return all the files of the Zarr stores that a glob matches. A store is a folder, but is named as a file is."""
    stores = {marker.location.parent for name in ZARR_MARKERS for marker in glob(root, [*patterns, name])}
    return [entry for store in sorted(stores, key=str) for entry in store.entries(recursive=True)]


def _does_not_exist(path: Location) -> SourceError:
    siblings = [sibling.location.name for sibling in path.parent.entries()]
    suggestion = did_you_mean(path.name, siblings) if len(siblings) < _MOST_NAMES_TO_SUGGEST_FROM else ""
    return SourceError(f"{path} does not exist.", suggestion or "Check the path.")


def partitions_of(entries: list[Entry], root: Location) -> list[dict[str, str]]:
    """Return each file's Hive keys and their values, as in year=2024/. All files must have the same keys."""
    partitions = [_partition_of(entry, root) for entry in entries]
    for entry, partition in zip(entries, partitions, strict=True):
        if partition.keys() != partitions[0].keys():
            raise UsageError(
                f"{entries[0].location} and {entry.location} lie in folders with different partition keys.",
                "Name the files to convert with a glob.",
            )
    return partitions


def _partition_of(entry: Entry, root: Location) -> dict[str, str]:
    partition = {}
    for folder in names_below(entry, root)[:-1]:
        if "=" in folder[1:]:
            key, _, value = folder.partition("=")
            partition[unquote(key)] = "" if value == _HIVE_NULL else unquote(value)
    return partition
