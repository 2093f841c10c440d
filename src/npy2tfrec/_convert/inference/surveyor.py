"""Looking at one chunk for its types and its classes, on any thread or worker."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import NamedTuple

from ..._columns.batch import Batch
from ..._columns.evidence import TypeMismatch, Types, merge_types
from ..._sources.scan import ReadAs, Scan, WantedColumns
from ..._sources.source import SizedSource
from ..._writer.column_plan import ColumnPlan
from ..._writer.encoding.column_steps import key_column
from ..._writer.splitting.splitter import Splitter
from ..row_filter import RowFilter
from ..runners.chunks import ONE_THREAD, Chunk, chunks_of, map_chunks
from .class_counts import ClassCounts


class CountedColumn(NamedTuple):
    """A column by which the splitter counts rows: its type, and how to read it."""

    plan: ColumnPlan
    read_as: ReadAs


class Counting(NamedTuple):
    """Which rows are counted, and in which classes."""

    #: The columns that tell a row's class. There are none if all rows are of one class.
    columns: dict[str, CountedColumn]
    row_filter: RowFilter | None


@dataclass(frozen=True)
class Surveyor:
    """A function that infers the types of a chunk's columns, and counts the rows of each class.

    Only the rows whose split the splitter is to choose are counted, and not those that keep the source's split.
    """

    columns: WantedColumns
    splitter: Splitter = Splitter()
    #: It is None if rows are not counted.
    counting: Counting | None = None

    def __call__(self, chunk: Chunk) -> tuple[Types, ClassCounts]:
        batches = [piece.read(self.columns, types_only=True).without_masked_rows() for piece in chunk.pieces]
        types = reduce(merge_types, map(self._types_in, batches))
        rows = sum(batch.rows for batch in batches)
        del batches  # They need not be in memory while the chunk is read again.
        return types, self._count_classes(chunk, rows)

    def _types_in(self, batch: Batch) -> Types:
        return {name: batch.infer(name) for name in self.columns}

    def _count_classes(self, chunk: Chunk, rows: int) -> ClassCounts:
        if self.counting is None or not rows:
            return {}
        columns, row_filter = self.counting
        if not columns and not row_filter:
            return self.splitter.count_undrawn({}, rows)
        wanted = {name: column.read_as for name, column in columns.items()}
        try:
            batches = [batch.without_masked_rows() for batch in replace(chunk, row_filter=row_filter).read(wanted)]
            values = {name: key_column(name, column.plan, batches) for name, column in columns.items()}
        except TypeMismatch:  # A column's type will change, and then the classes are counted again.
            return {}
        rows = sum(batch.rows for batch in batches)
        return self.splitter.count_undrawn(values, rows) if rows else {}


def types_in_first_chunk(source: SizedSource, scan: Scan) -> Types:
    """Return what a source declares of its types, together with what its first chunk shows."""
    surveyor = Surveyor({name: ReadAs() for name in source.types if name in scan.columns})
    with closing(chunks_of(source, scan)) as chunks:
        results = list(map_chunks(surveyor, islice(chunks, 1), ONE_THREAD))
    if not results:
        return source.types
    [(_source_bytes, (chunk_types, _class_counts))] = results
    return merge_types(source.types, chunk_types)
