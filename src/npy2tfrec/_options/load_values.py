"""Parsers of the options of `load` and `batches`.

Each takes a keyword's value. It returns the one form that `ReadOptions` holds, or raises a ValueError that says what to
give instead. A switch is True or False, which may also be given as 1 or 0.
"""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from .._errors import UsageError
from .._storage import locate
from .._wording import quoted
from .checks import switch, whole_number


def switch_or(*words: str) -> Callable[[Any], Any]:
    """Return a parser that accepts a switch or one of `words`."""

    def parse(value: Any) -> bool | str:
        if isinstance(value, str) and value in words:
            return value
        try:
            return switch(value)
        except ValueError:
            raise ValueError(f"it must be True, False or {' or '.join(map(quoted, words))}") from None

    return parse


def parse_pad(value: Any) -> bool | int:
    """Accept a switch or a length. 1 is True, as it is for every switch."""
    if isinstance(value, numbers.Integral) and int(value) > 1:
        return int(value)
    try:
        return switch(value)
    except ValueError:
        raise ValueError("it must be True, False or a length") from None


def parse_pad_value(value: Any) -> Any:
    """Accept a number, or a dict of values by feature."""
    if isinstance(value, Mapping):
        return dict(value)
    if not isinstance(value, numbers.Number):
        raise ValueError("give a number, or a dict of values by feature")
    return value


def parse_balance(value: Any) -> bool | dict[Any, float]:
    """Accept a switch, or a dict of shares by class."""
    if isinstance(value, Mapping):
        return _parse_class_shares(value)
    try:
        return switch(value)
    except ValueError:
        raise ValueError("give True, False or a dict of shares by class; label= says whose classes") from None


def _parse_class_shares(value: Mapping[Any, Any]) -> dict[Any, float]:
    fix = "give each class a share of 0 or more, and one above 0"
    try:
        shares = {name: float(share) for name, share in value.items()}
    except (TypeError, ValueError):
        raise ValueError(fix) from None
    if not all(0 <= share < math.inf for share in shares.values()) or not any(shares.values()):
        raise ValueError(fix)
    return shares


def parse_horizon(value: Any) -> int | tuple[int, ...]:
    """Accept a number of rows, or an ordered collection of such numbers."""
    parse_step = whole_number(0)
    # A NumPy array without axes is one number, though it passes for an Iterable.
    if not isinstance(value, Iterable) or getattr(value, "ndim", None) == 0:
        return parse_step(value)
    fix = "give a number of rows, or a sequence of one or more"
    if isinstance(value, str | set | frozenset):
        raise ValueError(fix)
    steps = tuple(map(parse_step, value))
    if not steps:
        raise ValueError(fix)
    return steps


def parse_max_gap(value: Any) -> timedelta | float:
    """Accept a duration or a number, above 0."""
    dtype = getattr(value, "dtype", None)
    is_numpy_timedelta = getattr(dtype, "kind", None) == "m"
    if is_numpy_timedelta:
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta) and value > timedelta(0):
        return value
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value) > 0:
        return float(value)
    raise ValueError("give a timedelta above 0, or a number if the time column holds numbers")


def parse_image_size(value: Any) -> tuple[int, int]:
    """Accept a height and a width."""
    is_ordered = isinstance(value, Iterable) and not isinstance(value, str | set)
    sides = tuple(value) if is_ordered else ()
    if len(sides) != 2:
        raise ValueError("give (height, width), as in (224, 224)")
    height, width = map(whole_number(1), sides)
    return height, width


def parse_transforms(value: Any) -> tuple[Any, ...]:
    """Accept a built-in transform or a function, or a list of them."""
    transforms = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(callable(transform) or hasattr(transform, "_stage") for transform in transforms):
        raise ValueError("give one of npy2tfrec.transforms or a function of a row and a generator, or a list of those")
    return transforms


def parse_channels(value: Any) -> int:
    """Accept the number of channels of a grey, RGB or RGBA image."""
    channels = whole_number(1)(value)
    if channels not in (1, 3, 4):
        raise ValueError("it must be 1, 3 or 4")
    return channels


def parse_feature_name(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("give the name of one feature")
    return value


def parse_feature_names(value: Any) -> tuple[str, ...]:
    """Accept a name, or a sequence of names."""
    names = (value,) if isinstance(value, str) else tuple(value)
    return tuple(dict.fromkeys(map(parse_feature_name, names)))


def parse_role(keyword: str, value: Any) -> Any:
    """Accept the names of the inputs or the labels: one as it is, or several as a tuple. `label` may be False."""
    if isinstance(value, str) or (keyword == "label" and value is False):
        return value
    is_ordered = isinstance(value, Iterable) and not isinstance(value, set | frozenset)
    names = tuple(value) if is_ordered else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"{keyword} must be a name or a sequence of names, not {value!r}.")
    return names


def names_in(role: Any) -> list[str]:
    """Return the names in a value that `parse_role` gave. None and False have none."""
    return [role] if isinstance(role, str) else list(role or ())


def parse_folder(value: Any) -> str:
    """Return the absolute path of a folder."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("give the path of a folder")
    return locate(value).absolute().path


def parse_missing(value: Any) -> str | Mapping[str, Any]:
    """Accept the name of a way to treat missing values, or a dict of fill values by feature."""
    is_known_way = isinstance(value, str) and value in ("nan", "mean", "mask")
    if not is_known_way and not isinstance(value, Mapping):
        raise ValueError('give "nan", "mean", "mask" or a dict of fill values')
    return value
