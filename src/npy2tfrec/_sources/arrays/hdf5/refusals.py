"""Which HDF5 datasets cannot be read rightly. For many of them, HDF5 would give wrong values and no error.

Each refusal is a reason for the user, or "" if there is none.
"""

import math
import os
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from ...._integers import ceil_div
from ...._options.allow import Check
from ...._options.convert import Options
from ...._wording import quoted
from ..conversion import array_fields
from .files import ONLY_ON_DISK, import_h5py, is_on_disk
from .packing import NUMBER_KINDS, fill_values

#: A virtual dataset may be made of others, and even of itself, so they are followed only so far.
_MOST_VIRTUAL_LEVELS = 8
#: The file name by which a virtual dataset refers to its own file.
_SAME_FILE = "."


def refusal_of(dataset: Any, level: int = 0) -> str:
    """Return why an h5py dataset cannot be read rightly. `level` counts the virtual datasets that led to it."""
    if not dataset.shape:
        return "it is a single value, not rows"
    refusal = _dtype_refusal(dataset) or _filter_refusal(dataset)
    if refusal:
        return refusal
    # HDF5 gives zeros or the fill value, and no error, for the rows that other files should have and do not.
    if dataset.is_virtual:
        return _virtual_refusal(dataset, level)
    return _external_refusal(dataset)


def _dtype_refusal(dataset: Any) -> str:
    try:
        dtype = dataset.dtype
    except TypeError as error:
        return f"NumPy has no type for it ({error})"
    if "ref" in (dtype.metadata or {}):
        return "it holds references to other objects"
    if _has_swapped_lists(dtype):
        return "h5py misreads lists of variable length whose byte order is not this machine's"
    return ""


def _has_swapped_lists(dtype: np.dtype) -> bool:
    """Return whether a dtype has lists of variable length, at any depth, whose byte order is not this machine's."""
    for _, field_dtype, _ in array_fields(dtype, (), ()):
        item_dtype = (field_dtype.metadata or {}).get("vlen")
        if isinstance(item_dtype, np.dtype) and (not item_dtype.isnative or _has_swapped_lists(item_dtype)):
            return True
    return False


def _filter_refusal(dataset: Any) -> str:
    if not dataset.chunks:
        return ""
    settings = dataset.id.get_create_plist()
    for index in range(settings.get_nfilters()):
        code = settings.get_filter(index)[0]
        if not import_h5py().h5z.filter_avail(code):
            return f"h5py lacks its compression filter, number {code}; in Python, import hdf5plugin first"
    return ""


def _virtual_refusal(dataset: Any, level: int) -> str:
    """Return why one of the datasets that a virtual dataset is made of cannot be read."""
    targets = dict.fromkeys((mapping.file_name, mapping.dset_name) for mapping in dataset.virtual_sources())
    for file_name, path in targets:
        if file_name != _SAME_FILE and not is_on_disk(dataset):
            return ONLY_ON_DISK
        refusal = _target_refusal(dataset, file_name, path, level)
        if refusal:
            return refusal
    return ""


def _target_refusal(dataset: Any, file_name: str, path: str, level: int) -> str:
    """Return why the dataset at `path` in a file, which a virtual dataset refers to, cannot be read."""
    if level < _MOST_VIRTUAL_LEVELS:
        with suppress(OSError, KeyError, AttributeError), ExitStack() as closers:
            if file_name == _SAME_FILE:
                file = dataset.file
            else:
                file = closers.enter_context(import_h5py().File(_find_target_file(dataset, file_name), "r"))
            target = file[path]
            # A single value is no fault here, since it can be one element of the virtual dataset.
            return refusal_of(target, level + 1) if target.shape else ""
    place = "this file" if file_name == _SAME_FILE else file_name
    return f"it is virtual, and {quoted(path)} was not found in {place}"


def _find_target_file(dataset: Any, file_name: str) -> str:
    """Return the path of a file that a virtual dataset refers to. This looks where HDF5 does, in the same order."""
    if os.path.isabs(file_name) and not os.path.exists(file_name):
        file_name = os.path.basename(file_name)
    beside_dataset = os.path.join(os.path.dirname(dataset.file.filename), file_name)
    for path in (beside_dataset, file_name):
        if os.path.exists(path):
            return path
    raise FileNotFoundError(file_name)


def _external_refusal(dataset: Any) -> str:
    """Return why a dataset with external storage, whose values lie in raw files, cannot get all of them from there."""
    bytes_left = dataset.size * dataset.id.get_type().get_size()
    for file_name, offset, size_bytes in dataset.external or ():
        if not is_on_disk(dataset):
            return ONLY_ON_DISK
        if bytes_left <= 0:
            break
        needed_bytes = offset + min(bytes_left, size_bytes)
        if not os.path.exists(file_name) or os.path.getsize(file_name) < needed_bytes:
            return f"its values are in {file_name}, which is missing or cut short"
        bytes_left -= size_bytes
    return ""


def unwritten_refusal(dataset: Any, options: Options) -> str:
    """Return why a dataset that was not written in full is refused. HDF5 gives its fill value for the rest."""
    if Check.UNWRITTEN_CHUNKS in options.allow or not _has_unwritten_rows(dataset):
        return ""
    if _fills_with_missing_values(dataset):
        return ""
    return (
        "parts of it were never written, as when a program stops early, and would be read as its fill value. "
        f"If that is what they stand for, use {Check.UNWRITTEN_CHUNKS.override}"
    )


def _has_unwritten_rows(dataset: Any) -> bool:
    if not dataset.size or dataset.is_virtual or dataset.external:
        return False
    if not dataset.chunks:
        return dataset.id.get_storage_size() == 0
    chunks_by_axis = [ceil_div(size, step) for size, step in zip(dataset.shape, dataset.chunks, strict=True)]
    return dataset.id.get_num_chunks() < math.prod(chunks_by_axis)


def _fills_with_missing_values(dataset: Any) -> bool:
    """Return whether the parts of a dataset that were never written load as missing."""
    if dataset.dtype.kind not in NUMBER_KINDS:
        return False
    fill_value = np.asarray(dataset.fillvalue, dataset.dtype)
    return bool(np.isnan(fill_value)) or fill_value in fill_values(dataset)
