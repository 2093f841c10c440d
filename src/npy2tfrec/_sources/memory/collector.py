"""Rows and batches as Python code makes them, on their way into a spool."""

import sys
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import SourceError, UsageError, counted, quoted
from ..._options.convert import Options
from ..arrays.conversion import array_batch, array_types
from ..arrays.python_values import FAILURES, arrow_array
from ..arrays.tensors import as_numpy, is_array_like, is_mapping
from ..scan import ReadAs, Scan
from .engines import chunked_array, exportable, is_query, record_batches
from .objects import frame_table
from .row_values import column_of, snapshot
from .spool import Spool

_FIRST_CHECK_ROWS = 32


def is_table(value: Any) -> bool:
    has_columns = hasattr(type(value), "columns") and hasattr(value, "__arrow_c_stream__")
    return has_columns or is_query(value) or _is_frame(value) or isinstance(value, pa.RecordBatchReader)


def _is_frame(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


class Collector:
    def __init__(self, spool: Spool, options: Options) -> None:
        self._spool, self._options = spool, options
        self._rows: list[dict[Any, Any]] = []
        self._row_bytes, self._most_bytes = 0, Scan(frozenset()).piece_bytes
        self._rows_at_next_check = _FIRST_CHECK_ROWS

    @property
    def rows(self) -> int:
        return self._spool.rows + len(self._rows)

    def add_row(self, row: Any) -> None:
        if not isinstance(row, Mapping):
            raise UsageError(
                f"Row {self.rows:,} is of the type {type(row).__name__}, and a row is a dict.",
                'Name its values, as in {"x": vector, "y": label}.',
            )
        copy, size_bytes = snapshot(row)
        self._rows.append(copy)
        self._row_bytes += size_bytes
        if self.rows >= self._rows_at_next_check:
            self._check_rows_so_far()
        elif self._row_bytes >= self._most_bytes:
            self._flush_rows()

    def _check_rows_so_far(self) -> None:
        """The spool checks rows as it stores them. A slow loop might take hours to fill one of its batches."""
        self._flush_rows()
        self._spool.flush()
        self._rows_at_next_check = 2 * self.rows

    def _flush_rows(self) -> None:
        rows, self._rows, self._row_bytes = self._rows, [], 0
        if rows:
            keys = dict.fromkeys(chain.from_iterable(rows))
            self._add_columns([(str(key), [row.get(key) for row in rows]) for key in keys], len(rows))

    def add_batch(self, batch: Any) -> None:
        is_first = not self.rows
        self._flush_rows()
        self._add_batch(batch)
        if is_first or self.rows >= self._rows_at_next_check:
            self._check_rows_so_far()

    def _add_batch(self, batch: Any) -> None:
        if _is_frame(batch):
            batch, ids, refusals = frame_table(batch, self._options)
            self._spool.ids = list(dict.fromkeys([*self._spool.ids, *ids]))
            for name, inferred in refusals.items():
                self._spool.refuse(name, f"in row {self.rows:,} or later, {inferred.refusal}")
        if is_mapping(batch):
            columns = [column for key, value in batch.items() for column in self._columns(str(key), value)]
            for name, values in columns:
                if len(values) != len(columns[0][1]):
                    raise SourceError(
                        f"In the batch that starts at row {self.rows:,}, {quoted(columns[0][0])} has "
                        f"{counted(len(columns[0][1]), 'row')}, but {quoted(name)} has {len(values):,}.",
                        "Every value of a batch has the rows on its first axis. One row goes to write().",
                    )
            self._add_columns(columns, len(columns[0][1]) if columns else 0)
        elif is_table(batch) or hasattr(batch, "__arrow_c_stream__"):
            batch, reasons = exportable(batch)
            for name, why in reasons.items():
                self._spool.refuse(name, why)
            for own in record_batches(batch):
                self._spool.add(own)
        else:
            raise UsageError(
                f"A batch cannot be of the type {type(batch).__name__}.",
                'Give a dict of arrays, as in {"x": matrix, "y": labels}, a DataFrame or an Arrow batch.',
            )

    def _columns(self, name: str, values: Any) -> Iterator[tuple[str, Any]]:
        """Each as an Arrow array, or as a list of snapshots."""
        if is_mapping(values):
            yield from (own for key, child in values.items() for own in self._columns(f"{name}.{key}", child))
        elif isinstance(values, list | tuple | range):
            yield name, snapshot(list(values))[0]
        elif isinstance(values, pa.Array):
            yield name, values
        elif hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
            yield name, chunked_array(values, name).combine_chunks()
        elif is_array_like(values) and len(values.shape):
            yield from self._array_columns(name, values if hasattr(values, "iloc") else as_numpy(values))
        else:
            raise SourceError(
                f"In the batch that starts at row {self.rows:,}, {quoted(name)} is a single value, not rows.",
                "Give it once for each row. One row goes to write().",
            )

    def _array_columns(self, name: str, array: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(array, np.ndarray) and array.dtype.kind not in "OT" and not np.ma.is_masked(array):
            types, start = array_types(name, array.dtype, array.shape[1:]), self.rows
            wanted = {column: ReadAs() for column in types if not self._options.never_reads(column)}
            found = array_batch(name, np.asarray(array), wanted, lambda column, row: f"Row {start + row:,}").columns
            yield from ((column, found[column] if column in found else pa.nulls(len(array))) for column in types)
            return
        try:
            column = arrow_array(array)
        except FAILURES:  # As a list, the row at fault is found.
            column = snapshot(array.tolist())[0]
        yield name, column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column

    def _add_columns(self, columns: list[tuple[str, Any]], rows: int) -> None:
        """Rows whose values have no one type go as several batches, which the spool joins or refuses by its rule."""
        self._spool.columns_vary = True
        names, start, step = [name for name, _ in columns], 0, rows
        unread = {name for name in names if self._options.never_reads(name)}
        while start < rows:
            step, arrays = min(step, rows - start), []
            for name, values in columns:
                own = pa.nulls(step) if name in unread else values[start : start + step]
                try:
                    arrays.append(column_of(own) if isinstance(own, list) else own)
                except FAILURES as error:
                    if step > 1:
                        step //= 2
                        break
                    self._spool.refuse(name, f"row {self._spool.rows:,} has {quoted(repr(own[0]))} ({error})")
                    unread.add(name)
                    break
            else:
                self._spool.add(pa.record_batch(arrays, names=names), step)
                start, step = start + step, 2 * step

    def finish(self) -> None:
        self._flush_rows()
        self._spool.finish()
