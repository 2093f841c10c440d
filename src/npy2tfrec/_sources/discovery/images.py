"""Telling whether some files are images or sounds, with their classes or annotations."""

from collections import Counter
from collections.abc import Sequence

from ..._media.image.opening import EXTENSIONS
from ..._media.media_type import MediaType
from ..._media.registry import all_media_types, media_type_of_file
from ..._storage import Entry, Location
from ..registry import FORMATS
from .file_formats import format_by_name, parse_file_name
from .file_set import DataFile, FileSet, Role
from .paths import names_below, natural_key

# Operating systems leave these in folders.
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")
_MOST_JSON_FILES = 32
_LARGEST_COCO_BYTES = 2 << 30
_VOC_HEAD_BYTES = 4096
# Text files count as mere notes while there are this many images for each.
_IMAGES_PER_TEXT_FILE = 10


def is_image(entry: Entry) -> bool:
    return entry.location.name.lower().endswith(EXTENSIONS)


def find_media(path: Location, root: Location, entries: Sequence[Entry], format: str | None) -> FileSet | None:
    """Return the files as a set of images or sounds, or None if they are something else.

    Tables and arrays win over images, but a few notes in .txt files do not. `format` is the one that the user named.
    """
    entries = [entry for entry in entries if not _is_litter(entry, root)]
    entries.sort(key=lambda entry: natural_key(entry.location.path))
    counts = Counter(media_type_of_file(entry.location.name) for entry in entries)
    media = max(all_media_types(), key=lambda media: (media.format == format, counts[media]))
    media_count = counts[media]
    if format:
        return _media_set(media, path, root, entries, {}) if format == media.format and media_count else None

    other_names = [entry.location.name for entry in entries if media_type_of_file(entry.location.name) is not media]
    readable = [parse_file_name(name) for name in other_names if format_by_name(name)]
    tables = [name.extension for name in readable if not name.stem.lower().startswith(("readme", "license"))]
    if set(tables) - {".txt"}:
        return None
    xml_files = _ending_in(".xml", entries)
    if xml_files and _is_voc(xml_files[0]) and (media_count or not tables):
        return _media_set(media, path, root, entries, dict.fromkeys(xml_files, "voc"))
    json_files = _ending_in(".json", entries)
    if len(json_files) <= _MOST_JSON_FILES and (media_count or len(json_files) == len(entries)):
        coco_files = list(filter(_is_coco, json_files))
        if coco_files:
            return _media_set(media, path, root, entries, dict.fromkeys(coco_files, "coco"))
    outnumber_text_files = media_count > _IMAGES_PER_TEXT_FILE * len(tables)
    are_half_of_the_rest = 2 * media_count >= len(entries) - len(readable)
    are_mostly_media = outnumber_text_files and are_half_of_the_rest
    return _media_set(media, path, root, entries, {}) if are_mostly_media else None


def _media_set(
    media: MediaType, path: Location, root: Location, entries: list[Entry], annotations: dict[Entry, Role]
) -> FileSet:
    def role_of(entry: Entry) -> Role:
        return "data" if media_type_of_file(entry.location.name) is media else annotations.get(entry, "other")

    return FileSet(path, root, [DataFile(entry, FORMATS[media.format], role_of(entry)) for entry in entries])


def _is_litter(entry: Entry, root: Location) -> bool:
    return any(name.startswith(".") or name.lower() in _LITTER for name in names_below(entry, root))


def _ending_in(extension: str, entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.location.name.lower().endswith(extension)]


def _is_voc(xml_file: Entry) -> bool:
    with xml_file.location.reader() as reader:
        head = reader.view(0, _VOC_HEAD_BYTES).tobytes()
    return b"<annotation" in head.replace(b"\0", b"")  # Without its zero bytes, UTF-16 reads as ASCII.


def _is_coco(json_file: Entry) -> bool:
    if json_file.size_bytes > _LARGEST_COCO_BYTES:
        return False
    content = json_file.location.read_bytes()
    return all(key in content for key in (b'"images"', b'"file_name"', b'"categories"'))
