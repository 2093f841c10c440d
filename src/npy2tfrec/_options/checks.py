"""Checks of an option's value, for every function that takes options. A bad one raises ValueError with the fix."""

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import UsageError, either, flag_of
from .._progress import ProgressBar

Value = TypeVar("Value")


def strict_bool(value: Any) -> bool:
    """Python's or NumPy's."""
    if not isinstance(value, bool) and (getattr(value, "dtype", None) != "bool" or getattr(value, "shape", 1) != ()):
        raise ValueError("it must be True or False")
    return bool(value)


def switch(value: Any) -> bool:
    """Any other value is refused, since "false" and ["Age"] are true to Python."""
    return bool(value) if isinstance(value, numbers.Integral) and value in (0, 1) else strict_bool(value)


def whole_number(least: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
            raise ValueError(f"it must be a whole number, {least} or more")
        return int(value)

    return check


def positive_number(value: Any) -> float:
    if isinstance(value, bool) or not 0 < float(value) < math.inf:
        raise ValueError("it must be a number above 0")
    return float(value)


def checked(name: str, value: Any, check: Callable[[Any], Value]) -> Value:
    """`check(value)`, or a UsageError. `name` is the option's keyword."""
    try:
        return check(value)
    except UsageError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ZeroDivisionError) as error:
        shown = repr(value) if len(repr(value)) <= 60 else f"{repr(value)[:60]}..."
        given = either(f"{flag_of(name)} {shown}", f"{name}={shown}")
        raise UsageError(f"Cannot use {given}: {error}.") from None


def progress_bar(progress: Any) -> ProgressBar:
    return ProgressBar(progress is not None and checked("progress", progress, switch))
