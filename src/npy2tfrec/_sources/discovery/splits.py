"""The rules by which files are given to splits: in a folder, in a list, in patterns with {id}, and in class folders.

Names *hold rows out* if some name a split other than "train". `options.merges_splits` means that they are ignored.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..._errors import UsageError
from ..._format.names import SPLIT_NAME
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location, is_archive_name
from ..._wording import listed, option, quoted
from .file_formats import parse_file_name
from .paths import below_common_folder, names_below
from .split_names import split_in, split_of_name, splits_of

# This matches mnist-train.tfrecord-00000-of-00001.
_TFDS_NAME = re.compile(r"\w+-(?P<split>[\w-]+)\.tfrecord-\d+-of-\d+")
_WRAPPER_NAME = re.compile("(jpeg)?images?|imgs?|audio|wavs?|clips|data|", re.IGNORECASE)


def splits_note(splits: Iterable[str], where: object) -> Note:
    return Note(f"Took the splits {listed(dict.fromkeys(splits))} from the names in {where}.")


def _splits_that_hold_out(paths: Sequence[str], options: Options) -> list[str | None]:
    """Return the split that each path is named for. If they hold no rows out, or are to be merged, all have None."""
    splits = splits_of(paths)
    if options.merges_splits or set(splits) <= {None, "train"}:
        return [None] * len(paths)
    return splits


def all_or_no_splits(splits: Sequence[str | None], files: Sequence[object]) -> list[str]:
    """Return each file's split, or nothing if no file has one. If only some have, that is an error."""
    unnamed = [file for file, split in zip(files, splits, strict=True) if split is None]
    if unnamed and any(splits):
        held_out = next(number for number, split in enumerate(splits) if split not in (None, "train"))
        raise UsageError(
            f"{files[held_out]} is named for the split {quoted(splits[held_out])}, "
            f"and no split is in the name of {listed(unnamed)}.",
            f"Rename or leave out some files, or ignore the names with {Check.DECLARED_SPLITS.override}, "
            f"as `convert` does with {option('split', 'train')}.",
        )
    return list(filter(None, splits))


def declared_splits(paths: Sequence[str], files: Sequence[object], options: Options) -> list[str]:
    """Return the split that each path is named for, or nothing if they hold no rows out. Messages name `files`."""
    return all_or_no_splits(_splits_that_hold_out(paths, options), files)


def splits_of_listed_paths(paths: Sequence[Location], options: Options) -> list[str]:
    """Return the split of each of several paths that are read end to end, or nothing."""
    return declared_splits(below_common_folder(paths), paths, options)


class FolderSplits(NamedTuple):
    """The split of each file of a folder, and the Hive key that named them if one did."""

    splits: Sequence[str | None]
    key: str | None = None


def folder_splits(
    root: Location,
    entries: list[Entry],
    saved_splits: Mapping[Entry, str],
    partitions: list[dict[str, str]],
    options: Options,
    *,
    are_tfrecords: bool,
) -> FolderSplits:
    """Give a folder's files their splits: by what Hugging Face or TFDS recorded, by a Hive key, or else by name."""
    recorded = _tfds_splits(entries) if are_tfrecords else [saved_splits[entry] for entry in entries if saved_splits]
    if not options.merges_splits:
        if recorded:
            return FolderSplits(recorded)
        for key in partitions[0]:
            splits = _as_splits([partition[key] for partition in partitions])
            if splits:
                return FolderSplits(splits, key)
    return FolderSplits(_splits_that_hold_out([bare_path(entry, root) for entry in entries], options))


def bare_path(entry: Entry, root: Location) -> str:
    """Return the way from a folder down to a file, without Hive folders or the file's extension."""
    *folders, file = names_below(entry, root)
    plain_folders = [folder for folder in folders if "=" not in folder]
    return "/".join([*plain_folders, parse_file_name(file).stem])


def _as_splits(values: list[str]) -> list[str]:
    """Return the values of a Hive key as splits, if each is nothing but a split's name and they differ."""
    names = map(split_in, values)
    splits = [name.split for name in names if name and not name.rest]
    return splits if len(splits) == len(values) and len(set(splits)) > 1 else []


def _tfds_splits(entries: Sequence[Entry]) -> list[str]:
    """Return each file's split if all are named as TFDS names them, and otherwise nothing."""
    matches = [_TFDS_NAME.fullmatch(entry.location.name) for entry in entries]
    splits = [match["split"] for match in matches if match and SPLIT_NAME.fullmatch(match["split"])]
    if len(splits) < len(entries):
        return []
    folder_of_split: dict[str, Location] = {}
    for split, entry in zip(splits, entries, strict=True):
        folder = entry.location.parent
        first_folder = folder_of_split.setdefault(split, folder)
        if folder != first_folder:
            raise UsageError(
                f"{first_folder} and {folder} both have the TFDS split {quoted(split)}.",
                "Name the folder of one version.",
            )
    return splits


def splits_of_paired_files(files_by_pattern: list[list[Entry]], options: Options) -> list[str]:
    """Return the split of each row that patterns with {id} give, or nothing if no pattern's files have splits."""
    agreed: list[str] = []
    for files in files_by_pattern:
        locations = [file.location for file in files]
        paths = below_common_folder(locations)
        # An id may hold a word such as "test" by chance, so the files' own names count only if all have one.
        if None in splits_of(paths):
            paths = [path.rpartition("/")[0] for path in paths]
        splits = declared_splits(paths, locations, options)
        for file, split, partners_split in zip(locations, splits, agreed, strict=False):
            if split != partners_split:
                raise UsageError(
                    f"{file} is in the split {quoted(split)}, and its partner in {quoted(partners_split)}.",
                    f"Move one of them, or ignore the splits with {Check.DECLARED_SPLITS.override}.",
                )
        agreed = agreed or splits
    return agreed


def splits_of_class_folders(root: Location, folders: list[list[str]]) -> tuple[list[str] | None, list[list[str]]]:
    """Return each file's split if its folders name one, and its other folders. A file outside the splits has "".

    `folders` are those on the way from `root` to each file. The splits may be the first level or the second, and all
    the folders of that level must be named for one, since "train" may also be a class.
    """
    # The shards of a dataset may be archives, whose names are no classes.
    folders = [[name for name in path if not is_archive_name(name) or split_of_name(name)] for path in folders]
    # Outer folders that all the files share name neither a split nor a class.
    while all(len(path) > 1 for path in folders) and len({path[0] for path in folders}) == 1:
        folders = [path[1:] for path in folders]
    for level in (0, 1):
        split_of_folder = {path[level]: "" for path in folders if len(path) > level}
        split_of_folder = {name: split_of_name(name) or "" for name in split_of_folder}
        # A level names splits only if it names at least two different ones.
        if len(set(split_of_folder.values()) - {""}) < 2:
            continue
        other_names = sorted(name for name, split in split_of_folder.items() if not split)
        if not other_names:
            splits = [split_of_folder[path[level]] if len(path) > level else "" for path in folders]
            return splits, _without_wrappers([_without_level(path, level) for path in folders])
        if level == 0 and any(len(path) > 1 for path in folders):
            raise UsageError(
                f"Some folders in {root} are named for splits, but not {listed(other_names)}.",
                "Move those away, or convert each folder by itself.",
            )
    return None, _without_wrappers(folders)


def _without_wrappers(folders: list[list[str]]) -> list[list[str]]:
    """Return the paths without a first folder that only wraps each split's files, as images/ or train_imgs/ does."""
    while True:
        names = {_without_split(path[0]) for path in folders if path}
        holds_folders = any(len(path) > 1 for path in folders)
        if len(names) != 1 or not (holds_folders or _WRAPPER_NAME.fullmatch(min(names))):
            return folders
        folders = [path[1:] for path in folders]


def _without_split(name: str) -> str:
    named = split_in(name)
    return named.rest if named else name


def _without_level(path: list[str], level: int) -> list[str]:
    """Return a path without one of its folders. Unpacking an archive often gives train/train/, which both go."""
    is_doubled = len(path) > level + 1 and path[level] == path[level + 1]
    return path[:level] + path[level + (2 if is_doubled else 1) :]
