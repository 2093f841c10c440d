"""MATLAB files: up to version 7 through SciPy, which loads each variable whole, and version 7.3 through h5py."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np

from ...._errors import SourceError, require
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._storage.seekable import SeekableFile
from ...._wording import option
from ...arrays.hdf5.files import open_hdf5_item
from ...arrays.tensors import as_numpy, sliceable
from ...source import SizedSource
from ..arrays.members import Member, join_members
from ..arrays.refused import RefusedMember
from .reopened import ReopenedArray, reporting_library_failures

# MATLAB may store numbers in a narrower type than their class, which is what it shows.
_DTYPE_OF_CLASS = {
    "double": "float64",
    "single": "float32",
    "logical": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "sparse": "float64",
    "char": "object",
}
# SciPy's number for version 7.3.
_HDF5_VERSION = 2

#: Opens a variable, given its file, its name and its class.
_Loader = Callable[[Location, str, str], AbstractContextManager[Any]]


def open_matlab(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open a file's variables as columns of the same rows, or as splits if they have names such as x_train."""
    location = entry.location
    classes, load = _variables_in(location)

    def open_member(key: str, feature_name: str) -> Member:
        label = f"{location}[{key}]"
        refusal = _class_refusal(classes[key])
        if classes[key] in _DTYPE_OF_CLASS:
            opener = partial(load, location, key, classes[key])
            with reporting_library_failures(label), opener() as array:
                refusal = _shape_refusal(array.shape)
                if not refusal:
                    return Member(ReopenedArray(array, opener, feature_name, label, "matlab"), has_fields=False)
        return Member(RefusedMember(label, "matlab", feature_name, refusal), has_fields=False)

    return join_members(location, list(classes), open_member, options)


def read_matlab_sample(location: Location) -> dict[str, np.ndarray]:
    """Return the arrays of a file that is one sample. A matrix of 1 x 1, or one line of text, is a single value."""
    classes, load = _variables_in(location)
    arrays = {}
    for key, class_name in classes.items():
        if class_name not in _DTYPE_OF_CLASS:
            continue
        with reporting_library_failures(f"{location}[{key}]"), load(location, key, class_name) as variable:
            array = as_numpy(variable[0 : variable.shape[0]])
        if class_name == "char":
            array = array.astype(str)
        arrays[key] = array.reshape(()) if array.shape == (1,) else array
    return arrays


def matlab_refusals(location: Location) -> dict[str, str]:
    """Return why `read_matlab_sample` leaves out each of the variables that it does."""
    classes, _ = _variables_in(location)
    return {key: _class_refusal(name) for key, name in classes.items() if name not in _DTYPE_OF_CLASS}


def matlab_shapes(location: Location) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array of numbers without loading it. A vector has one axis, and a single value none."""
    with reporting_library_failures(location):
        if _is_hdf5(location):
            classes = _hdf5_classes(location)
            with open_hdf5_item(location) as root:
                stored_shapes = {key: getattr(root[key], "shape", ()) for key in classes}
            variables = [(key, shape[::-1], classes[key]) for key, shape in stored_shapes.items() if shape]
        else:
            with _scipy_and_file(location) as (matlab, file):
                variables = matlab.whosmat(file)
    shapes = {key: shape for key, shape, name in variables if name in _DTYPE_OF_CLASS and name != "char"}
    return {
        key: tuple(size for size in shape if size != 1) if _is_vector_shape(shape) else shape
        for key, shape in shapes.items()
    }


def _variables_in(location: Location) -> tuple[dict[str, str], _Loader]:
    """Return the class of each variable in a file, and the function that opens one."""
    load: _Loader
    with reporting_library_failures(location):
        if _is_hdf5(location):
            classes = _hdf5_classes(location)
            load = _open_hdf5_variable
        else:
            classes = _scipy_classes(location)
            load = _load_variable
    if not classes:
        raise SourceError(f"{location} holds no variables.")
    return classes, load


def _class_refusal(class_name: str) -> str:
    return f"it is a MATLAB {class_name}, and only arrays of numbers, logicals and characters are read"


def _is_vector_shape(shape: tuple[int, ...]) -> bool:
    """Return whether a shape is that of a row or a column. MATLAB has no arrays with one axis."""
    return len(shape) == 2 and 1 in shape


def _shape_refusal(shape: tuple[int, ...]) -> str:
    if 0 in shape:
        return "it is empty"
    return "it is a single value, not rows" if shape == (1,) else ""


@contextmanager
def _scipy_and_file(location: Location) -> Iterator[tuple[Any, Any]]:
    matlab = require("scipy.io.matlab", "science", f"Reading {location}")
    with io.BufferedReader(SeekableFile(location)) as file:
        try:
            yield matlab, file
        except matlab.MatReadError as error:
            raise OSError(error) from error


def _is_hdf5(location: Location) -> bool:
    with _scipy_and_file(location) as (matlab, file):
        try:
            return matlab.matfile_version(file)[0] == _HDF5_VERSION
        except (ValueError, IndexError, matlab.MatReadError):
            raise SourceError(
                f"{location} is not a MATLAB file.", f"If it is in another format, name that with {option('format')}."
            ) from None


def _scipy_classes(location: Location) -> dict[str, str]:
    with _scipy_and_file(location) as (matlab, file):
        variables = matlab.whosmat(file, chars_as_strings=False)
    return {key: class_name for key, _, class_name in variables if not key.startswith("__")}


@contextmanager
def _load_variable(location: Location, key: str, class_name: str) -> Iterator[Any]:
    with _scipy_and_file(location) as (matlab, file):
        # With `mat_dtype=True`, SciPy would drop the imaginary part of complex numbers.
        array = matlab.loadmat(file, variable_names=[key])[key]
    if isinstance(array, str):  # SciPy gives its message in place of a variable that it cannot read.
        raise OSError(array)
    if class_name != "char":
        array = _with_rows(_in_class(array, class_name))
    yield array


def _in_class(array: Any, class_name: str) -> Any:
    dtype = np.dtype(_DTYPE_OF_CLASS[class_name])
    if array.dtype.names:  # Version 7.3 stores complex numbers as pairs.
        pairs = array
        array = np.empty(pairs.shape, np.result_type(dtype, np.complex64))
        array.real = pairs["real"]
        array.imag = pairs["imag"]
    if array.dtype.kind == "c":
        dtype = np.result_type(dtype, np.complex64)
    return array.astype(dtype, copy=False)


def _with_rows(array: Any) -> Any:
    return as_numpy(array).ravel() if _is_vector_shape(array.shape) else sliceable(array)


def _hdf5_classes(location: Location) -> dict[str, str]:
    require("h5py", "science", f"Reading {location}")
    with open_hdf5_item(location) as root:
        # Names that start with # hold the content of cells and objects.
        items = {key: item for key, item in root.items() if not key.startswith("#")}
        return {key: np.bytes_(item.attrs["MATLAB_class"]).decode() for key, item in items.items()}


@contextmanager
def _open_hdf5_variable(location: Location, key: str, class_name: str) -> Iterator[Any]:
    with open_hdf5_item(location, key.encode()) as item:
        if item.attrs.get("MATLAB_empty"):  # Its dataset holds its shape.
            yield np.empty(0)
        elif "MATLAB_sparse" in item.attrs:
            yield _with_rows(_sparse_matrix(item, class_name))
        else:
            yield _ReversedDataset(item, class_name)


def _sparse_matrix(group: Any, class_name: str) -> Any:
    """Load a sparse matrix of version 7.3. One that is all zeros has only the starts of its columns."""
    sparse = require("scipy.sparse", "science", "Reading a sparse matrix")
    starts = group["jc"][:].astype(np.int64)
    rows = np.asarray(group.get("ir", ()), np.int64)
    values = _in_class(np.asarray(group.get("data", ())), class_name)
    shape = (int(group.attrs["MATLAB_sparse"]), len(starts) - 1)
    matrix = sparse.csc_matrix((values, rows, starts), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


class _ReversedDataset:
    """A variable of version 7.3 as MATLAB shows it. Its HDF5 dataset has the axes in reverse."""

    def __init__(self, dataset: Any, class_name: str) -> None:
        self._dataset = dataset
        self._class_name = class_name
        shape = dataset.shape[::-1]
        is_text = class_name == "char"
        self._is_vector = _is_vector_shape(shape) and not is_text
        self._is_row_vector = self._is_vector and shape[0] == 1
        if self._is_vector:
            shape = (dataset.size,)
        self.shape = shape[:-1] if is_text else shape
        self.chunks = dataset.chunks and (dataset.chunks[0 if self._is_row_vector else -1],)
        self.dtype = self[0:1].dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        stored = self._dataset[rows] if self._is_row_vector else self._dataset[..., rows]
        values = np.ascontiguousarray(stored.T)
        if self._class_name == "char":
            return _utf16_texts(values)
        values = _in_class(values, self._class_name)
        return values.ravel() if self._is_vector else values


def _utf16_texts(codes: np.ndarray) -> np.ndarray:
    """Return the texts whose characters lie along the last axis."""
    lines = codes.astype("<u2").reshape(-1, codes.shape[-1])
    texts = [line.tobytes().decode("utf-16-le") for line in lines]
    return np.array(texts, object).reshape(codes.shape[:-1])
