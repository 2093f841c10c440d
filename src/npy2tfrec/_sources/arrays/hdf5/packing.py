"""The attributes by which netCDF and the CF conventions pack an HDF5 dataset's values. h5py does not apply them.

A packed number stands for `number * scale_factor + add_offset`, or for a missing value if it equals `_FillValue` or
`missing_value`. `_Unsigned` says that signed integers are to be read as unsigned.
"""

from typing import Any

import numpy as np

PACKING_ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
#: NumPy's codes for signed integers, unsigned integers and floats.
NUMBER_KINDS = "iuf"


def _numbers(dataset: Any, attribute: str) -> np.ndarray:
    """Return an attribute's numbers, which some writers give as text. There are none if it holds anything else."""
    values = np.ravel(dataset.attrs.get(attribute, ()))
    if values.dtype.kind in NUMBER_KINDS:
        return values
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return np.empty(0)


def is_packed(dataset: Any) -> bool:
    """Return whether a dataset's attributes change what its numbers stand for."""
    return dataset.dtype.kind in NUMBER_KINDS and any(name in dataset.attrs for name in PACKING_ATTRIBUTES)


def packing_refusal(dataset: Any) -> str:
    """Return why a dataset cannot be unpacked, or ""."""
    if not is_packed(dataset):
        return ""
    for name in ("scale_factor", "add_offset"):
        if name in dataset.attrs and len(np.unique(_numbers(dataset, name))) != 1:
            return f"its {name} is not one number; in Python, apply it yourself and pass the array"
    return ""


def fill_values(dataset: Any) -> np.ndarray:
    """Return the stored values that stand for a missing one."""
    dtype = dataset.dtype
    declared = [*_numbers(dataset, "_FillValue"), *_numbers(dataset, "missing_value")]
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(declared, dtype)
    limits = np.iinfo(dtype)
    # A fill value that the dtype cannot hold is ignored. A cast would turn it into a number that may be real data.
    storable = [value for value in declared if value % 1 == 0 and limits.min <= value <= limits.max]
    return np.array(storable, dtype)


class _UnpackedDataset:
    """A dataset that gives the values which its numbers stand for, as xarray does.

    A missing value is NaN, except in a 1-D dataset of unscaled integers. That keeps its dtype, and gets a mask.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape = dataset.shape
        self.chunks = dataset.chunks
        self._fill_values = fill_values(dataset)
        # Each of these has one item, or none if the attribute is absent.
        self._scale = _numbers(dataset, "scale_factor")[:1]
        self._offset = _numbers(dataset, "add_offset")[:1]
        self._stored_dtype = dataset.dtype
        if dataset.dtype.kind == "i" and dataset.attrs.get("_Unsigned") in ("true", b"true"):
            self._stored_dtype = np.dtype(dataset.dtype.str.replace("i", "u"))
        self.dtype = self._unpacked_dtype()

    def _unpacked_dtype(self) -> np.dtype:
        """Return a float type if the values are scaled or need NaN, and otherwise the type that they are stored in."""
        factor_dtypes = [factor.dtype for factor in (self._scale, self._offset) if len(factor)]
        # A mask can say that a whole row is missing, but not that one item of a row is.
        needs_nan = len(self._fill_values) > 0 and len(self.shape) > 1 and self._stored_dtype.kind != "f"
        if factor_dtypes or needs_nan:
            return np.result_type(self._stored_dtype, np.float32, *factor_dtypes)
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
    return _UnpackedDataset(dataset) if is_packed(dataset) else dataset
