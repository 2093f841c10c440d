"""Filling missing values, as `missing=` asks.

A feature has *gaps* if some rows have no value at all. A float that is present may also be missing, by being NaN.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._columns.buffers import strings_from, to_arrow
from .._columns.column import Column
from .._errors import UsageError
from .._format.profile.data_profile import DataProfile
from .._format.profile.scaling import scaling_of
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._integers import EXACT_IN_FLOAT64
from .._options.load import ReadOptions
from .._wording import quoted
from .scaling import broadcastable, standardising
from .tensors import ColumnStep


def filled(column: Column, fill: Any, dtype: str, *, nans_too: bool = False) -> Column:
    """Return numbers as `dtype`, with `fill` in each missing row. A ragged row that is missing stays empty."""
    values = column.values.astype(dtype, copy=False)
    is_missing: Any = False
    if column.valid is not None and not column.lengths:
        is_missing = ~column.valid.reshape(-1, *[1] * (values.ndim - 1))
    if nans_too:
        is_missing = is_missing | np.isnan(values)
    if np.any(is_missing):
        values = np.where(is_missing, np.asarray(fill, dtype), values)
    return replace(column, values=values)


def filled_text(column: Column, fill: bytes | None) -> Column:
    """Return text with `fill` in each missing row. Without a fill, or if the text is ragged, such a row is empty."""
    if not fill or column.valid is None or column.lengths:
        return column
    import pyarrow.compute as pc

    is_present = to_arrow(np.repeat(column.valid, len(column.values) // len(column)))
    return replace(column, values=pc.if_else(is_present, column.values, strings_from([fill])[0]))


class Fills:
    """Chooses what each feature's missing values become, and gives the steps that fill them."""

    def __init__(self, profile: DataProfile, statistics: SplitStatistics, options: ReadOptions) -> None:
        self._profile = profile
        self._statistics = statistics
        self._is_transformed = bool(options.transform)
        #: What happens to features that have no fill value of their own. Encoding the inputs implies "mean".
        self._policy = "mean" if options.encode in (True, "ids") else options.missing
        #: The fill values that the user gave, by feature name. They come before the policy.
        self._named = options.missing if isinstance(options.missing, Mapping) else {}
        for name in self._named:
            profile.feature(name)  # It refuses an unknown name.

    def covers(self, feature: Feature) -> bool:
        """Whether the feature's missing values come out as something that a model can take."""
        if feature.name in self._named or self._policy == "mask":
            return True
        return self._policy == "mean" and not feature.is_text

    def named_text(self, feature: Feature) -> bytes | None:
        """Return the text that the user gave for a feature's missing values, if any."""
        if feature.name not in self._named:
            return None
        fill = self._named[feature.name]
        if not isinstance(fill, str | bytes):
            raise UsageError(f"missing: {fill!r} cannot fill the text of {quoted(feature.name)}.")
        return fill.encode() if isinstance(fill, str) else fill

    def named_category(self, feature: Feature) -> Any:
        """Return the category that the user gave for a feature's missing values, if any."""
        if feature.is_text or feature.name not in self._named:
            return self.named_text(feature)
        return self._named_number(feature).item()

    def _named_number(self, feature: Feature) -> np.ndarray:
        """Return the number that the user gave for a feature, or one for each position of its last axis."""
        fill = np.asarray(self._named[feature.name])
        fits = fill.dtype.kind in ("biufc" if feature.is_complex else "biuf")
        if fits and feature.is_float:
            finite = fill[np.isfinite(fill)]
            fits = bool((np.abs(finite) <= float(np.finfo(feature.dtype).max)).all())
        if not fits or fill.shape not in ((), feature.item_shape[-1:]):
            raise UsageError(
                f"missing: {self._named[feature.name]!r} cannot fill the numbers of {quoted(feature.name)}."
            )
        return fill

    def _may_lack_values(self, feature: Feature) -> bool:
        return feature.gaps or self._profile.holds_nan(feature) or self._may_gain_nan(feature)

    def _may_gain_nan(self, feature: Feature) -> bool:
        """Whether a user's function may put NaN in a feature, and there is a value that suits it as a fill."""
        if not self._is_transformed or not feature.is_float or self._statistics.knows(feature):
            return False
        constants = self._profile.constants(feature)
        has_mean = constants.has_scaling and np.size(constants.mean) in (1, feature.channels)
        return has_mean or feature.name in self._named

    def scaled_steps(self, feature: Feature, purpose: str) -> list[ColumnStep]:
        """Return the steps that fill and standardise a feature. A fill value is scaled like any other value.

        `purpose` is the option that asked for the scaling, for errors to name.
        """
        standardise = standardising(self._profile, feature, purpose)
        if feature.name in self._named:
            fill = self._named_number(feature)
            if self._may_lack_values(feature):
                return [self._filling(feature, fill, "float64"), standardise]
        # The mean is 0 once it is scaled.
        scaled_fill = 0 if self.covers(feature) else np.nan
        return [standardise, self._filling(feature, scaled_fill, "float32")]

    def unscaled_steps(self, feature: Feature) -> tuple[str, list[ColumnStep]]:
        """Return the dtype of a feature once it is filled, and the steps.

        Integers become float64 if their dtype cannot hold the fill.
        """
        dtype = feature.dtype
        has_nothing_to_fill = not feature.is_float and (not feature.gaps or feature.ragged_rank)
        if has_nothing_to_fill:
            return dtype, []
        if self._policy == "mask":
            return dtype, [self._filling(feature, 0, dtype)]
        fill: Any = np.nan
        keeps_dtype = not feature.widens_for_gaps
        if feature.name in self._named:
            fill = self._named_number(feature)
            with np.errstate(all="ignore"):
                keeps_dtype = keeps_dtype or np.array_equal(fill.astype(dtype), fill)
        elif self._policy == "mean" and self._may_lack_values(feature):
            mean, _ = scaling_of(self._profile, feature, 'missing="mean"')
            fill = partial(broadcastable, mean, feature)
        if keeps_dtype:
            return dtype, [self._filling(feature, fill, dtype)]
        return "float64", [self._checking_exact_in_float64(feature), self._filling(feature, fill, "float64")]

    def _filling(self, feature: Feature, fill: Any, dtype: str) -> ColumnStep:
        """Return a step that fills with a value, or with what a function `fill` gives for the column."""
        nans_too = feature.is_float and self.covers(feature)
        # A NaN may become 0 only if the mask marks it. The mask has an item for each element if the feature is known
        # to hold NaN, or is several columns (its `members`) stacked into one.
        if self._policy == "mask":
            nans_too = nans_too and bool(feature.members or self._profile.holds_nan(feature))

        def fill_column(column: Column) -> Column:
            value = fill(column) if callable(fill) else fill
            return filled(column, value, dtype, nans_too=nans_too)

        return fill_column

    def _checking_exact_in_float64(self, feature: Feature) -> ColumnStep:
        """Return a step that refuses integers that float64 would round. If the statistics show one, refuse now."""

        def check(extremes: list[int | None]) -> None:
            if any(abs(value or 0) > EXACT_IN_FLOAT64 for value in extremes):
                raise UsageError(
                    f"{quoted(feature.name)} has missing values, and integers past 2**53 that float64 would round.",
                    f'Use missing="mask", or missing={{{quoted(feature.name)}: 0}}.',
                )

        def check_column(column: Column) -> Column:
            if column.values.itemsize == 8:
                check([int(column.values.min(initial=0)), int(column.values.max(initial=0))])
            return column

        statistics = self._statistics.of(feature)
        check(np.ravel(statistics.min).tolist())
        check(np.ravel(statistics.max).tolist())
        return check_column
