"""Opening media files in the layout that discovery found: with COCO or VOC annotations, or in class folders."""

from ...._errors import SourceError, UsageError
from ...._media.registry import media_type_of_format
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._storage import Entry
from ...._wording import counted, listed, option
from ...discovery.file_set import FileSet
from .coco import open_coco
from .folders import open_class_folders
from .table import MediaTable
from .voc import open_voc

_UNREADABLE_PHOTO_EXTENSIONS = (".heic", ".heif", ".avif", ".jxl", ".jp2")


def open_images(files: FileSet, name: str, options: Options) -> MediaTable:
    """Open a set of images or sounds as a table, in which they are the column `name`."""
    coco_files = files.with_role("coco")
    if coco_files:
        return open_coco(files.root, coco_files, name, options)
    voc_files = files.with_role("voc")
    if voc_files:
        return open_voc(files.root, voc_files, files.entries, name, options)

    media = media_type_of_format(files.format.name)
    if options.image_dir:
        raise UsageError(
            f"{option('image_dir')} is for a table or annotations, and {files.root} holds the {media.plural}."
        )
    source = open_class_folders(files.root, files.with_role("data"), name, media.name, options)
    passed_over = files.with_role("other")
    if passed_over:
        _check_none_is_a_photo(passed_over, options)
        names = listed([entry.location.name for entry in passed_over], 3)
        note = Note(f"Passed over {counted(len(passed_over), 'file')} without {media.noun}'s extension: {names}.")
        source.notes = [note, *source.notes]
    return source


def _check_none_is_a_photo(passed_over: list[Entry], options: Options) -> None:
    """Refuse to leave out photos only because their format cannot be read."""
    files = [entry.location for entry in passed_over]
    photos = [file for file in files if file.name.lower().endswith(_UNREADABLE_PHOTO_EXTENSIONS)]
    if photos and Check.PASSED_OVER not in options.allow:
        raise SourceError(
            f"{counted(len(photos), 'photo')} cannot be read, and would be left out: {photos[0]}.",
            f"Save them as JPEG or PNG. To leave them out, use {Check.PASSED_OVER.override}.",
        )
