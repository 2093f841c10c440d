"""The folder of an export to Parquet, NPY or the Object Detection API, which never holds a mix of two exports.

The new files are written in a hidden folder. When all are whole, the earlier export's files are removed, and then the
new ones are moved into place. Only files that an export is known to have written are removed unasked: a Parquet file
says so itself, and the other kinds are listed in a hidden file.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from .._errors import StorageError, UsageError, listed, option
from .._format.names import SPLIT_NAME, is_fold
from .._sources.discovery.paths import names_below
from .._sources.discovery.split_names import split_in
from .._storage import Entry, Location
from .files import is_exported_parquet

_STAGING_FOLDER = ".npy2tfrec-export"
_FILE_LIST = ".npy2tfrec-export.json"


@contextmanager
def replacing_export(target: Location, files: Sequence[Location], overwrite: bool) -> Iterator[Location]:
    """Yield the folder to write in. What is written there becomes `files` in `target`, unless the block fails."""
    is_new = not target.entry()
    staging = target / _STAGING_FOLDER
    target.make_folder()
    try:
        with target.lock() as check_lock:
            _remove_tree(staging)
            for folder in [target, *_split_folders(target)]:
                folder.remove_unfinished_files()
            replaced = _files_to_replace(target, files, overwrite)
            try:
                yield staging
                check_lock()
                _swap(target, staging, replaced)
            finally:
                with suppress(StorageError):
                    _remove_tree(staging)
    except BaseException:
        if is_new:
            target.remove_folder()
        raise


def _relative_path(entry: Entry, folder: Location) -> str:
    return "/".join(names_below(entry, folder))


def _split_folders(target: Location) -> list[Location]:
    folders = (entry.location for entry in target.entries() if entry.is_folder)
    return [folder for folder in folders if SPLIT_NAME.fullmatch(folder.name)]


def _remove_tree(folder: Location) -> None:
    """Remove a folder of ours that has at most one level of subfolders."""
    for entry in folder.entries():
        if entry.is_folder:
            entry.location.each(lambda file: file.location.remove(), entry.location.entries())
            entry.location.remove_folder()
        else:
            entry.location.remove()
    folder.remove_folder()


def _listed_sizes(target: Location) -> dict[str, int]:
    """Return the size of each file that the list names, by its path in the folder."""
    file_list = target / _FILE_LIST
    if not file_list.entry():
        return {}
    try:
        return dict(json.loads(file_list.read_bytes()))
    except (ValueError, TypeError):
        return {}


def _files_like(target: Location, example: Location) -> list[Entry]:
    """Return the files that lie where an export of this kind puts its splits."""
    extension = "." + example.name.rpartition(".")[2]
    folders = [target] if example.parent == target else _split_folders(target)
    entries = (entry for folder in folders for entry in folder.entries())
    return [entry for entry in entries if not entry.is_folder and entry.location.name.endswith(extension)]


def _is_named_for_a_split(path: str) -> bool:
    name = path.partition("/")[0].partition(".")[0]
    found = split_in(name)
    return bool(found and not found[1]) or is_fold(name)


def _files_to_replace(target: Location, files: Sequence[Location], overwrite: bool) -> list[Location]:
    """Return the files that have the new ones' names, and the rest of the earlier export."""
    entries = target.each(lambda file: file.entry(), files)
    existing = [entry.location for entry in entries if entry]
    new_files = set(files)
    sizes = _listed_sizes(target)
    stale: list[Location] = []
    unknown: list[Location] = []
    for entry in _files_like(target, files[0]):
        if entry.location in new_files:
            continue
        path = _relative_path(entry, target)
        if sizes.get(path) == entry.size_bytes or (path.endswith(".parquet") and is_exported_parquet(entry.location)):
            stale.append(entry.location)
        elif _is_named_for_a_split(path):
            unknown.append(entry.location)
    if existing and not overwrite:
        raise UsageError(
            f"{existing[0]} exists already.",
            f"Use {option('overwrite', True)} to replace it, or {option('output')} for another folder.",
        )
    if not overwrite:
        return []
    if existing and unknown:
        raise UsageError(
            f"{listed(unknown)} would pass for a split of this export, and may not be ours to remove.",
            f"Move or delete it, or choose another folder with {option('output')}.",
        )
    return existing + stale


def _swap(target: Location, staging: Location, replaced: list[Location]) -> None:
    staged = {_relative_path(entry, staging): entry for entry in staging.entries(recursive=True)}
    sizes = {path: entry.size_bytes for path, entry in staged.items() if not path.endswith(".parquet")}
    if sizes:
        (target / _FILE_LIST).write_bytes(json.dumps(_listed_sizes(target) | sizes).encode(), staging)
    target.each(lambda file: file.remove(), replaced)
    for folder in {file.parent for file in replaced} - {target}:
        folder.remove_folder()
    for path, entry in staged.items():
        (target / path).parent.make_folder()
        entry.location.move_to(target / path)
