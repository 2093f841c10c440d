"""From one path to its `FileSet`."""

from ..._errors import UsageError
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..._wording import option
from ..registry import DATASET
from .archives import list_with_archives
from .file_set import DataFile, FileSet
from .layouts.choose import choose_reading
from .layouts.layout import Folder
from .table_files import find_manifest, table_files


def discover(path: Location, options: Options, output: Location | None) -> FileSet:
    """Return the files that a path, a folder or a glob stands for. Those in the folder `output` are left out."""
    manifest = find_manifest(path)
    if manifest:
        _check_dataset_is_meant(manifest.location.parent, options, output)
        return FileSet(path, manifest.location.parent, [DataFile(manifest, DATASET)])
    path, root, entries = list_with_archives(path, output)
    manifest = find_manifest(path)
    if manifest:  # It is in an archive.
        return FileSet(path, root, [DataFile(manifest, DATASET)])
    return read_folder(path, root, entries, options)


def read_folder(path: Location, root: Location, entries: list[Entry], options: Options) -> FileSet:
    """Return some files in the layout that accounts for them."""
    reading = choose_reading(Folder(path, root, entries, options))
    return reading.files() if reading else table_files(path, root, entries, options)


def _check_dataset_is_meant(folder: Location, options: Options, output: Location | None) -> None:
    """Refuse options which show that the user meant other files in a dataset's folder, and not the dataset."""
    hint = f"To read other files in that folder, name them or give a quoted glob, such as {folder / '*.csv'}."
    if options.format:
        raise UsageError(f"{folder} is a dataset, so it has no {option('format')}.", hint)
    if options.append and output and output.absolute() == folder.absolute():
        raise UsageError(f"{folder} is a dataset, and cannot be appended to itself.", hint)
