"""Padding ragged values to make dense arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.buffers import offsets_of, ranges
from .._columns.column import Column
from .._errors import UsageError
from .._format.schema import Shape
from .._integers import arange
from .._wording import quoted


@dataclass(frozen=True)
class Padding:
    """How the ragged rows of one feature are made equally long."""

    feature_name: str
    value: Any
    #: Whether a list that is longer than its axis is cut. Otherwise it is an error.
    truncates: bool

    def apply(self, column: Column, shape: Shape) -> np.ndarray:
        """Return the rows as one array, each of this shape. An axis that is None is as long as its longest list."""
        sizes = shape[: len(column.lengths)]
        for axis, size in enumerate(sizes):
            if size is not None:
                column = self._fit_axis(column, axis, size)
        values = column.values
        for lengths, size in zip(reversed(column.lengths), reversed(sizes), strict=True):
            padded_length = int(lengths.max(initial=0)) if size is None else size
            dense = np.full((len(lengths), padded_length, *values.shape[1:]), self.value, values.dtype)
            dense[arange(padded_length) < lengths[:, None]] = values
            values = dense
        return values

    def _fit_axis(self, column: Column, axis: int, size: int) -> Column:
        """Return the column with no list on this axis longer than `size`."""
        lengths = column.lengths[axis]
        longest = int(lengths.max(initial=0))
        if longest <= size:
            return column
        if not self.truncates:
            raise UsageError(
                f"{quoted(self.feature_name)} has a row of length {longest:,}, which does not fit pad={size}.",
                "Pass a larger pad, or truncate=True.",
            )
        cut_lengths = np.minimum(lengths, size)
        list_items = Column(column.values, column.lengths[axis + 1 :])
        kept = list_items.take(ranges(offsets_of(lengths)[:-1], cut_lengths))
        return Column(kept.values, (*column.lengths[:axis], cut_lengths, *kept.lengths))


def pad_value_for(feature_name: str, dtype: str, pad_value: Any) -> Any:
    """Return what a feature of this dtype is padded with, given the option: one number, or a dict by feature."""
    is_named = isinstance(pad_value, Mapping) and feature_name in pad_value
    requested = pad_value.get(feature_name, 0) if isinstance(pad_value, Mapping) else pad_value
    if dtype == "string" and not is_named:  # Text is padded with "" unless a dict names the feature.
        return b""
    value = _as_text(requested) if dtype == "string" else _as_number(requested, dtype)
    if value is None:
        raise UsageError(
            f"pad_value: {requested!r} cannot pad {quoted(feature_name)}, which is {dtype}.",
            "Give each feature a value of its own type, in a dict.",
        )
    return value


def _as_text(requested: Any) -> bytes | None:
    if isinstance(requested, str):
        return requested.encode()
    return requested if isinstance(requested, bytes) else None


def _as_number(requested: Any, dtype: str) -> np.ndarray | None:
    """Return a number in this dtype, or None if it does not fit. A float may round, but not overflow."""
    number = np.asarray(requested)
    if number.dtype.kind not in "biuf" or number.shape:
        return None
    with np.errstate(all="ignore"):
        cast = number.astype(dtype)
    is_exact = cast.item() == number.item()
    is_only_rounded = cast.dtype.kind in "fc" and np.isfinite(cast) == np.isfinite(number)
    return cast if is_exact or is_only_rounded else None
