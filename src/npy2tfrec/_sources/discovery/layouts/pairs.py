"""The layout in which the files that have one stem are one row: an image and its mask or caption, or WebDataset's.

The files of a row may differ in their extension (1.jpg, 1.txt), in a suffix (1.jpg, 1_mask.png), or in one folder
(images/1.jpg, masks/1.png). That difference is a file's *column*, and the rest of its path is its row's *key*.
"""

import re
from collections import defaultdict
from functools import partial

from ...._integers import ceil_div
from ...._storage import Entry, is_archive_name
from ...registry import FORMATS
from ..file_formats import parse_file_name, sample_format
from ..file_set import DataFile, FileSet, Place
from ..paths import names_below
from ..split_names import split_in
from .layout import Folder, Reading, extension_of, head_of, is_media
from .part_names import are_image_and_mask, is_mask_name, is_part_name, split_mask_suffix
from .samples import array_samples

#: These are read whole for each row, beside media.
_SIDECARS = (".txt", ".text", ".caption", ".cls", ".json", ".npy")
_MOST_FOLDERS_OF_PARTS = 8
_MOST_FOLDERS_BESIDE_MASKS = 4
_FEW_NOTES = 3
_FILES_LOOKED_AT = 16
# The last of a PNG's first bytes is its colour type.
_PNG_HEAD_BYTES = 26
_GREY_OR_PALETTE = (b"\0", b"\3")
# The Medical Segmentation Decathlon and CamVid join a folder's part and split into one word.
_PLAIN_FOLDERS = {
    "imagesTr": "images_train",
    "labelsTr": "labels_train",
    "imagesTs": "images_test",
    "labelsTs": "labels_test",
    **{f"{split}annot": f"{split}_annot" for split in ("train", "val", "test")},
}
_CHANNEL_SUFFIX = re.compile(r"_000\d$")

Places = dict[Entry, Place]


def pairs(folder: Folder) -> Reading | None:
    arrays = set(array_samples(folder))
    files = [
        entry for entry in folder.entries if is_media(entry) or entry in arrays or extension_of(entry) in _SIDECARS
    ]
    is_webdataset = bool(files) and any(map(_is_tar, files[0].location.path.split("/")[:-1]))
    if not folder.media and not arrays and not is_webdataset:
        return None
    paths = {entry: _plain_names(entry, folder) for entry in files}
    ways_to_pair = [_by_ending]
    if is_webdataset:
        ways_to_pair.insert(0, _by_first_dot)
    for by_name in ways_to_pair:
        places = {entry: by_name(names) for entry, names in paths.items()}
        paired = _with_other_formats(_in_paired_columns(places), places)
        if paired:
            return _reading(folder, paired, is_named=True)
    for level in range(max(map(len, paths.values())) - 1):
        places = {entry: _by_folder(names, level) for entry, names in paths.items()}
        paired = _in_paired_columns(places)
        if arrays and not paired:
            paired = _in_paired_columns({entry: _by_channel(place) for entry, place in places.items()})
        if paired and _folders_may_be_parts(paired, folder):
            return _reading(folder, paired, is_named=_folders_are_named_as_parts(paired))
    return None


def _plain_names(entry: Entry, folder: Folder) -> list[str]:
    """Return the names on the way to a file, with 1.nii for 1.nii.gz, and images_train for the Decathlon's imagesTr."""
    *folders, file = names_below(entry, folder.root)
    if sample_format(file) == "nifti":
        file = f"{parse_file_name(file).stem}.nii"
    return [*(_PLAIN_FOLDERS.get(name, name) for name in folders), file]


def _is_main(entry: Entry) -> bool:
    """Whether a file is a picture, a sound or a volume, and so no mere companion of one."""
    return is_media(entry) or sample_format(entry.location.name) == "nifti"


def _is_tar(name: str) -> bool:
    return is_archive_name(name) and not name.lower().endswith(".zip")


def _reading(folder: Folder, places: Places, *, is_named: bool) -> Reading:
    return Reading(
        formats=["pairs", "samples"] if array_samples(folder) else ["pairs"],
        description="a row of the files that have one stem",
        accounts_for=places.keys(),
        files=partial(_file_set, folder, places),
        may_pass_over=partial(_are_notes, folder),
        is_named=is_named,
        is_doubtful=not folder.annotations.isdisjoint(places),
    )


def _are_notes(folder: Folder, others: list[Entry]) -> bool:
    return len(others) <= _FEW_NOTES and not any(map(_is_main, others)) and folder.annotations.isdisjoint(others)


def _file_set(folder: Folder, places: Places) -> FileSet:
    files = []
    for entry in folder.entries:
        place = places.get(entry)
        files.append(DataFile(entry, FORMATS["pairs"], role="data" if place else "other", place=place))
    return FileSet(folder.path, folder.root, files)


def _by_first_dot(names: list[str]) -> Place:
    """Split a path as WebDataset does, at the first dot of its last name."""
    stem, _, ending = names[-1].partition(".")
    return Place("/".join([*names[:-1], stem]), ending.lower())


def _by_ending(names: list[str]) -> Place:
    whole_stem, _, extension = names[-1].rpartition(".")
    stem, suffix = split_mask_suffix(whole_stem)
    column = f"{suffix}.{extension}" if suffix else extension
    return Place("/".join([*names[:-1], stem]), column.lower())


def _by_folder(names: list[str], level: int) -> Place:
    """Take the folder at a level for the column. A split in its name, as in train_masks, stays in the key."""
    *folders, file = names
    if level >= len(folders):
        return Place("/".join(names), column="")
    column = folders.pop(level)
    named_split = split_in(column)
    if named_split:
        column = named_split.rest or "images"  # Images in train/ often have their masks in train_masks/.
        folders.insert(level, named_split.split)
    stem, _ = split_mask_suffix(file.rpartition(".")[0])
    return Place("/".join([*folders, stem]), column)


def _by_channel(place: Place) -> Place:
    """Take the last number of images/case_1_0000, with which nnU-Net counts channels, for a part of the column."""
    channel = _CHANNEL_SUFFIX.search(place.key)
    if not channel or not place.column or is_mask_name(place.column):
        return place
    return Place(place.key[: channel.start()], place.column + channel[0])


def _in_paired_columns(places: Places) -> Places:
    """Return the files of the largest set of columns that share most of their keys, or nothing unless there are two."""
    keys_by_column = defaultdict(set)
    for place in places.values():
        if place.column:
            keys_by_column[place.column].add(place.key)
    of_media = {place.column for entry, place in places.items() if _is_main(entry)} & keys_by_column.keys()
    largest_first = sorted(of_media or keys_by_column, key=lambda column: (-len(keys_by_column[column]), column))
    for main_column in largest_first[:_MOST_FOLDERS_OF_PARTS]:
        main_keys = keys_by_column[main_column]
        columns = {main_column}
        for column, keys in keys_by_column.items():
            # Captions and masks may be lacking for most rows, as for those of a test split.
            may_be_few = column not in of_media or is_mask_name(column)
            shared = len(keys & main_keys)
            if 2 * shared > len(keys if may_be_few else main_keys) and (shared > 1 or len(main_keys) <= 2):
                columns.add(column)
        if len(columns) > 1:
            return {entry: place for entry, place in places.items() if place.column in columns}
    return {}


def _with_other_formats(paired: Places, places: Places) -> Places:
    """Return paired files with photos of several formats in one column, as 1.jpg and 2.png beside their captions."""
    photos = {entry: place for entry, place in places.items() if _is_main(entry) and "." not in place.column}
    if not paired or len({place.key for place in photos.values()}) < len(photos):
        return paired
    column = min((place.column for place in photos.values()), default="")
    return paired | {entry: Place(place.key, column) for entry, place in photos.items()}


def _have_own_formats(places: Places) -> bool:
    """Whether each column has files of one format, and not all the same one."""
    files_by_column = defaultdict(list)
    for entry, place in places.items():
        files_by_column[place.column].append(entry)
    formats = [_formats_of(files) for files in files_by_column.values()]
    return all(len(in_column) == 1 for in_column in formats) and len(set().union(*formats)) > 1


def _formats_of(files: list[Entry]) -> set[str]:
    """Return the formats of some files. A PNG of one channel, as most masks are, counts as a format of its own."""
    extensions = {extension_of(file).replace(".jpeg", ".jpg") for file in files}
    if extensions != {".png"}:
        return extensions
    heads = (head_of(file, _PNG_HEAD_BYTES) for file in files[:: ceil_div(len(files), _FILES_LOOKED_AT)])
    return {"one channel" if head.endswith(_GREY_OR_PALETTE) else ".png" for head in heads}


def _folders_may_be_parts(places: Places, folder: Folder) -> bool:
    """Whether folders whose files have the same stems may hold the parts of rows. Classes often each have a 1.jpg."""
    columns = {place.column for place in places.values()}
    if len(columns) > _MOST_FOLDERS_OF_PARTS or any(split_in(column) or is_archive_name(column) for column in columns):
        return False
    has_mask_and_other = _has_mask_and_other(columns)
    has_several_rows = len(places) > len(columns)
    is_asked_for = folder.options.format == "pairs"
    return (
        is_asked_for
        or has_mask_and_other
        or all(map(is_part_name, columns))
        or (has_several_rows and _have_own_formats(places))
    )


def _folders_are_named_as_parts(places: Places) -> bool:
    columns = {_CHANNEL_SUFFIX.sub("", place.column) for place in places.values()}
    return are_image_and_mask(columns) or (_has_mask_and_other(columns) and _have_own_formats(places))


def _has_mask_and_other(columns: set[str]) -> bool:
    """Whether some folders are named for masks, and a few others are not. Among many, "Ford GT" is a class."""
    others = [column for column in columns if not is_mask_name(column)]
    return 0 < len(others) < len(columns) and len(others) <= _MOST_FOLDERS_BESIDE_MASKS
