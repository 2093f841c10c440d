"""The layout of images or sounds that are a row each, in a folder for each class or all in one."""

from functools import partial

from ...._media.media_type import MediaType
from ...._storage import Entry
from ...._wording import named_sources, option
from ..by_id import ID
from ..file_formats import format_by_name
from ..paths import names_below
from .layout import Folder, Reading, is_media, stem_of
from .part_names import are_image_and_mask, look_like_parts
from .tables import naming_column

# Text, JSON and other media count as mere notes while there are this many of the folder's own files for each.
_FILES_PER_NOTE = 10
_FEW_JSON_FILES = 3


def class_folders(folder: Folder) -> Reading | None:
    requested = [media for media in folder.media if media.format == folder.options.format]
    media = next(iter(requested or folder.media), None)
    if media is None:
        return None
    files = folder.media[media]
    unknown = [entry for entry in folder.entries if not is_media(entry) and not format_by_name(entry.location.name)]
    if len(files) < len(unknown) and not requested:  # TFRecord files, for one, have no extension of their own.
        return None
    paths = [names_below(entry, folder.root) for entry in files]
    folder_names = {name for path in paths for name in path[:-1]}
    may_be_parts = are_image_and_mask(folder_names) or (media.is_picture and look_like_parts(paths))
    # Roboflow keeps its labels in _classes.csv or _annotations.csv, and a folder's tables never have such names.
    hidden_tables = [entry for entry in folder.ending_in(".csv") if entry.location.name.startswith("_")]
    naming = naming_column(hidden_tables, folder)
    how_to_choose = None
    if naming:
        how_to_choose = partial(_with_advice_on_tables, media, folder, hidden_tables[0], naming[1])
    elif may_be_parts:
        how_to_choose = partial(_with_advice_on_parts, media)
    return Reading(
        formats=[media.format],
        description=f"{media.plural} whose folders are their classes",
        accounts_for=set(files),
        files=partial(folder.file_set, media.format, dict.fromkeys(files, "data")),
        may_pass_over=partial(_are_notes, media, folder),
        how_to_choose=how_to_choose,
        is_doubtful=how_to_choose is not None,
    )


def _with_advice_on_parts(media: MediaType) -> str:
    patterns = named_sources({"image": f"photos/{ID}.jpg", "mask": f"drawn/{ID}_mask.png"})
    return (
        f"{option('format', media.format)}. Some names look like those of masks or other parts of a row. "
        f"To pair such files, give a pattern for each part, as in {patterns}"
    )


def _with_advice_on_tables(media: MediaType, folder: Folder, table: Entry, column: str) -> str:
    tables = folder.root / f"**/{table.location.name}"
    return (
        f"{option('format', media.format)}. For the labels in {table.location.name}, "
        f'name "{tables}" with {option(media.name, column)}'
    )


def _are_notes(media: MediaType, folder: Folder, others: list[Entry]) -> bool:
    """Whether some files are only a few notes or pictures beside the media, and say nothing of any of those."""
    json_files = [entry for entry in others if entry.location.name.lower().endswith(".json")]
    rest = [entry for entry in others if entry not in json_files]
    are_few = len(json_files) <= _FEW_JSON_FILES and len(rest) * _FILES_PER_NOTE < len(folder.media[media])
    if not are_few or not all(is_media(entry) or entry.location.name.lower().endswith(".txt") for entry in rest):
        return False
    stems = set(map(stem_of, folder.media[media]))
    return (
        stems.isdisjoint(map(stem_of, others))
        and not folder.annotations & set(others)
        and not naming_column(others, folder)
    )
