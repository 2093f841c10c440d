"""Bringing the rows of each time series together, and finding where the sources' order breaks them."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._columns.buffers import offsets_of
from ..._integers import int64s
from ..._store.adjacency import Adjacency
from ..._store.row_store import RowStore
from ..._store.scan import scan
from ..distinct_values import factorize, group_by_code

_ROWS_PER_STEP = 1 << 20


@dataclass(frozen=True)
class SeriesOrder:
    """A store's rows in the order in which they form windows. A row's *position* is its place in this order."""

    store: RowStore
    adjacency: Adjacency
    #: The store's row at each position. None if there are no series, so that the order is the store's own.
    rows: np.ndarray | None
    #: The number of each series, by its value.
    series_numbers: dict[Any, int]
    #: The position at which each series starts.
    series_starts: np.ndarray
    #: The positions that do not follow the one before them, whatever their times.
    breaks: np.ndarray

    def rows_at(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.rows is None else self.rows[positions].astype(np.int64)

    def series_at(self, positions: np.ndarray) -> np.ndarray | None:
        """Return the number of the series at each position, or None if there are no series."""
        if self.rows is None:
            return None
        return np.searchsorted(self.series_starts, positions, side="right") - 1


def series_order(store: RowStore, adjacency: Adjacency, *, has_time: bool, jumps_over_rows: bool) -> SeriesOrder:
    """Put each series of a store together. If the rows have a time, the caller finds other splits' rows by that."""
    series = store.profile.series
    if series is None:
        breaks = adjacency.breaks(counts_turns=not has_time, jumps_over_rows=jumps_over_rows)
        return SeriesOrder(store, adjacency, None, {}, int64s([0]), breaks)
    factorization = factorize(store, series, most_values=store.rows)
    assert factorization
    values, codes = factorization
    # Without times, the places where another split's rows lay count as breaks, if a series may be in both splits.
    counts_turns = not has_time and adjacency.splits_took_turns and _shares_series(store, series, set(values))
    broken_rows = adjacency.breaks(counts_turns=counts_turns, jumps_over_rows=jumps_over_rows)
    rows, sizes = group_by_code(codes, len(values))
    series_starts = offsets_of(sizes)[:-1]
    breaks = np.union1d(series_starts[1:], _positions_across(broken_rows, rows))
    numbers = {value: number for number, value in enumerate(values)}
    return SeriesOrder(store, adjacency, rows, numbers, series_starts, breaks)


def _positions_across(broken_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the positions in `rows` at which one of the `broken_rows` lies between a row and the one before it."""
    positions = [int64s([])]
    if len(broken_rows):
        for start in range(0, len(rows), _ROWS_PER_STEP):
            breaks_before = np.searchsorted(broken_rows, rows[start : start + _ROWS_PER_STEP + 1], side="right")
            positions.append(np.flatnonzero(np.diff(breaks_before)) + start + 1)
    return np.concatenate(positions)


def _shares_series(store: RowStore, series: str, values: set[Any]) -> bool:
    """Whether one of the store's series may have rows in two splits. `values` are the keys of its series."""
    if len(store.splits) > 1:
        return True
    other_splits = [split for split in store.profile.splits if split not in store.splits]
    if not other_splits:
        return False
    with closing(scan(store.of_splits(other_splits), [series])) as pieces:
        for piece in pieces:
            other_values, _ = piece[series].factorize()
            if not values.isdisjoint(other_values):
                return True
    return False
