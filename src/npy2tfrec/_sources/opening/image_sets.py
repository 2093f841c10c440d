"""Opening folders of images, and the many paths that a shell makes of one glob."""

from dataclasses import replace

from ..._errors import UsageError
from ..._media.registry import media_type_of_format
from ..._options.convert import Options
from ..._storage import Entry
from ..._wording import named_sources, option
from ..discovery.by_id import ID
from ..discovery.file_set import FileSet
from ..discovery.images import find_media
from ..discovery.paths import names_below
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
    tables = [
        open_images(files, named[0].name or media_type_of_format(files.format.name).name, options)
        for files in file_sets
    ]
    annotations = [entry for files in file_sets for entry in files.with_role("coco") + files.with_role("voc")]
    images = [entry for table in tables for entry in table.entries if entry]
    source = end_to_end([(files.path, table) for files, table in zip(file_sets, tables, strict=True)], options)
    return source, annotations + images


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
    joined = find_media(root, root, entries, options.format)
    return [joined] if joined else file_sets
