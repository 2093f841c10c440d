"""NetCDF files: version 3 through SciPy, and version 4 through h5netcdf.

Unlike the C library of NetCDF, these take a file object, are safe on threads, and refuse a file that is cut short.
"""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...._errors import SourceError, require
from ...._integers import ceil_div
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._storage.seekable import SeekableFile
from ...._wording import option
from ...arrays.hdf5.packing import fill_values
from ...source import SizedSource
from .conventions import Variable, decoded, with_fill_value
from .reopened import ReopenedArray, reporting_library_failures
from .variables import join_variables

# NetCDF writes these where nothing else was written. In a variable of bytes they count as data.
_DEFAULT_FILLS = {
    "int8": -127,
    "uint8": 255,
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.9692099683868690e36,
    "float64": 9.9692099683868690e36,
}
_STEP_BYTES = 16 << 20


def open_netcdf(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open a file's variables as columns of the same rows, or as splits if they have names such as train/x."""
    location = entry.location
    with reporting_library_failures(location), _open_variables(location) as variables:

        def open_variable(key: str, feature_name: str, label: str) -> SizedSource:
            marks_invalid = _needs_fill_value(variables[key])
            reopen = partial(_open_decoded, location, key, marks_invalid=marks_invalid)
            array = _decoded(variables[key], marks_invalid=marks_invalid)
            return ReopenedArray(array, reopen, feature_name, label, "netcdf")

        return join_variables(location, variables, open_variable, "netcdf", options)


@contextmanager
def _open_decoded(location: Location, key: str, *, marks_invalid: bool) -> Iterator[Any]:
    with _open_variables(location) as variables:
        yield _decoded(variables[key], marks_invalid=marks_invalid)


def _decoded(variable: Variable, *, marks_invalid: bool) -> Any:
    if marks_invalid:
        variable = with_fill_value(variable, _default_fill(variable.dtype))
    return decoded(variable)


def _default_fill(dtype: np.dtype) -> Any:
    return dtype.type(_DEFAULT_FILLS[dtype.name])


def _needs_fill_value(variable: Variable) -> bool:
    """Return whether a variable may have missing values besides those that equal a declared fill value."""
    has_range = any(limit is not None for limit in variable.valid_range)
    if variable.dtype.name not in _DEFAULT_FILLS or (variable.default_fill is None and not has_range):
        return False
    if variable.dtype.kind == "f" or "scale_factor" in variable.attrs or len(fill_values(variable)):
        return True
    # A fill value would turn an array of integers into floats, so they are read once to see if any is missing.
    rows = variable.shape[0]
    row_bytes = variable.size // max(1, rows) * variable.dtype.itemsize
    step = ceil_div(_STEP_BYTES, max(1, row_bytes))
    return any(variable.is_invalid(variable[start : start + step]).any() for start in range(0, rows, step))


@contextmanager
def _open_variables(location: Location) -> Iterator[dict[str, Variable]]:
    """Open a file, and give its variables by their paths."""
    with io.BufferedReader(SeekableFile(location)) as file, ExitStack() as closers:
        signature = file.read(4)
        file.seek(0)
        if signature in (b"CDF\x01", b"CDF\x02"):
            variables = _classic_variables(location, file)
        else:
            _check_is_version_4(location, signature)
            h5netcdf = require("h5netcdf", "science", f"Reading {location}")
            root = h5netcdf.File(location.path if location.is_local else file, "r", phony_dims="sort")
            variables = dict(_variables_below(closers.enter_context(root), ""))
        yield {key: _with_default_fill(variable) for key, variable in variables.items()}


def _check_is_version_4(location: Location, signature: bytes) -> None:
    if signature == b"CDF\x05":
        raise SourceError(f"{location} is in NetCDF's CDF-5 form, which is not read.", "Copy it with `nccopy -k nc4`.")
    if signature != b"\x89HDF":
        raise SourceError(
            f"{location} is not a NetCDF file.", f"If it is in another format, name that with {option('format')}."
        )


def _with_default_fill(variable: Variable) -> Variable:
    has_default = variable.dtype.name in _DEFAULT_FILLS and variable.dtype.itemsize > 1
    if not has_default or "_FillValue" in variable.attrs or variable.text("_Unsigned") == "true":
        return variable
    return replace(variable, default_fill=_default_fill(variable.dtype))


def _variables_below(group: Any, prefix: str) -> Iterator[tuple[str, Variable]]:
    for name, array in group.variables.items():
        # h5netcdf makes up dimensions for a plain HDF5 dataset, and they say nothing of what lines up.
        are_named = not any(dimension.startswith("phony_dim") for dimension in array.dimensions)
        dimensions = array.dimensions if are_named else ()
        dtype = np.dtype(array.dtype)
        if not dtype.isnative:
            dtype = dtype.newbyteorder("=")
        yield prefix + name, Variable(array, dimensions, dict(array.attrs), array.shape, dtype, array.chunks)
    for name, child in group.groups.items():
        yield from _variables_below(child, f"{prefix}{name}/")


def _classic_variables(location: Location, file: Any) -> dict[str, Variable]:
    """Return the variables of version 3. SciPy maps a local file, and loads any other whole."""
    scipy_io = require("scipy.io", "science", f"Reading {location}")
    source = location.path if location.is_local else file
    with scipy_io.netcdf_file(source, mmap=location.is_local) as opened:
        # No name may hold on to a mapped array, or the file could not be closed.
        return {key: _classic_variable(location, key, opened.variables[key]) for key in opened.variables}


def _classic_variable(location: Location, key: str, stored: Any) -> Variable:
    array = stored.data
    dtype = array.dtype.newbyteorder("=")
    if location.is_local:
        array = _MappedRows(location.path, key, max(array.strides, default=1), array.shape, dtype)
    # SciPy has no public list of a variable's attributes.
    return Variable(array, stored.dimensions, dict(stored._attributes), array.shape, dtype)


class _MappedRows:
    """A variable in a local file of version 3. Mapped pages count as memory, so each step maps the file anew."""

    def __init__(self, path: str, key: str, row_stride: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._path = path
        self._key = key
        self._step = ceil_div(_STEP_BYTES, max(1, row_stride))
        self._dtype = dtype
        self.shape = shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        scipy_io = require("scipy.io", "science", f"Reading {self._path}")
        values = np.empty((rows.stop - rows.start, *self.shape[1:]), self._dtype)
        for start in range(0, len(values), self._step):
            part = values[start : start + self._step]
            first = rows.start + start
            with scipy_io.netcdf_file(self._path, mmap=True) as opened:
                part[:] = opened.variables[self._key].data[first : first + len(part)]
        return values
