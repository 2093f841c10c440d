"""The steps in time that no window may span: long holes, and steps over rows that were dropped or lie elsewhere."""

from collections.abc import Callable
from contextlib import closing
from datetime import timedelta

import numpy as np

from ..._columns.times import are_known, series_sort_keys, time_dtype, times_of
from ..._errors import UsageError
from ..._format.schema import Feature
from ..._integers import int64s
from ..._options.allow import Check
from ..._options.load import ReadOptions
from ..._store.scan import scan
from ..._wording import quoted
from .series import SeriesOrder
from .timeline import checked_timeline

# A step is the time between two neighbouring rows. Without `max_gap=`, one of over this many median steps is a hole.
_MEDIAN_STEPS_IN_A_HOLE = 10
# The median is found in float32, and rounding must not make a hole of a step that is just 10 times as long.
_ROUNDING_MARGIN = 1 + 1e-6
# The keys of these two dicts are NumPy's codes for units of time.
_SECONDS_IN = {"Y": 31_556_952, "M": 2_629_746, "W": 604_800, "D": 86_400, "h": 3_600, "m": 60, "s": 1}
_UNITS_IN_A_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}
# This is the dtype that `series_sort_keys` gives for rows that belong to series.
_SERIES_AND_TIME = "S12"


def breaks_in_time(order: SeriesOrder, candidates: list[Feature], options: ReadOptions) -> np.ndarray:
    """Return the positions that do not follow the one before them in time. One of `candidates` is the rows' time."""
    timeline = checked_timeline(order, candidates, options)
    longest_step = longest_step_of(timeline.feature, options.max_gap, timeline.median_step)
    jumps_over_rows = Check.WINDOW_BREAKS in options.allow
    other_rows = None if jumps_over_rows else _rows_of_overlapping_splits(order, timeline.feature)
    dropped_times = () if jumps_over_rows else order.adjacency.dropped_times
    breaks = [int64s([])]
    for steps in timeline.steps():
        is_break = steps.lengths > longest_step
        if Check.TIME_ORDER not in options.allow:
            is_break |= steps.join_runs & (steps.after < steps.before)
        if dropped_times:
            dropped_by_first = np.searchsorted(dropped_times, steps.before, "right")
            dropped_by_second = np.searchsorted(dropped_times, steps.after, "right")
            is_break |= dropped_by_second > dropped_by_first
        if other_rows is not None:
            series = order.series_at(steps.positions)
            others_up_to_first = np.searchsorted(other_rows, series_sort_keys(series, steps.before), "right")
            others_before_second = np.searchsorted(other_rows, series_sort_keys(series, steps.after), "left")
            is_break |= others_before_second > others_up_to_first
        breaks.append(steps.positions[is_break])
    return np.concatenate(breaks)


def longest_step_of(feature: Feature, max_gap: timedelta | float | None, median_step: Callable[[], float]) -> float:
    """Return the longest step that a window may span, in the feature's own unit."""
    if max_gap is None:
        return _MEDIAN_STEPS_IN_A_HOLE * median_step() * _ROUNDING_MARGIN
    if isinstance(max_gap, timedelta) and feature.time:
        unit, multiple = np.datetime_data(f"m8[{feature.unit}]")
        microseconds = max_gap // timedelta(microseconds=1)
        return microseconds * _UNITS_IN_A_SECOND.get(unit, 1) / (10**6 * _SECONDS_IN.get(unit, 1) * multiple)
    if isinstance(max_gap, float) and (not feature.time or max_gap == np.inf):
        return max_gap
    wanted = "a timedelta, as in timedelta(hours=2)" if feature.time else "a number"
    raise UsageError(f"max_gap: {quoted(feature.name)} is {feature.type_name}.", f"Give {wanted}.")


def _rows_of_overlapping_splits(order: SeriesOrder, time: Feature) -> np.ndarray | None:
    """Return the sorted keys of series and time of the rows that may lie between the store's, or None if none can."""
    splits = order.adjacency.overlapping_splits(time)
    if not splits:
        return None
    series = order.store.profile.series
    others = order.store.of_splits(splits)
    names = [time.name, series] if series else [time.name]
    keys = np.empty(others.rows, _SERIES_AND_TIME if series else time_dtype(time))
    count = 0
    with closing(scan(others, names)) as pieces:
        for piece in pieces:
            times = times_of(piece[time.name])
            is_relevant = are_known(times)
            series_numbers = None
            if series:
                values, codes = piece[series].factorize()
                series_numbers = int64s([order.series_numbers.get(value, -1) for value in values])[codes]
                is_relevant &= series_numbers >= 0
            relevant = series_sort_keys(series_numbers, times)[is_relevant]
            keys[count : count + len(relevant)] = relevant
            count += len(relevant)
    keys = keys[:count]
    keys.sort()
    return keys
