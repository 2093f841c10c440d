"""Which rows of some arrays each split has. The splitter is the one that `convert` uses."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from ..._columns.buffers import numbers_where
from ..._columns.column import Column
from ..._columns.times import are_known, times_of
from ..._errors import SourceError, UsageError
from ..._format.schema import Feature, time_columns
from ..._integers import arange
from ..._options.allow import Check
from ..._options.convert import Options
from ..._store.row_store import Columns
from ..._wording import counted, option, quoted
from ..._writer.splitting.splitter import Splitter
from .table import ArrayTable

#: Some ascending row numbers. Consecutive ones need no memory.
RowNumbers: TypeAlias = range | np.ndarray

_ROWS_PER_STEP = 1 << 18


def numbers_at(numbers: RowNumbers, positions: np.ndarray) -> np.ndarray:
    """Return the row numbers at some positions, as int64."""
    if isinstance(numbers, range):
        return positions + numbers.start
    return numbers[positions].astype(np.int64)


def positions_between(numbers: RowNumbers, start: int, stop: int) -> np.ndarray:
    """Return those of the numbers that lie from `start` up to `stop`, counted from `start`."""
    if isinstance(numbers, range):
        return arange(max(numbers.start, start), min(numbers.stop, stop)) - start
    first, last = np.searchsorted(numbers, np.array([start, stop], numbers.dtype))
    return numbers[first:last].astype(np.int64) - start


def split_rows(table: ArrayTable, splitter: Splitter, options: Options) -> dict[str, RowNumbers]:
    """Return the rows of each split. Only the array of classes or groups is read, and for `ordered` those of dates."""
    if splitter.rule is None:
        return {splitter.default: range(table.rows)}
    if splitter.method == "ordered" and Check.TIME_ORDER not in options.allow:
        _check_time_runs_forwards(table)
    key_type = _key_type(table, splitter)
    if splitter.needs_counts:
        class_rows = Counter[str]()
        for rows, keys in _keys_in_steps(table, splitter):
            class_rows.update(splitter.count_undrawn(keys, rows))
            splitter.check_class_count(len(class_rows))
        splitter = splitter.counted(dict(class_rows))

    masks: dict[str, list[tuple[int, np.ndarray]]] = {name: [] for name in splitter.filled_splits}
    rows_before = Counter[str]()
    for rows, keys in _keys_in_steps(table, splitter):
        splits, places = splitter.assign(keys, key_type, rows, rows_before)
        for place, name in enumerate(splits):
            masks[name].append((rows, np.packbits(places == place)))
        if splitter.needs_counts:
            rows_before.update(splitter.count_undrawn(keys, rows))
    return {name: _rows_of_split(name, numbers_where(masks[name]), table, splitter) for name in masks}


def _key_type(table: ArrayTable, splitter: Splitter) -> Feature | None:
    if splitter.key is None:
        return None
    feature = table.schema.columns[splitter.key].target
    if not feature.has_one_value:
        raise UsageError(f"Cannot split by {quoted(splitter.key)}: it has more than one value in a row.")
    return feature


def _steps(table: ArrayTable) -> Iterator[np.ndarray]:
    for start in range(0, table.rows, _ROWS_PER_STEP):
        yield arange(start, min(start + _ROWS_PER_STEP, table.rows))


def _keys_in_steps(table: ArrayTable, splitter: Splitter) -> Iterator[tuple[int, Columns]]:
    """Yield the number of some consecutive rows, and the column that the splitter looks at in them, if any."""
    keys = table.select(splitter.columns)
    for rows in _steps(table):
        yield len(rows), {name: _flat(column) for name, column in keys.read(rows).items()}


def _flat(column: Column) -> Column:
    return Column(column.values if column.is_text else column.values.reshape(-1), valid=column.valid)


def _rows_of_split(name: str, numbers: np.ndarray, table: ArrayTable, splitter: Splitter) -> RowNumbers:
    if not len(numbers):
        cause = (
            "no group fell into it"
            if splitter.method == "group"
            else f"its share of {counted(table.rows, 'row')} is none"
        )
        raise SourceError(
            f"The split {quoted(name)} would be empty: {cause}.",
            f"Give it a larger share in {option('split')}, or use fewer {option('folds')}.",
        )
    first = int(numbers[0])
    are_consecutive = int(numbers[-1]) - first + 1 == len(numbers)
    return range(first, first + len(numbers)) if are_consecutive else numbers


def _check_time_runs_forwards(table: ArrayTable) -> None:
    """Refuse to cut rows in their order if the arrays have dates that change, and all of those go back somewhere."""
    backward = []
    for feature in time_columns(table.schema.features, chosen=None):
        goes_back, goes_forwards = _directions_of(table, feature)
        if goes_back:
            backward.append(feature.name)
        elif goes_forwards:
            return
    if backward:
        raise runs_backwards(backward[0])


def runs_backwards(name: str) -> SourceError:
    """Return the error for an ordered split of arrays, one of which holds times that go back."""
    return SourceError(
        f"{quoted(name)} goes back, so {option('ordered', True)} would not hold out the latest rows.",
        f"Sort the arrays by it. If the rows are in the right order, pass {Check.TIME_ORDER.override}.",
    )


def _directions_of(table: ArrayTable, feature: Feature) -> tuple[bool, bool]:
    """Return whether a feature's times ever go back from one row to the next, and whether they ever go forwards."""
    goes_back = goes_forwards = False
    last_time = np.empty(0, np.int64)
    dates = table.select([feature.name])
    for rows in _steps(table):
        times = times_of(dates.read(rows)[feature.name])
        times = np.append(last_time, times[are_known(times)])
        goes_back |= bool((times[1:] < times[:-1]).any())
        goes_forwards |= bool((times[1:] > times[:-1]).any())
        last_time = times[-1:]
    return goes_back, goes_forwards
