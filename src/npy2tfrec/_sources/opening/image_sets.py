"""Opening folders of images, and the many paths that a shell makes of one glob."""

from dataclasses import replace

from ..._errors import UsageError
from ..._options.convert import Options
from ..._storage import Entry
from ..._wording import named_sources, option
from ..discovery.by_id import ID
from ..discovery.file_set import FileSet
from ..discovery.find import read_folder
from ..discovery.paths import names_below
from ..formats.media.table import MediaTable
from ..source import SizedSource
from .arrange import end_to_end
from .named import NamedSource


def open_image_sets(
    named: list[NamedSource], file_sets: list[FileSet], options: Options
) -> tuple[SizedSource, list[Entry]]:
    """Return the sets of images end to end, and the files that they read. No other source may be among `named`."""
    if len(file_sets) < len(named) or len({source.name for source in named}) > 1:
        raise UsageError(
            f"The images in {file_sets[0].root} cannot be paired with other sources by their order.",
            f"Name them in a column of the table, with {option('image')}; or pair files by their names, as in "
            f"{named_sources({'image': f'imgs/{ID}.jpg', 'mask': f'seg/{ID}.png'})}.",
        )
    file_sets = _joined_if_from_a_glob(file_sets, options)
    open_images = file_sets[0].format.load_opener()
    tables = [open_images(files, named[0].name, options) for files in file_sets]
    used = [file.entry for files in file_sets for file in files.files if file.role not in ("data", "other")]
    used += [entry for files, table in zip(file_sets, tables, strict=True) for entry in _media_files(files, table)]
    source = end_to_end([(files.path, table) for files, table in zip(file_sets, tables, strict=True)], options)
    return source, used


def _media_files(files: FileSet, table: SizedSource) -> list[Entry]:
    """Return the files of a table's rows. Annotations may name images that lie outside their own folder."""
    return list(filter(None, table.entries)) if isinstance(table, MediaTable) else files.with_role("data")


def _joined_if_from_a_glob(file_sets: list[FileSet], options: Options) -> list[FileSet]:
    """Make one set of the many that a shell makes of photos/* or photos/*/*.jpg, since their paths name the classes."""
    have_no_subfolders = all(len(names_below(entry, files.root)) == 1 for files in file_sets for entry in files.entries)
    if len(file_sets) == 1 or not have_no_subfolders:
        return file_sets
    entries = [replace(entry, location=entry.location.absolute()) for files in file_sets for entry in files.entries]
    # The root is the deepest folder that holds all the files.
    root = entries[0].location.parent
    while root.parent != root and not all(entry.location.path.startswith((root / "").path) for entry in entries):
        root = root.parent
    joined = read_folder(root, root, entries, options)
    return [joined] if joined.format.is_media else file_sets
