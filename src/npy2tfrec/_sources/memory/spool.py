"""Rows that can be read only once, kept in a temporary file until they have all come.

A split by shares needs the number of rows, and a late value can change the type of all that came before it. So a
stream is spooled, and then converted like any other source.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from ..._codec.framing import crc32c
from ..._columns.batch import Batch
from ..._columns.evidence import InferredType, Types, shape_text
from ..._columns.from_arrow import Unstorable, infer_schema, to_column, with_lengths
from ..._columns.nesting import prefixes, size_of
from ..._errors import SourceError, option, quoted
from ..._format.schema import Feature
from ..._options.convert import Options
from ..._storage import Location
from ..._storage.mapped import ScratchFile
from ..combine.concat import without_empty_parents
from ..record_batches import BatchSizes, flat_slices
from ..scan import Scan, check_width
from ..source import Part, Request
from .objects import MemorySource

_MOST_WAITING_BATCHES = 1024


def _locator(start: int) -> Callable[[str, int], str]:
    return lambda column, row: f"Row {start + row:,}"


def _described(feature: Feature | None) -> str:
    assert feature
    return f"{feature.type_name} of the shape {shape_text(feature.shape)}" if feature.shape else feature.type_name


class Spool(MemorySource):
    """`add` batches of any schemas, and `finish`. Then it is a source."""

    label = "the stream"

    def __init__(self, folder: Location, options: Options, on_flush: Callable[["Spool", Batch, int], None]) -> None:
        self._file, self._options, self._on_flush = ScratchFile(folder), options, on_flush
        self.rows = self.size_bytes = self._crc = 0
        self.types, self.ids = {}, []
        #: The batches in the file: their sizes, their schemas, and the rows at which the schema changes.
        self._sizes, self._schemas, self._breaks = BatchSizes(), list[pa.Schema](), list[int]()
        self._known_schemas: dict[pa.Schema, pa.Schema] = {}
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = 0
        self._given_schema: pa.Schema | None = None
        #: What the schemas say of each column, and what its values do. A schema counts only if there are no values.
        self._declared: Types = {}
        self._values = Counter[str]()
        self._parents: set[str] = set()

    def add(self, batch: pa.RecordBatch, rows: int | None = None) -> None:
        """The caller may reuse the batch's memory afterwards. `rows` is for a batch that has no columns."""
        if batch.schema != self._given_schema:
            self._declare(batch.schema)
        self.size_bytes += size_of(batch)
        kept = [number for number, name in enumerate(batch.schema.names) if not self._options.never_reads(name)]
        if not kept:
            batch, kept = pa.record_batch([pa.nulls(batch.num_rows if rows is None else rows)], names=["\0"]), [0]
        try:
            for flat in flat_slices(batch.select(kept)):
                self._add_flat(flat)
        except pa.ArrowInvalid as error:
            raise SourceError(f"Row {self.rows:,} or later cannot be read: {error}.") from None

    def _add_flat(self, flat: pa.RecordBatch) -> None:
        if self._waiting and flat.schema != self._waiting[0].schema:
            self.flush()
        self._waiting_bytes += flat.nbytes
        self.rows += flat.num_rows
        is_full = (
            2 * self._waiting_bytes >= Scan(frozenset()).piece_bytes or len(self._waiting) >= _MOST_WAITING_BATCHES
        )
        self._waiting.append(flat if is_full else pa.ipc.read_record_batch(flat.serialize(), flat.schema))
        if is_full:
            self.flush()

    def _declare(self, schema: pa.Schema) -> None:
        self.flush()
        self._given_schema, fields = schema, set(schema.names)
        for name, declared in infer_schema(schema).items():
            self.types.setdefault(name, InferredType())
            if declared.feature:
                self._declared.setdefault(name, declared)
            if declared.refusal:
                self.refuse(name, declared.refusal)
            if name not in fields:
                for parent in (p for p in prefixes(name)[:-1] if not fields.isdisjoint(prefixes(p))):
                    self._parents.add(parent)
                    if (known := self.types.get(parent)) and known.feature and not known.untyped:
                        self.refuse(parent, f"row {self.rows:,} or a later one has a dict, and earlier rows do not")
        check_width(self.label, len(self.types))

    def refuse(self, name: str, why: str, better_dtype: str = "") -> None:
        """Fails at once if the column is sure to be stored as it is. Otherwise the conversion decides."""
        known = self.types.get(name, InferredType())
        if known.refusal:
            return
        self.types[name] = (
            replace(known, needs_cast=(why, better_dtype)) if better_dtype else replace(known, refusal=why)
        )
        if self._options.stores(name) and not (better_dtype and self._options.casts(name)):
            cast = f"cast the column with {option('dtype', {name: better_dtype})}, " if better_dtype else ""
            raise SourceError(
                f"Column {quoted(name)} cannot be stored: {why}.",
                f"Change its values (None is a missing one), {cast}or leave it out with {option('drop', name)}.",
            )

    def flush(self) -> None:
        """Check and store the rows that are waiting."""
        if not self._waiting:
            return
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        batch = waiting[0] if len(waiting) == 1 else pa.Table.from_batches(waiting).combine_chunks().to_batches()[0]
        start = self._sizes.rows[-1]
        rows = Batch(dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows, _locator(start))
        for name, array in rows.columns.items():
            if array.null_count < len(array) and not self.types[name].refusal:
                self._infer(name, rows, start)
        self._file.append(data := batch.serialize())
        self._crc = crc32c(memoryview(data).cast("B"), self._crc)
        self._sizes.add(batch.num_rows, len(data))
        if self._schemas and batch.schema != self._schemas[-1]:
            self._breaks.append(start)
        self._schemas.append(self._known_schemas.setdefault(batch.schema, batch.schema))
        self._on_flush(self, rows, len(data))

    def _infer(self, name: str, batch: Batch, start: int) -> None:
        try:
            found, column = to_column(name, batch.columns[name])
        except Unstorable as refusal:
            return self.refuse(name, f"in row {start:,} or later, {refusal}")
        known, found = self.types[name], with_lengths(found, column)
        self._values[name] += len(column) - column.missing
        self.types[name] = replace(merged := known.merge(found), refusal="")
        row = start + (0 if column.valid is None else int(column.valid.argmax()))
        if merged.refusal or (merged.needs_cast and not (known.needs_cast or found.needs_cast)):
            clash = f"row {row:,} has {_described(found.feature)}, and earlier rows have {_described(known.feature)}"
            self.refuse(name, clash, merged.needs_cast[1] if merged.needs_cast and not merged.refusal else "")
        if name in self._parents and not merged.untyped:
            self.refuse(name, f"row {row:,} has {_described(found.feature)}, and other rows have a dict")

    def finish(self) -> None:
        self.flush()
        for name, inferred in self.types.items():
            if not self._values[name] and not inferred.refusal:
                inferred = self._declared.get(name, inferred)
            elif inferred.feature and (declared := self._declared.get(name, inferred)).feature:
                feature = replace(inferred.feature, value_names=declared.feature.value_names)
                inferred = replace(inferred, feature=feature, is_category=declared.is_category)
            self.types[name] = replace(inferred, has_gaps=self._values[name] < self.rows)
        self.types = without_empty_parents(self.types)

    def close(self) -> None:
        self._file.close()

    def _table(self, start: int, rows: int) -> pa.Table:
        """Rows that have one schema."""
        sizes, batches = self._sizes, []
        for number in (numbers := sizes.holding(start, start + rows)):
            data = self._file.view(sizes.bytes[number], sizes.bytes[number + 1] - sizes.bytes[number])
            batches.append(pa.ipc.read_record_batch(pa.py_buffer(data), self._schemas[number]))
        return pa.Table.from_batches(batches).slice(start - sizes.rows[numbers[0]], rows)

    def parts(self) -> list[Part]:
        row_bytes = self.size_bytes / max(1, self.rows)
        return [Part(self.rows, row_bytes, batch_sizes=self._sizes, breaks=self._breaks)]

    def read(self, request: Request) -> Batch:
        piece = request.piece
        batch = Batch.from_arrow(self._table(piece.start, piece.stop - piece.start), piece.locate)
        # Nothing but gaps says nothing of a type: pandas gives such a column of text as floats.
        return replace(batch, columns={n: c for n, c in batch.columns.items() if c.null_count < len(c)})

    def fingerprint(self) -> object:
        return self.rows, self._crc, [str(schema) for schema in self._known_schemas]
