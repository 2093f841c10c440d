"""What the sources that come as Arrow record batches share: batches of bounded size, and parts made of them."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import pyarrow as pa

from .._columns.nesting import field_leaves, size_of
from .base import LARGEST_PART_BYTES, Scan


def _slices(batch: pa.RecordBatch, most_bytes: int) -> list[pa.RecordBatch]:
    step = -(-batch.num_rows // max(1, -(-size_of(batch) // most_bytes)))
    return [batch.slice(start, step) for start in range(0, batch.num_rows, step or 1)]


def flat_slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch's rows with a column for each leaf, in slices that are no larger than a part once decoded."""
    most_bytes = Scan(frozenset(batch.schema.names)).part_bytes
    for rows in _slices(batch, most_bytes):
        columns = [
            leaf
            for field, column in zip(rows.schema, rows.columns, strict=True)
            for leaf in field_leaves(field, column)
        ]
        waiting = [pa.record_batch([c for _, c in columns], names=[name for name, _ in columns]) if columns else rows]
        while waiting:
            if (flat := waiting.pop()).num_rows > 1 and flat.nbytes > 2 * most_bytes:
                waiting += reversed(_slices(flat, most_bytes))
            else:
                yield flat


class BatchSizes:
    """Where each of some consecutive batches starts, in rows and in bytes. The last items are the totals."""

    def __init__(self) -> None:
        self.rows, self.bytes = array("q", [0]), array("q", [0])

    def add(self, rows: int, size_bytes: int) -> None:
        self.rows.append(self.rows[-1] + rows)
        self.bytes.append(self.bytes[-1] + size_bytes)

    def holding(self, start: int, stop: int) -> range:
        """The numbers of the batches that hold some rows."""
        return range(bisect_right(self.rows, start) - 1, bisect_left(self.rows, stop))

    def _bytes_before(self, row: int) -> float:
        number = max(0, bisect_left(self.rows, row) - 1)
        (first, last), (low, high) = self.rows[number : number + 2], self.bytes[number : number + 2]
        return low + (high - low) * (row - first) / (last - first)

    def cut(
        self, scan: Scan, size_bytes: int | None = None, breaks: Sequence[int] = ()
    ) -> Iterator[tuple[int, int, int]]:
        """As `Scan.cut` cuts one table of `size_bytes`, so that the parts do not depend on the batches.

        A range is cut again at the rows `breaks`, and between all its batches if they are far larger than the mean.
        """
        rows = self.rows[-1]
        for start, stop, record_bytes in scan.cut(rows, (size_bytes or self.bytes[-1]) / max(1, rows)):
            is_large = self._bytes_before(stop) - self._bytes_before(start) > LARGEST_PART_BYTES
            edges = self.rows if is_large else breaks
            inner = edges[bisect_right(edges, start) : bisect_left(edges, stop)]
            if not inner:
                yield start, stop, record_bytes
            for first, last in pairwise([start, *inner, stop]) if inner else ():
                own_bytes = self._bytes_before(last) - self._bytes_before(first)
                yield first, last, int(own_bytes) + (last - first) * scan.row_overhead_bytes
