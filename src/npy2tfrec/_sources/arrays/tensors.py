"""Other libraries' arrays as NumPy arrays. They are told by their methods, so that none of them is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def is_array_like(value: Any) -> bool:
    # The class is asked first, since a closed file's array raises its own error for its shape.
    return all(hasattr(type(value), name) or hasattr(value, name) for name in ("shape", "dtype"))


def is_mapping(value: Any) -> bool:
    """SciPy's DOK matrix is a dict too."""
    return isinstance(value, Mapping) and not hasattr(value, "toarray")


def is_narrow_float(dtype: Any) -> bool:
    """Types that NumPy lacks, and whose every value float32 holds."""
    return any(name in str(dtype) for name in ("bfloat16", "float8"))


def as_numpy(value: Any) -> np.ndarray:
    """Without a copy where there need be none. A masked array stays one."""
    if type(value) is np.ndarray and value.dtype.isbuiltin == 1:  # This runs for each array of each single row.
        return value
    if hasattr(value, "detach"):  # PyTorch refuses NumPy a tensor that is on a GPU or has a gradient.
        value = value.detach().cpu().to_dense().resolve_conj().resolve_neg()
        value = value.float() if is_narrow_float(value.dtype) else value
    if hasattr(value, "toarray"):
        value = value.toarray()
    elif hasattr(value, "todense"):
        value = value.todense()
    elif hasattr(value, "dense_shape"):
        value = sliceable(value)[:]
    elif hasattr(value, "numpy"):
        value = value.numpy()
    # A bytes object would become a fixed-width string, and lose the zeros at its end.
    array = np.array(value, object) if isinstance(value, bytes) else np.asanyarray(value)
    if not array.dtype.names and is_narrow_float(array.dtype):
        return array.astype(np.float32)
    return np.asarray(array) if isinstance(array, np.matrix) else array


class _SparseRows:
    """A sparse array of any rank, whose slices are dense. `places` has a row for each sparse axis."""

    def __init__(self, places: Any, values: Any, shape: Any) -> None:
        places, values = as_numpy(places), as_numpy(values)
        if values.dtype.hasobject:
            raise TypeError("it is sparse, and does not hold numbers")
        order = np.argsort(places[0], kind="stable")
        self._places, self._values = places[:, order], values[order]
        self.shape, self.dtype = tuple(map(int, shape)), values.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        own = slice(*np.searchsorted(self._places[0], [start, stop]))
        dense = np.zeros((stop - start, *self.shape[1:]), self.dtype)
        np.add.at(dense, (self._places[0, own] - start, *self._places[1:, own]), self._values[own])
        return dense


def sliceable(array: Any) -> Any:
    """Most sparse layouts cannot be sliced by row, or not quickly. This copies their entries, but never the zeros."""
    if hasattr(array, "tocsr"):
        return array.tocsr() if array.ndim <= 2 else _SparseRows(np.stack(array.coords), array.data, array.shape)
    if hasattr(array, "dense_shape"):
        return _SparseRows(as_numpy(array.indices).T, array.values, array.shape)
    if hasattr(array, "detach") and "sparse" in str(getattr(array, "layout", "")):
        array = array.detach().to_sparse().coalesce()
        return _SparseRows(array.indices(), array.values(), array.shape)
    return array
