"""Checks of an option's value, for every function that takes options.

Each returns the value as a plain Python one, or raises a ValueError that says what to give instead. `checked` makes
that error a UsageError.
"""

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import UsageError
from .._progress import ProgressBar
from .._wording import either, flag_of

Value = TypeVar("Value")

_MAX_SHOWN_CHARACTERS = 60


def checked(name: str, value: Any, check: Callable[[Any], Value]) -> Value:
    """Return `check(value)`, or raise a UsageError that names the option. `name` is the option's keyword."""
    try:
        return check(value)
    except UsageError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError) as error:
        shown = repr(value)
        if len(shown) > _MAX_SHOWN_CHARACTERS:
            shown = f"{shown[:_MAX_SHOWN_CHARACTERS]}..."
        as_typed = either(f"{flag_of(name)} {shown}", f"{name}={shown}")
        raise UsageError(f"Cannot use {as_typed}: {error}.") from None


def unchecked(value: Any) -> Any:
    """Accept any value, for an option that can only be checked where it is used."""
    return value


def strict_bool(value: Any) -> bool:
    """Accept a bool of Python or of NumPy."""
    if isinstance(value, bool):
        return value
    # A NumPy bool is recognised by its attributes, so that NumPy need not be imported.
    if getattr(value, "dtype", None) != "bool" or getattr(value, "shape", None) != ():
        raise ValueError("it must be True or False")
    return bool(value)


def switch(value: Any) -> bool:
    """Accept a bool, 0 or 1. Any other value is refused, since "false" and ["Age"] are true to Python."""
    if isinstance(value, numbers.Integral) and value in (0, 1):
        return bool(value)
    return strict_bool(value)


def whole_number(least: int) -> Callable[[Any], int]:
    """Return a check that accepts an integer of `least` or more."""

    def check(value: Any) -> int:
        if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
            raise ValueError(f"it must be a whole number, {least} or more")
        return int(value)

    return check


def positive_number(value: Any) -> float:
    """Accept a finite number above 0."""
    if isinstance(value, bool) or not 0 < float(value) < math.inf:
        raise ValueError("it must be a number above 0")
    return float(value)


def parse_condition_text(value: Any) -> str:
    """Accept the text of a `where=`. It is parsed once the columns are known."""
    if not isinstance(value, str):
        raise ValueError('give a condition as text, such as "age >= 18"')
    return value


def progress_bar(progress: Any) -> ProgressBar:
    """Return the bar for a public function's `progress=`. It is hidden unless that is true."""
    is_shown = progress is not None and checked("progress", progress, switch)
    return ProgressBar(is_shown)
