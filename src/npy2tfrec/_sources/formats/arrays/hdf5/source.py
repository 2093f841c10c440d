"""HDF5 files, through h5py. Here a *dataset* is one of a file's arrays. Each becomes a column, named by its path.

A dataset is *packed* if attributes such as `scale_factor` and `add_offset` say what its stored numbers stand for.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from ....._columns.evidence import InferredType
from ....._errors import SourceError, UsageError
from ....._options.convert import Options
from ....._options.selector import ColumnSelector
from ....._storage import Entry, Location
from ....._wording import counted, listed, option
from ....arrays.file_bytes import are_files, media_columns
from ....arrays.hdf5.files import DatasetLink, find_datasets, open_hdf5_item, reporting_hdf5_damage
from ....arrays.hdf5.packing import is_packed, packing_refusal, unpacked
from ....arrays.hdf5.refusals import refusal_of, unwritten_refusal
from ....arrays.sliced import SlicedArray
from ....combine.zip import ZipSource
from ....source import SizedSource
from ..members import Member, join_members
from ..refused import RefusedMember
from .catalog import Catalog, ItemPath, encoded, read_catalog
from .reading_choice import are_samples, is_one_sample
from .sample_layout import SampleLayout, arrange_samples, as_one_sample
from .samples import Hdf5Samples

_ROWS_TO_LOOK_AT = 4
_MOST_PATHS_IN_HINT = 20


def open_hdf5(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open a file's datasets as columns of the same rows, or as splits if they have names such as train/x.

    A file that has a dataset or a group for each sample gets a row for each. `name` is for a sample's only dataset.
    """
    location = entry.location
    with reporting_hdf5_damage(location), open_hdf5_item(location) as root:
        samples = None if options.format == "hdf5" else _open_samples(location, root, name, options)
        if samples:
            return samples
        links = {link.path.decode(errors="backslashreplace"): link for link in find_datasets(root)}
        if not links:
            raise SourceError(f"{location} holds no datasets.")
        if not options.select:
            _check_not_from_pandas(location, root, links.values())

        def open_member(key: str, feature_name: str) -> Member:
            return _open_dataset(location, links[key], feature_name, options)

        dropped = ColumnSelector(options.drop).pick(links)
        source = join_members(location, list(links), open_member, options, separators="/", dropped=dropped)
    # Releases before 2.0 stored packed numbers as they were. This tells a later append that these were unpacked.
    source.details = {**(source.details or {}), "unpacked": True}
    return source


def _open_dataset(location: Location, link: DatasetLink, feature_name: str, options: Options) -> Member:
    """Open a dataset whose first axis is the rows."""
    label = f"{location}[{link.path.decode(errors='backslashreplace')}]"
    refusal = link.refusal or _dataset_refusal(link.dataset, options)
    if refusal:  # It is an error only if the user does not leave this dataset out.
        return Member(RefusedMember(label, "hdf5", feature_name, refusal), has_fields=False)
    reopen = partial(_open_unpacked, location, link.path)
    dataset = _Hdf5Dataset(unpacked(link.dataset), reopen, feature_name, label)
    if feature_name in media_columns(options) and are_files(link.dataset[:_ROWS_TO_LOOK_AT]):
        dataset.read_rows_as_files()
    return Member(dataset, has_fields=not dataset.is_array)


def _open_samples(location: Location, root: Any, name: str, options: Options) -> SizedSource | None:
    """Return a file's samples as rows, or None if its datasets are features."""
    catalog = read_catalog(root)
    paths = {"/".join(path): path for path in catalog.datasets}
    dropped = ColumnSelector(options.drop).pick(paths)
    for key in dropped:
        del catalog.datasets[paths[key]]
    if not catalog.datasets or any("pandas_type" in root[encoded(path)].attrs for path in _outer_groups(catalog)):
        return None
    layout = arrange_samples(catalog.datasets)
    if options.format == "samples":
        if is_one_sample(layout, catalog.datasets):
            layout = as_one_sample(catalog.datasets)
    elif _are_datasets_named(layout, options) or not are_samples(location, layout, catalog.datasets):
        return None
    beside = [path for path in layout.strays if layout.has_row_for_each(catalog.datasets[path])]
    strays = ["/".join(path) for path in layout.strays if path not in beside]
    if strays:
        raise UsageError(
            f"{location} has {counted(len(layout.samples), 'sample')}, and none of them holds {listed(strays)}.",
            f"Use {option('drop', [*options.drop, *strays[:_MOST_PATHS_IN_HINT]])} to keep the samples.",
        )
    samples: SizedSource = Hdf5Samples(location, root, catalog, layout, name, options)
    if beside:
        links = {"/".join(path): DatasetLink(encoded(path), root[encoded(path)]) for path in beside}
        columns = [_open_dataset(location, link, key, options).source for key, link in links.items()]
        samples = ZipSource([samples, *columns])
        samples.label = str(location)
    # The dropped datasets are never opened, but `drop=` must still find their names.
    samples.types |= {key: InferredType() for key in dropped if key not in samples.types}
    return samples


def _outer_groups(catalog: Catalog) -> list[ItemPath]:
    """Return the groups with attributes that lead to the first dataset."""
    first = next(iter(catalog.datasets))
    return [first[:depth] for depth in range(len(first)) if first[:depth] in catalog.with_attributes]


def _are_datasets_named(layout: SampleLayout, options: Options) -> bool:
    """Return whether the options, or the dataset that is appended to, take the samples' datasets for features."""
    earlier = options.earlier.features if options.earlier else ()
    selector = ColumnSelector([*options.select, *options.label, *options.id, *earlier])
    if not selector.specs or selector.pick(layout.features):
        return False
    keys = ["/".join(path) for by_sample in layout.features.values() for path in by_sample.values()]
    strays = ["/".join(path) for path in layout.strays]
    return bool(selector.pick(keys) or ColumnSelector(options.select).pick(strays))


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
