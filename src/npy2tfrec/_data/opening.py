"""From the first argument of `load`, `batches` or `rows` to data that can be opened."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._errors import UsageError
from .._format.manifest import Manifest
from .._format.validation import read_manifest
from .._options.keywords import Data
from .._storage import Location, locate
from .openable import Openable, StoredDataset


class RecognisedData(NamedTuple):
    """Data that can be opened, and the options of `load` that its form implies."""

    data: Openable
    #: For arrays that were given as Keras takes them, the options that nest the batches in the same way.
    implied_options: dict[str, Any]


def recognise(data: Data) -> RecognisedData:
    """Return what a user's argument stands for. No row is read."""
    if isinstance(data, Openable):
        return RecognisedData(data, {})
    if _names_a_dataset(data):
        return RecognisedData(StoredDataset(read_manifest(data)), {})
    if not isinstance(data, str | os.PathLike | tuple | list | Mapping) and not hasattr(type(data), "__getitem__"):
        raise UsageError(
            f"Cannot load a value of the type {type(data).__name__}.",
            "Give the path of a dataset, an array, or arrays as (x, y).",
        )
    from .arrays.keras_forms import arrays_as_in_keras  # It imports much of what converting needs.

    return RecognisedData(*arrays_as_in_keras(data))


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


def is_only_several_inputs(data: Data) -> bool:
    """Whether an argument is a list of arrays without labels, such as `[a, b]` or `([a, b],)`."""
    if isinstance(data, tuple):
        return len(data) == 1 and isinstance(data[0], list | tuple)
    return isinstance(data, list)
