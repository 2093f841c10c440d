"""Noticing that a source's first rows run backwards in time, by a column that need not be stored as dates."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch
from ..._columns.buffers import to_numpy
from ..._columns.times import are_calendar_numbers
from ..._errors import Npy2TfrecError
from ..formats.csv.cells import CellOptions
from ..formats.csv.values.date_patterns import GIVEN, PERIOD_LAYOUTS, SHORT_YEAR_LAYOUTS, USUAL_LAYOUTS
from ..source import SizedSource
from .text_times import as_cells, read_batches

# Counting each row as this large makes the first piece a few thousand rows.
_PEEK_ROW_BYTES = 4096
# Dates run backwards if more than this share of their changes go back in time.
_BACKWARD_SHARE = 0.9
_FORWARDS = 1
_BACKWARDS = -1
# These are the ranges of years, of years with their weeks, and of timestamps. A countdown lies in none of them.
_MOMENTS = ((1800, 2200), (1800_01, 2200_53), (10**8, np.inf))


def newest_first_column(
    source: SizedSource, names: Sequence[str], named_as_times: Collection[str], date_format: str | None
) -> str | None:
    """Return a column whose first rows are times that run backwards, or None if none do or another runs forwards.

    Whole dates decide if there are any. Otherwise months, short years and numbers do. Numbers count if they are written
    like 20240131, or if their column is among `named_as_times` and they may be years or timestamps.
    """
    batch = _read_first_rows(source, names)
    if batch is None:
        return None
    options = CellOptions(date_format=date_format)
    directions = {name: _direction(_readings_as_dates(batch, name, options)) for name in names}
    if not any(directions.values()):
        for name in names:
            readings = _other_readings(batch, name, options, is_named_as_time=name in named_as_times)
            directions[name] = _direction(readings)
    if _FORWARDS in directions.values():
        return None
    return next((name for name, direction in directions.items() if direction == _BACKWARDS), None)


def _direction(readings: Iterable[np.ndarray]) -> int | None:
    """Return the way in which a column's times run, if any. One reading that runs forwards is enough for that."""
    direction = None
    for times in readings:
        steps = np.diff(times)
        changes = np.count_nonzero(steps)
        steps_back = np.count_nonzero(steps < 0)
        if changes and not steps_back:
            return _FORWARDS
        if steps_back > max(1, _BACKWARD_SHARE * changes):
            direction = _BACKWARDS
    return direction


def _read_first_rows(source: SizedSource, names: Sequence[str]) -> Batch | None:
    """Return a few thousand rows of some columns, or None if there are none or they cannot be read."""
    batch = None
    # A column may have been dropped because it cannot be read. Any other fault is for the conversion to report.
    with suppress(Npy2TfrecError), closing(read_batches(source, names, _PEEK_ROW_BYTES)) as batches:
        batch = next(batches, None)
    return batch


def _readings_as_dates(batch: Batch, name: str, options: CellOptions) -> Iterator[np.ndarray]:
    """Yield a column's dates in each way that they can be read: several if they do not tell day from month."""
    array = batch.columns.get(name, pa.nulls(0))
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        yield to_numpy(array.drop_null(), f"int{array.type.bit_width}")
    elif _may_be_cells(array):
        yield from as_cells(batch, name, options).readings_as_dates([GIVEN, *USUAL_LAYOUTS])


def _other_readings(batch: Batch, name: str, options: CellOptions, *, is_named_as_time: bool) -> Iterator[np.ndarray]:
    """Yield a column as months, as dates with short years, and as numbers that are times, if it can be read so."""
    if not _may_be_cells(batch.columns.get(name, pa.nulls(0))):
        return
    cells = as_cells(batch, name, options)
    yield from cells.readings_as_dates([*PERIOD_LAYOUTS, *SHORT_YEAR_LAYOUTS])
    numbers = cells.plain_numbers()
    if numbers is None or not len(numbers):
        return
    may_be_moments = any(least <= numbers.min() and numbers.max() <= greatest for least, greatest in _MOMENTS)
    if (is_named_as_time and may_be_moments) or are_calendar_numbers(numbers):
        yield numbers


def _may_be_cells(array: pa.Array) -> bool:
    kinds = (pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_floating)
    return any(is_kind(array.type) for is_kind in kinds)
