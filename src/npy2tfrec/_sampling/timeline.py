"""The times of a view's rows: that they run forwards, and where they have holes that no window may span."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from .._columns.times import are_known, series_sort_keys, time_dtype, time_text, times_of
from .._errors import UsageError, option, quoted, several_options
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._integers import arange, int64s
from .._options.allow import Check
from .._options.load import ReadOptions
from .._store.scan import scan
from .._store.shards.store import View

_PIECE_ROWS = 1 << 18
_MEDIAN_STEPS_IN_A_HOLE = 10
# The median is found in float32, and rounding must not make a hole of a step that is just 10 times as long.
_ROUNDING_MARGIN = 1 + 1e-6
# Events may share a time by chance. When more rows do, they are likely copies or several series.
_MOST_REPEATED_SHARE = 0.1
_SECONDS_IN = {"Y": 31_556_952, "M": 2_629_746, "W": 604_800, "D": 86_400, "h": 3_600, "m": 60, "s": 1}
_UNITS_IN_A_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}


@dataclass(frozen=True)
class RowOrder:
    """A view's rows in the order in which they form windows: each series together."""

    view: View
    #: The view's row at each position, or None if there are no series.
    rows: np.ndarray | None
    #: The number of each series by its value, and the position at which each starts.
    series: dict[Any, int]
    series_starts: np.ndarray
    #: The positions that do not follow the one before them, whatever their times.
    breaks: np.ndarray
    #: The view's rows at which the rows of another run or slice begin.
    run_starts: np.ndarray

    def rows_at(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.rows is None else self.rows[positions].astype(np.int64)

    def series_at(self, positions: np.ndarray) -> np.ndarray | None:
        if self.rows is None:
            return None
        return np.searchsorted(self.series_starts, positions, side="right") - 1


@dataclass(frozen=True)
class _Steps:
    """Some pairs of neighbouring rows that both have a time."""

    #: The position of the second row of each pair, and the two times.
    positions: np.ndarray
    before: np.ndarray
    after: np.ndarray
    #: Whether the two rows come from different runs, as when older rows were appended.
    join_runs: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.abs(self.after - self.before)


class _Timeline:
    """One column's time for every row of a view, and what a pass over its steps shows."""

    def __init__(self, order: RowOrder, feature: Feature) -> None:
        self.order = order
        self.feature = feature
        self._times = _read_times(order.view, feature)
        #: The first pair of times that goes back within one run.
        self.step_back: tuple[Any, Any] | None = None
        self.repeated_steps = 0
        self.moving_steps = 0
        for steps in self.steps():
            going_back = np.flatnonzero((steps.after < steps.before) & ~steps.join_runs)
            if len(going_back) and self.step_back is None:
                self.step_back = steps.before[going_back[0]], steps.after[going_back[0]]
            self.repeated_steps += int(np.sum((steps.after == steps.before) & ~steps.join_runs))
            self.moving_steps += int(np.sum(steps.after != steps.before))

    def steps(self) -> Iterator[_Steps]:
        order = self.order
        last_known = np.empty(0, np.int64)
        for start in range(0, len(self._times), _PIECE_ROWS):
            positions = np.append(last_known, arange(start, min(start + _PIECE_ROWS, len(self._times))))
            positions = positions[are_known(self._times[order.rows_at(positions)])]
            last_known = positions[-1:]
            rows = order.rows_at(positions)
            times = self._times[rows]
            are_neighbours = np.diff(np.searchsorted(order.breaks, positions, side="right")) == 0
            join_runs = np.diff(np.searchsorted(order.run_starts, rows, side="right")) != 0
            yield _Steps(*(values[are_neighbours] for values in (positions[1:], times[:-1], times[1:], join_runs)))

    def median_step(self) -> float:
        """Return the median of the steps that are not 0."""
        lengths = np.empty(self.moving_steps, np.float32)
        done = 0
        for steps in self.steps():
            moving = steps.lengths[steps.after != steps.before]
            lengths[done : done + len(moving)] = moving
            done += len(moving)
        return float(np.median(lengths, overwrite_input=True)) if done else np.inf


def _read_times(view: View, feature: Feature) -> np.ndarray:
    times = np.empty(view.rows, time_dtype(feature))
    done = 0
    with closing(scan(view, [feature.name])) as pieces:
        for piece in pieces:
            piece_times = times_of(piece[feature.name])
            times[done : done + len(piece_times)] = piece_times
            done += len(piece_times)
    return times


def breaks_in_time(order: RowOrder, columns: list[Feature], options: ReadOptions) -> np.ndarray:
    """Return the positions that do not follow the one before them in time. `columns` may each be the rows' time."""
    timeline = _checked_timeline(order, columns, options)
    longest_step = _longest_step(timeline, options.max_gap)
    jumps_over_rows = Check.WINDOW_BREAKS in options.allow
    others = None if jumps_over_rows else _times_in_other_splits(order, timeline.feature)
    dropped = [] if jumps_over_rows else dropped_times(order.view.manifest)
    breaks = [np.empty(0, np.int64)]
    for steps in timeline.steps():
        is_break = steps.lengths > longest_step
        if Check.TIME_ORDER not in options.allow:
            is_break |= steps.join_runs & (steps.after < steps.before)
        if len(dropped):
            is_break |= np.searchsorted(dropped, steps.after, "right") > np.searchsorted(dropped, steps.before, "right")
        if others is not None:
            series = order.series_at(steps.positions)
            earlier_than_after = np.searchsorted(others, series_sort_keys(series, steps.after), "left")
            is_break |= earlier_than_after > np.searchsorted(others, series_sort_keys(series, steps.before), "right")
        breaks.append(steps.positions[is_break])
    return np.concatenate(breaks)


def dropped_times(manifest: Manifest) -> list[Any]:
    """Return the times just before which rows were dropped from sources that were then sorted."""
    return sorted({time for run in manifest.runs for time in run.get("dropped_times", ())})


def _checked_timeline(order: RowOrder, columns: list[Feature], options: ReadOptions) -> _Timeline:
    """Of several dates, the rows' own is one that runs forwards and changes most often."""
    timelines = (_Timeline(order, feature) for feature in columns)
    timeline = max(timelines, key=lambda own: (own.moving_steps > 0, own.step_back is None, own.moving_steps))
    feature, view = timeline.feature, order.view
    series = f"a series of {quoted(view.manifest.series)}" if view.manifest.series else view.name
    several_series = "" if view.manifest.series else f", and with {option('series')} if it has several series"
    if timeline.step_back and Check.TIME_ORDER not in options.allow:
        before, after = (time_text(time, feature) for time in timeline.step_back)
        raise UsageError(
            f"In {series}, {quoted(feature.name)} goes back from {before} to {after}, "
            "so windows would predict the past.",
            f"Convert it again with {option('time', feature.name)}{several_series}. "
            f"If the rows are in the right order, pass {Check.TIME_ORDER.override}.",
        )
    steps = timeline.repeated_steps + timeline.moving_steps
    clocks = [other for other in view.manifest.features if other.time == "time" and not other.shape]
    has_clock = feature.time == "date" and bool(clocks)
    if has_clock and timeline.repeated_steps and Check.TIME_ORDER not in options.allow:
        _check_clock_runs_forwards(timeline, clocks)
    is_constant = not timeline.moving_steps and not view.manifest.time
    are_repeats_explained = has_clock or is_constant or Check.REPEATED_TIMES in options.allow
    if timeline.repeated_steps > _MOST_REPEATED_SHARE * steps and not are_repeats_explained:
        raise UsageError(
            f"In {series}, {timeline.repeated_steps:,} of {steps + 1:,} rows have the same {quoted(feature.name)} "
            "as the row before them, so windows would mix copies or several series.",
            f"Convert it again with {option('series')}, or for copies with "
            f"{several_options(time=feature.name, drop_duplicates=True)}. "
            f"If each row is a step of its own, pass {Check.REPEATED_TIMES.override}.",
        )
    return timeline


def _check_clock_runs_forwards(dates: _Timeline, clocks: list[Feature]) -> None:
    """Refuse rows of one date that are not in the order of any column of times of day."""
    order = dates.order

    def goes_back(clock: Feature) -> bool:
        times = _read_times(order.view, clock)
        for steps in dates.steps():
            positions = steps.positions[(steps.after == steps.before) & ~steps.join_runs]
            before, after = times[order.rows_at(positions - 1)], times[order.rows_at(positions)]
            if (are_known(after) & (after < before)).any():
                return True
        return False

    if all(map(goes_back, clocks)):
        date, clock = dates.feature.name, clocks[0].name
        raise UsageError(
            f"Within one {quoted(date)}, {quoted(clock)} goes back, so windows would predict the past.",
            f"Convert the source with {option('time', clock)} and no split, and then that dataset with "
            f"{option('time', date)}. If the rows are in the right order, pass {Check.TIME_ORDER.override}.",
        )


def _longest_step(timeline: _Timeline, max_gap: timedelta | float | None) -> float:
    """Return the longest step that a window may span, in the column's own unit."""
    feature = timeline.feature
    if max_gap is None:
        return _MEDIAN_STEPS_IN_A_HOLE * timeline.median_step() * _ROUNDING_MARGIN
    if isinstance(max_gap, timedelta) and feature.time:
        unit, multiple = np.datetime_data(f"m8[{feature.unit}]")
        microseconds = max_gap // timedelta(microseconds=1)
        return microseconds * _UNITS_IN_A_SECOND.get(unit, 1) / (10**6 * _SECONDS_IN.get(unit, 1) * multiple)
    if isinstance(max_gap, float) and (not feature.time or max_gap == np.inf):
        return max_gap
    wanted = "a timedelta, as in timedelta(hours=2)" if feature.time else "a number"
    raise UsageError(f"max_gap: {quoted(feature.name)} is {feature.type_name}.", f"Give {wanted}.")


def _overlapping_splits(view: View, feature: Feature) -> list[str]:
    """Return the splits that may have rows between two neighbouring rows of the view."""
    manifest, rule = view.manifest, view.manifest._split_rule
    is_one_cut = len(manifest.runs) == 1 and manifest.runs[0]["split_by"] in ("ordered", "group")
    if is_one_cut and rule and not rule.left_alone:
        return []

    def time_range(split: str) -> tuple[Any, Any]:
        statistics = manifest.splits[split].statistics.get(feature.name, {})
        if statistics.get("min") is None or statistics.get("max") is None:
            return -np.inf, np.inf
        return np.min(statistics["min"]), np.max(statistics["max"])

    def overlap(split: str, other: str) -> bool:
        (first, last), (other_first, other_last) = time_range(split), time_range(other)
        return split != other and other_first < last and first < other_last

    return [other for other in manifest.splits if any(overlap(own.split, other) for own in view.slices)]


def _times_in_other_splits(order: RowOrder, feature: Feature) -> np.ndarray | None:
    """Return the sorted series and times of the rows that may lie between the view's, or None if there are none."""
    view = order.view
    splits = _overlapping_splits(view, feature)
    if not splits:
        return None
    series = view.manifest.series
    others = view.of_splits(splits)
    keys = np.empty(others.rows, "S12" if series else time_dtype(feature))
    count = 0
    with closing(scan(others, [feature.name, *filter(None, [series])])) as pieces:
        for piece in pieces:
            times = times_of(piece[feature.name])
            is_wanted = are_known(times)
            numbers = None
            if series:
                values, positions = piece[series].factorize()
                numbers = int64s([order.series.get(value, -1) for value in values])[positions]
                is_wanted &= numbers >= 0
            wanted = series_sort_keys(numbers, times)[is_wanted]
            keys[count : count + len(wanted)] = wanted
            count += len(wanted)
    keys = keys[:count]
    keys.sort()
    return keys
