"""Opening one array: the source that gives its types, and the way in which its rows are taken."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._columns.buffers import as_bytes
from ..._columns.evidence import InferredType
from ..._errors import SourceError, UsageError, require
from ..._format.schema import Feature
from ..._format.validation import convert_hint
from ..._integers import int64s
from ..._options.convert import Options
from ..._sources.arrays.array_source import ArraySource
from ..._sources.arrays.hdf5.packing import is_packed
from ..._sources.arrays.sliced import rows_per_chunk
from ..._sources.arrays.tensors import as_numpy, is_array_like, is_narrow_float
from ..._sources.formats.arrays.npy import NpyFile
from ..._sources.memory.array_sources import NumpySource, SlicedSource, check_has_rows
from ..._sources.memory.libraries import is_instance_of
from ..._sources.memory.memmaps import offset_in_file, shared_memmap_behind
from ..._storage import Location, locate
from ..._wording import quoted
from .access import MappedRows, RowAccess, RowsInFile, RowsInMemory, SlicedRows

# This many places of a file are compared with its memory map, and this much at each.
_SAMPLES = 16
_SAMPLE_BYTES = 4096


@dataclass(frozen=True)
class OpenArray:
    """One of the arrays that a loader reads."""

    name: str
    #: The array as the user gave it, or the `Location` of its NPY file.
    value: Any
    source: ArraySource
    access: RowAccess

    def may_lack_rows(self) -> list[str]:
        """Return the columns in which a whole row may be missing: times, Python's text, and HDF5's fill values."""
        if isinstance(self.value, np.ndarray) and self.value.dtype == object:
            return [self.name]
        has_fill_value = is_instance_of(self.value, "h5py", "Dataset") and is_packed(self.value)
        features = {name: inferred.feature for name, inferred in self.source.types.items() if inferred.feature}
        return [name for name, feature in features.items() if not feature.shape and (feature.time or has_fill_value)]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle where the array lies and not its values, if another process can open it for itself."""
        if is_instance_of(self.value, "h5py", "Dataset"):
            return _reopen_hdf5, (self.name, os.path.abspath(self.value.file.filename), self.value.name)
        memmap = shared_memmap_behind(self.value) if isinstance(self.value, np.ndarray) else None
        if memmap is not None and _maps_its_file(memmap):
            layout = (self.value.shape, self.value.dtype, offset_in_file(self.value, memmap), self.value.strides)
            return _reopen_memmap, (self.name, str(memmap.filename), *layout)
        return open_array, (self.name, self.value)


def open_array(name: str, value: Any) -> OpenArray:
    """Open an array, or the NPY file at a path. Nothing but a few rows is read."""
    if isinstance(value, str | os.PathLike | Location):
        return _open_npy_file(name, locate(value))
    if is_instance_of(value, "pandas", "Series"):
        return _open_series(name, value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        types = set(map(type, value.flat))
        if types == {str, type(None)} and value.ndim == 1:
            return _open_text_with_none(name, value)
        if types in ({str}, {int}, {float}, {bool}):
            value = np.array(value.tolist())
    if isinstance(value, np.ndarray) and not is_narrow_float(value.dtype):
        return _open_numpy_array(name, value)
    if is_array_like(value):
        return _open_sliced_array(name, value)
    raise UsageError(
        f"{quoted(name)} is a {type(value).__name__}, and not an array or the path of an NPY file.",
        "Make it an array with np.asarray, or write it as a dataset with npy2tfrec.convert.",
    )


def _open_series(name: str, series: Any) -> OpenArray:
    """Open a column of pandas. Numbers that it declares to be categories stay so, as in a conversion."""
    values = series.to_numpy(object, na_value=None) if series.dtype.kind == "O" else series.to_numpy()
    array = open_array(name, values)
    if series.dtype.name == "category" and array.access.dtype.kind in "iu":
        array.source.types[name] = replace(array.source.types[name], is_category=True)
    return array


def _open_text_with_none(name: str, texts: np.ndarray) -> OpenArray:
    array = _open_sliced_array(name, texts)
    array.source.types[name] = InferredType(Feature(name, "string"), has_missing=True)
    return array


def _open_npy_file(name: str, location: Location) -> OpenArray:
    entry = location.entry()
    if entry is None:
        raise SourceError(f"{location} does not exist.")
    if entry.is_folder or not location.name.lower().endswith(".npy"):
        raise UsageError(f"{location} is not an NPY file, so it cannot be read where it is.", convert_hint(location))
    source = NpyFile(entry, name, Options())
    header = source.header
    _check_has_no_objects(source.label, header.dtype)
    location = location.absolute()
    if not header.fortran_order:
        access = RowsInFile(location, entry.size_bytes, header.data_offset, header.shape, header.dtype)
        return OpenArray(name, location, source, access)
    if not location.is_local:
        raise UsageError(
            f"{location} is in Fortran order, so its rows cannot be read one by one.", convert_hint(location)
        )
    with location.reporting("read"):
        memmap = np.memmap(location.path, header.dtype, "r", header.data_offset, header.shape, "F")
    return OpenArray(name, location, source, MappedRows(memmap, memmap, source.label))


def _open_numpy_array(name: str, array: np.ndarray) -> OpenArray:
    check_has_rows(array, name)
    _check_has_no_objects(f"The array {quoted(name)}", array.dtype)
    if np.ma.is_masked(array):
        raise SourceError(f"The array {quoted(name)} has masked values.", "Give them a value, as with .filled(np.nan).")
    if array.dtype.kind == "T":
        return _open_sliced_array(name, array)
    array = np.asarray(array)
    source = NumpySource(array, name)
    memmap = shared_memmap_behind(array)
    if memmap is None or not array.size:
        return OpenArray(name, array, source, RowsInMemory(array))
    if array.flags.c_contiguous and _maps_its_file(memmap):  # Reading is faster than mapping pages and releasing them.
        file = locate(str(memmap.filename))
        access = RowsInFile(file, os.path.getsize(file.path), offset_in_file(array, memmap), array.shape, array.dtype)
        return OpenArray(name, array, source, access)
    return OpenArray(name, array, source, MappedRows(array, memmap, f"The file of the array {quoted(name)}"))


def _maps_its_file(memmap: np.memmap) -> bool:
    """Whether a memmap's file is still at its path, going by its size and by some bytes from all over it."""
    mapping: Any = memmap.base
    path = str(memmap.filename or "")
    if not os.path.isfile(path) or os.path.getsize(path) != mapping.size():
        return False
    if mapping.size() < memmap.offset + memmap.nbytes:
        return False
    mapped = as_bytes(memmap.ravel(order="K"))
    with open(path, "rb") as file:
        for start in np.linspace(0, len(mapped), _SAMPLES, endpoint=False, dtype=np.int64).tolist():
            file.seek(memmap.offset + start)
            sample = mapped[start : start + _SAMPLE_BYTES].tobytes()
            if file.read(len(sample)) != sample:
                return False
    return True


def _open_sliced_array(name: str, array: Any) -> OpenArray:
    source = SlicedSource(array, name, Options())
    with source.opener() as sliceable:
        first_row = as_numpy(sliceable[0:1])
    is_text = (
        all(isinstance(item, str | bytes | None) for item in first_row.flat) if first_row.dtype == object else False
    )
    if not is_text and first_row.dtype.kind != "T":
        _check_has_no_objects(f"The array {quoted(name)}", first_row.dtype)
    file = None
    if is_instance_of(array, "h5py", "Dataset") and array.file.driver == "sec2" and os.path.isfile(array.file.filename):
        file = os.path.abspath(array.file.filename)
    access = SlicedRows(
        sliceable, first_row.dtype, int(source.row_bytes), rows_per_chunk(sliceable), source.label, file
    )
    if source.rows:  # Only values show the type of text whose length varies.
        batch = source.batch_of(access.take(int64s([0])), source.types, lambda column, row: source.label)
        untyped = [column for column, inferred in source.types.items() if not inferred.feature and not inferred.refusal]
        source.types |= {column: batch.infer(column) for column in untyped}
    return OpenArray(name, array, source, access)


def _check_has_no_objects(label: str, dtype: np.dtype) -> None:
    if dtype.hasobject and dtype.kind != "T":
        raise SourceError(
            f"{label} holds Python objects, which cannot be read where they are.",
            'Give it one type, as with .astype("float32") or .astype(str). '
            "For other values, or rows of different lengths, write a dataset with npy2tfrec.convert.",
        )


def _reopen_hdf5(name: str, path: str, dataset: str) -> OpenArray:
    h5py = require("h5py", "hdf5", "Reading an HDF5 dataset")
    return open_array(name, h5py.File(path, "r")[dataset])


def _reopen_memmap(
    name: str, path: str, shape: tuple[int, ...], dtype: np.dtype, offset: int, strides: tuple[int, ...]
) -> OpenArray:
    return open_array(name, np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides))
