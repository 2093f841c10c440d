"""A folder with a subfolder of images for each class, perhaps within a folder for each split."""

from collections.abc import Sequence

from ...._errors import UsageError, counted, listed
from ...._format.names import SPLIT_COLUMN
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...discovery.paths import names_below
from ...discovery.splits import splits_note, splits_of_class_folders
from .table import ImageTable, text_column


def open_class_folders(root: Location, entries: Sequence[Entry], name: str, options: Options) -> ImageTable:
    paths = [names_below(entry, root) for entry in entries]
    found, folders = splits_of_class_folders(root, [path[:-1] for path in paths])
    splits, labels = found or ["train"] * len(paths), [own[0] if own else None for own in folders]
    # A split may have no classes at all, as a competition's test set does.
    labelled = {split for split, label in zip(splits, labels, strict=True) if label}
    is_stray = [not split or (not label and split in labelled) for split, label in zip(splits, labels, strict=True)]
    strays, notes = ["/".join(path) for path, stray in zip(paths, is_stray, strict=True) if stray], []
    if 10 * len(strays) > len(paths):
        raise UsageError(
            f"{root} has images in subfolders, and {len(strays):,} beside those, such as {listed(strays, 2)}.",
            "Put each in its class's folder, or choose some with a quoted glob, such as '*/*.jpg' or '*.jpg'.",
        )
    if strays:
        notes.append(Note(f"Passed over {counted(len(strays), 'image')} outside the subfolders: {listed(strays, 3)}."))
    kept = [row for row, stray in enumerate(is_stray) if not stray]
    columns = {"label": [labels[row] for row in kept]} if labelled else {}
    columns["id"] = ["/".join(paths[row]) for row in kept]
    if found and not options.merges_splits:
        columns[SPLIT_COLUMN] = [splits[row] for row in kept]
        notes.append(splits_note((splits[row] for row in kept), root))
    others = {key: text_column(texts) for key, texts in columns.items()}
    source = ImageTable(str(root), name, [entries[row] for row in kept], others)
    source.ids, source.labels, source.notes = ["id"], ["label"] * bool(labelled), notes
    return source
