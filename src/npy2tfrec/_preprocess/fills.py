"""Transforms that fill gaps and scale numbers. They belong together, since a fill is scaled too."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._columns.buffers import allocate, strings_from, to_arrow
from .._columns.column import Column
from .._errors import UsageError, quoted
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._options.load import ReadOptions
from .tensors import Transform

_EXACT_IN_FLOAT = 2**53
# While the mean is within this many deviations of 0, float32 arithmetic is as good as its result.
_FLOAT32_OFFSET = 4


def filled(column: Column, fill: Any, dtype: str, nans_too: bool = False) -> Column:
    """A ragged row that is missing stays empty."""
    values = column.values.astype(dtype, copy=False)
    holes: Any = False
    if column.valid is not None and not column.lengths:
        holes = ~column.valid.reshape(-1, *[1] * (values.ndim - 1))
    if nans_too:
        holes = holes | np.isnan(values)
    return replace(column, values=np.where(holes, np.asarray(fill, dtype), values) if np.any(holes) else values)


def filled_text(column: Column, fill: bytes | None) -> Column:
    if not fill or column.valid is None or column.lengths:
        return column
    import pyarrow.compute as pc

    present = to_arrow(np.repeat(column.valid, len(column.values) // len(column)))
    return replace(column, values=pc.if_else(present, column.values, strings_from([fill])[0]))


def _for_each_value(by_channel: np.ndarray, feature: Feature, column: Column) -> np.ndarray:
    """Return numbers that broadcast against a row in a shape that broadcasts against the column's values."""
    axis = feature.scaled_axis
    if axis is None or axis >= feature.ragged_rank or not by_channel.ndim:
        return by_channel
    return by_channel.ravel()[column.positions_on(axis)].reshape(-1, *[1] * len(feature.item_shape))


def standardising(feature: Feature, mean: np.ndarray, std: np.ndarray) -> Transform:
    """To float32 with the train mean at 0 and the train deviation at 1."""
    is_tame = (np.abs(mean) <= _FLOAT32_OFFSET * std).all() and 1e-30 < std.min() <= std.max() < 1e30
    working = np.float32 if is_tame else np.float64
    mean, std = mean.astype(working), std.astype(working)

    def scale(column: Column) -> Column:
        centred = np.subtract(column.values, _for_each_value(mean, feature, column), dtype=working)
        scaled = np.divide(centred, _for_each_value(std, feature, column), out=allocate(centred.shape, np.float32))
        return replace(column, values=scaled)

    return scale


class Fills:
    def __init__(self, manifest: Manifest, statistics: dict[str, dict[str, Any]], options: ReadOptions) -> None:
        self._manifest, self._statistics = manifest, statistics
        self._policy = "mean" if options.encode in (True, "ids") else options.missing
        self._given = options.missing if isinstance(options.missing, Mapping) else {}
        for name in self._given:
            manifest.feature(name)

    def covers(self, feature: Feature) -> bool:
        """Whether its gaps come out as something that a model can take."""
        return feature.name in self._given or self._policy == "mask" or (self._policy == "mean" and not feature.is_text)

    def text(self, feature: Feature) -> bytes | None:
        if feature.name not in self._given:
            return None
        if not isinstance(fill := self._given[feature.name], str | bytes):
            raise UsageError(f"missing: {fill!r} cannot fill the text of {quoted(feature.name)}.")
        return fill.encode() if isinstance(fill, str) else fill

    def scaled(self, feature: Feature, purpose: str) -> list[Transform]:
        """Standardised, with a missing value as its fill would be."""
        scale = standardising(feature, *self._manifest._scaling(feature, purpose))
        if feature.name in self._given and self._has_missing_values(feature):
            return [self._filling(feature, self._number(feature), "float64"), scale]
        if feature.name in self._given:
            self._number(feature)
        return [scale, self._filling(feature, 0 if self.covers(feature) else np.nan, "float32")]

    def _has_missing_values(self, feature: Feature) -> bool:
        return feature.gaps or self._manifest._holds_nan(feature.name)

    def category(self, feature: Feature) -> Any:
        """The value that a gap in a category counts as, if one was given."""
        if feature.is_text or feature.name not in self._given:
            return self.text(feature)
        return self._number(feature).item()

    def unscaled(self, feature: Feature) -> tuple[str, list[Transform]]:
        """The dtype that it comes out in, and the transforms. Integers become float64 if they cannot hold the fill."""
        dtype = feature.dtype
        if not feature.is_float and (not feature.gaps or feature.ragged_rank):
            return dtype, []
        if self._policy == "mask":
            return dtype, [self._filling(feature, 0, dtype)]
        fill: Any = np.nan
        keeps_dtype = not feature.widens_for_gaps
        if feature.name in self._given:
            fill = self._number(feature)
            with np.errstate(all="ignore"):
                keeps_dtype = keeps_dtype or np.array_equal(fill.astype(dtype), fill)
        elif self._policy == "mean" and self._has_missing_values(feature):
            mean = self._manifest._scaling(feature, 'missing="mean"')[0]
            fill = partial(_for_each_value, mean, feature)
        if keeps_dtype:
            return dtype, [self._filling(feature, fill, dtype)]
        return "float64", [self._exact_in_float64(feature), self._filling(feature, fill, "float64")]

    def _filling(self, feature: Feature, fill: Any, dtype: str) -> Transform:
        """`fill` is a value, or a function that gives one for a column."""
        # Only a NaN that has a mask may become 0.
        has_mask = feature.members or self._manifest._holds_nan(feature.name)
        nans_too = feature.is_float and self.covers(feature) and (self._policy != "mask" or bool(has_mask))
        return lambda column: filled(column, fill(column) if callable(fill) else fill, dtype, nans_too)

    def _number(self, feature: Feature) -> np.ndarray:
        fill = np.asarray(self._given[feature.name])
        fits = fill.dtype.kind in ("biufc" if "complex" in feature.dtype else "biuf")
        if fits and feature.is_float:
            fits = bool((np.abs(fill[np.isfinite(fill)]) <= float(np.finfo(feature.dtype).max)).all())
        if not fits or fill.shape not in ((), feature.item_shape[-1:]):
            raise UsageError(
                f"missing: {self._given[feature.name]!r} cannot fill the numbers of {quoted(feature.name)}."
            )
        return fill

    def _exact_in_float64(self, feature: Feature) -> Transform:
        """Refuses at once if the statistics show a value that would be rounded, or else when one comes."""

        def check(*extremes: int | None) -> None:
            if any(abs(value or 0) > _EXACT_IN_FLOAT for value in extremes):
                raise UsageError(
                    f"{quoted(feature.name)} has gaps, and integers past 2**53 that float64 would round.",
                    f'Use missing="mask", or missing={{{quoted(feature.name)}: 0}}.',
                )

        def transform(column: Column) -> Column:
            if column.values.itemsize == 8:
                check(int(column.values.min(initial=0)), int(column.values.max(initial=0)))
            return column

        for key in ("min", "max"):
            check(*np.ravel(self._statistics.get(feature.name, {}).get(key, 0)).tolist())
        return transform
