"""Finding the manifest of the dataset that a path names."""

import os

from ..._errors import DatasetError
from ..._storage import Location, locate
from ..._wording import either, option, shell_word
from ..manifest import Manifest
from ..names import MANIFEST, WORK_FOLDER
from .manifest_checks import parse_manifest

_MAX_MANIFEST_BYTES = 1 << 30
_GIVE_A_DATASET = (
    f"Give a folder that `{either('npy2tfrec convert', 'npy2tfrec.convert')}` wrote. "
    f"For another tool's TFRecords, run `{either('npy2tfrec index', 'npy2tfrec.index')}` on their folder first."
)


def read_manifest(path: str | os.PathLike[str] | Manifest | Location) -> Manifest:
    """Return what is known of a dataset without reading its shards.

    Args:
        path: The dataset's folder or its manifest.json, on a disk or in a bucket.

    Returns:
        Its features, splits and statistics.

    Raises:
        DatasetError: The manifest is missing or damaged, or was written by a newer version.
    """
    if isinstance(path, Manifest):
        return path
    location = locate(path)
    entry = location.entry()
    if entry and entry.is_folder:
        entry = (location / MANIFEST).entry()
    if entry is None:
        raise _no_dataset_at(location)
    if entry.size_bytes > _MAX_MANIFEST_BYTES or not entry.location.name.endswith(".json"):
        is_tfrecord = ".tfrec" in entry.location.name
        hint = _GIVE_A_DATASET if is_tfrecord else convert_hint(entry.location)
        raise DatasetError(f"{entry.location} is not a manifest.", hint)
    return parse_manifest(entry.location.read_bytes(), entry.location)


def convert_hint(source: Location) -> str:
    """Return the advice for a file that a loader cannot read where it is."""
    return f"Convert it first, and then load the folder that this makes: npy2tfrec convert {shell_word(str(source))}"


def is_dataset(path: str) -> bool:
    """Whether a path is meant as a dataset, finished or not, and not as a source."""
    location = locate(path)
    if location.name == MANIFEST:
        return True
    entry = location.entry()
    if not entry or not entry.is_folder:
        return False
    return any((location / name).entry() for name in (MANIFEST, WORK_FOLDER))


def _no_dataset_at(location: Location) -> DatasetError:
    folder = location.parent if location.name == MANIFEST else location
    if (folder / WORK_FOLDER).entry():
        hint = f"A conversion into it has not finished: repeat it with {option('resume', True)}."
    else:
        hint = _GIVE_A_DATASET
    return DatasetError(f"There is no dataset at {location}: {MANIFEST} was not found.", hint)
