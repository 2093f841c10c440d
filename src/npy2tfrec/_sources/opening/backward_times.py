"""Noticing that a source's first rows run backwards in time, by a column that need not be stored as dates."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa

from ..._columns.batch import Batch
from ..._columns.buffers import to_numpy
from ..._columns.times import are_calendar_numbers
from ..._errors import Npy2TfrecError
from ..formats.csv.cells import CellOptions
from ..source import SizedSource
from .text_times import as_cells, read_batches

# Counting each row as this large makes the first piece a few thousand rows.
_PEEK_ROW_BYTES = 4096
# Dates run backwards if more than this share of their changes go back in time.
_BACKWARD_SHARE = 0.9
_KINDS_OF_CELLS = (pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_floating)


def newest_first_column(
    source: SizedSource, names: Sequence[str], named_as_times: Collection[str], date_format: str | None
) -> str | None:
    """Return a column whose first rows are dates that run backwards. Return None if none do, or if any run forwards.

    Numbers count as dates if they are written like 20240131, or if their column is among `named_as_times`.
    """
    batch = _read_first_rows(source, names)
    if batch is None:
        return None
    options = CellOptions(date_format=date_format)
    backward_columns = []
    for name in names:
        for times in _readings_as_dates(batch, name, options, is_named_as_time=name in named_as_times):
            steps = np.diff(times)
            changes = np.count_nonzero(steps)
            steps_back = np.count_nonzero(steps < 0)
            if changes and not steps_back:
                return None
            if steps_back > max(1, _BACKWARD_SHARE * changes):
                backward_columns.append(name)
    return backward_columns[0] if backward_columns else None


def _read_first_rows(source: SizedSource, names: Sequence[str]) -> Batch | None:
    """Return a few thousand rows of some columns, or None if there are none or they cannot be read."""
    batch = None
    # A column may have been dropped because it cannot be read. Any other fault is for the conversion to report.
    with suppress(Npy2TfrecError), closing(read_batches(source, names, _PEEK_ROW_BYTES)) as batches:
        batch = next(batches, None)
    return batch


def _readings_as_dates(
    batch: Batch, name: str, options: CellOptions, *, is_named_as_time: bool
) -> Iterator[np.ndarray]:
    """Yield a column's dates in each way that they can be read: several if they do not tell day from month."""
    array = batch.columns.get(name, pa.nulls(0))
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        yield to_numpy(array.drop_null(), f"int{array.type.bit_width}")
    elif any(is_kind(array.type) for is_kind in _KINDS_OF_CELLS):
        cells = as_cells(batch, name, options)
        yield from cells.readings_as_dates()
        numbers = cells.plain_numbers()
        if numbers is not None and (is_named_as_time or are_calendar_numbers(numbers)):
            yield numbers
