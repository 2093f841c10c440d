"""Which values in memory are streams, to be read once and in order, and what each of them yields."""

import sys
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from ..._columns.buffers import valid_of
from ..._columns.from_arrow import empty_leaves
from ..._columns.nesting import LISTS, leaves, list_lengths, lists_of, size_of
from ..._errors import UsageError
from ..arrays.python_values import FAILURES
from ..source import Source
from .collector import Collector, is_table
from .engines import is_query
from .row_values import column_of, snapshot

_PROBE_ROWS = 16
_BATCH_BYTES = 4 << 20


def is_huggingface(value: Any, *class_names: str) -> bool:
    datasets = sys.modules.get("datasets")
    return any(isinstance(value, getattr(datasets, name, ())) for name in class_names)


def as_stream(value: Any) -> Iterator[Any] | None:
    """Its rows as dicts, or its batches as tables. None if it is not a stream."""
    if isinstance(value, Source):
        return (batch for part in value.parts() for batch in value.read(part))
    if is_huggingface(value, "Dataset") and value.format["type"] != "custom":
        return _huggingface_batches(value)
    if is_huggingface(value, "IterableDataset") and value.features:  # As dicts, its rows would lose their types.
        return _typed_batches(value)
    if isinstance(value, Iterator) or is_huggingface(value, "Dataset", "IterableDataset"):
        return iter(value)
    if is_query(value):
        return iter([value])
    is_in_memory = isinstance(value, pa.Table | pa.RecordBatch | pa.ChunkedArray) or any(
        hasattr(value, name) for name in ("iloc", "estimated_size")
    )
    if hasattr(value, "__arrow_c_stream__") and not is_in_memory:
        try:
            return iter(pa.RecordBatchReader.from_stream(value))
        except pa.ArrowInvalid:  # It is one column, not rows.
            return None
    return None


def _huggingface_batches(dataset: Any) -> Iterator[pa.Table]:
    """By slicing, which honours `select`, `filter` and `shuffle`. The table behind the dataset does not."""
    columns = None if dataset.format["output_all_columns"] else dataset.format["columns"]
    tables, start, step = dataset.with_format("arrow", columns), 0, _PROBE_ROWS
    while start < len(dataset):
        yield (table := tables[start : start + step].combine_chunks())
        start, step = start + step, _next_step(step, table)


def _typed_batches(dataset: Any) -> Iterator[Any]:
    """Of an IterableDataset. Its own Arrow format fails after a `map` or a `filter` if some rows have gaps."""
    dataset = dataset.with_format(None)
    dataset = dataset.decode(False) if hasattr(dataset, "decode") else dataset  # Images stay as their files' bytes.
    declared = {name: array for field in dataset.features.arrow_schema for name, array in empty_leaves(field)}
    rows, step = iter(dataset), _PROBE_ROWS
    while group := [snapshot(row)[0] for row in islice(rows, step)]:
        keys = dict.fromkeys(chain.from_iterable(group))
        try:
            columns = [leaf for key in keys for leaf in leaves(key, column_of([row.get(key) for row in group]))]
        except FAILURES:  # As single rows, the one at fault is found.
            yield from group
            continue
        arrays = [_narrowed(array, declared[name]) if name in declared else array for name, array in columns]
        yield (
            table := pa.table(arrays, [name for name, _ in columns], metadata=dataset.features.arrow_schema.metadata)
        )
        step = _next_step(step, table)


def _narrowed(array: pa.Array, like: pa.Array) -> pa.Array:
    """Python's numbers in their declared type, if it holds them. A `map` can make a declaration untrue."""
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), like.type)
    if isinstance(array.type, LISTS) and isinstance(like.type, LISTS):
        return lists_of(_narrowed(array.flatten(), like.flatten()), list_lengths(array), valid_of(array))
    if not all(pa.types.is_integer(own.type) or pa.types.is_floating(own.type) for own in (array, like)):
        return array
    narrow = array.cast(like.type, safe=False)
    before, after = (own.drop_null().to_numpy() for own in (array, narrow))
    is_exact = (
        np.array_equal(before, after, equal_nan=True) and after.astype(before.dtype).tobytes() == before.tobytes()
    )
    return narrow if is_exact else array


def _next_step(rows: int, table: pa.Table) -> int:
    return max(1, min(4 * rows, rows * _BATCH_BYTES // max(1, size_of(table)), 1 << 14))


def drain(stream: Iterator[Any], collector: Collector) -> None:
    for item in stream:
        if isinstance(item, Mapping):
            collector.add_row(item)
        elif is_table(item):
            collector.add_batch(item)
        else:
            raise UsageError(
                f"After {collector.rows:,} rows the iterator gave a value of the type {type(item).__name__}.",
                'Yield a dict for each row, as in {"x": vector, "y": label}, or DataFrames or Arrow batches. '
                "Batches of arrays go to npy2tfrec.Writer's write_batch().",
            )
    collector.finish()
