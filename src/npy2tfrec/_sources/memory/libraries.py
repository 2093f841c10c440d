"""Recognising the objects of optional libraries, without importing the libraries."""

import sys
from typing import Any


def is_instance_of(value: Any, module_name: str, *class_names: str) -> bool:
    """Return whether a value is of one of a module's classes. If the module was never imported, no value can be."""
    module = sys.modules.get(module_name)
    return any(isinstance(value, getattr(module, name, ())) for name in class_names)


def is_xarray(value: Any) -> bool:
    """Return whether a value is an array of xarray. It offers an Arrow stream too, in which it has lost its shape."""
    return is_instance_of(value, "xarray", "DataArray", "Variable")
