"""Mappings of other libraries whose items are not simply the sources: xarray's Dataset, and what `loadmat` returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._errors import UsageError
from ..._wording import listed, quoted
from .libraries import is_instance_of


def sources_in(mapping: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Return the sources that a mapping holds, by their names."""
    if is_instance_of(mapping, "xarray", "Dataset"):
        return _xarray_variables(mapping)
    if "__header__" in mapping and "__globals__" in mapping:
        return {name: _without_vector_axis(value) for name, value in mapping.items() if not name.startswith("__")}
    return mapping


def _without_vector_axis(value: Any) -> Any:
    """Return a row or a column with one axis, which no array of MATLAB has."""
    is_vector = isinstance(value, np.ndarray) and value.ndim == 2 and 1 in value.shape
    return value.ravel() if is_vector else value


def _xarray_variables(dataset: Any) -> dict[Any, Any]:
    """Return a Dataset's variables, and its coordinates along the rows, as for a NetCDF file."""
    bounds = {array.attrs.get("bounds") or array.encoding.get("bounds") for array in dataset.variables.values()}
    data = {name: array.variable for name, array in dataset.data_vars.items() if array.ndim and name not in bounds}
    if not data:
        raise UsageError("The Dataset has no variables with rows.")
    rows = max(data.values(), key=lambda array: array.size).dims[0]
    misaligned = [str(name) for name, array in data.items() if array.dims[0] != rows]
    if misaligned:
        raise UsageError(
            f"The Dataset's rows are {quoted(rows)}, which is not the first dimension of {listed(misaligned)}.",
            f"Use its transpose({rows!r}, ...), or its drop_vars({misaligned}).",
        )
    coordinates = {name: array.variable for name, array in dataset.coords.items() if name not in bounds}
    return data | {name: array for name, array in coordinates.items() if array.dims[:1] == (rows,)}
