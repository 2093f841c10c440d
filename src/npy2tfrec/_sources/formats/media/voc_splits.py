"""The splits that lists of names give, such as train.txt and val.txt in Pascal VOC's ImageSets/Main."""

import posixpath
import re
from collections.abc import Collection, Sequence

from ...._errors import SourceError
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import counted, quoted
from ...discovery.layouts.layout import stem_of
from ...discovery.paths import names_below
from ...discovery.splits import all_or_no_splits, declared_splits
from .annotations import read_lines

# A list is of a whole split, as val.txt is, or of one class in it, as cat_val.txt is.
_LIST_NAME = re.compile(r"(?P<class>.+_)?(?P<split>trainval|train|val|valid|validation|test)\.txt", re.IGNORECASE)
# In a class's list, a number after each name says whether the image shows that class.
_PRESENCE = re.compile(r"\s+(-1|0|1)$")


def splits_of_annotations(
    root: Location, files: Sequence[Entry], options: Options
) -> tuple[dict[Entry, str | None], list[Note]]:
    """Return each file's split, by the lists or else by its folder's name, and notes on files that no list has."""
    files_by_dataset: dict[Location, list[Entry]] = {}
    for file in files:
        files_by_dataset.setdefault(_dataset_of(file, root), []).append(file)
    listed_splits: dict[Entry, str] = {}
    has_lists: set[Entry] = set()
    if not options.merges_splits:
        for dataset, its_files in files_by_dataset.items():
            split_by_stem = read_split_lists(dataset, "Main", set(map(stem_of, its_files)), options)
            listed_splits |= {
                file: split_by_stem[stem_of(file)] for file in its_files if stem_of(file) in split_by_stem
            }
            if split_by_stem:
                has_lists.update(its_files)

    locations = [file.location for file in files]
    if set(listed_splits.values()) <= {"train"}:
        splits = declared_splits(["/".join(names_below(file, root)[:-1]) for file in files], locations, options)
        return dict(zip(files, splits, strict=True)) if splits else dict.fromkeys(files), []
    unlisted = counted(len(files) - len(listed_splits), "annotation")
    if len(set(listed_splits.values())) == 1:
        split_by_file: dict[Entry, str | None] = {file: listed_splits.get(file, "train") for file in files}
        if len(listed_splits) == len(files):
            return split_by_file, []
        return split_by_file, [Note(f"Took {unlisted} that no list names for train.")]
    # One year's lists say nothing of another year's files.
    covered = [file for file in files if file in listed_splits or file not in has_lists]
    all_or_no_splits([listed_splits.get(file) for file in covered], [file.location for file in covered])
    notes = [Note(f"Skipped {unlisted} that no list of a split names.")]
    return {file: listed_splits[file] for file in covered}, notes if len(covered) < len(files) else []


def _dataset_of(file: Entry, root: Location) -> Location:
    """Return the folder whose ImageSets/ would list a file: the one that holds its Annotations/, or else the root."""
    root = root.absolute()
    folder = file.location.parent.absolute()
    while not folder.name.lower().startswith("annotation"):
        if folder == root or folder == folder.parent:
            return root
        folder = folder.parent
    return folder.parent


def _find_lists(dataset: Location, task: str) -> list[tuple[str, Location]]:
    """Return the split and the file of each list. Those of single classes count only if there are no others."""
    for folder in (dataset / f"ImageSets/{task}", dataset / "ImageSets", dataset / "splits", dataset):
        files = sorted((entry.location for entry in folder.entries()), key=str)
        matches = [(match, file) for file in files if (match := _LIST_NAME.fullmatch(file.name))]
        whole_splits = [(match, file) for match, file in matches if not match["class"]]
        if matches:
            return [(match["split"].lower(), file) for match, file in whole_splits or matches]
    return []


def read_split_lists(dataset: Location, task: str, stems: Collection[str], options: Options) -> dict[str, str]:
    """Return the split of each of the `stems` that a dataset's lists have. `task` is their folder in ImageSets/."""
    split_by_stem: dict[str, str] = {}
    list_by_stem: dict[str, Location] = {}
    trainval: list[str] = []
    for split, file in _find_lists(dataset, task):
        for line in read_lines(file, options):
            stem = _stem_in(line, stems)
            if stem is None:
                continue
            if split == "trainval":
                trainval.append(stem)
            elif split_by_stem.setdefault(stem, split) != split:
                raise SourceError(
                    f"{file} lists {quoted(stem)}, and so does {list_by_stem[stem].name}.",
                    f"Correct the lists, or ignore them with {Check.DECLARED_SPLITS.override}.",
                )
            else:
                list_by_stem[stem] = file

    # trainval.txt stands in for whichever of its two parts has no list.
    splits = set(split_by_stem.values())
    if "train" not in splits:
        return dict.fromkeys(trainval, "train") | split_by_stem
    if splits <= {"train", "test"}:
        return dict.fromkeys(trainval, "val") | split_by_stem
    return split_by_stem


def _stem_in(line: str, stems: Collection[str]) -> str | None:
    """Return which of the `stems` a line names. It may have folders, an extension, and a second column."""
    for path in (line, _PRESENCE.sub("", line), line.split()[0]):
        name = posixpath.basename(path.replace("\\", "/"))
        for stem in (name, posixpath.splitext(name)[0]):
            if stem in stems:
                return stem
    return None
