"""What the sources that come as Arrow record batches share: bounding, measuring and re-cutting the batches."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import pyarrow as pa

from .._columns.nesting import field_leaves, size_of
from .._integers import ceil_div
from .scan import Scan


def flat_slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yield a batch's rows with a column for each leaf, so that the struct `a` becomes `a.x` and `a.y`.

    The rows come in slices of at most about `Scan.piece_bytes` once they are decoded.
    """
    most_bytes = Scan(frozenset(batch.schema.names)).piece_bytes
    for rows in _even_slices(batch, most_bytes):
        # Flattening decodes dictionaries, so a slice may grow and need cutting again.
        waiting = [_flattened(rows)]
        while waiting:
            flat = waiting.pop()
            if flat.num_rows > 1 and flat.nbytes > 2 * most_bytes:
                waiting += reversed(_even_slices(flat, most_bytes))
            else:
                yield flat


def _even_slices(batch: pa.RecordBatch, most_bytes: int) -> list[pa.RecordBatch]:
    count = max(1, ceil_div(size_of(batch), most_bytes))
    step = max(1, ceil_div(batch.num_rows, count))
    return [batch.slice(start, step) for start in range(0, batch.num_rows, step)]


def _flattened(batch: pa.RecordBatch) -> pa.RecordBatch:
    fields = zip(batch.schema, batch.columns, strict=True)
    leaves = [leaf for field, column in fields for leaf in field_leaves(field, column)]
    if not leaves:  # A new batch without columns would have no rows.
        return batch
    return pa.record_batch([column for _, column in leaves], names=[name for name, _ in leaves])


class BatchSizes:
    """Where each of some consecutive batches starts, in rows and in bytes. The last items are the totals.

    After batches of 10 and 5 rows, `rows` is [0, 10, 15].
    """

    def __init__(self) -> None:
        self.rows = array("q", [0])
        self.bytes = array("q", [0])

    def add(self, rows: int, size_bytes: int) -> None:
        self.rows.append(self.rows[-1] + rows)
        self.bytes.append(self.bytes[-1] + size_bytes)

    @property
    def all_rows(self) -> int:
        return self.rows[-1]

    @property
    def mean_row_bytes(self) -> float:
        return self.bytes[-1] / max(1, self.all_rows)

    def holding(self, start: int, stop: int) -> range:
        """Return the numbers of the batches that hold the rows from `start` to `stop`."""
        return range(bisect_right(self.rows, start) - 1, bisect_left(self.rows, stop))

    def bytes_between(self, start: int, stop: int) -> float:
        """Return the size of some rows, as if the rows of each batch were all equally large."""
        return self._bytes_before(stop) - self._bytes_before(start)

    def _bytes_before(self, row: int) -> float:
        batch = max(0, bisect_left(self.rows, row) - 1)
        first_row, stop_row = self.rows[batch : batch + 2]
        first_byte, stop_byte = self.bytes[batch : batch + 2]
        return first_byte + (stop_byte - first_byte) * (row - first_row) / (stop_row - first_row)


class RowStream:
    """A stream of record batches, from which ranges of rows are taken in ascending order."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches = batches
        #: The number of the next row. After `take`, it is less than `stop` only if the stream ended early.
        self.position = 0
        self._rest_of_batch: pa.RecordBatch | None = None

    def _next_batch(self) -> pa.RecordBatch | None:
        batch = self._rest_of_batch or next(filter(len, self._batches), None)
        self._rest_of_batch = None
        return batch

    def take(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        """Yield the rows from `start` to `stop`, and pass over any before them."""
        while self.position < stop:
            batch = self._next_batch()
            if batch is None:
                return
            rows = min(batch.num_rows, stop - self.position)
            skipped = max(0, start - self.position)
            self._rest_of_batch = batch.slice(rows)
            self.position += rows
            if skipped < rows:
                yield batch.slice(skipped, rows - skipped)

    def has_more(self) -> bool:
        self._rest_of_batch = self._next_batch()
        return self._rest_of_batch is not None
