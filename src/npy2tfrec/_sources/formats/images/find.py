"""Whether some files are images with their classes or annotations, and opening them as such."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...._errors import SourceError, UsageError, counted, listed, option
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...discovery.paths import names_below, natural_key
from ...registry import format_by_name, split_name
from .coco import is_coco, open_coco
from .folders import open_class_folders
from .paths import is_image
from .table import ImageTable
from .voc import is_voc, open_voc

# Operating systems leave these in folders.
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")
_OTHER_PHOTOS = (".heic", ".heif", ".avif", ".jxl", ".jp2")
_MOST_JSON_FILES = 32


@dataclass(frozen=True)
class ImageFiles:
    root: Location
    entries: list[Entry]
    coco: Sequence[Entry] = ()
    voc: Sequence[Entry] = ()


def find_images(root: Location, entries: Sequence[Entry], format: str | None) -> ImageFiles | None:
    """Tables and arrays win over images, but a few notes in .txt files do not."""

    def is_litter(entry: Entry) -> bool:
        return any(name.startswith(".") or name.lower() in _LITTER for name in names_below(entry, root))

    entries = sorted((e for e in entries if not is_litter(e)), key=lambda e: natural_key(e.location.path))
    images = sum(map(is_image, entries))
    if format:
        return ImageFiles(root, entries) if format == "images" and images else None
    names = [split_name(e.location.name) for e in entries if not is_image(e) and format_by_name(e.location.name)]
    tables = [extension for stem, extension in names if not stem.lower().startswith(("readme", "license"))]
    if set(tables) - {".txt"}:
        return None
    xml, json = ([e for e in entries if e.location.name.lower().endswith(end)] for end in (".xml", ".json"))
    if xml and is_voc(xml[0]) and (images or not tables):
        return ImageFiles(root, entries, voc=xml)
    if (
        len(json) <= _MOST_JSON_FILES
        and (images or len(json) == len(entries))
        and (coco := list(filter(is_coco, json)))
    ):
        return ImageFiles(root, entries, coco=coco)
    return ImageFiles(root, entries) if images > 10 * len(tables) and 2 * images >= len(entries) - len(names) else None


def open_images(found: ImageFiles, name: str, options: Options) -> ImageTable:
    if found.coco:
        return open_coco(found.root, found.coco, name, options)
    if found.voc:
        return open_voc(found.root, found.voc, found.entries, name, options)
    if options.image_dir:
        raise UsageError(f"{option('image_dir')} is for a table or annotations, and {found.root} holds the images.")
    source = open_class_folders(found.root, list(filter(is_image, found.entries)), name, options)
    unreadable = [entry.location for entry in found.entries if entry.location.name.lower().endswith(_OTHER_PHOTOS)]
    if unreadable and Check.PASSED_OVER not in options.allow:
        raise SourceError(
            f"{counted(len(unreadable), 'photo')} cannot be read, and would be left out: {unreadable[0]}.",
            f"Save them as JPEG or PNG. To leave them out, use {Check.PASSED_OVER.override}.",
        )
    if others := [entry.location.name for entry in found.entries if not is_image(entry)]:
        passed = f"{counted(len(others), 'file')} without an image's extension: {listed(others, 3)}"
        source.notes = [Note(f"Passed over {passed}."), *source.notes]
    return source


def not_an_image(entry: Entry, name: str, options: Options) -> ImageTable:
    raise SourceError(f"{entry.location} has no image's extension.", f"Leave out {option('format')}.")
