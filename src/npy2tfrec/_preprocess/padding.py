"""Ragged values as dense arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.buffers import offsets_of, ranges
from .._columns.column import Column
from .._errors import UsageError, quoted
from .._format.schema import Shape
from .._integers import arange


@dataclass(frozen=True)
class Padding:
    #: The feature, for messages.
    name: str
    value: Any
    #: Whether a list that is longer than its axis is cut.
    truncates: bool

    def apply(self, column: Column, shape: Shape) -> np.ndarray:
        """An axis of `shape` that is None gets the size of its longest list."""
        values, levels = column.values, list(column.lengths)
        for axis, size in enumerate(shape[: len(levels)]):
            if size is not None and (longest := int(levels[axis].max(initial=0))) > size:
                if not self.truncates:
                    raise UsageError(
                        f"{quoted(self.name)} has a row of length {longest:,}, which does not fit pad={size}.",
                        "Pass a larger pad, or truncate=True.",
                    )
                lengths = np.minimum(levels[axis], size)
                inner = Column(values, tuple(levels[axis + 1 :])).take(ranges(offsets_of(levels[axis])[:-1], lengths))
                values, levels[axis:] = inner.values, [lengths, *inner.lengths]
        for lengths, size in reversed(list(zip(levels, shape, strict=False))):
            longest = int(lengths.max(initial=0)) if size is None else size
            dense = np.full((len(lengths), longest, *values.shape[1:]), self.value, values.dtype)
            dense[arange(longest) < lengths[:, None]] = values
            values = dense
        return values


def pad_value(name: str, dtype: str, given: Any, is_named: bool) -> Any:
    """`given` as a value of the dtype. A number for all features leaves text to be padded with nothing."""
    if dtype == "string" and (isinstance(given, str | bytes) or not is_named):
        return given.encode() if isinstance(given, str) else given if is_named else b""
    value = np.asarray(given)
    if dtype != "string" and value.dtype.kind in "biuf" and not value.shape:
        with np.errstate(all="ignore"):
            held = value.astype(dtype)
        if held.item() == value.item() or (held.dtype.kind in "fc" and np.isfinite(held) == np.isfinite(value)):
            return held
    raise UsageError(
        f"pad_value: {given!r} cannot pad {quoted(name)}, which is {dtype}.",
        "Give each feature a value of its own type, in a dict.",
    )
