"""Whether the rows run forwards in time, and cutting them into splits by their times."""

from typing import Any

import numpy as np

from ..._columns.buffers import offsets_of
from ..._columns.times import are_known, series_sort_keys, time_dtype, time_text
from ..._errors import SourceError, option, quoted
from ..._format.schema import Feature
from ..._options.allow import Check
from ..._writer.splitting.splitter import LEFT_OUT, UNDRAWN, Splitter
from .copies import is_for_training
from .row_keys import CLASS, SERIES, RowKeys, time_key


def _first_step_back(keys: RowKeys, feature: Feature, chosen: np.ndarray) -> tuple[int, Any, Any] | None:
    """Return a chosen row that is earlier than the one before it in its series, that row's time, and its own."""
    dtype = time_dtype(feature)
    earliest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
    latest = np.full(len(keys.names(SERIES)), earliest, dtype)
    for rows, records in keys.pieces(chosen):
        known = np.flatnonzero(are_known(records[time_key(feature.name)]))
        if not len(known):
            continue
        order = known[np.argsort(records[SERIES][known], kind="stable")]
        series = records[SERIES][order]
        times = records[time_key(feature.name)][order]
        starts_series = np.append(True, series[1:] != series[:-1])
        before = np.where(starts_series, latest[series], np.roll(times, 1))
        going_back = np.flatnonzero(times < before)
        if len(going_back):
            first = going_back[order[going_back].argmin()]
            return int(rows[order[first]]), before[first], times[first]
        ends_series = np.roll(starts_series, -1)
        latest[series[ends_series]] = times[ends_series]
    return None


def _changes(keys: RowKeys, feature: Feature) -> bool:
    """Whether a column has several times. One that has not, such as the day of an export, puts nothing in order."""
    extremes = set()
    for _, records in keys.pieces(keys.places == UNDRAWN):
        times = records[time_key(feature.name)]
        times = times[are_known(times)]
        if len(times):
            extremes |= {times.min(), times.max()}
    return len(extremes) > 1


def check_time_runs_forwards(keys: RowKeys, columns: tuple[Feature, ...], series: str | None) -> None:
    """Refuse to cut rows in their given order if that is not the order of any of their dates."""
    if len(columns) > 1:
        columns = tuple(feature for feature in columns if _changes(keys, feature))
    steps_back = [_first_step_back(keys, feature, keys.places == UNDRAWN) for feature in columns]
    if not steps_back or None in steps_back:
        return
    assert steps_back[0]
    row, before, after = steps_back[0]
    feature = columns[0]
    where = f" within a series of {quoted(series)}" if series else ""
    several_series = "" if series else f", and {option('series')} if there are several series"
    raise SourceError(
        f"At row {row - keys.existing_rows:,}, {quoted(feature.name)} goes back from {time_text(before, feature)} to "
        f"{time_text(after, feature)}{where}, so {option('ordered', True)} would not hold out the latest rows.",
        f"Add {option('time', feature.name)}{several_series}. "
        f"If the rows are in the right order, use {Check.TIME_ORDER.override}.",
    )


def range_to_sort(keys: RowKeys, feature: Feature) -> np.ndarray | None:
    """Return the earliest and the latest time of the new rows, or None if each split has them in order already."""
    is_written = keys.places != LEFT_OUT
    is_written[: keys.existing_rows] = False
    places = np.flatnonzero(np.bincount(keys.places[is_written]))
    if not any(_first_step_back(keys, feature, is_written & (keys.places == place)) for place in places):
        return None
    pieces = (records[time_key(feature.name)] for _, records in keys.pieces(is_written))
    extremes = np.array([(times.min(), times.max()) for times in pieces])
    return np.array([extremes.min(), extremes.max()])


def times_after_breaks(keys: RowKeys, feature: Feature, positions: np.ndarray) -> list[Any]:
    """Return the later time of the two rows around each place where rows were dropped, which sorting would hide."""
    positions = positions[(keys.existing_rows < positions) & (positions < len(keys))]
    if not len(positions):
        return []
    is_neighbour = np.zeros(len(keys), bool)
    is_neighbour[positions - 1] = is_neighbour[positions] = True
    times = np.concatenate([records[time_key(feature.name)] for _, records in keys.pieces(is_neighbour)])
    after = np.searchsorted(np.flatnonzero(is_neighbour), positions)
    return np.unique(np.maximum(times[after - 1], times[after])).tolist()


def cut_by_time(keys: RowKeys, feature: Feature, splitter: Splitter, class_rows: np.ndarray) -> None:
    """Place the undrawn rows by their rank in time within their series. Equal times go where their middle row does."""
    names = keys.names(CLASS)
    undrawn = keys.places == UNDRAWN

    def sort_keys(records: np.ndarray) -> np.ndarray:
        return series_sort_keys(records[CLASS] if splitter.key else None, records[time_key(feature.name)])

    in_order = np.empty(class_rows.sum(), "S12" if splitter.key else time_dtype(feature))
    done = 0
    for rows, records in keys.pieces(undrawn):
        in_order[done : done + len(rows)] = sort_keys(records)
        done += len(rows)
    in_order.sort()
    class_starts = offsets_of(class_rows)
    for rows, records in keys.pieces(undrawn):
        first, stop = (np.searchsorted(in_order, sort_keys(records), side) for side in ("left", "right"))
        classes = records[CLASS].astype(np.int64)
        keys.places[rows] = splitter.cut(names, classes, (first + stop - 1) // 2 - class_starts[classes])


def _overlap_in_time(
    keys: RowKeys, feature: Feature, trained: np.ndarray, held_out: np.ndarray
) -> tuple[str, str] | None:
    """Find a series in which a training row of `trained` is later than a held-out row of `held_out`.

    Both are masks over all rows. Return the latest time that is trained on and the earliest that is held out, as text.
    """
    dtype = time_dtype(feature)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    latest_trained = np.full(len(keys.names(SERIES)), limits.min, dtype)
    earliest_held_out = np.full(len(keys.names(SERIES)), limits.max, dtype)
    is_training_place = np.array(list(map(is_for_training, keys.splits)))
    for rows, records in keys.pieces(keys.places != LEFT_OUT):
        times = records[time_key(feature.name)]
        is_training = is_training_place[keys.places[rows]]
        for extreme, reduction, mask in (
            (latest_trained, np.maximum, trained[rows] & is_training),
            (earliest_held_out, np.minimum, held_out[rows] & ~is_training),
        ):
            mask = mask & are_known(times)
            reduction.at(extreme, records[SERIES][mask], times[mask])
    series = np.flatnonzero(latest_trained > earliest_held_out)
    if not len(series):
        return None
    return time_text(latest_trained[series[0]], feature), time_text(earliest_held_out[series[0]], feature)


def check_held_out_rows_are_latest(keys: RowKeys, feature: Feature, dataset: object) -> None:
    """Refuse an append after which a new row, of train or held out, is on the wrong side of an existing one."""
    is_new = np.ones(len(keys), bool)
    is_new[: keys.existing_rows] = False
    overlap = _overlap_in_time(keys, feature, is_new, ~is_new) or _overlap_in_time(keys, feature, ~is_new, is_new)
    if overlap:
        raise SourceError(
            f"{dataset} holds out its latest rows. This append would train on {quoted(feature.name)} up to "
            f"{overlap[0]}, and hold out rows from {overlap[1]}.",
            f"Append later rows to the last split with {option('split')}, and then convert the dataset itself with "
            f"new shares. To cut each append by itself, give shares and {option('ordered', True)}. "
            f"To place the rows anyway, use {Check.TIME_ORDER.override}.",
        )


def check_kept_splits_are_latest(keys: RowKeys, feature: Feature, is_drawn: np.ndarray) -> None:
    """Refuse new shares that would train on rows later than those of a held-out split that is left alone."""
    overlap = _overlap_in_time(keys, feature, is_drawn, ~is_drawn)
    if overlap:
        raise SourceError(
            f"These shares would train on {quoted(feature.name)} up to {overlap[0]}, and a split that they do not "
            f"name holds out rows from {overlap[1]}.",
            f"Give shares for every split, with {option('time', feature.name)}. "
            f"To place the rows anyway, use {Check.TIME_ORDER.override}.",
        )
