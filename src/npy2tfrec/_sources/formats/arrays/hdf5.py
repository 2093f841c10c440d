"""HDF5 files, through h5py. Each dataset is a member, named by its path."""

import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from ...._errors import SourceError, option, quoted, require
from ...._options.allow import Check
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._storage import Entry, Location
from ...arrays.conversion import array_fields
from ...arrays.sliced import SlicedArray
from ...source import Source
from ...streams import SeekableFile, reporting_damage
from .hdf5_packing import fill_values, is_packed, packing_refusal, unpacked
from .members import Member, join_members
from .refused import RefusedMember

_MOST_VIRTUAL_LEVELS = 8
_ONLY_LOCAL = "its values are in other files, which can be read only from a disk"


def _h5py(purpose: str = "Reading HDF5") -> Any:
    return require("h5py", "hdf5", purpose)


@contextmanager
def _reporting(label: object) -> Iterator[None]:
    with reporting_damage(label):
        try:
            yield
        except (KeyError, TypeError, OverflowError, UnicodeError) as error:  # As h5py reports damaged headers.
            raise OSError(*error.args[-1:]) from error


@contextmanager
def _opened(location: Location, path: bytes = b"/") -> Iterator[Any]:
    h5py = _h5py(f"Reading {location}")
    with ExitStack() as closers:
        raw = closers.enter_context(SeekableFile(location))  # Also on a disk, for its message if it cannot be read.
        try:
            file = closers.enter_context(h5py.File(location.path if location.is_local else raw, "r"))
        except OSError as error:
            if "unable to lock file" in str(error):
                hint = "Close it first. On a file system without locks, set HDF5_USE_FILE_LOCKING=FALSE."
                problem = f"{location} cannot be locked, as when it is open for writing in another program."
                raise SourceError(problem, hint) from None
            if "signature not found" not in str(error):
                raise
            hint = f"If it is in another format, name that with {option('format')}. HDF4 is not read."
            raise SourceError(f"{location} is not an HDF5 file.", hint) from None
        yield file[path]


@contextmanager
def _opened_dataset(location: Location, path: bytes) -> Iterator[Any]:
    with _opened(location, path) as dataset:
        yield unpacked(dataset)


class _Dataset(SlicedArray):
    format = "hdf5"

    def reading(self) -> AbstractContextManager[Any]:
        return _reporting(self.label)


def refusal_of(dataset: Any, level: int = 0) -> str:
    """Why an h5py dataset cannot be read rightly, or ""."""
    if not dataset.shape:
        return "it is a single value, not rows"
    try:
        if "ref" in (dataset.dtype.metadata or {}):
            return "it holds references to other objects"
    except TypeError as error:
        return f"NumPy has no type for it ({error})"
    if _has_swapped_lists(dataset.dtype):
        return "h5py misreads lists of variable length whose byte order is not this machine's"
    if dataset.chunks:
        settings = dataset.id.get_create_plist()
        for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
            if not _h5py().h5z.filter_avail(code):
                return f"h5py lacks its compression filter, number {code}; in Python, import hdf5plugin first"
    # HDF5 gives zeros or the fill value, and no error, for the rows that other files should have and do not.
    return _lost_virtual_rows(dataset, level) if dataset.is_virtual else _lost_external_rows(dataset)


def _has_swapped_lists(dtype: np.dtype) -> bool:
    items = ((leaf.metadata or {}).get("vlen") for _, leaf, _ in array_fields(dtype, (), ()))
    return any(isinstance(item, np.dtype) and (not item.isnative or _has_swapped_lists(item)) for item in items)


def _is_on_disk(item: Any) -> bool:
    return item.file.driver != "fileobj"


def _lost_virtual_rows(dataset: Any, level: int) -> str:
    own = dataset.file.filename
    for name, path in dict.fromkeys((one.file_name, one.dset_name) for one in dataset.virtual_sources()):
        if name != "." and not _is_on_disk(dataset):
            return _ONLY_LOCAL
        # Where HDF5 looks, in its order.
        short = os.path.basename(name) if os.path.isabs(name) and not os.path.exists(name) else name
        places = [os.path.join(os.path.dirname(own), short), short]
        why = f"it is virtual, and {quoted(path)} was not found in {'this file' if name == '.' else name}"
        with suppress(OSError, KeyError, AttributeError, StopIteration), ExitStack() as closers:
            found = None if name == "." else next(filter(os.path.exists, places))
            file = closers.enter_context(_h5py().File(found, "r")) if found else dataset.file
            if level < _MOST_VIRTUAL_LEVELS:
                why = refusal_of(file[path], level + 1) if file[path].shape else ""
        if why:
            return why
    return ""


def _lost_external_rows(dataset: Any) -> str:
    needed = dataset.size * dataset.id.get_type().get_size()
    for name, offset, size_bytes in dataset.external or ():
        if not _is_on_disk(dataset):
            return _ONLY_LOCAL
        if needed > 0 and not (os.path.exists(name) and os.path.getsize(name) >= offset + min(needed, size_bytes)):
            return f"its values are in {name}, which is missing or cut short"
        needed -= size_bytes
    return ""


def unwritten_refusal(dataset: Any, options: Options) -> str:
    """Why a dataset that was not written in full is refused, or "". HDF5 gives its fill value for the rest."""
    if Check.UNWRITTEN_CHUNKS in options.allow or not _has_unwritten_rows(dataset):
        return ""
    if dataset.dtype.kind in "iuf":
        fill = np.asarray(dataset.fillvalue, dataset.dtype)
        if np.isnan(fill) or fill in fill_values(dataset):  # The rest then loads as missing.
            return ""
    return (
        "parts of it were never written, as when a program stops early, and would be read as its fill value. "
        f"If that is what they stand for, use {Check.UNWRITTEN_CHUNKS.override}"
    )


def _has_unwritten_rows(dataset: Any) -> bool:
    if not dataset.size or dataset.is_virtual or dataset.external:
        return False
    if not dataset.chunks:
        return not dataset.id.get_storage_size()
    chunks = math.prod(-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return dataset.id.get_num_chunks() < chunks


def _walk(group: Any, prefix: bytes, parents: tuple[Any, ...]) -> Iterator[tuple[bytes, Any]]:
    """Every dataset, or why a link gives none. Unlike `visit`, this follows links, and gives each of several names."""
    kinds = _h5py().h5l
    for name in (name if isinstance(name, bytes) else name.encode() for name in group):
        kind = group.id.links.get_info(name).type
        try:
            # Given a file object, h5py would follow the link into that same file.
            item = _ONLY_LOCAL if kind == kinds.TYPE_EXTERNAL and not _is_on_disk(group) else group[name]
        except (KeyError, OSError, RuntimeError):
            if kind == kinds.TYPE_HARD:
                raise
            target = group.id.links.get_val(name)
            target = b":".join(target) if isinstance(target, tuple) else target
            item = f"it is a link to {quoted(target, 200)}, which cannot be opened"
        if hasattr(item, "keys") and item not in (*parents, group):
            yield from _walk(item, prefix + name + b"/", (*parents, group))
        elif isinstance(item, str) or hasattr(item, "shape"):
            yield prefix + name, item


def open_hdf5(entry: Entry, name: str, options: Options) -> Source:
    location = entry.location

    def member(path: str, feature: str) -> Member:
        (key, dataset), label = found[path], f"{location}[{path}]"
        why = dataset if isinstance(dataset, str) else refusal_of(dataset) or unwritten_refusal(dataset, options)
        why = why or packing_refusal(dataset)
        if not why and is_packed(dataset) and options.earlier and options.earlier.has_packed_hdf5:
            why = "it is packed, and a release before 2.0 stored the dataset's HDF5 files without unpacking them. "
            why += "Convert all the files again"
        if why:
            return RefusedMember(label, "hdf5", feature, why), False
        source = _Dataset(unpacked(dataset), partial(_opened_dataset, location, key), feature, label)
        return source, not source.is_array

    with _reporting(location), _opened(location) as root:
        found = {key.decode(errors="backslashreplace"): (key, item) for key, item in _walk(root, b"", ())}
        if not found:
            raise SourceError(f"{location} holds no datasets.")
        groups = {key.rpartition(b"/")[0] or b"/" for key, _ in found.values()}
        if not options.select and any("pandas_type" in root[group].attrs for group in groups):
            raise SourceError(
                f"{location} was written by pandas, whose datasets are blocks of columns and not features.",
                f"In Python, pass pandas.read_hdf(path) to npy2tfrec.convert. "
                f"Or choose datasets with {option('select')}.",
            )
        source = join_members(location, list(found), member, options, "/", ColumnSelector(options.drop).pick(found))
    source.details = {**(source.details or {}), "unpacked": True}
    return source
