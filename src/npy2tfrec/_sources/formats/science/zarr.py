"""Zarr stores of versions 2 and 3, through Zarr. One that xarray wrote has dimensions, and is read as NetCDF is."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ...._errors import SourceError, require
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import option
from ...source import SizedSource
from ..arrays.refused import RefusedMember
from .conventions import Variable, decoded
from .reopened import ReopenedArray, reporting_library_failures
from .variables import join_variables


def open_zarr(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open a store's array as the column `name`, or the arrays of its group as columns named by their paths."""
    location = entry.location
    _check_can_be_opened(entry)
    with reporting_library_failures(location):
        root = _open_item(location, "")
        is_array = hasattr(root, "shape")
        arrays = {"": root} if is_array else dict(_arrays_below(root, ""))

        def open_variable(key: str, feature_name: str, label: str) -> SizedSource:
            if _is_pickled(arrays[key]):
                return RefusedMember(label, "zarr", feature_name, "it holds pickled objects, which are never unpickled")
            reopen = partial(_open_decoded, location, key)
            return ReopenedArray(_decoded(arrays[key]), reopen, feature_name, label, "zarr")

        if not is_array:
            variables = {key: _variable(array) for key, array in arrays.items()}
            return join_variables(location, variables, open_variable, "zarr", options)
        if not root.shape:
            raise SourceError(f"{location} holds a single value, not rows.")
        return open_variable("", name, str(location))


def _check_can_be_opened(entry: Entry) -> None:
    location = entry.location
    if not entry.is_folder:
        raise SourceError(f"{location} is no Zarr store, which is a folder.", f"Leave out {option('format')}.")
    if not location.is_local:
        raise SourceError(
            f"{location} is a Zarr store in an archive or a bucket, and those are read only from a disk.",
            "Unpack or copy it first. Or open it with Zarr in Python, and pass its arrays to npy2tfrec.convert.",
        )
    zarr = require("zarr", "science", f"Reading {location}")
    if zarr.__version__.startswith("2.") and (location / "zarr.json").entry():
        raise SourceError(
            f"{location} is a store of version 3, which Zarr {zarr.__version__} cannot read.",
            'On Python 3.11 or later, run: pip install "zarr>=3"',
        )


def _open_item(location: Location, key: str) -> Any:
    root = require("zarr", "science", f"Reading {location}").open(location.absolute().path, mode="r")
    return root[key] if key else root


@contextmanager
def _open_decoded(location: Location, key: str) -> Iterator[Any]:
    yield _decoded(_open_item(location, key))


def _arrays_below(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, array in sorted(group.arrays()):
        yield prefix + name, array
    for name, child in sorted(group.groups()):
        yield from _arrays_below(child, f"{prefix}{name}/")


def _is_pickled(array: Any) -> bool:
    codecs = [*(array.filters or ()), *(getattr(array, "compressors", None) or [getattr(array, "_compressor", None)])]
    return any(getattr(codec, "codec_id", "") == "pickle" for codec in codecs)


def _decoded(array: Any) -> Any:
    variable = _variable(array)
    return decoded(variable) if variable.dimensions else array


def _variable(array: Any) -> Variable:
    """Return an array with the dimensions and attributes that xarray gave it. A plain one has none of either."""
    attributes = dict(array.attrs)
    dimensions = getattr(getattr(array, "metadata", None), "dimension_names", None)
    if "_ARRAY_DIMENSIONS" in attributes:  # In version 2, xarray uses the array's own fill value for missing ones.
        dimensions = attributes["_ARRAY_DIMENSIONS"]
        if array.fill_value is not None and array.dtype.kind in "iuf":
            attributes["_FillValue"] = array.fill_value
    elif array.dtype.kind == "f" and isinstance(attributes.get("_FillValue"), str):  # JSON has no NaN.
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(attributes["_FillValue"]), "<f8")
    if not dimensions or None in dimensions:
        return Variable(array, (), {}, array.shape, array.dtype, array.chunks)
    return Variable(array, tuple(dimensions), attributes, array.shape, array.dtype, array.chunks)
