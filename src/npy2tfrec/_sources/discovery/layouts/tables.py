"""The layout of tables and arrays whose files are read end to end, perhaps beside the media that they name."""

import csv
import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...._media.registry import media_type_of_file
from ...._notes import Note
from ...._storage import Entry, is_archive_name
from ...._wording import listed, option, several_options
from ...registry import FORMATS
from ..data_files import visible_files
from ..file_formats import format_by_name, is_documentation, may_be_anything
from ..file_set import FileSet
from ..json_files import json_tables
from ..paths import names_below
from ..table_files import table_files
from .layout import Folder, Reading, extension_of, head_of, is_media, stem_of

_HEAD_BYTES = 16 << 10
_TABLES_LOOKED_AT = 8
# Media beside tables are mere illustrations if they are this few, or if the tables are this many times as large.
_FEW_FILES = 3
_TIMES_AS_LARGE = 10
_TEXT_FORMATS = ("csv", "jsonl")


def tables(folder: Folder) -> Reading | None:
    visible = visible_files(folder.root, folder.all_entries) if folder.path == folder.root else folder.entries
    files = [entry for entry in visible if _is_table(entry.location.name)]
    options = folder.options
    if not files and (options.image or options.audio):
        files = json_tables(visible)
    if not files:
        return None
    earlier_features = options.earlier.features.values() if options.earlier else ()
    has_media_columns = options.image or options.audio or any(feature.media for feature in earlier_features)
    names_media = bool(options.image or options.audio or (has_media_columns and naming_column(files, folder)))
    media_columns = {} if names_media or options.format else _metadata_columns(files, folder)
    names_media = names_media or bool(media_columns)
    media = [entry for entries in folder.media.values() for entry in entries]
    likeliest = min(
        (format_by_name(entry.location.name) or FORMATS["jsonl"] for entry in files), key=lambda format: format.rank
    )
    return Reading(
        formats=[likeliest.name],
        description="the tables or arrays in it",
        accounts_for={*files, *(media if names_media else ())},
        files=partial(_file_set, folder, media_columns, names_media=names_media),
        may_pass_over=partial(_are_illustrations, files, folder),
        how_to_choose=partial(_how_to_choose, likeliest.name, files, folder),
        is_named=names_media,
    )


def _file_set(folder: Folder, media_columns: dict[str, tuple[str, ...]], *, names_media: bool) -> FileSet:
    # The media that the tables name are read, so no note may say that they are passed over.
    entries = [entry for entry in folder.all_entries if not (names_media and is_media(entry))]
    files = table_files(folder.path, folder.root, entries, folder.options)
    notes = [
        Note(f"Took {listed(columns)} for the paths of files, as with {option(media_name)}.")
        for media_name, columns in media_columns.items()
    ]
    return replace(files, media_columns=media_columns, notes=[*files.notes, *notes])


def _metadata_columns(files: list[Entry], folder: Folder) -> dict[str, tuple[str, ...]]:
    """Return the columns of paths for each type of media, if a folder is Hugging Face's ImageFolder or AudioFolder.

    There, each file is named in the column file_name of a table called metadata, in its own folder or one above.
    """
    if not folder.media or any(stem_of(file) != "metadata" for file in files):
        return {}
    described = [names_below(file, folder.root)[:-1] for file in files]
    media_folders = {tuple(names_below(entry, folder.root)[:-1]) for entry in filter(is_media, folder.entries)}
    if not all(any(list(names[: len(top)]) == top for top in described) for names in media_folders):
        return {}
    if extension_of(files[0]) == ".parquet":
        return {next(iter(folder.media)).name: ("file_name",)}
    columns: dict[str, tuple[str, ...]] = {}
    for column, cell in _first_row(files[0]).items():
        media = media_type_of_file(cell)
        if media and (column == "file_name" or column.endswith("_file_name")):
            columns[media.name] = (*columns.get(media.name, ()), column)
    return columns


def _is_table(name: str) -> bool:
    """Whether a file's name is that of a table or an array. That of a.csv.zip is, and that of a.zip does not tell."""
    is_bare_archive = is_archive_name(name) and may_be_anything(name)
    return bool(format_by_name(name)) and not is_documentation(name) and not is_bare_archive


def _are_illustrations(files: list[Entry], folder: Folder, others: list[Entry]) -> bool:
    """Whether some files beside tables are only a few pictures or sounds, of which the tables know nothing."""
    if not all(map(is_media, others)) or not folder.annotations.isdisjoint(files) or naming_column(files, folder):
        return False
    if sum(stem_of(entry) in folder.media_stems for entry in files) * 2 > len(files) > 1:
        return False
    are_small = sum(entry.size_bytes for entry in others) * _TIMES_AS_LARGE < sum(entry.size_bytes for entry in files)
    return are_small or len(others) <= _FEW_FILES


def _how_to_choose(format: str, files: list[Entry], folder: Folder) -> str:
    naming = naming_column(files, folder)
    if naming:
        media_name, argument = naming
        return several_options(**{media_name: argument})
    media = next(iter(folder.media), None)
    alone = option("format", format)
    return f"{alone}, or {option(media.name)} with a column that names the {media.plural}" if media else alone


def naming_column(files: list[Entry], folder: Folder) -> tuple[str, str] | None:
    """Return the option and the argument that say which column of some tables names the folder's media, if one does.

    Only the first row of a few text files is looked at.
    """
    if not folder.media:
        return None
    by_name = {entry.location.name: entry for entries in folder.media.values() for entry in reversed(entries)}
    by_stem = {stem_of(entry): entry for entry in by_name.values()}
    for file in files[:_TABLES_LOOKED_AT]:
        for column, cell in _first_row(file).items():
            name = re.split(r"[/\\]", cell)[-1]
            # A short number is more likely a value than the name of a file.
            entry = by_name.get(name) or (by_stem.get(name) if len(name) > 3 or not name.isdigit() else None)
            media = entry and media_type_of_file(entry.location.name)
            if entry and media:
                return media.name, _argument_for(column, cell, entry, file, folder)
    return None


def _argument_for(column: str, cell: str, entry: Entry, table: Entry, folder: Folder) -> str:
    """Return a column's name, with the pattern that makes a path of its cell if that is not one already."""
    if (table.location.parent / cell).entry() or (folder.root / cell).entry():
        return column
    before, _, after = "/".join(names_below(entry, folder.root)).rpartition(cell)
    return f"{column}={before}{{}}{after}"


def _first_row(file: Entry) -> dict[str, str]:
    """Return the first row of a CSV or JSON Lines file, as far as a glance tells."""
    format = format_by_name(file.location.name)
    if format is None or format.name not in _TEXT_FORMATS:
        return {}
    lines = head_of(file, _HEAD_BYTES).decode("utf-8-sig", "replace").splitlines()
    with suppress(ValueError, LookupError, AttributeError, csv.Error, RecursionError):
        if format.name == "jsonl":
            first, _ = json.JSONDecoder().raw_decode("\n".join(lines).lstrip("[ \t\n"))
            return {key: str(value) for key, value in first.items()}
        header, row = csv.reader(lines[:2], delimiter=max(",;\t|", key=lines[0].count))
        return dict(zip(header, row, strict=False))
    return {}
