"""A list of a file's datasets with their shapes and dtypes.

A file may have a dataset for each of many samples. So this keeps none open, and uses h5py's quicker low-level calls.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ....arrays.hdf5.files import follow_link, import_h5py
from ....arrays.hdf5.packing import PACKING_ATTRIBUTES, unpacked

#: The names that lead from the root to a group or a dataset.
ItemPath = tuple[str, ...]


class ArrayForm(NamedTuple):
    """The shape and the dtype of a dataset's or an attribute's values."""

    shape: tuple[int, ...]
    dtype: np.dtype


#: This stands for a broken link, and for values that NumPy cannot hold.
UNREADABLE = ArrayForm((), np.dtype([("unreadable", "u1")]))


class Catalog(NamedTuple):
    """What a file holds."""

    datasets: dict[ItemPath, ArrayForm]
    #: The groups and datasets that have attributes.
    with_attributes: set[ItemPath]


def read_catalog(root: Any) -> Catalog:
    """Return what lies below an h5py group. Links are followed."""
    h5py = import_h5py()
    catalog = Catalog({}, {()} if len(root.attrs) else set())
    for path, item in _walk(h5py, root, (), ()):
        has_attributes = item is not None and h5py.h5a.get_num_attrs(item) > 0
        if has_attributes:
            catalog.with_attributes.add(path)
        if item is None:
            catalog.datasets[path] = UNREADABLE
        elif isinstance(item, h5py.h5d.DatasetID):
            catalog.datasets[path] = form_of(unpacked_by_id(h5py, item) if has_attributes else item)
    return catalog


def encoded(path: ItemPath) -> bytes:
    """Return a path as HDF5 has it."""
    return "/".join(path).encode(errors="surrogateescape") or b"."


def unpacked_by_id(h5py: Any, dataset_id: Any) -> Any:
    """Return a dataset's low-level id, or if it is packed, an array of the values that it stands for."""
    if not any(h5py.h5a.exists(dataset_id, name.encode()) for name in PACKING_ATTRIBUTES):
        return dataset_id
    dataset = h5py.Dataset(dataset_id)
    return dataset if form_of(dataset) is UNREADABLE else unpacked(dataset)


def form_of(array: Any) -> ArrayForm:
    try:
        dtype = array.dtype
    except TypeError:
        return UNREADABLE
    shape = array.shape
    if shape is None:
        return UNREADABLE
    if dtype.metadata:  # Dtypes that differ only in this are equal, so the cache would confuse them.
        return ArrayForm(shape, dtype)
    return _shared_form(shape, dtype)


@lru_cache(maxsize=1024)
def _shared_form(shape: tuple[int, ...], dtype: np.dtype) -> ArrayForm:
    """Return one object for equal forms, to save memory."""
    return ArrayForm(shape, dtype)


def _walk(h5py: Any, group: Any, prefix: ItemPath, ancestors: tuple[Any, ...]) -> Iterator[tuple[ItemPath, Any]]:
    """Yield the path and the low-level id of all that lies below a group. A broken link has None."""
    ancestors = (*ancestors, group.id)
    links: list[tuple[bytes, int]] = []
    group.id.links.iterate(lambda name, info: links.append((name, info.type)), info=True)
    for name, link_type in links:
        path = (*prefix, name.decode(errors="surrogateescape"))
        if link_type == h5py.h5l.TYPE_HARD:
            item = h5py.h5o.open(group.id, name)
        else:
            target, refusal = follow_link(group, name)
            item = None if refusal else target.id
        yield path, item
        if isinstance(item, h5py.h5g.GroupID) and item not in ancestors:  # Links may form a cycle.
            yield from _walk(h5py, h5py.Group(item), path, ancestors)
