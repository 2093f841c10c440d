"""Rows and batches as Python code makes them, on their way into a spool: the temporary file that holds a stream.

A *snapshot* is a copy of a Python value, which the caller can no longer change. See `snapshots.py`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import SourceError, UsageError
from ..._options.convert import Options
from ..._wording import counted, quoted
from ..arrays.conversion import array_batch, array_types, needs_python_values
from ..arrays.python_values import FAILURES, arrow_array
from ..arrays.tensors import as_numpy, is_array_like, is_mapping
from ..scan import ReadAs, Scan
from .base import locator_from
from .engines import chunked_array, exportable, is_query, record_batches
from .libraries import is_xarray
from .row_values import column_of, values_by_key
from .snapshots import snapshot
from .spool import Spool
from .tables import convert_frame, is_frame

# The rows are first checked when there are this many. See `_check_rows_so_far`.
_FIRST_CHECK_ROWS = 32

#: A column's name and its values, which are an Arrow array or a list of snapshots.
_NamedValues = tuple[str, Any]


def is_table(value: Any) -> bool:
    """Return whether a value is rows with named columns, of any library."""
    is_arrow_table = hasattr(type(value), "columns") and hasattr(value, "__arrow_c_stream__")
    return is_arrow_table or is_query(value) or is_frame(value) or isinstance(value, pa.RecordBatchReader)


class Collector:
    """The way into a spool for single rows and for batches of any kind. It turns them into Arrow record batches."""

    def __init__(self, spool: Spool, options: Options) -> None:
        self._spool = spool
        self._options = options
        #: Snapshots of the single rows that the spool does not have yet.
        self._waiting_rows: list[dict[Any, Any]] = []
        self._waiting_bytes = 0
        self._most_waiting_bytes = Scan().piece_bytes
        self._rows_at_next_check = _FIRST_CHECK_ROWS

    @property
    def rows(self) -> int:
        """How many rows have been added."""
        return self._spool.rows + len(self._waiting_rows)

    def add_row(self, row: Any) -> None:
        """Add a dict of one row's values. The caller may change them afterwards."""
        if not isinstance(row, Mapping):
            raise UsageError(
                f"Row {self.rows:,} is of the type {type(row).__name__}, and a row is a dict.",
                'Name its values, as in {"x": vector, "y": label}.',
            )
        copy, size_bytes = snapshot(row)
        self._waiting_rows.append(copy)
        self._waiting_bytes += size_bytes
        if self.rows >= self._rows_at_next_check:
            self._check_rows_so_far()
        elif self._waiting_bytes >= self._most_waiting_bytes:
            self._spool_waiting_rows()

    def add_batch(self, batch: Any) -> None:
        """Add a table, or a dict whose values have the rows on their first axis."""
        is_first = not self.rows
        self._spool_waiting_rows()
        if is_frame(batch):
            self._add_frame(batch)
        elif is_mapping(batch):
            self._add_mapping(batch)
        elif is_table(batch) or (hasattr(batch, "__arrow_c_stream__") and not is_xarray(batch)):
            self._add_table(batch)
        else:
            raise UsageError(
                f"A batch cannot be of the type {type(batch).__name__}.",
                'Give a dict of arrays, as in {"x": matrix, "y": labels}, a DataFrame or an Arrow batch.',
            )
        if is_first or self.rows >= self._rows_at_next_check:
            self._check_rows_so_far()

    def finish(self) -> None:
        """Hand over the last rows, after which the spool is a source."""
        self._spool_waiting_rows()
        self._spool.finish()

    def _check_rows_so_far(self) -> None:
        """Make the spool store all rows, which checks them. It is done again when their number has doubled.

        A slow loop might otherwise run for hours before it fills a batch and a mistake shows.
        """
        self._spool_waiting_rows()
        self._spool.flush()
        self._rows_at_next_check = 2 * self.rows

    def _spool_waiting_rows(self) -> None:
        rows = self._waiting_rows
        self._waiting_rows = []
        self._waiting_bytes = 0
        if rows:
            columns = [(str(key), values) for key, values in values_by_key(rows)]
            self._add_columns(columns, len(rows))

    def _add_frame(self, frame: Any) -> None:
        converted = convert_frame(frame, self._options)
        self._spool.ids = list(dict.fromkeys([*self._spool.ids, *converted.ids]))
        for name, reason in converted.refusals.items():
            self._spool.refuse(name, f"in row {self.rows:,} or later, {reason}")
        self._add_table(converted.table)

    def _add_table(self, table: Any) -> None:
        table, refusals = exportable(table)
        for name, reason in refusals.items():
            self._spool.refuse(name, reason)
        for batch in record_batches(table):
            self._spool.add(batch)

    def _add_mapping(self, batch: Mapping[Any, Any]) -> None:
        columns: list[_NamedValues] = []
        for key, values in batch.items():
            columns.extend(self._columns_of(str(key), values))
        self._add_columns(columns, self._common_length(columns))

    def _common_length(self, columns: list[_NamedValues]) -> int:
        """Return the number of rows in a batch, and refuse it if its columns disagree."""
        if not columns:
            return 0
        first_name, first_values = columns[0]
        rows = len(first_values)
        for name, values in columns:
            if len(values) != rows:
                raise SourceError(
                    f"In the batch that starts at row {self.rows:,}, {quoted(first_name)} has "
                    f"{counted(rows, 'row')}, but {quoted(name)} has {len(values):,}.",
                    "Every value of a batch has the rows on its first axis. One row goes to write().",
                )
        return rows

    def _columns_of(self, name: str, values: Any) -> Iterator[_NamedValues]:
        """Yield the columns in one value of a batch. A dict or a structured array has several."""
        is_pandas = hasattr(values, "iloc")
        if is_mapping(values):
            for key, child in values.items():
                yield from self._columns_of(f"{name}.{key}", child)
        elif isinstance(values, list | tuple | range):
            snapshots, _ = snapshot(list(values))
            yield name, snapshots
        elif isinstance(values, pa.Array):
            yield name, values
        elif hasattr(values, "__arrow_c_stream__") and not is_pandas and not is_xarray(values):
            yield name, chunked_array(values, name).combine_chunks()
        elif not is_array_like(values) or not len(values.shape):
            raise SourceError(
                f"In the batch that starts at row {self.rows:,}, {quoted(name)} is a single value, not rows.",
                "Give it once for each row. One row goes to write().",
            )
        elif is_pandas:
            yield name, _from_python_values(values)
        else:
            yield from self._columns_of_array(name, as_numpy(values))

    def _columns_of_array(self, name: str, array: np.ndarray) -> Iterator[_NamedValues]:
        """Yield the columns of a NumPy array. A column that the options are sure to drop holds nulls."""
        if needs_python_values(array):
            yield name, _from_python_values(array)
            return
        types = array_types(name, array.dtype, array.shape[1:])
        wanted = {column: ReadAs() for column in types if not self._options.never_reads(column)}
        batch = array_batch(name, np.asarray(array), wanted, locator_from(self.rows))
        for column in types:
            if column in batch.columns:
                yield column, batch.columns[column]
            else:
                yield column, pa.nulls(len(array))

    def _add_columns(self, columns: list[_NamedValues], rows: int) -> None:
        """Give columns to the spool, in as few batches as possible.

        If some rows have no common Arrow type, the batch is halved until they do. The spool then merges the types of
        the batches, or refuses the column.
        """
        self._spool.columns_vary = True
        names = [name for name, _ in columns]
        skipped = {name for name in names if self._options.never_reads(name)}
        start = 0
        step = rows
        while start < rows:
            step = min(step, rows - start)
            arrays = self._slices_as_arrow(columns, start, step, skipped)
            if arrays is None:
                step = max(1, step // 2)
            else:
                self._spool.add(pa.record_batch(arrays, names=names), step)
                start += step
                step *= 2

    def _slices_as_arrow(
        self, columns: list[_NamedValues], start: int, rows: int, skipped: set[str]
    ) -> list[pa.Array] | None:
        """Return some rows of each column as an Arrow array, or None if those of any column have no one type.

        The columns in `skipped` hold nulls. A column that fails for a single row is refused, and is added to those.
        """
        arrays = []
        for name, values in columns:
            sliced = pa.nulls(rows) if name in skipped else values[start : start + rows]
            try:
                arrays.append(column_of(sliced) if isinstance(sliced, list) else sliced)
            except FAILURES as error:
                if rows == 1:
                    self._spool.refuse(name, f"row {self._spool.rows:,} has {quoted(repr(sliced[0]))} ({error})")
                    skipped.add(name)
                return None
        return arrays


def _from_python_values(array: Any) -> pa.Array | list[Any]:
    """Return a NumPy or pandas array as an Arrow array. If that fails, return snapshots, to find the row at fault."""
    try:
        column = arrow_array(array)
    except FAILURES:
        snapshots, _ = snapshot(array.tolist())
        return snapshots
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks()
    return column
