"""Transforms that fill gaps and scale numbers. They belong together, since a fill is scaled too."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._codec.buffers import allocate, strings_from, to_arrow
from .._codec.columns import Column
from .._errors import UsageError, option, quoted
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


class Fills:
    def __init__(self, manifest: Manifest, split: str, options: ReadOptions) -> None:
        self._manifest, self._statistics = manifest, manifest.splits[split].statistics
        self._purpose = "encode=True" if options.encodes_inputs else "normalize=True"
        self._policy = "mean" if options.encodes_inputs else options.missing
        self._given = options.missing if isinstance(options.missing, Mapping) else {}
        for name in self._given:
            manifest.feature(name)

    def covers(self, feature: Feature) -> bool:
        """Whether its gaps come out as something that a model can take."""
        return feature.name in self._given or self._policy == "mask" or (self._policy == "mean" and not feature.is_text)

    def constants(self, feature: Feature, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """The train mean and deviation; 0 and 1 where they are unknown or the values are constant."""
        if not self._manifest.training:
            raise UsageError(
                f"{purpose} needs statistics of a train split, and {self._manifest._folder} has none.",
                f"Convert a split named train without {option('stats', False)}, "
                f"or use {option('like')} with a dataset that has one.",
            )
        constants = self._manifest.training.get(feature.name, {})
        mean, std = (np.array(constants.get(key), np.float64) for key in ("mean", "std"))
        if (np.isnan(std) & ~np.isnan(mean)).any():
            raise UsageError(f"{purpose} cannot use {quoted(feature.name)}: its variance overflows float64.")
        return np.nan_to_num(mean), np.where(std > 0, std, 1.0)

    def text(self, feature: Feature) -> bytes | None:
        if feature.name not in self._given:
            return None
        if not isinstance(fill := self._given[feature.name], str | bytes):
            raise UsageError(f"missing: {fill!r} cannot fill the text of {quoted(feature.name)}.")
        return fill.encode() if isinstance(fill, str) else fill

    def scaled(self, feature: Feature) -> list[Transform]:
        """To float32 with the train mean at 0 and the train deviation at 1."""
        mean, std = self.constants(feature, self._purpose)
        is_tame = (np.abs(mean) <= _FLOAT32_OFFSET * std).all() and 1e-30 < std.min() <= std.max() < 1e30
        working = np.float32 if is_tame else np.float64

        def scale(column: Column) -> Column:
            centred = np.subtract(column.values, mean.astype(working), dtype=working)
            values = np.divide(centred, std.astype(working), out=allocate(centred.shape, np.float32))
            return replace(column, values=values)

        if feature.name in self._given:
            fill = (self._number(feature) - mean) / std
        else:
            fill = 0 if self.covers(feature) else np.nan
        return [scale, self._filling(feature, fill, "float32")]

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
        elif self._policy == "mean":
            fill = self.constants(feature, 'missing="mean"')[0]
        if keeps_dtype:
            return dtype, [self._filling(feature, fill, dtype)]
        return "float64", [self._exact_in_float64(feature), self._filling(feature, fill, "float64")]

    def _filling(self, feature: Feature, fill: Any, dtype: str) -> Transform:
        # Only a NaN that has a mask may become 0.
        has_mask = feature.members or self._manifest._holds_nan(feature.name)
        nans_too = feature.is_float and self.covers(feature) and (self._policy != "mask" or bool(has_mask))
        return lambda column: filled(column, fill, dtype, nans_too)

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
