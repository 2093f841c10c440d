"""Opening a Parquet file so that Arrow streams it, and reporting the damage that Arrow finds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...._storage import Location
from ...._storage.seekable import SeekableFile
from ...streams import reporting_damage

# Arrow gives each column that is read a buffer, so those of a wide table must share a budget.
_ALL_BUFFERS_BYTES = 16 << 20
_SMALLEST_BUFFER_BYTES = 4 << 10
_LARGEST_BUFFER_BYTES = 1 << 20


@contextmanager
def reporting_parquet_damage(location: Location) -> Iterator[None]:
    """Turn an error of Arrow's, or a ValueError, into a `SourceError` that calls the file damaged."""
    with reporting_damage(location):
        try:
            yield
        except pa.ArrowException as error:
            raise ValueError(str(error)) from error


@contextmanager
def open_parquet(
    location: Location, *, field_count: int = 1, int96_unit: str = "ns", **arrow_options: Any
) -> Iterator[pq.ParquetFile]:
    """Open a file, from which `field_count` top-level fields will be read at once."""
    buffer_bytes = _ALL_BUFFERS_BYTES // max(1, field_count)
    buffer_bytes = min(_LARGEST_BUFFER_BYTES, max(_SMALLEST_BUFFER_BYTES, buffer_bytes))
    # Without both pre_buffer=False and a buffer size, Arrow holds a whole row group in memory.
    parquet = pq.ParquetFile(
        pa.OSFile(os.fsencode(location.path)) if location.is_local else SeekableFile(location),
        pre_buffer=False,
        buffer_size=buffer_bytes,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
        **arrow_options,
    )
    try:
        yield parquet
    finally:
        parquet.close(force=True)  # Arrow's own `with` leaves open a file that it was handed.
