"""The folder of an export to Parquet, NPY or the Object Detection API, which never holds a mix of two exports.

The new files are written in a hidden staging folder. When all are whole, the earlier export's files are removed, and
then the new ones are moved into place. A file that no new one replaces is removed only if an export is known to have
written it: a Parquet file says so in its metadata, and the other kinds are listed with their sizes in a hidden file.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from .._errors import StorageError, UsageError
from .._format.names import SPLIT_NAME, is_fold
from .._sources.discovery.paths import names_below
from .._sources.discovery.split_names import split_in
from .._storage import Entry, Location
from .._wording import listed, option
from .parquet import is_exported_parquet

_STAGING_FOLDER = ".npy2tfrec-export"
_FILE_LIST = ".npy2tfrec-export.json"
_PARQUET_EXTENSION = ".parquet"


@contextmanager
def replacing_export(target: Location, files: Sequence[Location], *, overwrite: bool) -> Iterator[Location]:
    """Yield the folder to write in. What is written there becomes `files` in `target`, unless the block fails."""
    is_new = not target.entry()
    staging = target / _STAGING_FOLDER
    target.make_folder()
    try:
        with target.lock() as check_lock:
            _remove_leftovers(target)
            replaced = _files_to_replace(target, files, overwrite=overwrite)
            try:
                yield staging
                check_lock()
                _move_into_place(target, staging, replaced)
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
    """Return the subfolders whose names a split could have."""
    folders = (entry.location for entry in target.entries() if entry.is_folder)
    return [folder for folder in folders if SPLIT_NAME.fullmatch(folder.name)]


def _remove_leftovers(target: Location) -> None:
    """Remove what an export that was killed has left behind."""
    _remove_tree(target / _STAGING_FOLDER)
    for folder in [target, *_split_folders(target)]:
        folder.remove_unfinished_files()


def _remove_tree(folder: Location) -> None:
    """Remove a staging folder, which has at most one level of subfolders."""
    for entry in folder.entries():
        if entry.is_folder:
            entry.location.map_in_parallel(lambda file: file.location.remove(), entry.location.entries())
            entry.location.remove_folder()
        else:
            entry.location.remove()
    folder.remove_folder()


def _listed_sizes(target: Location) -> dict[str, int]:
    """Return the size of each file that the hidden list names, by its path. A damaged list names none."""
    file_list = target / _FILE_LIST
    if not file_list.entry():
        return {}
    try:
        return dict(json.loads(file_list.read_bytes()))
    except (ValueError, TypeError):
        return {}


def _files_like(target: Location, example: Location) -> list[Entry]:
    """Return the files that have the extension of `example`, a file of the new export, and lie at the same depth."""
    extension = "." + example.name.rpartition(".")[2]
    folders = [target] if example.parent == target else _split_folders(target)
    entries = (entry for folder in folders for entry in folder.entries())
    return [entry for entry in entries if not entry.is_folder and entry.location.name.endswith(extension)]


def _is_named_for_a_split(path: str) -> bool:
    """Whether a path starts with nothing but the name of a fold or a usual split, as "val.parquet" does."""
    stem = path.partition("/")[0].partition(".")[0]
    if is_fold(stem):
        return True
    split_and_rest = split_in(stem)
    if split_and_rest is None:
        return False
    _, rest_of_name = split_and_rest
    return not rest_of_name


def _other_split_files(target: Location, files: Sequence[Location]) -> tuple[list[Location], list[Location]]:
    """Return the files, apart from `files`, that a reader of the folder would take for splits of the new export.

    First come those that an earlier export is known to have written, and then those that may be the user's.
    """
    new_files = set(files)
    listed_sizes = _listed_sizes(target)
    exported = []
    unknown = []
    for entry in _files_like(target, files[0]):
        file = entry.location
        if file in new_files:
            continue
        path = _relative_path(entry, target)
        # A listed file whose size has changed is no longer the one that was exported.
        is_listed = listed_sizes.get(path) == entry.size_bytes
        if is_listed or (path.endswith(_PARQUET_EXTENSION) and is_exported_parquet(file)):
            exported.append(file)
        elif _is_named_for_a_split(path):
            unknown.append(file)
    return exported, unknown


def _files_to_replace(target: Location, files: Sequence[Location], *, overwrite: bool) -> list[Location]:
    """Return the files to remove: those that have the new files' names, and the rest of the earlier export.

    Without `overwrite` nothing is removed, and a name that is taken raises UsageError.
    """
    entries = target.map_in_parallel(lambda file: file.entry(), files)
    existing = [entry.location for entry in entries if entry]
    exported, unknown = _other_split_files(target, files)
    if not overwrite:
        if existing:
            raise UsageError(
                f"{existing[0]} exists already.",
                f"Use {option('overwrite', True)} to replace it, or {option('output')} for another folder.",
            )
        return []
    # If train.parquet is replaced, an unknown test.parquet can neither be removed nor be left beside it to mislead.
    if existing and unknown:
        raise UsageError(
            f"{listed(unknown)} would pass for a split of this export, and may be another program's file.",
            f"Move or delete it, or choose another folder with {option('output')}.",
        )
    return existing + exported


def _move_into_place(target: Location, staging: Location, replaced: list[Location]) -> None:
    """Add the staged files to the hidden list, remove the `replaced` files, and move the staged ones into `target`."""
    staged = {_relative_path(entry, staging): entry for entry in staging.entries(recursive=True)}
    new_sizes = {path: entry.size_bytes for path, entry in staged.items() if not path.endswith(_PARQUET_EXTENSION)}
    if new_sizes:
        sizes = _listed_sizes(target) | new_sizes
        (target / _FILE_LIST).write_bytes(json.dumps(sizes).encode(), staging)
    target.map_in_parallel(lambda file: file.remove(), replaced)
    split_folders = {file.parent for file in replaced} - {target}
    for folder in split_folders:
        folder.remove_folder()
    for path, entry in staged.items():
        destination = target / path
        destination.parent.make_folder()
        entry.location.move_to(destination)
