"""Opening class folders of images or sounds, and reporting the files that a layout has no use for."""

from ...._errors import SourceError, UsageError
from ...._media.registry import media_type_of_format
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._wording import counted, listed, option
from ...discovery.file_set import FileSet
from ...registry import FORMATS
from ...source import SizedSource
from ..row_files import hold_arrays
from .folders import open_class_folders

_UNREADABLE_EXTENSIONS = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".m4a", ".aac", ".wma", ".aiff")


def open_media(files: FileSet, name: str | None, options: Options) -> SizedSource:
    """Open the files as a table. They are the column `name`, if the user gave one."""
    if hold_arrays(files.with_role("data"), options):
        return FORMATS["samples"].load_opener()(files, name, options)
    media = media_type_of_format(files.format.name)
    if options.image_dir:
        raise UsageError(f"{option('image_dir')} is for a table or annotations, and {files.root} holds the files.")
    source = open_class_folders(files.root, files.with_role("data"), name or media.name, media.name, options)
    source.notes = [*notes_on_unused_files(files, options), *source.notes]
    return source


def notes_on_unused_files(files: FileSet, options: Options) -> list[Note]:
    """Return a note on the files that are passed over. Refuse to leave out media only because they cannot be read."""
    unused = [entry.location for entry in files.with_role("other")]
    unreadable = [file for file in unused if file.name.lower().endswith(_UNREADABLE_EXTENSIONS)]
    if unreadable and Check.PASSED_OVER not in options.allow:
        raise SourceError(
            f"The format of {counted(len(unreadable), 'file')} cannot be read, and they would be left out: "
            f"{unreadable[0]}.",
            f"Save them as JPEG, PNG or WAV. To leave them out, use {Check.PASSED_OVER.override}.",
        )
    if not unused:
        return []
    return [Note(f"Skipped {counted(len(unused), 'other file')}: {listed([file.name for file in unused], 3)}.")]
