"""Taking the statistics of the columns of some rows."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from .._columns.buffers import to_arrow
from .._columns.column import Column
from .._format.schema import Feature
from .count_limits import distinct_limit, keep_counts_in_budget
from .counts import Counts, count_numbers, count_text
from .features import FeatureStatistics
from .moments import Moments, measured_dtype, split_channels
from .summing import measure_groups, measure_moments

#: From this many columns of one type, it pays to stack them and measure them as one array.
_FEWEST_COLUMNS_TO_STACK = 8


def measure_features(
    features: Sequence[Feature], columns: dict[str, Column], labels: tuple[str, ...], measured: bool
) -> dict[str, FeatureStatistics]:
    """Return the statistics of each feature's column.

    `measured` is false with `stats=False`. The statistics then hold only what loading needs.
    """
    stacked = _measure_alike_scalars(features, columns, labels) if measured else {}
    statistics = {}
    for feature in features:
        name = feature.name
        if name in stacked:
            statistics[name] = stacked[name]
        else:
            limit = distinct_limit(feature, labels)
            statistics[name] = _measure_column(feature, columns[name], limit, measured=measured)
    keep_counts_in_budget(statistics, features, labels, exactly=False)
    return statistics


def _measure_alike_scalars(
    features: Sequence[Feature], columns: dict[str, Column], labels: tuple[str, ...]
) -> dict[str, FeatureStatistics]:
    """Measure scalar columns together where many share a dtype, since a NumPy call costs more than a short column.

    The result lacks the features that must be measured one by one.
    """
    groups: dict[tuple[str, int], list[Feature]] = {}
    for feature in features:
        is_one_number = (feature.is_integer or feature.is_float) and not feature.shape
        if is_one_number and columns[feature.name].valid is None:
            limit = distinct_limit(feature, labels)
            groups.setdefault((feature.dtype, limit), []).append(feature)
    statistics: dict[str, FeatureStatistics] = {}
    for (_, limit), group in groups.items():
        if len(group) >= _FEWEST_COLUMNS_TO_STACK:
            statistics |= _measure_stacked(group, columns, limit)
    return statistics


def _measure_stacked(features: list[Feature], columns: dict[str, Column], limit: int) -> dict[str, FeatureStatistics]:
    """Measure columns of one dtype as one array. Those with values that are not finite are left out of the result."""
    stack = np.stack([columns[feature.name].values for feature in features])
    rows = stack.shape[1]
    moments = measure_moments(np.ascontiguousarray(stack.T, measured_dtype(features[0])))

    is_finite = moments.count == rows
    finite_stack = stack if is_finite.all() else stack[is_finite]
    all_counts = count_numbers(finite_stack, moments.min[is_finite], moments.max[is_finite], limit)

    finite_features = compress(features, is_finite)
    finite_moments = compress(split_channels(moments, [1] * len(features)), is_finite)
    return {
        feature.name: FeatureStatistics(moments=column_moments, counts=counts)
        for feature, column_moments, counts in zip(finite_features, finite_moments, all_counts, strict=True)
    }


def _measure_column(feature: Feature, column: Column, limit: int, *, measured: bool) -> FeatureStatistics:
    statistics = FeatureStatistics(missing=column.missing, measured=measured)
    if feature.row_bytes is None:
        statistics.size_bytes = column.size_bytes
    if feature.media_type:
        files = (value.as_py() for value in column.values)
        statistics.media = feature.media_type.measure(files, are_masks=bool(feature.mask))

    if feature.is_complex or (feature.is_float and not measured):
        # The loader must know of NaN even where nothing else is measured.
        statistics.nan = _count_nan(column.values)
    elif measured and feature.dtype != "binary":
        values = _present_values(column) if statistics.missing else column.values
        if feature.is_text:
            statistics.counts = count_text(values, limit)
        else:
            _measure_numbers(statistics, feature, column, values, limit)

    if feature.members:
        # A pack is several columns, its members, stored as one vector. It holds NaN where one of them has no value.
        statistics.missing += statistics.nan
    return statistics


def _present_values(column: Column) -> Any:
    """Return a column's values without the placeholders of its missing rows. A missing ragged row has none."""
    if column.lengths:
        return column.values
    assert column.valid is not None
    if column.is_text:
        strings_per_row = len(column.values) // len(column)
        return column.values.filter(to_arrow(np.repeat(column.valid, strings_per_row)))
    return column.values[column.valid]


def _measure_numbers(
    statistics: FeatureStatistics, feature: Feature, column: Column, values: np.ndarray, limit: int
) -> None:
    """Fill in the statistics of `values`, which are the column's real numbers without those of missing rows."""
    if not values.size:
        if limit:
            statistics.counts = Counts.empty(values.dtype)
        return

    moments = _measure_channels(feature, column, values)
    statistics.moments = moments
    not_finite_count = values.size - int(moments.count.sum())
    if not_finite_count:
        statistics.nan = _count_nan(values)
        statistics.infinite = not_finite_count - statistics.nan

    if limit:
        finite_values = values[np.isfinite(values)] if not_finite_count else values
        minimum = moments.min.min(keepdims=True)
        maximum = moments.max.max(keepdims=True)
        [statistics.counts] = count_numbers(finite_values.reshape(1, -1), minimum, maximum, limit)


def _measure_channels(feature: Feature, column: Column, values: np.ndarray) -> Moments:
    """Return the moments of each of a feature's channels, or of all its values if it has no channels."""
    numbers = values.view(np.uint8) if values.dtype == bool else values.astype(measured_dtype(feature), copy=False)
    axis = feature.scaled_axis
    if axis is None or not feature.channels:
        return measure_moments(numbers.reshape(-1, 1))
    if axis < feature.ragged_rank:
        return measure_groups(numbers, column.positions_on(axis), feature.channels)
    # The rows and their ragged axes share the first axis of the values.
    axis_in_values = 1 + axis - feature.ragged_rank
    channels_last = np.moveaxis(numbers, axis_in_values, -1)
    return measure_moments(channels_last.reshape(-1, feature.channels))


def _count_nan(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.isnan(values)))
