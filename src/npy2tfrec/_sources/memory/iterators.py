"""Which values in memory are streams, to be read once and in order, and what each of them yields."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from ..._errors import UsageError
from ..source import Source
from .collector import Collector, is_table
from .engines import is_query
from .huggingface import dataset_batches, iterable_dataset_batches
from .libraries import is_instance_of, is_xarray


def is_huggingface(value: Any, *class_names: str) -> bool:
    """Return whether a value is of one of these classes of Hugging Face's `datasets`."""
    return is_instance_of(value, "datasets", *class_names)


def as_stream(value: Any) -> Iterator[Any] | None:
    """Return an iterator over a value's rows as dicts or its batches as tables, or None if it is no stream."""
    if isinstance(value, Source):
        return (batch for part in value.parts() for batch in value.read(part))
    # A dataset whose format is "custom" has a transform, which reading it as Arrow would skip.
    if is_huggingface(value, "Dataset") and value.format["type"] != "custom":
        return dataset_batches(value)
    if is_huggingface(value, "IterableDataset") and value.features:  # As dicts, its rows would lose their types.
        return iterable_dataset_batches(value)
    if isinstance(value, Iterator) or is_huggingface(value, "Dataset", "IterableDataset"):
        return iter(value)
    if is_query(value):
        return iter([value])
    if hasattr(value, "__arrow_c_stream__") and not _is_wholly_in_memory(value):
        try:
            return iter(pa.RecordBatchReader.from_stream(value))
        except pa.ArrowInvalid:  # It is one column, not rows.
            return None
    return None


def _is_wholly_in_memory(value: Any) -> bool:
    """Return whether a value is a table or a column of Arrow, pandas, Polars or xarray, which can be read again."""
    if isinstance(value, pa.Table | pa.RecordBatch | pa.ChunkedArray):
        return True
    is_pandas = hasattr(value, "iloc")
    is_polars = hasattr(value, "estimated_size")
    return is_pandas or is_polars or is_xarray(value)


def drain(stream: Iterator[Any], collector: Collector) -> None:
    """Give all of a stream's rows and batches to a collector, and finish it."""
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
