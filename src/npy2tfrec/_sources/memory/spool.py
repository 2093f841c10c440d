"""Rows that can be read only once, kept in a temporary file until they have all come.

Splitting by fractions needs the number of rows, and a late value can change the type of all that came before it. So a
stream is spooled, and then converted like any other source.
"""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from ..._codec.framing import crc32c
from ..._columns.batch import Batch
from ..._columns.nesting import size_of
from ..._errors import SourceError
from ..._options.convert import Options
from ..._storage import Location
from ..._storage.mapped import ScratchFile
from ..record_batches import BatchSizes, flat_slices
from ..scan import Scan, check_width
from ..source import Part, Request
from .base import MemorySource, locator_from
from .spool_types import SpoolTypes

_MOST_WAITING_BATCHES = 1024
# A batch without columns cannot keep its number of rows, so it is given a column of nulls with this name.
_PLACEHOLDER_COLUMN = "\0"


class Spool(MemorySource):
    """A stream's rows in a temporary file. `add` batches of any schemas, and `finish`. Then it is a source.

    Args:
        folder: Where the file is made.
        options: Those of the conversion, which say what columns it will want.
        on_flush: Called with the spool, the rows and their size in bytes, whenever rows have been stored.
    """

    label = "the stream"

    def __init__(self, folder: Location, options: Options, on_flush: Callable[["Spool", Batch, int], None]) -> None:
        self._file = _BatchFile(folder)
        self._options = options
        self._on_flush = on_flush
        self._spool_types = SpoolTypes(options)
        self._last_schema: pa.Schema | None = None
        #: Small batches of one schema, which will be stored as one.
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = 0

        self.rows = 0
        self.size_bytes = 0
        self.ids = []
        # Until `finish`, this is the same dict object that `SpoolTypes` updates, so it is always current.
        self.types = self._spool_types.inferred

    def add(self, batch: pa.RecordBatch, rows: int | None = None) -> None:
        """Add some rows, whose memory the caller may reuse afterwards. `rows` is for a batch that has no columns."""
        if batch.schema != self._last_schema:
            self._change_schema(batch.schema)
        self.size_bytes += size_of(batch)
        batch = self._without_unread_columns(batch, batch.num_rows if rows is None else rows)
        try:
            for flat in flat_slices(batch):
                self._add_flat(flat)
        except pa.ArrowInvalid as error:
            raise SourceError(f"Row {self.rows:,} or later cannot be read: {error}.") from None

    def _change_schema(self, schema: pa.Schema) -> None:
        self.flush()
        self._last_schema = schema
        self._spool_types.add_schema(schema, self.rows)
        check_width(self.label, len(self.types))

    def _without_unread_columns(self, batch: pa.RecordBatch, rows: int) -> pa.RecordBatch:
        names = batch.schema.names
        positions = [position for position, name in enumerate(names) if not self._options.never_reads(name)]
        if not positions:
            return pa.record_batch([pa.nulls(rows)], names=[_PLACEHOLDER_COLUMN])
        return batch.select(positions)

    def _add_flat(self, flat: pa.RecordBatch) -> None:
        """Add a batch of leaf columns to those that are waiting, and store them once they fill half a piece."""
        if self._waiting and flat.schema != self._waiting[0].schema:
            self.flush()
        self._waiting_bytes += flat.nbytes
        self.rows += flat.num_rows
        fills_half_a_piece = 2 * self._waiting_bytes >= Scan().piece_bytes
        if fills_half_a_piece or len(self._waiting) >= _MOST_WAITING_BATCHES:
            self._waiting.append(flat)
            self.flush()
        else:
            # It waits as a copy, since the caller may reuse its memory.
            self._waiting.append(pa.ipc.read_record_batch(flat.serialize(), flat.schema))

    def refuse(self, name: str, reason: str) -> None:
        """Record that a column cannot be stored, and fail at once if the conversion is sure to want it."""
        self._spool_types.refuse(name, reason)

    def flush(self) -> None:
        """Check and store the rows that are waiting."""
        if not self._waiting:
            return
        joined = self._take_waiting()
        first_row = self._file.sizes.all_rows
        columns = dict(zip(joined.schema.names, joined.columns, strict=True))
        for name, values in columns.items():
            self._spool_types.add_values(name, values, first_row)
        stored_bytes = self._file.append(joined)
        self._on_flush(self, Batch(columns, joined.num_rows, locator_from(first_row)), stored_bytes)

    def _take_waiting(self) -> pa.RecordBatch:
        """Return the waiting rows as one batch, and leave none waiting."""
        batches = self._waiting
        self._waiting = []
        self._waiting_bytes = 0
        if len(batches) == 1:
            return batches[0]
        return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]

    def finish(self) -> None:
        """Store the last rows, and settle the types."""
        self.flush()
        self.types = self._spool_types.final_types(self.rows)

    def close(self) -> None:
        self._file.close()

    def parts(self) -> list[Part]:
        """Return one part, which must be cut wherever the schema changes, since a piece is read as one Arrow table."""
        row_bytes = self.size_bytes / max(1, self.rows)
        return [Part(self.rows, row_bytes, batch_sizes=self._file.sizes, breaks=self._file.schema_changes)]

    def read(self, request: Request) -> Batch:
        piece = request.piece
        batch = Batch.from_arrow(self._file.read(piece.start, piece.stop), piece.locate)
        # The type of a column without any value means nothing: pandas gives such a column of text as floats.
        with_values = {name: array for name, array in batch.columns.items() if array.null_count < len(array)}
        return replace(batch, columns=with_values)

    def fingerprint(self) -> object:
        return self.rows, self._file.crc, [str(schema) for schema in self._file.distinct_schemas]


class _BatchFile:
    """A temporary file of record batches. Their schemas may differ, and are kept in memory."""

    def __init__(self, folder: Location) -> None:
        self._file = ScratchFile(folder)
        #: The schema of each batch.
        self._schemas: list[pa.Schema] = []
        #: Each schema that has occurred, mapped to itself, so that batches with equal schemas share one object.
        self.distinct_schemas: dict[pa.Schema, pa.Schema] = {}
        #: The rows whose schema is not that of the row before.
        self.schema_changes: list[int] = []
        self.sizes = BatchSizes()
        self.crc = 0

    def append(self, batch: pa.RecordBatch) -> int:
        """Store a batch, and return how many bytes it takes."""
        data = batch.serialize()
        self._file.append(data)
        self.crc = crc32c(memoryview(data).cast("B"), self.crc)
        if self._schemas and batch.schema != self._schemas[-1]:
            self.schema_changes.append(self.sizes.all_rows)
        self._schemas.append(self.distinct_schemas.setdefault(batch.schema, batch.schema))
        self.sizes.add(batch.num_rows, len(data))
        return len(data)

    def read(self, start: int, stop: int) -> pa.Table:
        """Return the rows from `start` to `stop`, which must have one schema."""
        numbers = self.sizes.holding(start, stop)
        table = pa.Table.from_batches([self._read_batch(number) for number in numbers])
        first_row = self.sizes.rows[numbers[0]]
        return table.slice(start - first_row, stop - start)

    def _read_batch(self, number: int) -> pa.RecordBatch:
        first_byte, stop_byte = self.sizes.bytes[number : number + 2]
        data = self._file.view(first_byte, stop_byte - first_byte)
        return pa.ipc.read_record_batch(pa.py_buffer(data), self._schemas[number])

    def close(self) -> None:
        self._file.close()
