"""Cutting a store into sliding windows that span only consecutive rows, and need no missing label."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..._columns.buffers import numbers_where, offsets_of
from ..._columns.items import ColumnSelection, RowSpan
from ..._errors import UsageError
from ..._format.schema import time_columns
from ..._integers import arange
from ..._notes import Note
from ..._options.allow import Check
from ..._options.load import ReadOptions
from ..._store.adjacency import Adjacency
from ..._store.joined import JoinedStore
from ..._store.reordered import ReorderedStore
from ..._store.row_store import RowStore
from ..._store.scan import scan
from ..._wording import counted, option, quoted, several_options
from ..filters import FilteredStore
from ..items import Items
from .series import SeriesOrder, series_order
from .time_breaks import breaks_in_time

_ROWS_PER_STEP = 1 << 20


class Windows(NamedTuple):
    """The windows of a store."""

    #: The store's rows, in the order in which they form windows.
    store: RowStore
    items: Items
    warnings: list[Note]


def find_windows(store: RowStore, span: int, required: Sequence[ColumnSelection], options: ReadOptions) -> Windows:
    """Return the windows of `span` consecutive rows. One that lacks a value at a `required` place is left out."""
    if isinstance(store, JoinedStore):
        of_members = [find_windows(member, span, required, options) for member in store.members]
        stores, items, warnings = zip(*of_members, strict=True)
        return Windows(store.with_members(stores), Items.joined(items), list(chain.from_iterable(warnings)))
    if isinstance(store, FilteredStore):
        is_unmatched = np.ones(store.whole.rows, bool)
        is_unmatched[store.matching_rows] = False
        return _find_windows(store.whole, span, required, is_unmatched, options)
    return _find_windows(store, span, required, None, options)


def _find_windows(
    store: RowStore,
    span: int,
    required: Sequence[ColumnSelection],
    is_unmatched: np.ndarray | None,
    options: ReadOptions,
) -> Windows:
    """Return the windows of one dataset's rows. None has a row that `is_unmatched` marks as left out by `where=`."""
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
    is_missing = _missing_values(store, {selection.name for selection in required}) if required else {}
    unusable = [(is_missing[selection.name], selection.spans) for selection in required]
    if is_unmatched is not None:
        unusable.append((is_unmatched, [RowSpan(0, span)]))
    if unusable:
        windows = replace(windows, kept=_windows_that_avoid(order, windows, unusable))
    if not windows.count:
        raise _no_usable_window_error(store, span, required, options)
    matching_rows = store.rows if is_unmatched is None else store.rows - int(np.count_nonzero(is_unmatched))
    count_without_breaks = Items(matching_rows, span, options.stride).count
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


def _no_usable_window_error(
    store: RowStore, span: int, required: Sequence[ColumnSelection], options: ReadOptions
) -> UsageError:
    if options.where is None:
        return UsageError(
            f"Every window of {store.name} needs a row whose {quoted(required[0].name)} is missing.",
            'Use a shorter window, or fill the label where it is an input with missing="mean".',
        )
    with_labels = " with their labels" if required else ""
    return UsageError(
        f"{option('where')} leaves no {span:,} consecutive rows of {store.name}{with_labels}, which one window takes.",
        f"Use a shorter window. If several series take turns, convert with {option('series')}.",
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


def _windows_that_avoid(
    order: SeriesOrder, windows: Items, unusable: Sequence[tuple[np.ndarray, Sequence[RowSpan]]]
) -> np.ndarray:
    """Return the numbers of the windows that need no unusable row.

    Each pair is a mask of the store's rows, and the spans of a window in which none of those may lie.
    """
    masks = []
    windows_per_step = max(1, _ROWS_PER_STEP // windows.stride)
    for start in range(0, windows.count, windows_per_step):
        first_positions = windows.first_rows(arange(start, min(start + windows_per_step, windows.count)))
        rows = order.rows_at(arange(first_positions[0], first_positions[-1] + windows.span))
        starts = first_positions - first_positions[0]
        is_kept = np.ones(len(starts), bool)
        for is_unusable, spans in unusable:
            unusable_before = offsets_of(is_unusable[rows])
            for offset, length in spans:
                is_kept &= unusable_before[starts + offset + length] == unusable_before[starts + offset]
        masks.append((len(is_kept), np.packbits(is_kept)))
    return numbers_where(masks)


def _missing_values(store: RowStore, names: set[str]) -> dict[str, np.ndarray]:
    """Return for each of these features a mask of the rows that have no value, or hold a NaN."""
    with closing(scan(store, names)) as pieces:
        masks = [{name: piece[name].missing_or_nan() for name in names} for piece in pieces]
    return {name: np.concatenate([mask[name] for mask in masks]) for name in names}
