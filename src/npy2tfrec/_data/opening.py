"""From the first argument of `load`, `batches` or `rows` to data that can be opened."""

import os
from collections.abc import Mapping, Sequence

from .._errors import UsageError
from .._format.manifest import Manifest
from .._format.validation import read_manifest
from .._options.keywords import Data
from .._storage import Location, locate
from .openable import Openable, StoredDataset


def recognise(data: Data, input_names: Sequence[str] = (), label_names: Sequence[str] = ()) -> Openable:
    """Return what a user's argument stands for. No row is read. The names are for arrays that have none."""
    if isinstance(data, Openable):
        return data
    if _names_a_dataset(data):
        return StoredDataset(read_manifest(data))
    if not isinstance(data, str | os.PathLike | tuple | list | Mapping) and not hasattr(type(data), "__getitem__"):
        raise UsageError(
            f"Cannot load a value of the type {type(data).__name__}.",
            "Give the path of a dataset, an array, or arrays as (x, y).",
        )
    from .arrays.keras_forms import arrays_as_in_keras  # It imports much of what converting needs.

    return arrays_as_in_keras(data, input_names, label_names)


def _names_a_dataset(data: Data) -> bool:
    """Whether an argument is a manifest, or any path but that of an NPY file."""
    if isinstance(data, Manifest | Location):
        return True
    if not isinstance(data, str | os.PathLike):
        return False
    location = locate(data)
    if not location.name.lower().endswith(".npy"):
        return True
    entry = location.entry()
    return entry is not None and entry.is_folder


def has_list_of_inputs(data: Data) -> bool:
    """Whether an argument has several arrays for x, as `[a, b]` and `([a, b], y)` do."""
    if isinstance(data, tuple):
        return bool(data) and isinstance(data[0], list | tuple)
    return isinstance(data, list)
