"""The attributes by which netCDF and the CF conventions pack an HDF5 dataset's values. h5py does not apply them."""

from typing import Any

import numpy as np

_ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


def _numbers(dataset: Any, attribute: str) -> np.ndarray:
    """Return an attribute's numbers, which some writers give as text. They are none if it holds anything else."""
    values = np.ravel(dataset.attrs.get(attribute, ()))
    if values.dtype.kind in "iuf":
        return values
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return np.empty(0)


def is_packed(dataset: Any) -> bool:
    return dataset.dtype.kind in "iuf" and any(name in dataset.attrs for name in _ATTRIBUTES)


def packing_refusal(dataset: Any) -> str:
    """Return why a dataset cannot be unpacked, or ""."""
    for name in ("scale_factor", "add_offset"):
        if is_packed(dataset) and name in dataset.attrs and len(np.unique(_numbers(dataset, name))) != 1:
            return f"its {name} is not one number; in Python, apply it yourself and pass the array"
    return ""


def fill_values(dataset: Any) -> np.ndarray:
    """Return the stored values that stand for a missing one."""
    dtype = dataset.dtype
    declared = [value for name in ("_FillValue", "missing_value") for value in _numbers(dataset, name)]
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(declared, dtype)
    limits = np.iinfo(dtype)
    return np.array([value for value in declared if value % 1 == 0 and limits.min <= value <= limits.max], dtype)


class Unpacked:
    """A dataset that gives the values which its numbers stand for, as xarray does.

    A missing value is NaN. Only single integers that are not scaled stay integers, and are masked.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape = dataset.shape
        self.chunks = dataset.chunks
        self._fill_values = fill_values(dataset)
        self._scale = _numbers(dataset, "scale_factor")[:1]
        self._offset = _numbers(dataset, "add_offset")[:1]
        self._stored_dtype = dataset.dtype
        if dataset.dtype.kind == "i" and dataset.attrs.get("_Unsigned") in ("true", b"true"):
            self._stored_dtype = np.dtype(dataset.dtype.str.replace("i", "u"))
        self.dtype = self._unpacked_dtype()

    def _unpacked_dtype(self) -> np.dtype:
        factors = [factor.dtype for factor in (self._scale, self._offset) if len(factor)]
        needs_nan = len(self._fill_values) and len(self.shape) > 1 and self._stored_dtype.kind != "f"
        if factors or needs_nan:
            return np.result_type(self._stored_dtype, np.float32, *factors)
        return self._stored_dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        stored = self._dataset[rows]
        is_missing = np.isin(stored, self._fill_values)
        values = stored.view(self._stored_dtype).astype(self.dtype)
        if self.dtype.kind != "f":
            return np.ma.masked_array(values, is_missing)
        values[is_missing] = np.nan
        if len(self._scale):
            values *= self._scale[0]
        if len(self._offset):
            values += self._offset[0]
        return values


def unpacked(dataset: Any) -> Any:
    """Return the dataset itself, unless its attributes say that it is packed."""
    return Unpacked(dataset) if is_packed(dataset) else dataset
