"""Other libraries' arrays as NumPy arrays. They are recognised by their methods, so that no library is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def is_array_like(value: Any) -> bool:
    """Return whether a value has a shape and a dtype."""
    # The class is asked first, since a closed file's array raises its own error for its shape.
    return all(hasattr(type(value), name) or hasattr(value, name) for name in ("shape", "dtype"))


def is_mapping(value: Any) -> bool:
    """Return whether a value is a mapping, other than SciPy's DOK matrix, which is a dict too."""
    return isinstance(value, Mapping) and not hasattr(value, "toarray")


def is_narrow_float(dtype: Any) -> bool:
    """Return whether a dtype is a float that NumPy lacks, and whose every value float32 holds."""
    return any(name in str(dtype) for name in ("bfloat16", "float8"))


def as_numpy(value: Any) -> np.ndarray:
    """Return any library's array as a dense NumPy array, without a copy if it can. A masked array stays one."""
    # This runs for every array in every row that is written singly, so the usual case comes first.
    if type(value) is np.ndarray and value.dtype.isbuiltin == 1:
        return value
    if hasattr(value, "detach"):  # PyTorch
        value = _plain_torch_tensor(value)
    value = _exported(value)
    if isinstance(value, bytes):  # As a fixed-width string, it would lose the zeros at its end.
        return np.array(value, object)
    array = np.asanyarray(value)
    if not array.dtype.names and is_narrow_float(array.dtype):
        return array.astype(np.float32)
    if isinstance(array, np.matrix):
        return np.asarray(array)
    return array


def _plain_torch_tensor(tensor: Any) -> Any:
    """Return a tensor that PyTorch will hand to NumPy. It refuses one that is on a GPU or has a gradient."""
    tensor = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
    if is_narrow_float(tensor.dtype):
        return tensor.float()
    return tensor


def _exported(array: Any) -> Any:
    """Return an array's dense values, by whichever method its library has for that."""
    if hasattr(array, "toarray"):  # SciPy
        return array.toarray()
    if hasattr(array, "todense"):  # Other sparse arrays
        return array.todense()
    if hasattr(array, "dense_shape"):  # TensorFlow's SparseTensor
        return sliceable(array)[:]
    if hasattr(array, "numpy"):  # TensorFlow and PyTorch
        return array.numpy()
    return array


def sliceable(array: Any) -> Any:
    """Return an array in a form that can be sliced by row, which most sparse layouts do slowly or not at all.

    This may copy the entries of a sparse array, but never its zeros.
    """
    if hasattr(array, "tocsr"):  # SciPy
        if array.ndim <= 2:
            return array.tocsr()
        return _SparseRows(np.stack(array.coords), array.data, array.shape)
    if hasattr(array, "dense_shape"):  # TensorFlow
        return _SparseRows(as_numpy(array.indices).T, array.values, array.shape)
    if hasattr(array, "detach") and "sparse" in str(getattr(array, "layout", "")):  # PyTorch
        array = array.detach().to_sparse().coalesce()
        return _SparseRows(array.indices(), array.values(), array.shape)
    return array


class _SparseRows:
    """A sparse array of any rank, whose slices are dense.

    Args:
        coordinates: Where the entries are, with a row for each sparse axis and a column for each entry.
        values: The value of each entry.
        shape: The shape of the dense array.
    """

    def __init__(self, coordinates: Any, values: Any, shape: Any) -> None:
        coordinates = as_numpy(coordinates)
        values = as_numpy(values)
        if values.dtype.hasobject:
            raise TypeError("it is sparse, and does not hold numbers")
        by_row = np.argsort(coordinates[0], kind="stable")
        self._coordinates = coordinates[:, by_row]
        self._values = values[by_row]
        self.shape = tuple(map(int, shape))
        self.dtype = values.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        first_entry, stop_entry = np.searchsorted(self._coordinates[0], [start, stop])
        row_numbers, *other_coordinates = self._coordinates[:, first_entry:stop_entry]
        dense = np.zeros((stop - start, *self.shape[1:]), self.dtype)
        # Entries with the same coordinates add up.
        np.add.at(dense, (row_numbers - start, *other_coordinates), self._values[first_entry:stop_entry])
        return dense
