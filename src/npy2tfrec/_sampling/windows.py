"""Cutting a view into sliding windows that span only consecutive rows, and need no missing label."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from .._columns.buffers import offsets_of
from .._columns.column import Column
from .._errors import UsageError, counted, option, quoted, several_options
from .._format.schema import time_columns
from .._integers import arange, int64s
from .._loader.stream import Pick
from .._notes import Note
from .._options.allow import Check
from .._options.load import ReadOptions
from .._preprocess.preprocessor import Layout
from .._store.adjacency import breaks_of, follows, how_scattered, run_starts, took_turns
from .._store.scan import codes_of, grouped, scan
from .._store.shards.store import View
from .block_order import Windows
from .timeline import RowOrder, breaks_in_time

_PIECE_ROWS = 1 << 20


def find_windows(view: View, layout: Layout, options: ReadOptions) -> tuple[View, Windows, list[Note]]:
    """Return the view in the order in which its rows form windows, those windows, and any warning about them."""
    manifest, span = view.manifest, layout.span
    _check_not_scattered(view)
    times = time_columns(manifest.features, manifest.time)
    if manifest._newest_first and not times and Check.TIME_ORDER not in options.allow:
        name = manifest._newest_first
        raise UsageError(
            f"The dates in {quoted(name)} ran backwards in the source, so windows would predict the past.",
            f"Convert the source again with {several_options(time=name, id=name)}, and do not drop that column. "
            f"If the rows are in the right order, pass {Check.TIME_ORDER.override}.",
        )
    if options.max_gap not in (None, np.inf) and not times:
        raise UsageError(
            f"max_gap needs a time column, and {manifest._folder} has none.", f"Convert it with {option('time')}."
        )
    order = _row_order(view, bool(times), options)
    breaks = order.breaks
    if times:
        breaks = np.union1d(breaks, breaks_in_time(order, times, options))
    windows = Windows(view.rows, span, options.stride, breaks)
    warnings = list(_short_series(order, span))
    if not windows.items:
        raise _no_window(view, windows)
    if layout.needed_labels:
        windows = replace(windows, skipped=_lacking_labels(order, windows, layout.needed_labels))
    if not windows.items:
        raise UsageError(
            f"Every window of {view.name} needs a row whose {quoted(layout.needed_labels[0].name)} is missing.",
            'Use a shorter window, or fill the label where it is an input with missing="mean".',
        )
    unbroken = Windows(view.rows, span, options.stride).items
    if 2 * windows.items < unbroken:
        warnings.append(
            Note(
                f"{view.name} has {windows.items:,} windows, not {unbroken:,}: none spans two series, a hole in time, "
                "a missing label or a place where other rows lay."
            )
        )
    return view if order.rows is None else view.reordered(order.rows), windows, warnings


def _check_not_scattered(view: View) -> None:
    for own in view.slices:
        how = how_scattered(view.manifest, own.split)
        if how:
            raise UsageError(
                f"{view.manifest._folder} was {how}, so its neighbouring rows are not consecutive and cannot form "
                "windows.",
                f"Convert it with {option('ordered', True)}, and without {option('shuffle', True)}.",
            )


def _no_window(view: View, windows: Windows) -> UsageError:
    problem = f"{view.name} has {counted(view.rows, 'row')}, and one window takes {windows.span:,}"
    if not len(windows.breaks):
        return UsageError(f"{problem}.", "Use a shorter window.")
    return UsageError(
        f"{problem} without a break: a hole in time, a dropped row or another split's rows.",
        f"Use a shorter window or a longer max_gap=. If several series take turns, convert with {option('series')}. "
        f"To jump over other rows, pass {Check.WINDOW_BREAKS.override}.",
    )


def _row_order(view: View, has_time: bool, options: ReadOptions) -> RowOrder:
    series = view.manifest.series
    starts = int64s(list(_starts_of_runs(view)))
    if series is None:
        breaks = _recorded_breaks(view, not has_time, options)
        return RowOrder(view, None, {}, int64s([0]), breaks, starts)
    found = codes_of(view, series, view.rows)
    assert found
    values, codes = found
    by_turns = not has_time and _shares_series_with_other_splits(view, series, set(values))
    breaks = _recorded_breaks(view, by_turns, options)
    rows, sizes = grouped(codes, len(values))
    series_starts = offsets_of(sizes)[:-1]
    edges = [series_starts[1:]]
    if len(breaks):
        for start in range(0, view.rows, _PIECE_ROWS):
            stretches = np.searchsorted(breaks, rows[start : start + _PIECE_ROWS + 1], side="right")
            edges.append(np.flatnonzero(np.diff(stretches)) + start + 1)
    numbers = {value: number for number, value in enumerate(values)}
    return RowOrder(view, rows, numbers, series_starts, np.unique(np.concatenate(edges)), starts)


def _starts_of_runs(view: View) -> Iterator[int]:
    for own, first in zip(view.slices, view.bounds.tolist(), strict=False):
        yield first
        yield from (
            first + row - own.start for row in run_starts(view.manifest, own.split) if own.start < row < own.stop
        )


def _shares_series_with_other_splits(view: View, series: str, values: set[Any]) -> bool:
    """Whether the splits took turns, and one of the view's series has rows in two of them."""
    manifest = view.manifest
    if not any(map(took_turns, manifest.runs)):
        return False
    own_splits = {own.split for own in view.slices}
    if len(own_splits) > 1:
        return True
    others = [split for split in manifest.splits if split not in own_splits]
    if not others:
        return False
    with closing(scan(view.of_splits(others), [series])) as pieces:
        return any(not values.isdisjoint(piece[series].factorize()[0]) for piece in pieces)


def _recorded_breaks(view: View, by_turns: bool, options: ReadOptions) -> np.ndarray:
    """Return the view's rows that did not follow the row before them, going by the manifest."""
    manifest = view.manifest
    jumps_over_rows = Check.WINDOW_BREAKS in options.allow
    found: set[int] = set()
    for number, (own, first) in enumerate(zip(view.slices, view.bounds.tolist(), strict=False)):
        breaks = breaks_of(manifest, own.split, by_turns)
        if breaks.are_incomplete and not jumps_over_rows:
            raise UsageError(
                f"Dropped rows or other splits' rows lay between those of {own.split}, and {manifest._folder} does not "
                "record where, so windows would jump over them.",
                f"Convert the first sources again with {option('time')}. "
                f"To jump over them, pass {Check.WINDOW_BREAKS.override}.",
            )
        rows = breaks.between_runs if jumps_over_rows else breaks.between_runs + breaks.inside_runs
        found.update(first + row - own.start for row in rows if own.start < row < own.stop)
        if number and (own.start in rows or not follows(manifest, view.slices[number - 1], own)):
            found.add(first)
    return int64s(sorted(found))


def _short_series(order: RowOrder, span: int) -> Iterator[Note]:
    view, series = order.view, order.view.manifest.series
    if series is None:
        return
    sizes = np.diff(order.series_starts, append=view.rows)
    longest = int(sizes.max())
    if longest < span:
        raise UsageError(
            f"One window takes {span:,} rows with its horizon, and the longest series of {quoted(series)} in "
            f"{view.name} has {counted(longest, 'row')}.",
            "Use a shorter window, or give that split a larger share.",
        )
    short = np.count_nonzero(sizes < span)
    if short:
        yield Note(
            f"In {view.name}, {short:,} of the {len(sizes):,} series of {quoted(series)} give no window: "
            f"one takes {span:,} rows."
        )


def _missing_rows(column: Column) -> np.ndarray:
    is_missing = np.zeros(len(column), bool) if column.valid is None else ~column.valid
    if not column.is_text and column.values.dtype.kind == "f":
        is_missing |= np.isnan(column.values).reshape(len(column), -1).any(axis=1)
    return is_missing


def _lacking_labels(order: RowOrder, windows: Windows, needed: Sequence[Pick]) -> np.ndarray:
    """Return the numbers of the windows in which one of the `needed` picks has no value."""
    names = {pick.name for pick in needed}
    with closing(scan(order.view, names)) as pieces:
        masks = [{name: _missing_rows(piece[name]) for name in names} for piece in pieces]
    missing = {}
    for name in names:
        is_missing = np.concatenate([mask[name] for mask in masks])
        missing[name] = np.flatnonzero(is_missing if order.rows is None else is_missing[order.rows])
    lacking = []
    for start in range(0, windows.items, _PIECE_ROWS):
        items = arange(start, min(start + _PIECE_ROWS, windows.items))
        firsts = windows.first_rows(items)
        lacks = np.zeros(len(items), bool)
        for pick in needed:
            for offset, length in pick.spans:
                missing_before = np.searchsorted(missing[pick.name], firsts + offset)
                lacks |= np.searchsorted(missing[pick.name], firsts + offset + length) > missing_before
        lacking.append(items[lacks])
    return np.concatenate(lacking)
