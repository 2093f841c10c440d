"""Writing a source's rows as shards: learning their types, planning their splits if need be, and trying again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ..._columns.evidence import TypeMismatch
from ..._errors import SourceError, StorageError, option, quoted, several_options, sized
from ..._format.manifest import Manifest
from ..._format.schema import time_columns
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._progress import Progress
from ..._sources.opening.text_times import may_hold_dates, newest_first_column
from ..._sources.scan import PieceTooLarge, WantedColumns
from ..._sources.source import Source
from ..._storage import Location
from ..._writer.column_plan import Schema
from ..._writer.encoding.encoder import ChunkEncoder
from ..._writer.journal import Journal
from ..._writer.output import Output
from ..._writer.writer import Job, Written
from ..columns.selection import Selection
from ..inference.inference import Inference
from ..planning.gather import KeyReader
from ..planning.needs import Needs, find_needs
from ..planning.plan import Plan, Planner
from ..runners.local import LocalRunner
from ..splits.rules import rule_to_store
from ..splits.splitter import check_group_unit_is_known, make_splitter

_MOST_COLUMNS_TO_PEEK_AT = 32


@dataclass(frozen=True)
class Outcome:
    """The shards of a run that is yet to be committed, and how they were made."""

    job: Job
    written: Written
    columns: WantedColumns
    #: It is empty if the rows were placed as they came.
    plan: Plan
    #: The rule that the dataset has after this run.
    rule: SplitRule | None
    #: A column of dates that runs backwards, and that is dropped or stored as text.
    newest_first: str | None


class Writing:
    """The passes over a source that make its shards."""

    def __init__(
        self,
        source: Source,
        selection: Selection,
        options: Options,
        base: Manifest | None,
        runner: LocalRunner,
        progress: Progress,
        is_ordered_on_request: bool,
    ) -> None:
        self._source = source
        self._selection = selection
        self._options = options
        self._base = base
        self._runner = runner
        self._progress = progress
        self._is_ordered_on_request = is_ordered_on_request
        #: It is checked once for each fresh start, since the shards of an earlier attempt have taken some of it.
        self._must_check_free_space = False
        self._splitter = make_splitter(source, selection.split_columns, options, base)
        rule = self._splitter.rule
        if rule and rule.key and rule.key_type and rule.key_type.is_text:
            self._selection = replace(selection, key_is_text=source.types[rule.key].feature is None)

    def write(self, output: Output, tag: str, scratch_folder: Location) -> Outcome:
        """A late surprise, in the type of a value or in the size of rows, costs another attempt."""
        inference = Inference(
            self._source, self._selection, self._splitter, self._options, self._runner, self._progress, output.journal
        )
        saved = output.journal.read("plan")
        prepare: Callable[[], None] = partial(self._begin, inference)
        if saved:
            prepare = partial(inference.restore, saved)
        while True:
            try:
                prepare()
                output.journal.write("plan", inference.to_json())
                return self._attempt(inference, Journal(output.folder, inference.stamp), tag, scratch_folder)
            except TypeMismatch as mismatch:
                if inference.is_surveyed:
                    raise SourceError(*mismatch._message) from None
                prepare = inference.survey
            except PieceTooLarge:
                inference.scan = replace(inference.scan, measure_rows=True)
                prepare = partial(self._begin, inference)
            output.journal.write("plan", None)  # It must not outlive the counts of classes that go with it.

    def _begin(self, inference: Inference) -> None:
        inference.begin(is_planned=lambda schema: bool(self._needs(schema)))
        self._must_check_free_space = True

    def _check_free_space(self, inference: Inference, folder: Location) -> None:
        needed_bytes = 0 if self._options.drop_duplicates else inference.least_bytes()
        free_bytes = folder.free_bytes()
        if needed_bytes > free_bytes:
            raise StorageError(
                f"{folder} has {sized(free_bytes)} free, and the shards need at least {sized(needed_bytes)}.",
                f"Free some space, choose another disk with {option('output')}, "
                f"or try {option('compression', 'gzip')}.",
            )

    def _needs(self, schema: Schema) -> Needs:
        source, options, base = self._source, self._options, self._base
        rule = rule_to_store(self._splitter.rule, source, options, base)
        return find_needs(schema, self._splitter, rule, source, options, base, self._is_ordered_on_request)

    def _attempt(self, inference: Inference, journal: Journal, tag: str, scratch_folder: Location) -> Outcome:
        options, source_bytes = self._options, self._source.size_bytes
        encoder = ChunkEncoder(inference.schema, inference.splitter, options.stats)
        check_group_unit_is_known(encoder.key_type, self._source, options, self._base)
        newest_first = self._newest_first_column(inference.schema)
        plan = Plan()
        needs = self._needs(inference.schema)
        if needs:
            reader = KeyReader(
                encoder, needs, inference.columns, shrinks_images=bool(needs.existing and options.resize)
            )
            self._progress("", 0)
            chunks = inference.chunks(is_preliminary=True)
            plan = Planner(reader, options, scratch_folder).plan(self._runner, chunks, source_bytes, self._progress)
            encoder = replace(encoder, splitter=replace(self._splitter, planned_splits=plan.splits))
        if self._must_check_free_space:
            self._must_check_free_space = False
            self._check_free_space(inference, journal.folder)
        chunks = plan.with_places(inference.chunks()) if needs else inference.chunks()
        compression = options.compression or "none"
        job = Job(
            encoder, journal, tag, options.shard_bytes, compression, options.shuffle, options.seed or 0, plan.time_range
        )
        self._progress("", 0)
        written = self._runner.write(job, chunks, inference.columns, source_bytes, self._progress)
        return Outcome(job, written, inference.columns, plan, self._rule_after(encoder, plan), newest_first)

    def _newest_first_column(self, schema: Schema) -> str | None:
        """Stored dates are checked in every row. Without any, the first rows of text and dropped columns may tell."""
        source, options = self._source, self._options
        if time_columns(schema.features, schema.time) or Check.TIME_ORDER in options.allow:
            return None
        features = {name: source.types[name].feature for name in schema.left_out if not source.types[name].refusal}
        features |= {name: plan.target for name, plan in schema.columns.items()}
        names = [name for name, feature in features.items() if may_hold_dates(feature)][:_MOST_COLUMNS_TO_PEEK_AT]
        name = self._runner.call(newest_first_column, source, names, options.date_format) if names else None
        name = name or next(filter(None, (dataset._newest_first for dataset in source.datasets)), None)
        if name and self._splitter.method == "ordered":
            raise SourceError(
                f"The dates in {quoted(name)} run backwards, so the oldest rows would be held out.",
                f"Sort the rows with {several_options(time=name, id=name)}, and do not drop that column. "
                f"If they are in the right order, use {Check.TIME_ORDER.override}.",
            )
        return name

    def _rule_after(self, encoder: ChunkEncoder, plan: Plan) -> SplitRule | None:
        drawn = self._splitter.rule
        if drawn and drawn.method == "group" and not self._splitter.history.is_grouped:
            drawn = replace(drawn, key_type=encoder.key_type)
        if drawn and plan.has_moved_groups:
            drawn = replace(drawn, placed_every_row=False)
        return rule_to_store(drawn, self._source, self._options, self._base)
