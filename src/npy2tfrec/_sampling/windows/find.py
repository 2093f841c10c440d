"""Cutting a store into sliding windows that span only consecutive rows, and need no missing label."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._columns.column import Column
from ..._columns.items import ColumnSelection
from ..._errors import UsageError
from ..._format.schema import time_columns
from ..._integers import arange
from ..._notes import Note
from ..._options.allow import Check
from ..._options.load import ReadOptions
from ..._store.adjacency import Adjacency
from ..._store.reordered import ReorderedStore
from ..._store.row_store import RowStore
from ..._store.scan import scan
from ..._wording import counted, option, quoted, several_options
from ..items import Items
from .series import SeriesOrder, series_order
from .time_breaks import breaks_in_time

_WINDOWS_PER_STEP = 1 << 20


class Windows(NamedTuple):
    """The windows of a store."""

    #: The store's rows, in the order in which they form windows.
    store: RowStore
    items: Items
    warnings: list[Note]


def find_windows(store: RowStore, span: int, required: Sequence[ColumnSelection], options: ReadOptions) -> Windows:
    """Return the windows of `span` consecutive rows. One that lacks a value at a `required` place is left out."""
    adjacency = store.adjacency()
    times = time_columns(store.profile.features, store.profile.time)
    _check_rows_can_form_windows(store, adjacency, options, has_time=bool(times))
    jumps_over_rows = Check.WINDOW_BREAKS in options.allow
    order = series_order(store, adjacency, has_time=bool(times), jumps_over_rows=jumps_over_rows)
    breaks = order.breaks
    if times:
        breaks = np.union1d(breaks, breaks_in_time(order, times, options))
    warnings = _check_series_lengths(order, span)

    windows = Items(store.rows, span, options.stride, breaks)
    if not windows.count:
        raise _no_window_error(store, windows)
    if required:
        windows = replace(windows, skipped=_windows_lacking_values(order, windows, required))
    if not windows.count:
        raise UsageError(
            f"Every window of {store.name} needs a row whose {quoted(required[0].name)} is missing.",
            'Use a shorter window, or fill the label where it is an input with missing="mean".',
        )
    count_without_breaks = Items(store.rows, span, options.stride).count
    # The user is warned if more than half of the windows are lost.
    if 2 * windows.count < count_without_breaks:
        warnings.append(
            Note(
                f"{store.name} has {windows.count:,} windows, not {count_without_breaks:,}: none spans two series, "
                "a hole in time, a missing label or a place where other rows lay."
            )
        )
    if order.rows is not None:
        store = ReorderedStore(store, order.rows)
    return Windows(store, windows, warnings)


def _check_rows_can_form_windows(
    store: RowStore, adjacency: Adjacency, options: ReadOptions, *, has_time: bool
) -> None:
    dataset = store.profile.name
    if adjacency.how_scattered:
        raise UsageError(
            f"{dataset} was {adjacency.how_scattered}, so its neighbouring rows are not consecutive and cannot form "
            "windows.",
            f"Convert it with {option('ordered', True)}, and without {option('shuffle', True)}.",
        )
    dates = adjacency.newest_first
    if dates and not has_time and Check.TIME_ORDER not in options.allow:
        raise UsageError(
            f"The dates in {quoted(dates)} ran backwards in the source, so windows would predict the past.",
            f"Convert the source again with {several_options(time=dates, id=dates)}, and do not drop that column. "
            f"If the rows are in the right order, pass {Check.TIME_ORDER.override}.",
        )
    if options.max_gap not in (None, np.inf) and not has_time:
        raise UsageError(f"max_gap needs a time column, and {dataset} has none.", f"Convert it with {option('time')}.")


def _no_window_error(store: RowStore, windows: Items) -> UsageError:
    problem = f"{store.name} has {counted(store.rows, 'row')}, and one window takes {windows.span:,}"
    if not len(windows.breaks):
        return UsageError(f"{problem}.", "Use a shorter window.")
    return UsageError(
        f"{problem} without a break: a hole in time, a dropped row or another split's rows.",
        f"Use a shorter window or a longer max_gap=. If several series take turns, convert with {option('series')}. "
        f"To jump over other rows, pass {Check.WINDOW_BREAKS.override}.",
    )


def _check_series_lengths(order: SeriesOrder, span: int) -> list[Note]:
    """Refuse a store whose series are all too short for a window. Return a warning if only some are."""
    store = order.store
    series = store.profile.series
    if series is None:
        return []
    lengths = np.diff(order.series_starts, append=store.rows)
    longest = int(lengths.max())
    if longest < span:
        raise UsageError(
            f"One window takes {span:,} rows with its horizon, and the longest series of {quoted(series)} in "
            f"{store.name} has {counted(longest, 'row')}.",
            "Use a shorter window, or give that split a larger share.",
        )
    too_short = np.count_nonzero(lengths < span)
    if not too_short:
        return []
    return [
        Note(
            f"In {store.name}, {too_short:,} of the {len(lengths):,} series of {quoted(series)} give no window: "
            f"one takes {span:,} rows."
        )
    ]


def _windows_lacking_values(order: SeriesOrder, windows: Items, required: Sequence[ColumnSelection]) -> np.ndarray:
    """Return the numbers of the windows that have a missing value at one of the `required` places."""
    missing_positions = _missing_positions(order, {selection.name for selection in required})
    lacking = []
    for start in range(0, windows.count, _WINDOWS_PER_STEP):
        numbers = arange(start, min(start + _WINDOWS_PER_STEP, windows.count))
        first_positions = windows.first_rows(numbers)
        is_lacking = np.zeros(len(numbers), bool)
        for selection in required:
            missing = missing_positions[selection.name]
            for span in selection.spans:
                starts = first_positions + span.offset
                is_lacking |= np.searchsorted(missing, starts + span.length) > np.searchsorted(missing, starts)
        lacking.append(numbers[is_lacking])
    return np.concatenate(lacking)


def _missing_positions(order: SeriesOrder, names: set[str]) -> dict[str, np.ndarray]:
    """Return the ascending positions at which each of these features has no value."""
    with closing(scan(order.store, names)) as pieces:
        masks = [{name: _is_missing(piece[name]) for name in names} for piece in pieces]
    positions = {}
    for name in names:
        is_missing = np.concatenate([mask[name] for mask in masks])
        if order.rows is not None:
            is_missing = is_missing[order.rows]
        positions[name] = np.flatnonzero(is_missing)
    return positions


def _is_missing(column: Column) -> np.ndarray:
    """Return which rows have no value, or hold a NaN."""
    is_missing = np.zeros(len(column), bool) if column.valid is None else ~column.valid
    if not column.is_text and column.values.dtype.kind == "f":
        is_missing |= np.isnan(column.values).reshape(len(column), -1).any(axis=1)
    return is_missing
