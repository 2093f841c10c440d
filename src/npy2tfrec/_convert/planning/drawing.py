"""Drawing the splits of rows, which is choosing them by a run's split rule, from the rows' `RowKeys` alone.

The result goes into `RowKeys.places`, where a row's *place* is the position of its split among the splits' names.
"""

import numpy as np

from ..._columns.buffers import offsets_of
from ..._columns.times import series_sort_keys, time_dtype
from ..._format.schema import Feature
from ..._writer.splitting.splitter import Splitter
from .row_keys import CLASS, HASHED_PLACE, RowKeys, time_key

# This is the dtype that `series_sort_keys` gives for a series' number and a time.
_SERIES_AND_TIME = "S12"


def draw(keys: RowKeys, splitter: Splitter, is_chosen: np.ndarray, time: Feature | None) -> None:
    """Place the chosen rows as the splitter would if it were given only those. An ordered rule may go by `time`."""
    if not splitter.needs_counts:  # The rule is by group, and each row's group was hashed when its keys were read.
        for rows, records in keys.pieces(is_chosen):
            keys.places[rows] = records[HASHED_PLACE]
        return
    names = keys.names(CLASS)
    class_rows = np.zeros(len(names), np.int64)
    for _, records in keys.pieces(is_chosen):
        class_rows += np.bincount(records[CLASS], minlength=len(names))
    splitter = splitter.counted(_counts_by_name(names, class_rows))
    if splitter.method == "ordered" and time:
        _cut_by_time(keys, splitter, is_chosen, time, class_rows)
    else:
        _draw_in_row_order(keys, splitter, is_chosen)


def _counts_by_name(names: list[str], counts: np.ndarray) -> dict[str, int]:
    return {name: count for name, count in zip(names, counts.tolist(), strict=True) if count}


def _draw_in_row_order(keys: RowKeys, splitter: Splitter, is_chosen: np.ndarray) -> None:
    """Place each chosen row by how many chosen rows of its class come before it in the sources."""
    names = keys.names(CLASS)
    rows_before = np.zeros(len(names), np.int64)
    for rows, records in keys.pieces(is_chosen):
        classes = records[CLASS].astype(np.int64)
        keys.places[rows] = splitter.draw_counted(names, classes, _counts_by_name(names, rows_before))
        rows_before += np.bincount(classes, minlength=len(names))


def _cut_by_time(
    keys: RowKeys, splitter: Splitter, is_chosen: np.ndarray, time: Feature, class_rows: np.ndarray
) -> None:
    """Place rows by their rank in time within their class, which is their series. `class_rows` counts each class."""

    def sort_keys(records: np.ndarray) -> np.ndarray:
        series = records[CLASS] if splitter.key else None
        return series_sort_keys(series, records[time_key(time.name)])

    dtype = _SERIES_AND_TIME if splitter.key else time_dtype(time)
    in_order = np.empty(class_rows.sum(), dtype)
    filled = 0
    for rows, records in keys.pieces(is_chosen):
        in_order[filled : filled + len(rows)] = sort_keys(records)
        filled += len(rows)
    in_order.sort()

    names = keys.names(CLASS)
    class_starts = offsets_of(class_rows)
    for rows, records in keys.pieces(is_chosen):
        ranks = _middle_ranks(in_order, sort_keys(records))
        classes = records[CLASS].astype(np.int64)
        keys.places[rows] = splitter.cut(names, classes, ranks - class_starts[classes])


def _middle_ranks(in_order: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each value's position in a sorted array. Equal values all get their middle one, so no cut parts them."""
    first = np.searchsorted(in_order, values, "left")
    last = np.searchsorted(in_order, values, "right") - 1
    return (first + last) // 2
