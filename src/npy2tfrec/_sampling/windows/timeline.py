"""The times of a store's rows, and the checks that they run forwards.

A *step* is a pair of neighbouring rows, and its length is the time between them. A *run* is one conversion or append.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._columns.times import are_calendar_numbers, are_known, calendar_steps, time_dtype, time_text, times_of
from ..._errors import UsageError
from ..._format.schema import Feature
from ..._integers import arange, ceil_div
from ..._options.allow import Check
from ..._options.load import ReadOptions
from ..._store.row_store import RowStore
from ..._store.scan import scan
from ..._wording import option, quoted, several_options
from .series import SeriesOrder

_ROWS_PER_STEP = 1 << 18
# Events may share a time by chance. When more rows do, they are likely copies or several series.
_MOST_REPEATED_SHARE = 0.1


@dataclass(frozen=True)
class TimeSteps:
    """Some pairs of neighbouring rows that both have a time. Each array has an item for each pair."""

    #: The position of the second row.
    positions: np.ndarray
    #: The times of the first row and of the second.
    before: np.ndarray
    after: np.ndarray
    #: Whether the two rows come from different runs, as when older rows were appended.
    join_runs: np.ndarray
    #: Whether the times are dates without marks, such as 20240131, whose differences are not the time between them.
    are_calendar_numbers: bool

    @property
    def lengths(self) -> np.ndarray:
        if self.are_calendar_numbers:
            return np.abs(calendar_steps(self.before, self.after))
        return np.abs(self.after - self.before)


class Timeline:
    """One feature's time for every row of a store, and what a pass over its steps shows."""

    def __init__(self, order: SeriesOrder, feature: Feature) -> None:
        self.order = order
        self.feature = feature
        self._times = _read_times(order.store, feature)
        pieces = np.array_split(self._times, ceil_div(len(self._times), _ROWS_PER_STEP) or 1)
        self._has_calendar_numbers = not feature.time and all(map(are_calendar_numbers, pieces))
        self._run_starts = order.adjacency.run_starts()
        #: The first pair of times that goes back within one run.
        self.step_back: tuple[Any, Any] | None = None
        #: How many steps keep the same time, and how many change it.
        self.repeated_steps = 0
        self.moving_steps = 0
        for steps in self.steps():
            going_back = np.flatnonzero((steps.after < steps.before) & ~steps.join_runs)
            if len(going_back) and self.step_back is None:
                self.step_back = (steps.before[going_back[0]], steps.after[going_back[0]])
            self.repeated_steps += int(np.sum((steps.after == steps.before) & ~steps.join_runs))
            self.moving_steps += int(np.sum(steps.after != steps.before))

    def steps(self) -> Iterator[TimeSteps]:
        """Yield all the steps that cross no break, many at a time. Rows without a time are passed over."""
        order = self.order
        last_known = np.empty(0, np.int64)
        for start in range(0, len(self._times), _ROWS_PER_STEP):
            positions = np.append(last_known, arange(start, min(start + _ROWS_PER_STEP, len(self._times))))
            positions = positions[are_known(self._times[order.rows_at(positions)])]
            last_known = positions[-1:]
            rows = order.rows_at(positions)
            times = self._times[rows]
            are_neighbours = np.diff(np.searchsorted(order.breaks, positions, side="right")) == 0
            join_runs = np.diff(np.searchsorted(self._run_starts, rows, side="right")) != 0
            yield TimeSteps(
                positions=positions[1:][are_neighbours],
                before=times[:-1][are_neighbours],
                after=times[1:][are_neighbours],
                join_runs=join_runs[are_neighbours],
                are_calendar_numbers=self._has_calendar_numbers,
            )

    def median_step(self) -> float:
        """Return the median of the steps that are not 0, or infinity if there are none."""
        if not self.moving_steps:
            return np.inf
        lengths = np.empty(self.moving_steps, np.float32)
        filled = 0
        for steps in self.steps():
            moving = steps.lengths[steps.after != steps.before]
            lengths[filled : filled + len(moving)] = moving
            filled += len(moving)
        return float(np.median(lengths, overwrite_input=True))


def _read_times(store: RowStore, feature: Feature) -> np.ndarray:
    times = np.empty(store.rows, time_dtype(feature))
    rows_read = 0
    with closing(scan(store, [feature.name])) as pieces:
        for piece in pieces:
            piece_times = times_of(piece[feature.name])
            times[rows_read : rows_read + len(piece_times)] = piece_times
            rows_read += len(piece_times)
    return times


def checked_timeline(order: SeriesOrder, candidates: list[Feature], options: ReadOptions) -> Timeline:
    """Return the timeline of the rows, once it is known to run forwards.

    Of several candidates, the rows' time is one that changes at all, never goes back, and changes most often.
    """

    def merit(timeline: Timeline) -> tuple[bool, bool, int]:
        return timeline.moving_steps > 0, timeline.step_back is None, timeline.moving_steps

    timeline = max((Timeline(order, feature) for feature in candidates), key=merit)
    profile = order.store.profile
    # A clock is a column of times of day. Beside a column of dates, it explains why rows share a date.
    clocks = []
    if timeline.feature.time == "date":
        clocks = [feature for feature in profile.features if feature.time == "time" and not feature.shape]
    if Check.TIME_ORDER not in options.allow:
        _check_runs_forwards(timeline)
        if clocks and timeline.repeated_steps:
            _check_a_clock_runs_forwards(timeline, clocks)
    # A column that never changes is not taken for the rows' time, unless `time=` named it.
    is_constant = not timeline.moving_steps and not profile.time
    if not (clocks or is_constant or Check.REPEATED_TIMES in options.allow):
        _check_few_times_repeat(timeline)
    return timeline


def _rows_in_words(store: RowStore) -> str:
    series = store.profile.series
    return f"a series of {quoted(series)}" if series else store.name


def _check_runs_forwards(timeline: Timeline) -> None:
    if timeline.step_back is None:
        return
    feature = timeline.feature
    store = timeline.order.store
    before, after = (time_text(time, feature) for time in timeline.step_back)
    with_series = "" if store.profile.series else f", and with {option('series')} if it has several series"
    raise UsageError(
        f"In {_rows_in_words(store)}, {quoted(feature.name)} goes back from {before} to {after}, "
        "so windows would predict the past.",
        f"Convert it again with {option('time', feature.name)}{with_series}. "
        f"If the rows are in the right order, pass {Check.TIME_ORDER.override}.",
    )


def _check_few_times_repeat(timeline: Timeline) -> None:
    steps = timeline.repeated_steps + timeline.moving_steps
    if timeline.repeated_steps <= _MOST_REPEATED_SHARE * steps:
        return
    name = timeline.feature.name
    raise UsageError(
        f"In {_rows_in_words(timeline.order.store)}, {timeline.repeated_steps:,} of {steps + 1:,} rows have the same "
        f"{quoted(name)} as the row before them, so windows would mix copies or several series.",
        f"Convert it again with {option('series')}, or for copies with "
        f"{several_options(time=name, drop_duplicates=True)}. "
        f"If each row is a step of its own, pass {Check.REPEATED_TIMES.override}.",
    )


def _check_a_clock_runs_forwards(dates: Timeline, clocks: list[Feature]) -> None:
    """Refuse rows of one date that are not in the order of any of the `clocks`, which hold times of day."""
    if not all(_goes_back_within_a_date(clock, dates) for clock in clocks):
        return
    date = dates.feature.name
    clock = clocks[0].name
    raise UsageError(
        f"Within one {quoted(date)}, {quoted(clock)} goes back, so windows would predict the past.",
        f"Convert the source with {option('time', clock)} and no split, and then that dataset with "
        f"{option('time', date)}. If the rows are in the right order, pass {Check.TIME_ORDER.override}.",
    )


def _goes_back_within_a_date(clock: Feature, dates: Timeline) -> bool:
    order = dates.order
    times = _read_times(order.store, clock)
    for steps in dates.steps():
        positions = steps.positions[(steps.after == steps.before) & ~steps.join_runs]
        before = times[order.rows_at(positions - 1)]
        after = times[order.rows_at(positions)]
        if (are_known(after) & (after < before)).any():
            return True
    return False
