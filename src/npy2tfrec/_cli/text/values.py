"""Stored values as people should read them."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._format.schema import Feature
from ..._wording import quoted
from .names import short_name

_SHOWN_ELEMENTS = 6
_SHOWN_CHARACTERS = 40
_SHOWN_BYTES = 20
# From this size on, four significant digits would need an exponent, so a number is shown whole: 12346, not 1.235e+04.
_ROUNDS_TO_FIVE_DIGITS = 9999.5
# From this size on, it gets an exponent after all.
_TOO_MANY_DIGITS = 1e11


def number_text(value: Any, feature: Feature | None = None) -> str:
    """Return a number in few digits, or as a time if its feature holds times. None gives an empty text."""
    if value is None:
        return ""
    if feature and feature.time:
        return _time_text(int(value), feature)
    if not isinstance(value, float):
        return str(value)
    needs_no_fraction = value.is_integer() or abs(value) >= _ROUNDS_TO_FIVE_DIGITS
    if needs_no_fraction and abs(value) < _TOO_MANY_DIGITS:
        return f"{value:.0f}"
    return f"{value:.4g}"


def _time_text(count: int, feature: Feature) -> str:
    """Return a count of the feature's unit as a date or a duration, or else as that count and unit."""
    with suppress(TypeError, ValueError, OverflowError):
        if feature.time in ("date", "datetime"):
            moment = np.array(count, f"M8[{feature.unit}]")  # M8 is datetime64, and m8 is timedelta64.
            return np.datetime_as_string(moment, "auto", "UTC" if feature.zone else "naive").item()
        if count >= 0:
            duration = np.array(count, f"m8[{feature.unit}]").item()
            # NumPy gives a plain number for a unit that timedelta lacks.
            if isinstance(duration, timedelta):
                return str(duration)
    return f"{count} {feature.unit}"


def cell_text(feature: Feature, row: Column) -> str:
    """Return the value in a column of one row. An array shows only its first elements."""
    if row.missing:
        return "-"
    elements = row.values if row.is_text else row.values.reshape(-1)
    if feature.media_type:
        return f"<{feature.media_type.describe(elements[0].as_py())}>"
    if row.is_text:
        texts = [_bytes_text(feature, data) for data in elements[:_SHOWN_ELEMENTS].to_pylist()]
    elif feature.shape:
        texts = [number_text(number.item(), feature) for number in elements[:_SHOWN_ELEMENTS]]
    else:
        texts = [_scalar_text(feature, elements[0])]
    if not feature.shape:
        return texts[0]
    if len(elements) > len(texts):
        texts.append("...")
    return f"[{', '.join(texts)}]"


def _bytes_text(feature: Feature, data: bytes) -> str:
    """Return the start of a string or of a binary value."""
    if feature.dtype == "string":
        return quoted(data, _SHOWN_CHARACTERS)
    return repr(data[:_SHOWN_BYTES])


def _scalar_text(feature: Feature, number: Any) -> str:
    """Return a NumPy scalar with all its digits, and with any name that the source gave it, as in "1 (dog)"."""
    if feature.value_names and 0 <= number < len(feature.value_names):
        return f"{number} ({short_name(feature.value_names[number])})"
    if feature.time:
        return number_text(number.item(), feature)
    return str(number)
