"""Learning enough of the sources to convert them: their types, and their rows if a split needs the count.

Types are inferred from the first chunk. All rows are read beforehand, in a *survey*, only if that leaves a
doubt, if a later value proves it wrong, or if the rows must be counted and the sources cannot tell.
"""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import Any

from ..._columns.evidence import AmbiguousType, InferredType, Parsing, TypeMismatch, Types, decide_parsings, merge_types
from ..._format.schema import Feature
from ..._notes import Note
from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.scan import ReadAs, Scan, WantedColumns
from ..._sources.source import Source
from ..._writer.column_plan import ColumnPlan, Schema
from ..._writer.encoding.column_steps import key_column
from ..._writer.journal import Journal
from ..._writer.splitting.classes import NO_CLASS
from ..._writer.splitting.splitter import Placement, Splitter
from ..columns.features import needs_survey, resolve
from ..columns.selection import Selection
from ..runners.chunks import Chunk, Resources, chunks_of, map_chunks
from ..runners.local import LocalRunner
from .class_counts import rows_before_each_chunk, save_class_counts


@dataclass(frozen=True)
class _Surveyor:
    """Infers the types of a chunk's columns, and counts the rows of each class that the splitter has to draw."""

    columns: WantedColumns
    splitter: Splitter = Splitter()
    #: How to read the columns that the splitter looks at. None until their types are known.
    split_columns: dict[str, tuple[ColumnPlan, ReadAs]] | None = None

    def __call__(self, chunk: Chunk) -> tuple[Types, dict[str, int]]:
        batches = [piece.read(self.columns, types_only=True).without_masked_rows() for piece in chunk.pieces]
        types = reduce(merge_types, ({name: batch.infer(name) for name in self.columns} for batch in batches))
        rows = sum(batch.rows for batch in batches)
        if self.split_columns is None or not rows:
            return types, {}
        try:
            if self.split_columns:
                hints = {name: hints for name, (_, hints) in self.split_columns.items()}
                batches = [batch.without_masked_rows() for batch in chunk.read(hints)]
            columns = {name: key_column(name, plan, batches) for name, (plan, _) in self.split_columns.items()}
        except TypeMismatch:  # Its type will change, and then the classes are counted again.
            return types, {}
        return types, self.splitter.count_undrawn(columns, rows)


def _first_types(source: Source, scan: Scan) -> Types:
    surveyor = _Surveyor({name: ReadAs() for name in source.types if name in scan.columns})
    with closing(chunks_of(source, scan)) as chunks:
        found = [types for _, (types, _) in map_chunks(surveyor, islice(chunks, 1), Resources(1, 0))]
    return reduce(merge_types, found, source.types)


class Inference:
    """Has a `schema` once it has begun or been restored."""

    schema: Schema

    def __init__(
        self,
        source: Source,
        selection: Selection,
        splitter: Splitter,
        options: Options,
        runner: LocalRunner,
        progress: Progress,
        journal: Journal | None,
    ) -> None:
        self._source, self._selection, self._splitter, self._options = source, selection, splitter, options
        self._runner, self._progress, self._journal = runner, progress, journal
        self.scan = selection.scan()
        self._types: Types = {}
        self._parsings: dict[str, Parsing] = {}
        self.is_surveyed = False
        #: How many rows each class has, if the split needs to know. Those of each chunk are in the journal.
        self._class_rows: dict[str, int] | None = None

    def begin(self, is_planned: Callable[[Schema], bool] = lambda schema: False) -> None:
        """`is_planned` tells whether another pass will count the rows."""
        self.is_surveyed, self._class_rows = False, None
        if any(self._source.types[name].refusal for name in self.scan.columns):  # What a header refuses is never read.
            resolve(self._selection, self._source.types, {}, self._options)
        self._types = self._runner.call(_first_types, self._source, self._preliminary_scan)
        try:
            self._decide()
        except AmbiguousType:
            return self.survey(has_schema=False)
        if needs_survey(self.schema, self._types, self._parsings):
            return self.survey()
        if self._splitter.needs_counts and not is_planned(self.schema):
            if self._splitter.columns or (rows := self.chunk_rows()) is None:
                return self.survey()
            assert self._journal
            self._class_rows = save_class_counts(self._journal, ({NO_CLASS: count} for count in rows))

    def _decide(self) -> None:
        wanted = {name: inferred for name, inferred in self._types.items() if name in self.scan.columns}
        self._parsings = decide_parsings(wanted, self.scan.type_overrides)
        self.schema = resolve(self._selection, self._types, self._parsings, self._options)

    def survey(self, has_schema: bool = True) -> None:
        # The formats so far are the likeliest, and a source may try them first.
        formats = {
            name: parsing.format for name, parsing in self._parsings.items() if has_schema and not parsing.provisional
        }
        columns = {name: ReadAs(None, formats.get(name)) for name in self._source.types if name in self.scan.columns}
        surveyor = _Surveyor(columns, self._splitter, self._split_columns(has_schema))
        self._types = self._source.types
        self._progress("", 0)

        def class_counts() -> Iterator[dict[str, int]]:
            classes = set[str]()
            with closing(
                self._runner.map(surveyor, self._runner.chunks(self._source, self._preliminary_scan))
            ) as results:
                for source_bytes, (types, counts) in results:
                    self._types = merge_types(self._types, types)
                    classes.update(counts)
                    self._splitter.check_class_count(len(classes))
                    self._progress("Surveying", source_bytes)
                    yield counts

        if self._splitter.needs_counts and self._journal:
            self._class_rows = save_class_counts(self._journal, class_counts())
        else:
            deque(class_counts(), maxlen=0)
        self._decide()
        self.is_surveyed = True
        if surveyor.split_columns != self._split_columns(has_schema=True):
            self.survey()

    def _split_columns(self, has_schema: bool) -> dict[str, tuple[ColumnPlan, ReadAs]] | None:
        """How to read the columns by which rows are counted. None if they are not counted, or cannot be yet."""
        names = self._splitter.columns
        if not self._splitter.needs_counts or (names and not has_schema):
            return None
        return {name: (self.schema.columns[name], self.columns[name]) for name in names}

    @property
    def columns(self) -> WantedColumns:
        """What to ask the sources for."""
        formats = {name: parsing.format for name, parsing in self._parsings.items()}
        return {name: ReadAs(plan.target, formats.get(name)) for name, plan in self.schema.columns.items()}

    @property
    def splitter(self) -> Splitter:
        return self._splitter if self._class_rows is None else self._splitter.counted(self._class_rows)

    @property
    def _preliminary_scan(self) -> Scan:
        return replace(self.scan, is_preliminary=True)

    def chunks(self, *, is_preliminary: bool = False) -> Iterator[Chunk]:
        before = rows_before_each_chunk(self._journal) if self._journal and self._class_rows else iter(())
        chunks = self._runner.chunks(self._source, replace(self.scan, is_preliminary=is_preliminary))
        return (replace(chunk, placement=Placement(next(before, {}))) for chunk in chunks)

    def chunk_rows(self) -> list[int] | None:
        """The rows of each chunk, if the sources know them without being read."""
        rows = []
        for chunk in self._runner.chunks(self._source, self.scan):
            if any(piece.rows is None for piece in chunk.pieces):
                return None
            rows.append(sum(piece.rows or 0 for piece in chunk.pieces))
        return rows

    def least_bytes(self) -> int:
        """A size that the shards cannot fall below, or 0 if that is not known beforehand."""
        certain = [
            f for f in self.schema.features if self._types.get(f.name, InferredType()).fixed_shape and not f.time
        ]
        row_bytes = sum(feature.row_bytes or 0 for feature in certain)
        if not row_bytes or self._options.compression == "gzip":
            return 0
        return row_bytes * sum(self.chunk_rows() or ())

    @property
    def stamp(self) -> str:
        """Differs between two attempts of one run that would write other bytes."""
        decided = self.schema.columns, self.schema.features, self.columns, self.scan.measure_rows
        text = json.dumps(decided, default=lambda one: [getattr(one, name) for name in one.__dataclass_fields__])
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def to_json(self) -> dict[str, Any]:
        def plain(one: InferredType | Parsing) -> dict[str, Any]:
            fields = {name: value for name, value in vars(one).items() if name != "evidence"}
            if isinstance(one, Parsing):
                fields["notes"] = [note.to_json() for note in one.notes]
            else:
                fields["note"] = one.note and one.note.to_json()
            return fields | {"feature": one.feature and one.feature.to_json()}

        return {
            "types": {name: plain(inferred) for name, inferred in self._types.items()},
            "parsings": {name: plain(parsing) for name, parsing in self._parsings.items()},
            "progress": [self.is_surveyed, self._class_rows, self.scan.measure_rows],
        }

    def restore(self, document: dict[str, Any]) -> None:
        def typed(fields: dict[str, Any]) -> dict[str, Any]:
            if "notes" in fields:
                fields = fields | {"notes": tuple(map(Note.from_json, fields["notes"]))}
            else:
                fields = fields | {"note": fields["note"] and Note.from_json(fields["note"])}
            return fields | {"feature": fields["feature"] and Feature.from_json(fields["feature"])}

        self._types = {name: InferredType(**typed(fields)) for name, fields in document["types"].items()}
        self._parsings = {name: Parsing(**typed(fields)) for name, fields in document["parsings"].items()}
        self.is_surveyed, self._class_rows, measure_rows = document["progress"]
        self.scan = replace(self.scan, measure_rows=measure_rows)
        self.schema = resolve(self._selection, self._types, self._parsings, self._options)
