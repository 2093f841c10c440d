"""Reading rows from shards: fetching their records, and decoding some features of them."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from ..._codec.decoding import Decoder
from ..._format.schema import Feature
from ..._integers import arange
from ..._memory import allocate
from ..block_table import ROW_OVERHEAD_BYTES
from ..row_store import Columns, FetchedRows, RowReader
from .fetch import RecordFetch
from .files import ShardFiles

# To *scatter* is to copy values from the records straight to their shuffled positions. It saves a pass over the
# records, but misses the processor's cache for each value. It pays if a record has at most this many keys to read,
# plus one for each cache line that their values fill.
_SCATTERED_KEYS = 4
_CACHE_LINE_BYTES = 64


def _ascend(rows: np.ndarray) -> bool:
    return bool((rows[1:] >= rows[:-1]).all())


class ShardReader(RowReader):
    """Reads the features `names` from shards. `rows_in_files` turns the store's row numbers into those of `files`."""

    def __init__(
        self,
        files: ShardFiles,
        features: Sequence[Feature],
        names: Collection[str],
        rows_in_files: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self._files = files
        self._rows_in_files = rows_in_files
        self._decoder = Decoder(features, names)
        keys = self._decoder.parser.keys
        cache_lines = sum(key.fixed_bytes or 0 for key in keys) // _CACHE_LINE_BYTES
        self._can_scatter = self._decoder.is_fixed and len(keys) <= _SCATTERED_KEYS + cache_lines

    def read(self, rows: np.ndarray) -> Columns:
        data, starts = self._records(self._rows_in_files(rows))
        return self._decode(data, starts)

    def fetch(self, rows: np.ndarray, order: np.ndarray | None) -> FetchedRows:
        """Bring the rows into memory. Unless they are scattered, a row's handle is its record's offset in memory."""
        rows = self._rows_in_files(rows)
        if order is not None and self._can_scatter and _ascend(rows):
            columns = self._scatter(rows, order)
            return FetchedRows.of_columns(columns, len(rows), self._files.blocks.row_bytes + ROW_OVERHEAD_BYTES)
        data, starts = self._records(rows)
        handles = starts if order is None else starts[order]
        return FetchedRows(handles, partial(self._decode, data), len(data) // len(starts))

    def _records(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return memory that holds the records of these rows, and where each starts in it."""
        if not len(rows):
            return allocate((0,)), rows
        record_bytes = self._decoder.record_bytes
        with self._files.explaining_mismatches():
            if _ascend(rows):
                return RecordFetch(self._files, rows, record_bytes).all_at_once()
            distinct_rows, positions = np.unique(rows, return_inverse=True)
            data, starts = RecordFetch(self._files, distinct_rows, record_bytes).all_at_once()
        return data, starts[positions]

    def _decode(self, data: np.ndarray, starts: np.ndarray) -> Columns:
        with self._files.explaining_mismatches():
            return self._decoder.decode(data, starts)

    def _scatter(self, rows: np.ndarray, order: np.ndarray) -> Columns:
        """Return the columns of `rows[order]`. Each value is copied to its position while its record is in cache."""
        parser = self._decoder.parser
        positions = np.empty(len(rows), np.int64)
        positions[order] = arange(len(rows))
        memory = allocate((parser.memory_bytes(len(rows)),))
        with self._files.explaining_mismatches():
            for records, wanted in RecordFetch(self._files, rows, self._decoder.record_bytes).chunks():
                starts = records.offsets[wanted]
                parser.scatter(records.data, starts, positions[: len(starts)], memory, len(rows))
                positions = positions[len(starts) :]
        return self._decoder.fixed_columns(memory, len(rows))
