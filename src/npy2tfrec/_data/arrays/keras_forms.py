"""Arrays in the forms that Keras takes: x, (x, y) and (x, y, weights), where x and y may be lists or dicts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._errors import UsageError
from ..._options.convert import Options
from ..._sources.arrays.tensors import is_mapping
from ..._sources.memory.tables import is_frame
from ..._wording import quoted
from .from_arrays import Arrays
from .opened import OpenArray, open_array

_WEIGHT = "sample_weight"


class _OpenPart(NamedTuple):
    """The arrays of x or of y."""

    arrays: list[OpenArray]
    #: The value of `features=` or `label=` that nests them as they were given. It is a tuple for a dict too.
    names: str | tuple[str, ...]
    is_dict: bool


def arrays_as_in_keras(data: Any, input_names: Sequence[str], label_names: Sequence[str]) -> Arrays:
    """Return some arrays with names, and with the options of `load` that nest a batch as the arrays were nested.

    The names are those of training, if there was any. Arrays without keys get them in order, if they are as many.
    """
    parts = data if isinstance(data, tuple) else (data,)
    while parts and parts[-1] is None:  # Keras takes None for no labels, or no weights.
        parts = parts[:-1]
    if not 1 <= len(parts) <= 3:
        raise UsageError(
            f"A tuple of {len(parts)} is neither (x, y) nor (x, y, weights).",
            "Put several inputs in a list: ([a, b], y).",
        )
    x = _open_part("x", parts[0], input_names)
    arrays = list(x.arrays)
    implied: dict[str, Any] = {"features": x.names, "as_dict": x.is_dict}
    labels: tuple[str, ...] = ()
    if len(parts) > 1:
        y_name = "label" if any(array.name == "y" for array in x.arrays) else "y"
        y = _open_part(y_name, parts[1], [name for name in label_names if name not in input_names])
        arrays += y.arrays
        labels = (y.names,) if isinstance(y.names, str) else y.names
        if not y.is_dict:
            implied["label"] = y.names
    if len(parts) > 2:
        arrays.append(open_array(_WEIGHT, parts[2]))
        implied["sample_weight"] = _WEIGHT
    _check_names_differ(arrays)
    named = Arrays(arrays, Options(label=labels))
    named._implied_options = implied
    return named


def _open_part(name: str, part: Any, trained_names: Sequence[str]) -> _OpenPart:
    """Open x or y. By default the arrays of a list are called x0, x1 and so on, and those of a dict by their keys."""
    if is_frame(part):
        part = dict(part)
    is_sequence = isinstance(part, list | tuple)
    if is_sequence and not all(map(_may_be_array, part)):
        raise UsageError(
            f"{name} is a list of values, and a list stands for several arrays.", f"Pass np.asarray({name}) instead."
        )
    if is_mapping(part):
        by_name = {str(key): value for key, value in part.items()}
    elif is_sequence:
        by_name = {f"{name}{number}": value for number, value in enumerate(part)}
    else:
        by_name = {name: part}
    if not by_name:
        raise UsageError(f"{name} has no arrays.")
    if not is_mapping(part) and len(by_name) == len(trained_names):
        by_name = dict(zip(trained_names, by_name.values(), strict=True))
    arrays = [open_array(key, value) for key, value in by_name.items()]
    columns = tuple(column for array in arrays for column in array.source.types)
    # An array with fields is several columns with names, as a dict is.
    is_dict = is_mapping(part) or columns != tuple(by_name)
    return _OpenPart(arrays, columns if is_dict or is_sequence else columns[0], is_dict)


def _may_be_array(value: Any) -> bool:
    """Whether an item of a list can be a whole array or its path, and is not just one value or one row of values."""
    if isinstance(value, str):
        return "." in value
    return not isinstance(value, list | tuple | int | float) and getattr(value, "ndim", 1) > 0


def _check_names_differ(arrays: list[OpenArray]) -> None:
    seen = set()
    for array in arrays:
        if array.name in seen:
            raise UsageError(f"Two arrays are called {quoted(array.name)}.", "Give them other keys.")
        seen.add(array.name)
