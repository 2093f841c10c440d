"""Files that have one stem as one row: images with their masks or captions, and WebDataset's samples."""

import json
import re
from typing import Any

import pyarrow as pa

from ...._errors import SourceError
from ...._format.names import SPLIT_COLUMN
from ...._media.registry import media_type_of_file
from ...._options.allow import Check
from ...._options.convert import Options
from ...._storage import Entry
from ...._wording import counted, listed, quoted
from ...arrays.python_values import FAILURES, arrow_array
from ...combine.zip import ZipSource
from ...discovery.file_formats import sample_format
from ...discovery.file_set import FileSet
from ...discovery.layouts.part_names import is_mask_name
from ...discovery.paths import natural_key
from ...discovery.splits import splits_note
from ...memory.tables import TableSource
from ...source import SizedSource
from ...streams import reporting_damage
from ..name_columns import text_column
from ..row_files import RowFiles, hold_arrays, lay_on_first_array
from .folders import columns_of_paths
from .layouts import notes_on_unused_files
from .paths import SKIP_HINT, missing_file
from .table import MediaTable
from .voc_splits import read_split_lists

_NAMES_OF_TEXT = {"txt": "text", "text": "text", "caption": "text", "cls": "label"}

#: The file of each row in one column, or None where a row lacks it.
Files = list[Entry | None]


def open_pairs(files: FileSet, name: str | None, options: Options) -> SizedSource:
    """Open the files as a table. Its first images or sounds are the column `name`, if the user gave one."""
    keys, by_column = _files_by_column(files)
    names = _feature_names(by_column, name)
    columns, notes = columns_of_paths(files.root, keys, options)
    if SPLIT_COLUMN not in columns and not options.merges_splits:
        splits = _listed_splits(files, keys, options)
        if splits:
            columns[SPLIT_COLUMN] = text_column(splits)
            notes.append(splits_note(splits, files.root))
    if "label" in names.values():
        columns.pop("label", None)
    members: list[SizedSource] = []
    for column, entries in by_column.items():
        feature_name = names[column]
        first = next(filter(None, entries))
        media = media_type_of_file(first.location.name)
        if media and not hold_arrays(list(filter(None, entries)), options):
            whole = _with_partners(entries, keys, column, files, may_skip=options.on_error == "skip")
            members.append(MediaTable(str(files.root), feature_name, whole, media=media.name))
        elif sample_format(first.location.name):
            is_unlabelled = _are_masks(column, entries) and _lack_only_whole_splits(entries, columns)
            arrays = entries if is_unlabelled else _with_partners(entries, keys, column, files)
            members.append(RowFiles(str(files.root), arrays, feature_name))
        else:
            columns[feature_name] = _read_small_files(entries, feature_name)
    lay_on_first_array(members, options)

    table = TableSource(pa.table(columns), "id", ids=("id",))
    table.size_bytes = 0
    source = ZipSource([*members, table])
    source.label = str(files.root)
    source.details = {"path": source.label, "format": "pairs", "files": len(files.with_role("data"))}
    masks = [names[column] for column, entries in by_column.items() if _are_masks(column, entries)]
    source.labels = masks or [name for name in ("label",) if name in columns]
    source.splits = columns[SPLIT_COLUMN].unique().to_pylist() if SPLIT_COLUMN in columns else []
    source.notes = [*notes_on_unused_files(files, options), *notes]
    return source


def _listed_splits(files: FileSet, keys: list[str], options: Options) -> list[str]:
    """Return the split that lists such as val.txt give each row, or nothing if they hold no rows out."""
    stems = [key.rpartition("/")[2] for key in keys]
    split_by_stem = read_split_lists(files.root, "Segmentation", set(stems), options)
    named_splits = set(split_by_stem.values())
    if named_splits <= {"train"}:
        return []
    unlisted = [key for key, stem in zip(keys, stems, strict=True) if stem not in split_by_stem]
    if unlisted and "train" in named_splits:
        raise SourceError(
            f"{files.root} has lists of its splits, and none names {listed(unlisted, 3)}.",
            f"Add those to a list, or ignore the lists with {Check.DECLARED_SPLITS.override}.",
        )
    return [split_by_stem.get(stem, "train") for stem in stems]


def _files_by_column(files: FileSet) -> tuple[list[str], dict[str, Files]]:
    """Return the keys of the rows in natural order, and each column's files. Media come first, and masks after them."""
    by_column: dict[str, dict[str, Entry]] = {}
    for file in files.files:
        if file.place:
            key, column = file.place
            earlier = by_column.setdefault(column, {}).setdefault(key, file.entry)
            if earlier != file.entry:
                raise SourceError(
                    f"{earlier.location} and {file.entry.location} belong to one row.", "Remove one of them."
                )
    keys = sorted(set().union(*by_column.values()), key=natural_key)

    def rank(column: str) -> tuple[bool, bool]:
        name = next(iter(by_column[column].values())).location.name
        return not media_type_of_file(name) and sample_format(name) != "nifti", is_mask_name(column)

    return keys, {column: [by_column[column].get(key) for key in keys] for column in sorted(by_column, key=rank)}


def _are_masks(column: str, entries: Files) -> bool:
    name = next(filter(None, entries)).location.name
    return is_mask_name(column) and bool(media_type_of_file(name) or sample_format(name))


def _lack_only_whole_splits(entries: Files, columns: dict[str, pa.Array]) -> bool:
    """Whether each split has all its files or none, as a competition's test set has no masks."""
    if SPLIT_COLUMN not in columns:
        return False
    kinds = {(split, entry is None) for split, entry in zip(columns[SPLIT_COLUMN].to_pylist(), entries, strict=True)}
    return len(kinds) == len(dict(kinds))


def _feature_names(by_column: dict[str, Files], name: str | None) -> dict[str, str]:
    """Return each column's feature name: a usual one such as "image" if only one column has it, or else its own."""
    usual = {}
    for column, entries in by_column.items():
        file_name = next(filter(None, entries)).location.name
        media = media_type_of_file(file_name)
        extension = file_name.rpartition(".")[2].lower()
        if _are_masks(column, entries):
            usual[column] = "mask"
        elif media:
            usual[column] = media.name
        elif sample_format(file_name) == "nifti" or column.lower() == "images":
            usual[column] = "image"
        else:
            usual[column] = _NAMES_OF_TEXT.get(extension, column)
    taken = list(usual.values())
    names = {column: usual_name if taken.count(usual_name) == 1 else column for column, usual_name in usual.items()}
    if name:
        names[next(iter(names))] = name
    return names


def _with_partners(
    entries: Files, keys: list[str], column: str, files: FileSet, *, may_skip: bool = False
) -> list[Entry]:
    """Return a file for every row. One that is lacking is an error, unless its row may be set aside."""
    lacking = [key for key, entry in zip(keys, entries, strict=True) if entry is None]
    if lacking and not may_skip:
        raise SourceError(
            f"{files.root} has no {quoted(column)} for {counted(len(lacking), 'row')}: {listed(lacking, 3)}.",
            f"Add those files or remove their partners. If they are images or sounds, you can also {SKIP_HINT}",
        )
    return [entry or missing_file(files.root / f"{key} ({column})") for key, entry in zip(keys, entries, strict=True)]


def _read_small_files(entries: Files, name: str) -> pa.Array:
    """Return the text, the class or the JSON value in each file. A row that has no file lacks the value."""
    any_file = next(filter(None, entries)).location
    values = any_file.map_in_parallel(_read_value, entries)
    if any_file.name.lower().endswith(".cls") and all(
        value is None or re.fullmatch(r"-?(0|[1-9]\d{0,17})", value) for value in values
    ):
        values = [None if value is None else int(value) for value in values]
    try:
        return arrow_array(values)
    except FAILURES as error:
        raise SourceError(f"The files of {quoted(name)}, such as {any_file}, do not hold one type: {error}.") from None


def _read_value(entry: Entry | None) -> Any:
    if entry is None:
        return None
    with reporting_damage(entry.location):
        text = entry.location.read_bytes().decode("utf-8-sig")
        return json.loads(text) if entry.location.name.lower().endswith(".json") else text.strip()
