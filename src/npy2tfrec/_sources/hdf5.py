"""HDF5 files, through h5py. Each dataset is a member, named by its path."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from .._arrow.inference import InferredType
from .._errors import SourceError, listed, option, require
from .._options.convert import Options
from .._storage import Entry, Location
from .base import Part, Scan, Source
from .members import Member, join_members
from .sliced import SlicedArray
from .streams import SeekableFile, reporting_damage

# Attributes by which netCDF and the CF conventions pack values. h5py gives the numbers as they are stored.
_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value")


@contextmanager
def _opened(location: Location, path: str = "/") -> Iterator[Any]:
    h5py = require("h5py", "hdf5", f"Reading {location}")
    with ExitStack() as closers:
        file = location.path if location.is_local else closers.enter_context(SeekableFile(location))
        yield closers.enter_context(h5py.File(file, "r"))[path]


class _Dataset(SlicedArray):
    format = "hdf5"

    def reading(self) -> AbstractContextManager[Any]:
        return reporting_damage(self.label)


class _Refused(Source):
    format, size_bytes = "hdf5", 0

    def __init__(self, label: str, name: str, why: str) -> None:
        self.label, self.types = label, {name: InferredType(refusal=why)}

    def parts(self, scan: Scan) -> Iterator[Part]:
        return iter(())


def _refusal(dataset: Any, location: Location) -> str:
    if not dataset.shape:
        return "it is a single value, not rows"
    try:
        if "ref" in (dataset.dtype.metadata or {}):
            return "it holds references to other objects"
    except TypeError as error:
        return f"NumPy has no type for it ({error})"
    # HDF5 gives the fill value, and no error, for the rows of a file that it cannot find.
    for name in {source.file_name for source in dataset.virtual_sources()} - {"."} if dataset.is_virtual else ():
        if not location.is_local or not os.path.exists(os.path.join(location.parent.path, name)):
            return f"it is virtual, and its file {name} was not found"
    if dataset.chunks:
        settings, h5z = dataset.id.get_create_plist(), require("h5py.h5z", "hdf5", "HDF5")
        for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5z.filter_avail(code):
                return f"h5py lacks its compression filter, number {code}; in Python, import hdf5plugin first"
    return ""


def _walk(group: Any, prefix: str, parents: tuple[Any, ...], broken: list[str]) -> Iterator[tuple[str, Any]]:
    """Every dataset. Unlike `visit`, this follows links, and gives a dataset under each name that it has."""
    for name in group:
        if (item := group.get(name)) is None:
            broken.append(f"{prefix}{name}")
        elif hasattr(item, "keys") and item not in (*parents, group):
            yield from _walk(item, f"{prefix}{name}/", (*parents, group), broken)
        elif hasattr(item, "shape"):
            yield f"{prefix}{name}", item


def open_hdf5(entry: Entry, name: str, options: Options) -> Source:
    location, broken = entry.location, list[str]()

    def member(path: str, feature: str) -> Member:
        dataset, label = datasets[path], f"{location}[{path}]"
        if why := _refusal(dataset, location):
            return _Refused(label, feature, why), False
        return (source := _Dataset(dataset, partial(_opened, location, path), feature, label)), not source.is_array

    with reporting_damage(location), _opened(location) as root:
        datasets = dict(_walk(root, "", (), broken))
        if not datasets:
            raise SourceError(f"{location} holds no datasets.")
        if not options.select and any("pandas_type" in dataset.parent.attrs for dataset in datasets.values()):
            raise SourceError(
                f"{location} was written by pandas, whose datasets are blocks of columns and not features.",
                f"In Python, pass pandas.read_hdf(path) to npy2tfrec.convert. "
                f"Or choose datasets with {option('select')}.",
            )
        source = join_members(location, list(datasets), member, options, separators="/")
        packed = [path for path, dataset in datasets.items() if any(key in dataset.attrs for key in _PACKING)]
    source.notes = [f"Passed over the broken links {listed(broken)} in {location}."] if broken else []
    if packed:
        source.notes.append(f"{listed(packed)} are read as stored: attributes such as scale_factor are not applied.")
    return source
