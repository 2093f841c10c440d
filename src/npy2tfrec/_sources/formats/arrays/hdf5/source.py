"""HDF5 files, through h5py. Here a *dataset* is one of a file's arrays. Each becomes a column, named by its path.

A dataset is *packed* if attributes such as `scale_factor` and `add_offset` say what its stored numbers stand for.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from ....._errors import SourceError
from ....._options.convert import Options
from ....._options.selector import ColumnSelector
from ....._storage import Entry, Location
from ....._wording import option
from ....arrays.sliced import SlicedArray
from ....source import SizedSource
from ..members import Member, join_members
from ..refused import RefusedMember
from .files import DatasetLink, find_datasets, open_hdf5_item, reporting_hdf5_damage
from .packing import is_packed, packing_refusal, unpacked
from .refusals import refusal_of, unwritten_refusal


def open_hdf5(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open a file's datasets as columns of the same rows, or as splits if they have names such as train/x.

    Every opener takes a `name` for an array that has none, which a dataset never needs.
    """
    location = entry.location
    with reporting_hdf5_damage(location), open_hdf5_item(location) as root:
        links = {link.path.decode(errors="backslashreplace"): link for link in find_datasets(root)}
        if not links:
            raise SourceError(f"{location} holds no datasets.")
        if not options.select:
            _check_not_from_pandas(location, root, links.values())

        def open_member(key: str, feature_name: str) -> Member:
            link = links[key]
            label = f"{location}[{key}]"
            refusal = link.refusal or _dataset_refusal(link.dataset, options)
            if refusal:  # It is an error only if the user does not leave this dataset out.
                return Member(RefusedMember(label, "hdf5", feature_name, refusal), has_fields=False)
            reopen = partial(_open_unpacked, location, link.path)
            dataset = _Hdf5Dataset(unpacked(link.dataset), reopen, feature_name, label)
            return Member(dataset, has_fields=not dataset.is_array)

        dropped = ColumnSelector(options.drop).pick(links)
        source = join_members(location, list(links), open_member, options, separators="/", dropped=dropped)
    # Releases before 2.0 stored packed numbers as they were. This tells a later append that these were unpacked.
    source.details = {**(source.details or {}), "unpacked": True}
    return source


class _Hdf5Dataset(SlicedArray):
    """One dataset of a file. It holds a function that opens the file and no open file, so that it can be pickled."""

    format = "hdf5"

    def reading(self) -> AbstractContextManager[Any]:
        """Return a context that turns h5py's failures into errors that name the dataset."""
        return reporting_hdf5_damage(self.label)


@contextmanager
def _open_unpacked(location: Location, path: bytes) -> Iterator[Any]:
    with open_hdf5_item(location, path) as dataset:
        yield unpacked(dataset)


def _check_not_from_pandas(location: Location, root: Any, links: Iterable[DatasetLink]) -> None:
    group_paths = {link.path.rpartition(b"/")[0] or b"/" for link in links}
    if any("pandas_type" in root[path].attrs for path in group_paths):
        raise SourceError(
            f"{location} was written by pandas, whose datasets are blocks of columns and not features.",
            f"In Python, pass pandas.read_hdf(path) to npy2tfrec.convert. Or choose datasets with {option('select')}.",
        )


def _dataset_refusal(dataset: Any, options: Options) -> str:
    """Return why a dataset of a file cannot be stored, or ""."""
    refusal = refusal_of(dataset) or unwritten_refusal(dataset, options) or packing_refusal(dataset)
    if refusal:
        return refusal
    # `options.earlier` describes the converted data that these rows are appended to.
    if is_packed(dataset) and options.earlier and options.earlier.has_packed_hdf5:
        return (
            "it is packed, and a release before 2.0 stored the dataset's HDF5 files without unpacking them. "
            "Convert all the files again"
        )
    return ""
