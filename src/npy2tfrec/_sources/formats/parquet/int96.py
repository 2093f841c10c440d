"""Choosing the unit for INT96 timestamps, which Spark and Impala write.

They have a wider range than 64 bits of nanoseconds, and Arrow wraps or truncates them in silence.
"""

from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from ...._columns.buffers import to_numpy, valid_of
from ...._storage import Location
from .files import open_parquet


def exact_int96_unit(location: Location, paths: list[str]) -> str | None:
    """Return the finest unit that holds every timestamp of these leaves exactly: "ns", "us" or None.

    The values are read in all three units. Seconds never overflow, so a finer unit has wrapped around wherever it
    disagrees with them.
    """
    fits_nanoseconds = True
    fits_microseconds = True
    with (
        closing(_read_ticks(location, paths, "ns")) as in_nanoseconds,
        closing(_read_ticks(location, paths, "us")) as in_microseconds,
        closing(_read_ticks(location, paths, "s")) as in_seconds,
    ):
        for nanoseconds, microseconds, seconds in zip(in_nanoseconds, in_microseconds, in_seconds, strict=True):
            if not np.array_equal(nanoseconds // 10**9, seconds):
                fits_nanoseconds = False
            is_wrapped = not np.array_equal(microseconds // 10**6, seconds)
            # Where the nanoseconds have wrapped, this product wraps in the same way.
            is_truncated = not np.array_equal(microseconds * 1000, nanoseconds)
            if is_wrapped or is_truncated:
                fits_microseconds = False
    if fits_nanoseconds:
        return "ns"
    if fits_microseconds:
        return "us"
    return None


def _read_ticks(location: Location, paths: list[str], unit: str) -> Generator[np.ndarray, None, None]:
    """Yield all the timestamps of each batch, as numbers of `unit`."""
    with open_parquet(location, int96_unit=unit) as parquet:
        for batch in parquet.iter_batches(columns=paths, use_threads=False):
            yield np.concatenate([ticks for column in batch.columns for ticks in _ticks_in(column)])


def _ticks_in(array: pa.Array) -> Iterator[np.ndarray]:
    """Yield the timestamps at any depth of an array as numbers, without the nulls."""
    if pa.types.is_timestamp(array.type):
        ticks = to_numpy(array, np.int64)
        valid = valid_of(array)
        yield ticks if valid is None else ticks[valid]
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _ticks_in(child)
    elif array.type.num_fields:
        yield from _ticks_in(array.values)
