"""A folder with a subfolder of images or sounds for each class, perhaps within a folder for each split."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from ...._errors import UsageError
from ...._format.names import SPLIT_COLUMN
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import counted, listed
from ...discovery.paths import names_below
from ...discovery.splits import splits_note, splits_of_class_folders
from ..name_columns import text_column
from .table import MediaTable

# If more than one file in so many lies outside the subfolders, those are probably not classes.
_FILES_PER_STRAY = 10


class _FolderFile(NamedTuple):
    """A file, with what the folders on its path say of it."""

    #: Its path below the root, which is its id.
    path: str
    #: This is empty for a file that lies outside the splits' folders.
    split: str
    label: str | None


def open_class_folders(root: Location, entries: Sequence[Entry], name: str, media: str, options: Options) -> MediaTable:
    """Open media files as a table with their paths as ids, and with labels and splits if their folders name any."""
    paths = ["/".join(names_below(entry, root)) for entry in entries]
    files, has_splits = _read_folder_names(root, paths)
    files, notes = _without_strays(root, files)

    columns, notes_on_splits = _columns_of(files, root, options, has_splits=has_splits)
    notes += notes_on_splits
    by_path = dict(zip(paths, entries, strict=True))
    source = MediaTable(str(root), name, [by_path[file.path] for file in files], columns, media=media)
    source.ids = ["id"]
    source.labels = ["label"] if "label" in columns else []
    source.notes = notes
    return source


def columns_of_paths(root: Location, paths: Sequence[str], options: Options) -> tuple[dict[str, pa.Array], list[Note]]:
    """Return the ids of rows that have these paths, with any labels and splits that their folders name, and notes."""
    files, has_splits = _read_folder_names(root, paths)
    strays = [file.path for file in files if not file.split]
    if strays:
        raise UsageError(
            f"{root} has folders for its splits, and files beside those, such as {listed(strays, 2)}.", "Move them."
        )
    return _columns_of(files, root, options, has_splits=has_splits)


def _columns_of(
    files: list[_FolderFile], root: Location, options: Options, *, has_splits: bool
) -> tuple[dict[str, pa.Array], list[Note]]:
    columns = {}
    if any(file.label for file in files):
        columns["label"] = text_column([file.label for file in files])
    columns["id"] = text_column([file.path for file in files])
    if not has_splits or options.merges_splits:
        return columns, []
    splits = [file.split for file in files]
    return columns | {SPLIT_COLUMN: text_column(splits)}, [splits_note(splits, root)]


def _read_folder_names(root: Location, paths: Sequence[str]) -> tuple[list[_FolderFile], bool]:
    """Return each file with its split and its class, and whether any folders are named for splits."""
    named_splits, other_folders = splits_of_class_folders(root, [path.split("/")[:-1] for path in paths])
    splits = named_splits or ["train"] * len(paths)
    files = []
    for path, split, folders in zip(paths, splits, other_folders, strict=True):
        label = folders[0] if folders else None
        files.append(_FolderFile(path, split, label))
    return files, bool(named_splits)


def _without_strays(root: Location, files: list[_FolderFile]) -> tuple[list[_FolderFile], list[Note]]:
    """Leave out the few files that lie beside the folders of the splits or classes, and return a note on them."""
    # A split may have no classes at all, as a competition's test set does.
    splits_with_classes = {file.split for file in files if file.label}
    kept = []
    strays = []
    for file in files:
        lacks_class = not file.label and file.split in splits_with_classes
        if not file.split or lacks_class:
            strays.append(file.path)
        else:
            kept.append(file)

    if not strays:
        return kept, []
    if len(strays) * _FILES_PER_STRAY > len(files):
        raise UsageError(
            f"{root} has files in subfolders, and {len(strays):,} beside those, such as {listed(strays, 2)}.",
            "Put each in its class's folder, or choose some with a quoted glob, such as '*/*.jpg' or '*.jpg'.",
        )
    return kept, [Note(f"Skipped {counted(len(strays), 'file')} outside the subfolders: {listed(strays, 3)}.")]
