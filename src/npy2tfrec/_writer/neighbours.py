"""Which rows were neighbours in the sources: where the splits took turns, and where rows were dropped.

The manifest records this because the loader's `window=` must join only rows that were neighbours. A row's *place* is
the position of its split among `splits`, or LEFT_OUT.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from .._format.run import Run
from .splitting.splitter import LEFT_OUT

_MOST_RECORDED = 10_000

#: A split, and how many consecutive rows went to it.
Stretch = tuple[str, int]
#: A position where rows were dropped, as the number of rows that each split had before it.
Hole = dict[str, int]


def stretches_of(splits: list[str], places: np.ndarray) -> list[Stretch] | None:
    """Return the stretches of rows with these places among `splits`, or None if they are too many to record."""
    places = places[places != LEFT_OUT]
    if not len(places):
        return []
    starts = np.flatnonzero(np.append(True, places[1:] != places[:-1]))
    if len(starts) > _MOST_RECORDED:
        return None
    lengths = np.diff(starts, append=len(places)).tolist()
    return [(splits[place], rows) for place, rows in zip(places[starts].tolist(), lengths, strict=True)]


def joined_stretches(first: list[Stretch] | None, second: list[Stretch] | None) -> list[Stretch] | None:
    """Return the stretches of two consecutive sets of rows, or None if they are too many to record."""
    if first is None or second is None or len(first) + len(second) > _MOST_RECORDED:
        return None
    if first and second:
        last_split, last_rows = first[-1]
        next_split, next_rows = second[0]
        if last_split == next_split:
            return [*first[:-1], (last_split, last_rows + next_rows), *second[1:]]
    return first + second


def holes_of(splits: list[str], places: np.ndarray, positions: np.ndarray) -> list[Hole] | None:
    """Return the holes before some `positions` among rows with these places, or None if they are too many."""
    if not len(positions):
        return []
    if not splits:  # Every row was dropped.
        return [{}]
    rows_before = [np.searchsorted(np.flatnonzero(places == place), positions) for place in range(len(splits))]
    holes = np.unique(np.stack(rows_before, axis=1), axis=0)
    if len(holes) > _MOST_RECORDED:
        return None
    return [dict(zip(splits, hole, strict=True)) for hole in holes.tolist()]


def joined_holes(first: list[Hole] | None, second: list[Hole] | None, first_rows: dict[str, int]) -> list[Hole] | None:
    """Return the holes of two consecutive sets of rows, or None if they are too many to record.

    The second set's holes are moved on by `first_rows`, the number of rows that each split has in the first set.
    """
    if first is None or second is None or len(first) + len(second) > _MOST_RECORDED:
        return None
    moved = [dict(Counter(first_rows) + Counter(hole)) for hole in second]
    return first + moved


def describe_neighbours(run: Run, stretches: list[Stretch] | None, holes: list[Hole] | None) -> None:
    """Record in a run which of its rows were neighbours."""
    if holes is None:
        run.interleaved = True
        run.too_many_dropped = True
        return
    if not run.rejected_rows:  # Empty rows at the ends of a file are not missing steps.
        holes = [hole for hole in holes if 0 < sum(hole.values()) < run.rows]
    dropped = {split: sorted({hole.get(split, 0) for hole in holes}) for split in run.splits}
    if holes:
        run.dropped = dropped
    if stretches is None:
        run.interleaved = True
        return
    run.interleaved = len(stretches) > len(run.splits)  # Some split then has more than one stretch.
    splits_follow_in_order = [split for split, _ in stretches] == run.splits
    if holes or not splits_follow_in_order:
        turns = _turns(stretches)
        run.breaks = {split: sorted(turns.get(split, set()).union(dropped[split])) for split in run.splits}


def _turns(stretches: list[Stretch]) -> dict[str, set[int]]:
    """Return, for each split, the positions among its rows at which other splits' rows lay. One may be its end.

    For 3 rows of train, 2 of val and 4 of train, that is {"train": {3}, "val": {0, 2}}.
    """
    turns: dict[str, set[int]] = {}
    rows_so_far = Counter[str]()
    for (split, stretch_rows), (following, _) in pairwise(stretches):
        rows_so_far[split] += stretch_rows
        for name in (split, following):
            turns.setdefault(name, set()).add(rows_so_far[name])
    return turns
