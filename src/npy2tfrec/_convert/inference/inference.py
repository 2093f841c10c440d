"""Learning enough of the sources to convert them: their types, and their number of rows if a split needs that.

Types are inferred from the first chunk. All rows are read beforehand, in a *survey*, only if that leaves a
doubt, if a later value proves a type wrong, or if the rows must be counted and the sources cannot tell.

Rows are counted by *class*: by the value of the column to stratify by, or by series. Otherwise all are one class.
"""

import hashlib
import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

from ..._columns.evidence import UNSEEN, AmbiguousType, Parsing, Types, decide_parsings, merge_types
from ..._errors import UsageError
from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.scan import ReadAs, Scan, WantedColumns
from ..._sources.source import SizedSource
from ..._writer.column_plan import Schema
from ..._writer.journal import Journal
from ..._writer.splitting.classes import NO_CLASS
from ..._writer.splitting.splitter import Placement, Splitter
from ..columns.resolve import check_can_be_stored, resolve_schema
from ..columns.selection import Selection
from ..row_filter import RowFilter
from ..runners.chunks import Chunk
from ..runners.local import LocalRunner
from .class_counts import ClassCounts, rows_before_each_chunk, save_class_counts
from .saved import SavedInference
from .surveyor import CountedColumn, Counting, Surveyor, types_in_first_chunk

_STAMP_LENGTH = 12


class Inference:
    """The best knowledge so far of a source's types and classes. Call `begin` or `restore` before anything else.

    A dry run, which neither counts classes nor resumes, has no `journal`.
    """

    schema: Schema

    def __init__(
        self,
        source: SizedSource,
        selection: Selection,
        splitter: Splitter,
        options: Options,
        runner: LocalRunner,
        progress: Progress,
        journal: Journal | None,
    ) -> None:
        self._source = source
        self._selection = selection
        self._splitter = splitter
        self._options = options
        self._runner = runner
        self._progress = progress
        self._journal = journal
        self.scan = selection.scan()
        #: Whether all rows have been seen, so that the types are final.
        self.is_surveyed = False
        self._types: Types = {}
        self._parsings: dict[str, Parsing] = {}
        #: How many rows each class has, if the split needs to know. Those of each chunk are in the journal.
        self._class_rows: ClassCounts | None = None

    def begin(self, is_planned: Callable[[Schema], bool] = lambda schema: False) -> None:
        """Infer the schema from the first chunk, or from a survey if that is not enough.

        `is_planned` tells whether, with some schema, a `Planner` will read all rows before any is written. It counts
        them too, so no survey has to.
        """
        self.is_surveyed = False
        self._class_rows = None
        check_can_be_stored(self._selection, self._source.types)  # What a header refuses is never read.
        self._types = self._runner.call(types_in_first_chunk, self._source, self._preliminary_scan)
        try:
            self._decide_schema()
        except AmbiguousType:
            self.survey(has_schema=False)
            return
        if not self._condition_suits_types():
            self.survey(has_schema=False)
        elif self._has_undetectable_guess():
            self.survey()
        elif self._splitter.needs_counts and not is_planned(self.schema):
            self._count_rows()

    def measure_rows(self) -> None:
        """Cut the source by the measured sizes of its rows from here on. That changes its chunks, so `begin` again."""
        self.scan = replace(self.scan, measure_rows=True)

    def _decide_schema(self) -> None:
        scanned_types = {name: inferred for name, inferred in self._types.items() if name in self.scan.columns}
        self._parsings = decide_parsings(scanned_types, self.scan.type_overrides)
        self.schema = resolve_schema(self._selection, self._types, self._parsings, self._options)

    def _condition_suits_types(self) -> bool:
        """Whether `where=` can be applied with the types so far. If no later row can change that, raise its error."""
        row_filter = self._row_filter
        if row_filter is None:
            return True
        try:
            row_filter.condition.check(row_filter.features)
        except UsageError:
            has_open_types = any(self._source.types[name].feature is None for name in row_filter.features)
            if self.is_surveyed or not has_open_types:
                raise
            return False
        return True

    def _has_undetectable_guess(self) -> bool:
        """Whether a column was left as text or ragged only because no value so far has shown its type or length.

        Any later value fits such a type, so converting would never notice that a better one exists.
        """
        for parsing in self._parsings.values():
            # A parsing is provisional while the rows so far allow another format too.
            if parsing.provisional and parsing.feature and parsing.feature.is_text:
                return True
        if self.schema.is_inherited:
            return False
        features = (self._types[name].feature for name in self.schema.columns)
        return any(feature and UNSEEN in feature.shape for feature in features)

    def _count_rows(self) -> None:
        """Count each class's rows for the splitter. If all are of one class, the sources may know the number."""
        chunk_rows = None if self._splitter.columns else self.chunk_rows()
        if chunk_rows is None:
            self.survey()
            return
        assert self._journal
        self._class_rows = save_class_counts(self._journal, ({NO_CLASS: rows} for rows in chunk_rows))

    def survey(self, *, has_schema: bool = True) -> None:
        """Read all rows to settle the types, and count the classes if the splitter needs them.

        `has_schema` is false if the rows so far were too ambiguous to give one.
        """
        surveyor = Surveyor(
            self._columns_to_survey(has_schema=has_schema), self._splitter, self._counting(has_schema=has_schema)
        )
        self._types = self._source.types
        self._progress("", 0)
        counts_of_chunks = self._survey_chunks(surveyor)
        if self._splitter.needs_counts and self._journal:
            self._class_rows = save_class_counts(self._journal, counts_of_chunks)
        else:
            for _ in counts_of_chunks:  # Only the types are wanted.
                pass
        self._decide_schema()
        self.is_surveyed = True
        self._condition_suits_types()
        were_counted_in_final_types = surveyor.counting == self._counting(has_schema=True)
        if not were_counted_in_final_types:
            self.survey()

    def _survey_chunks(self, surveyor: Surveyor) -> Iterator[ClassCounts]:
        """Add each chunk's types to those that are known, and yield its counts."""
        classes = set[str]()
        chunks = self._runner.chunks(self._source, self._preliminary_scan)
        with closing(self._runner.map(surveyor, chunks)) as results:
            for source_bytes, (types, counts) in results:
                self._types = merge_types(self._types, types)
                classes.update(counts)
                self._splitter.check_class_count(len(classes))
                self._progress("Surveying", source_bytes)
                yield counts

    def _columns_to_survey(self, *, has_schema: bool) -> WantedColumns:
        """Return the columns to read, with their cells' formats so far, which are the likeliest and go first."""
        formats = {}
        if has_schema:
            formats = {name: parsing.format for name, parsing in self._parsings.items() if not parsing.provisional}
        return {name: ReadAs(format=formats.get(name)) for name in self._source.types if name in self.scan.columns}

    def _counting(self, *, has_schema: bool) -> Counting | None:
        """Return how rows are counted, or None if they are not counted or cannot be yet."""
        if not self._splitter.needs_counts:
            return None
        names = self._splitter.columns
        if not names and not self._selection.condition:
            return Counting({}, row_filter=None)
        if not has_schema:
            return None
        columns = {name: CountedColumn(self.schema.columns[name], self.columns[name]) for name in names}
        return Counting(columns, self._row_filter)

    @property
    def _row_filter(self) -> RowFilter | None:
        condition = self._selection.condition
        if condition is None:
            return None
        columns = self.columns
        return RowFilter(
            condition,
            features={name: self.schema.columns[name].inferred for name in condition.columns},
            columns={name: columns[name] for name in condition.columns},
            leaves_holes=condition.columns != [self.schema.series],
        )

    @property
    def _preliminary_scan(self) -> Scan:
        """The scan for a pass over the source that writes nothing."""
        return replace(self.scan, is_preliminary=True)

    @property
    def columns(self) -> WantedColumns:
        """What to ask the sources for."""
        formats = {name: parsing.format for name, parsing in self._parsings.items()}
        return {name: ReadAs(plan.target, formats.get(name)) for name, plan in self.schema.columns.items()}

    @property
    def splitter(self) -> Splitter:
        """The run's splitter, with its quotas if the classes have been counted."""
        if self._class_rows is None:
            return self._splitter
        return self._splitter.counted(self._class_rows)

    def chunks(self, *, is_preliminary: bool = False) -> Generator[Chunk, None, None]:
        """Return the source's chunks, each with the counts of the rows before it if the splitter needs those."""
        rows_before: Iterator[ClassCounts] = iter(())
        if self._journal and self._class_rows:
            rows_before = rows_before_each_chunk(self._journal)
        chunks = self._runner.chunks(self._source, replace(self.scan, is_preliminary=is_preliminary))
        row_filter = self._row_filter
        return (replace(chunk, placement=Placement(next(rows_before, {})), row_filter=row_filter) for chunk in chunks)

    def chunk_rows(self) -> list[int] | None:
        """Return the number of rows in each chunk, or None if the sources do not know it without being read."""
        if self._selection.condition:
            return None
        chunk_rows = []
        for chunk in self._runner.chunks(self._source, self.scan):
            rows = chunk.rows
            if rows is None:
                return None
            chunk_rows.append(rows)
        return chunk_rows

    def least_bytes(self) -> int:
        """Return a size that the shards cannot fall below, or 0 if that is not known beforehand."""
        row_bytes = 0
        for feature in self.schema.features:
            inferred = self._types.get(feature.name)
            if inferred and inferred.fixed_shape and not feature.time:
                row_bytes += feature.row_bytes or 0
        if not row_bytes or self._options.compression == "gzip":
            return 0
        return row_bytes * sum(self.chunk_rows() or ())

    @property
    def stamp(self) -> str:
        """A hash of the decisions that shape the shards. The journal ignores what an attempt with others has left."""
        decisions = [self.schema.columns, self.schema.features, self.columns, self.scan.measure_rows]
        text = json.dumps(decisions, default=_field_values)
        return hashlib.sha256(text.encode()).hexdigest()[:_STAMP_LENGTH]

    def save(self) -> SavedInference:
        """Return all that `restore` needs."""
        return SavedInference(self._types, self._parsings, self.is_surveyed, self._class_rows, self.scan.measure_rows)

    def restore(self, saved: SavedInference) -> None:
        """Take up what an interrupted run had learned, without reading any row."""
        self._types = saved.types
        self._parsings = saved.parsings
        self.is_surveyed = saved.is_surveyed
        self._class_rows = saved.class_rows
        self.scan = replace(self.scan, measure_rows=saved.measure_rows)
        self.schema = resolve_schema(self._selection, self._types, self._parsings, self._options)


def _field_values(instance: Any) -> list[Any]:
    """Return all the values in a dataclass. Its repr may leave some out."""
    return [getattr(instance, field.name) for field in fields(instance)]
