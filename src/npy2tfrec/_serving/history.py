"""Finding the latest window of each series, in the history that a `Preprocessor` with `window=` is given."""

from functools import partial
from statistics import median_low

import numpy as np

from .._columns.times import are_calendar_numbers, are_known, calendar_steps, times_of
from .._errors import UsageError
from .._format.schema import Feature, time_columns
from .._integers import arange
from .._options.allow import Check
from .._sampling.windows.time_breaks import longest_step_of
from .._store.row_store import Columns
from .._wording import counted, quoted
from .fitted import Fitted


def ordering_features(fitted: Fitted) -> list[Feature]:
    """Return the features that tell a row's series and its time. The rows need not always have them."""
    profile = fitted.profile
    series = [profile.feature(profile.series)] if profile.series else []
    return series + time_columns(profile.features, profile.time)


def latest_windows(fitted: Fitted, columns: Columns, rows: int) -> np.ndarray:
    """Return a matrix with the rows of each series' latest window, in the order in which the series first appear."""
    time = fitted.profile.time
    if time and fitted.profile.reading.sorted and time not in columns:
        raise UsageError(
            f"The history has no {quoted(time)}, by which the rows of training had to be sorted.",
            "Give it for each row, so that these can be put in order too.",
        )
    span = fitted.input_roles.span
    windows = []
    for series_rows in _rows_of_each_series(fitted, columns, rows):
        if len(series_rows) < span:
            with_future = ", with the steps up to its horizon" if fitted.roles.future else ""
            subject = "the history" if len(series_rows) == rows else "the history of one series"
            raise UsageError(
                f"A window takes {span:,} rows{with_future}, and {subject} has {counted(len(series_rows), 'row')}."
            )
        in_order = _in_time_order(fitted, columns, series_rows)
        _check_steps(fitted, columns, in_order, span)
        windows.append(in_order[-span:])
    return np.stack(windows)


def _rows_of_each_series(fitted: Fitted, columns: Columns, rows: int) -> list[np.ndarray]:
    series = fitted.profile.series
    if series not in columns:
        return [arange(rows)]
    if columns[series].missing:
        raise UsageError(
            f"{quoted(series)} does not say which series {counted(columns[series].missing, 'row')} belong to."
        )
    _, codes = columns[series].factorize()
    by_series = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return sorted(by_series, key=lambda series_rows: series_rows[0])


def _in_time_order(fitted: Fitted, columns: Columns, rows: np.ndarray) -> np.ndarray:
    """Sort a series by the column that the dataset was sorted by. If it had none, refuse dates that go back."""
    profile = fitted.profile
    candidates = [feature.name for feature in time_columns(profile.features, profile.time) if feature.name in columns]
    times = {name: times_of(columns[name])[rows] for name in candidates}
    if profile.time in times and are_known(times[profile.time]).all():
        return rows[np.argsort(times[profile.time], kind="stable")]
    steps = {name: np.diff(values[are_known(values)]) for name, values in times.items()}
    changing = [name for name, lengths in steps.items() if lengths.any()]
    go_back = changing and all((steps[name] < 0).any() for name in changing)
    if go_back and Check.TIME_ORDER not in fitted.options.allow:
        raise UsageError(f"{quoted(changing[0])} goes back in time in the history.", "Give the oldest row first.")
    return rows


def _check_steps(fitted: Fitted, columns: Columns, rows: np.ndarray, span: int) -> None:
    """Refuse a series whose last `span` rows repeat a time or have a hole, as no window in training did."""
    profile = fitted.profile
    candidates = time_columns(profile.features, profile.time)
    if len(candidates) != 1 or candidates[0].name not in columns or span == 1:
        return
    [time] = candidates
    times = times_of(columns[time.name])[rows]
    if not are_known(times).all():
        return
    is_calendar = not time.time and are_calendar_numbers(times)
    steps = calendar_steps(times[:-1], times[1:]) if is_calendar else np.diff(times)
    steps_in_window = steps[1 - span :]
    # Unless `time=` named them, dates may be coarser than the rows' steps.
    if profile.time and not steps_in_window.all() and Check.REPEATED_TIMES not in fitted.options.allow:
        of_series = f" Say which series each row belongs to with {quoted(profile.series)}." if profile.series else ""
        raise UsageError(f"The history has two rows with one {quoted(time.name)}.", f"Give each once.{of_series}")
    median_step = partial(median_low, steps[steps > 0].tolist() or [0])
    if steps_in_window.max() > longest_step_of(time, fitted.options.max_gap, median_step):
        raise UsageError(
            f"The history ends with a longer step in {quoted(time.name)} than any window in training had.",
            "Give the rows that are lacking, or make the preprocessor with a larger max_gap.",
        )
