"""Whether the rows run forwards in time, and whether the held-out rows are the latest."""

from typing import Any, NamedTuple

import numpy as np

from ..._columns.times import are_known, time_dtype, time_text
from ..._errors import SourceError
from ..._format.schema import Feature
from ..._options.allow import Check
from ..._storage import Location
from ..._wording import option, quoted
from ..._writer.splitting.splitter import LEFT_OUT, UNDRAWN
from .duplicates import is_for_training
from .row_keys import SERIES, RowKeys, time_key


class _StepBack(NamedTuple):
    """A row whose time is earlier than that of the row before it in its series."""

    row: int
    previous_time: Any
    time: Any


class _TimeLeak(NamedTuple):
    """Two times of one series, as text, of which the one that is trained on is the later."""

    latest_trained: str
    earliest_held_out: str


def check_time_runs_forwards(keys: RowKeys, columns: tuple[Feature, ...], series: str | None) -> None:
    """Refuse to cut rows in their given order if that is not the order of any of their columns of times."""
    if len(columns) > 1:
        # A column with only one time, such as the day of an export, puts nothing in order.
        columns = tuple(feature for feature in columns if _has_several_times(keys, feature))
    steps_back = []
    for feature in columns:
        step_back = _first_step_back(keys, feature, keys.places == UNDRAWN)
        if step_back is None:
            return
        steps_back.append(step_back)
    if steps_back:
        raise _runs_backwards(keys, columns[0], steps_back[0], series)


def _runs_backwards(keys: RowKeys, feature: Feature, step_back: _StepBack, series: str | None) -> SourceError:
    step = f"from {time_text(step_back.previous_time, feature)} to {time_text(step_back.time, feature)}"
    fix = f"Add {option('time', feature.name)}"
    if series:
        step += f" within a series of {quoted(series)}"
    else:
        fix += f", and {option('series')} if there are several series"
    return SourceError(
        f"At row {keys.source_row(step_back.row):,}, {quoted(feature.name)} goes back {step}, "
        f"so {option('ordered', True)} would not hold out the latest rows.",
        f"{fix}. If the rows are in the right order, use {Check.TIME_ORDER.override}.",
    )


def _has_several_times(keys: RowKeys, feature: Feature) -> bool:
    extremes = set()
    for _, records in keys.pieces(keys.places == UNDRAWN):
        times = records[time_key(feature.name)]
        times = times[are_known(times)]
        if len(times):
            extremes |= {times.min(), times.max()}
    return len(extremes) > 1


def _first_step_back(keys: RowKeys, feature: Feature, is_chosen: np.ndarray) -> _StepBack | None:
    """Return the first step back among the chosen rows, if there is one. Rows without a time are passed over."""
    dtype = time_dtype(feature)
    before_all_times = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
    # This carries each series' last time from one piece to the next.
    last_times = np.full(len(keys.names(SERIES)), before_all_times, dtype)
    for rows, records in keys.pieces(is_chosen):
        with_time = np.flatnonzero(are_known(records[time_key(feature.name)]))
        if not len(with_time):
            continue
        by_series = with_time[np.argsort(records[SERIES][with_time], kind="stable")]
        series = records[SERIES][by_series]
        times = records[time_key(feature.name)][by_series]
        starts_series = np.append(True, series[1:] != series[:-1])
        previous_times = np.where(starts_series, last_times[series], np.roll(times, 1))
        steps_back = np.flatnonzero(times < previous_times)
        if len(steps_back):
            first = steps_back[by_series[steps_back].argmin()]
            return _StepBack(int(rows[by_series[first]]), previous_times[first], times[first])
        ends_series = np.roll(starts_series, -1)
        last_times[series[ends_series]] = times[ends_series]
    return None


def range_to_sort(keys: RowKeys, feature: Feature) -> np.ndarray | None:
    """Return the earliest and the latest time of the new rows, or None if each split has them in order already."""
    is_written = keys.places != LEFT_OUT
    is_written[: keys.existing_rows] = False
    used_places = np.flatnonzero(np.bincount(keys.places[is_written]))
    steps_back = (_first_step_back(keys, feature, is_written & (keys.places == place)) for place in used_places)
    if not any(steps_back):
        return None
    pieces = (records[time_key(feature.name)] for _, records in keys.pieces(is_written))
    extremes = np.array([(times.min(), times.max()) for times in pieces])
    return np.array([extremes.min(), extremes.max()])


def times_after_breaks(keys: RowKeys, feature: Feature, positions: np.ndarray) -> list[Any]:
    """Return the later time of the two rows around each of the `positions` where rows were dropped, sorted.

    Sorting moves the rows, so afterwards only these times can tell where the gaps are.
    """
    is_between_new_rows = (keys.existing_rows < positions) & (positions < len(keys))
    positions = positions[is_between_new_rows]
    if not len(positions):
        return []
    is_neighbour = np.zeros(len(keys), bool)
    is_neighbour[positions - 1] = True
    is_neighbour[positions] = True
    times = np.concatenate([records[time_key(feature.name)] for _, records in keys.pieces(is_neighbour)])
    after_break = np.searchsorted(np.flatnonzero(is_neighbour), positions)
    later_times = np.maximum(times[after_break - 1], times[after_break])
    return np.unique(later_times).tolist()


def check_held_out_rows_are_latest(keys: RowKeys, feature: Feature, dataset: Location) -> None:
    """Refuse an append that would put a training row later than a held-out row, where just one of the two is new."""
    is_new = np.ones(len(keys), bool)
    is_new[: keys.existing_rows] = False
    leak = _find_leak(keys, feature, trained_among=is_new, held_out_among=~is_new)
    if leak is None:
        leak = _find_leak(keys, feature, trained_among=~is_new, held_out_among=is_new)
    if leak:
        raise SourceError(
            f"{dataset} holds out its latest rows. This append would train on {quoted(feature.name)} up to "
            f"{leak.latest_trained}, and hold out rows from {leak.earliest_held_out}.",
            f"Append later rows to the last split with {option('split')}, and then convert the dataset itself with "
            f"new shares. To cut each append by itself, give shares and {option('ordered', True)}. "
            f"To place the rows anyway, use {Check.TIME_ORDER.override}.",
        )


def check_kept_splits_are_latest(keys: RowKeys, feature: Feature, is_drawn: np.ndarray) -> None:
    """Refuse new shares that would train on rows later than those of a held-out split that is left alone."""
    leak = _find_leak(keys, feature, trained_among=is_drawn, held_out_among=~is_drawn)
    if leak:
        raise SourceError(
            f"These shares would train on {quoted(feature.name)} up to {leak.latest_trained}, and a split that they "
            f"do not name holds out rows from {leak.earliest_held_out}.",
            f"Give shares for every split, with {option('time', feature.name)}. "
            f"To place the rows anyway, use {Check.TIME_ORDER.override}.",
        )


def _find_leak(
    keys: RowKeys, feature: Feature, *, trained_among: np.ndarray, held_out_among: np.ndarray
) -> _TimeLeak | None:
    """Find a series in which a training row of `trained_among` is later than a held-out row of `held_out_among`.

    Both are masks over all rows. Return None if there is no such series.
    """
    dtype = time_dtype(feature)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    series_count = len(keys.names(SERIES))
    latest_trained = np.full(series_count, limits.min, dtype)
    earliest_held_out = np.full(series_count, limits.max, dtype)
    is_training_place = np.array([is_for_training(split) for split in keys.splits])
    for rows, records in keys.pieces(keys.places != LEFT_OUT):
        series = records[SERIES]
        times = records[time_key(feature.name)]
        has_time = are_known(times)
        is_training = is_training_place[keys.places[rows]]
        is_trained = trained_among[rows] & is_training & has_time
        is_held_out = held_out_among[rows] & ~is_training & has_time
        np.maximum.at(latest_trained, series[is_trained], times[is_trained])
        np.minimum.at(earliest_held_out, series[is_held_out], times[is_held_out])
    leaking_series = np.flatnonzero(latest_trained > earliest_held_out)
    if not len(leaking_series):
        return None
    first = leaking_series[0]
    return _TimeLeak(time_text(latest_trained[first], feature), time_text(earliest_held_out[first], feature))
