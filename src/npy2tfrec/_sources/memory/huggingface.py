"""Hugging Face datasets as streams of Arrow tables."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from ..._columns.buffers import valid_of
from ..._columns.from_arrow import empty_leaves
from ..._columns.nesting import LISTS, leaves, list_lengths, lists_of, size_of
from ..arrays.python_values import FAILURES
from .row_values import column_of, values_by_key
from .snapshots import snapshot

# The size of a row is unknown at first, so batches start small and grow towards `_BATCH_BYTES`.
_FIRST_BATCH_ROWS = 16
_MOST_GROWTH = 4
_MOST_BATCH_ROWS = 1 << 14
_BATCH_BYTES = 4 << 20


def dataset_batches(dataset: Any) -> Iterator[pa.Table]:
    """Yield the rows of a `Dataset`.

    Slicing the dataset honours `select`, `filter` and `shuffle`. Reading the Arrow table behind it would not.
    """
    columns = None if dataset.format["output_all_columns"] else dataset.format["columns"]
    as_arrow = dataset.with_format("arrow", columns)
    start = 0
    batch_rows = _FIRST_BATCH_ROWS
    while start < len(dataset):
        table = as_arrow[start : start + batch_rows].combine_chunks()
        yield table
        start += batch_rows
        batch_rows = _next_batch_rows(batch_rows, table)


def iterable_dataset_batches(dataset: Any) -> Iterator[Any]:
    """Yield an `IterableDataset` as tables in its declared types, or as dicts where rows have no common Arrow type.

    Its own Arrow format is not used, since that fails after a `map` or a `filter` if some values are missing.
    """
    dataset = dataset.with_format(None)
    if hasattr(dataset, "decode"):
        dataset = dataset.decode(False)  # Images stay as their files' bytes.
    schema = dataset.features.arrow_schema
    declared = {name: array for field in schema for name, array in empty_leaves(field)}
    all_rows = iter(dataset)
    batch_rows = _FIRST_BATCH_ROWS
    while rows := [snapshot(row)[0] for row in islice(all_rows, batch_rows)]:
        try:
            columns = [leaf for key, values in values_by_key(rows) for leaf in leaves(key, column_of(values))]
        except FAILURES:  # Given the rows one by one, the `Collector` finds the row at fault.
            yield from rows
            continue
        table = _declared_table(columns, declared, schema.metadata)
        yield table
        batch_rows = _next_batch_rows(batch_rows, table)


def _declared_table(columns: list[tuple[str, pa.Array]], declared: dict[str, pa.Array], metadata: Any) -> pa.Table:
    """Return leaf columns as a table. `declared` has an empty array of the type that the dataset gives each."""
    names = []
    arrays = []
    for name, array in columns:
        names.append(name)
        arrays.append(_in_declared_type(array, declared[name]) if name in declared else array)
    return pa.table(arrays, names, metadata=metadata)


def _in_declared_type(array: pa.Array, declared: pa.Array) -> pa.Array:
    """Return Python's numbers in the type of `declared`, if it holds them. A `map` can make a declaration untrue."""
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), declared.type)
    if isinstance(array.type, LISTS) and isinstance(declared.type, LISTS):
        items = _in_declared_type(array.flatten(), declared.flatten())
        return lists_of(items, list_lengths(array), valid_of(array))
    if not _is_number(array.type) or not _is_number(declared.type):
        return array
    cast = array.cast(declared.type, safe=False)
    return cast if _is_exact_cast(array, cast) else array


def _is_number(arrow_type: pa.DataType) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)


def _is_exact_cast(original: pa.Array, cast: pa.Array) -> bool:
    before = original.drop_null().to_numpy()
    after = cast.drop_null().to_numpy()
    if not np.array_equal(before, after, equal_nan=True):
        return False
    # Comparing an integer with a float rounds it, so the way back must give the same bits too.
    return after.astype(before.dtype).tobytes() == before.tobytes()


def _next_batch_rows(batch_rows: int, table: pa.Table) -> int:
    """Return how many rows to take next, after `batch_rows` of them made this table."""
    rows_that_fit = batch_rows * _BATCH_BYTES // max(1, size_of(table))
    return max(1, min(rows_that_fit, _MOST_GROWTH * batch_rows, _MOST_BATCH_ROWS))
