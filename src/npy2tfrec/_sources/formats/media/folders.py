"""A folder with a subfolder of images or sounds for each class, perhaps within a folder for each split."""

from collections.abc import Sequence
from typing import NamedTuple

from ...._errors import UsageError
from ...._format.names import SPLIT_COLUMN
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import counted, listed
from ...discovery.paths import names_below
from ...discovery.splits import splits_note, splits_of_class_folders
from .table import MediaTable, text_column

# If more than one image in so many lies outside the subfolders, those are probably not classes.
_IMAGES_PER_STRAY = 10


class _FolderImage(NamedTuple):
    """An image, with what the folders on its path say of it."""

    entry: Entry
    #: Its path below the root, which is its id.
    path: str
    #: This is empty for an image that lies outside the splits' folders.
    split: str
    label: str | None


def open_class_folders(root: Location, entries: Sequence[Entry], name: str, media: str, options: Options) -> MediaTable:
    """Open media files as a table with their paths as ids, and with labels and splits if their folders name any."""
    images, has_splits = _read_folder_names(root, entries)
    images, notes = _without_strays(root, images)

    columns = {}
    has_labels = any(image.label for image in images)
    if has_labels:
        columns["label"] = text_column([image.label for image in images])
    columns["id"] = text_column([image.path for image in images])
    if has_splits and not options.merges_splits:
        splits = [image.split for image in images]
        columns[SPLIT_COLUMN] = text_column(splits)
        notes.append(splits_note(splits, root))

    source = MediaTable(str(root), name, [image.entry for image in images], columns, media=media)
    source.ids = ["id"]
    source.labels = ["label"] if has_labels else []
    source.notes = notes
    return source


def _read_folder_names(root: Location, entries: Sequence[Entry]) -> tuple[list[_FolderImage], bool]:
    """Return each image with its split and its class, and whether any folders are named for splits."""
    paths = [names_below(entry, root) for entry in entries]
    named_splits, other_folders = splits_of_class_folders(root, [path[:-1] for path in paths])
    splits = named_splits or ["train"] * len(paths)
    images = []
    for entry, path, split, folders in zip(entries, paths, splits, other_folders, strict=True):
        label = folders[0] if folders else None
        images.append(_FolderImage(entry, "/".join(path), split, label))
    return images, bool(named_splits)


def _without_strays(root: Location, images: list[_FolderImage]) -> tuple[list[_FolderImage], list[Note]]:
    """Leave out the few images that lie beside the folders of the splits or classes, and return a note on them."""
    # A split may have no classes at all, as a competition's test set does.
    splits_with_classes = {image.split for image in images if image.label}
    kept = []
    strays = []
    for image in images:
        lacks_class = not image.label and image.split in splits_with_classes
        if not image.split or lacks_class:
            strays.append(image.path)
        else:
            kept.append(image)

    if not strays:
        return kept, []
    if len(strays) * _IMAGES_PER_STRAY > len(images):
        raise UsageError(
            f"{root} has files in subfolders, and {len(strays):,} beside those, such as {listed(strays, 2)}.",
            "Put each in its class's folder, or choose some with a quoted glob, such as '*/*.jpg' or '*.jpg'.",
        )
    return kept, [Note(f"Passed over {counted(len(strays), 'file')} outside the subfolders: {listed(strays, 3)}.")]
