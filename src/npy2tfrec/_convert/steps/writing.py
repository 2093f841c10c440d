"""Writing a source's rows as shards: learning their types, planning their splits if need be, and trying again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ..._columns.evidence import TypeMismatch
from ..._errors import SourceError, StorageError, wording_of
from ..._format.manifest import Manifest
from ..._format.split_rule import SplitRule
from ..._progress import Progress
from ..._sources.scan import PieceTooLarge, WantedColumns
from ..._storage import Location
from ..._wording import option, sized
from ..._writer.column_plan import Schema
from ..._writer.encoding.encoder import ChunkEncoder
from ..._writer.journal import Journal
from ..._writer.output import Output
from ..._writer.writer import Job, Written
from ..inference.inference import Inference
from ..inference.saved import SavedInference
from ..planning.gather import KeyReader
from ..planning.needs import Needs, find_needs
from ..planning.plan import Plan, Planner
from ..runners.local import LocalRunner
from ..splits.splitter import check_group_unit_is_known, make_splitter
from ..splits.stored_rule import rule_to_store
from .newest_first import cannot_cut_in_order, find_newest_first
from .opening import OpenedSources

#: The entry of the journal that holds a `SavedInference`.
_INFERENCE_ENTRY = "plan"


@dataclass(frozen=True)
class Outcome:
    """The shards of a run that is yet to be committed, and how they were made."""

    job: Job
    written: Written
    #: The columns that were read, and how.
    columns: WantedColumns
    #: The plan, which is empty if the rows were placed as they came.
    plan: Plan
    #: The rule that the dataset has after this run.
    rule: SplitRule | None
    #: A column of dates that runs backwards, and that is dropped or stored as text.
    newest_first: str | None


class Writing:
    """The passes over a source that make its shards.

    `is_ordered_on_request` is whether the user asked for an ordered split, rather than inheriting one.
    """

    def __init__(
        self,
        opened: OpenedSources,
        base: Manifest | None,
        runner: LocalRunner,
        progress: Progress,
        *,
        is_ordered_on_request: bool,
    ) -> None:
        self._source = opened.source
        self._selection = opened.selection
        self._options = opened.options
        self._base = base
        self._runner = runner
        self._progress = progress
        self._is_ordered_on_request = is_ordered_on_request
        #: Free space is checked once for each fresh start, since the shards of an earlier attempt have taken some.
        self._must_check_free_space = False
        self._splitter = make_splitter(self._source, self._selection.split_columns, self._options, base)
        rule = self._splitter.rule
        if rule and rule.key and rule.key_type and rule.key_type.is_text:
            # A key that was text must be text again, though its cells in these files may all look like numbers.
            has_no_declared_type = self._source.types[rule.key].feature is None
            self._selection = replace(self._selection, key_is_text=has_no_declared_type)

    def write(self, output: Output, tag: str, scratch_folder: Location) -> Outcome:
        """Write all the shards, with the run's `tag` in their names.

        If a value does not fit its inferred type, all rows are surveyed for their types and the writing starts again.
        It also starts again if some rows are far larger than expected, with the source cut by their measured sizes.
        """
        inference = Inference(
            self._source, self._selection, self._splitter, self._options, self._runner, self._progress, output.journal
        )
        infer: Callable[[], None]
        saved = output.journal.read(_INFERENCE_ENTRY)
        if saved:
            infer = partial(inference.restore, SavedInference.from_json(saved))
        else:
            infer = partial(self._start_afresh, inference)
        while True:
            try:
                infer()
                output.journal.write(_INFERENCE_ENTRY, inference.save().to_json())
                return self._attempt(inference, Journal(output.folder, inference.stamp), tag, scratch_folder)
            except TypeMismatch as mismatch:
                if inference.is_surveyed or infer == inference.survey:  # No better type is left to find.
                    raise SourceError(*wording_of(mismatch)) from None
                infer = inference.survey
            except PieceTooLarge:
                inference.measure_rows()
                infer = partial(self._start_afresh, inference)
            # The next attempt may overwrite the journal's counts of classes, which the saved inference relies on.
            output.journal.write(_INFERENCE_ENTRY, None)

    def _start_afresh(self, inference: Inference) -> None:
        inference.begin(is_planned=lambda schema: bool(self._needs(schema)))
        self._must_check_free_space = True

    def _needs(self, schema: Schema) -> Needs:
        """Return what has to be read of all rows before any is written."""
        rule = rule_to_store(self._splitter.rule, self._source, self._options, self._base)
        return find_needs(
            schema,
            self._splitter,
            rule,
            self._source,
            self._options,
            self._base,
            is_ordered_on_request=self._is_ordered_on_request,
        )

    def _attempt(self, inference: Inference, journal: Journal, tag: str, scratch_folder: Location) -> Outcome:
        """Write all the shards with the types that have been inferred so far."""
        options = self._options
        encoder = ChunkEncoder(inference.schema, inference.splitter, measure=options.stats)
        check_group_unit_is_known(encoder.key_type, self._source, options, self._base)
        newest_first = find_newest_first(self._source, inference.schema, options, self._runner)
        if newest_first and self._splitter.method == "ordered":
            raise cannot_cut_in_order(newest_first)

        plan = Plan()
        needs = self._needs(inference.schema)
        if needs:
            plan = self._plan(inference, encoder, needs, scratch_folder)
            encoder = replace(encoder, splitter=replace(self._splitter, planned_splits=plan.splits))
        if self._must_check_free_space:
            self._must_check_free_space = False
            self._check_free_space(inference, journal.folder)

        chunks = plan.with_places(inference.chunks()) if needs else inference.chunks()
        job = Job(
            encoder=encoder,
            journal=journal,
            tag=tag,
            shard_bytes=options.shard_bytes,
            compression=options.compression or "none",
            shuffle=options.shuffle,
            seed=options.seed or 0,
            time_range=plan.time_range,
        )
        self._progress("", 0)
        written = self._runner.write(job, chunks, inference.columns, self._source.size_bytes, self._progress)
        return Outcome(job, written, inference.columns, plan, self._rule_after(encoder, plan), newest_first)

    def _plan(self, inference: Inference, encoder: ChunkEncoder, needs: Needs, scratch_folder: Location) -> Plan:
        """Read the keys of all rows, and place each row."""
        resizes_media = bool(needs.existing and self._options.resize)
        reader = KeyReader(encoder, needs, inference.columns, resizes_media=resizes_media)
        self._progress("", 0)
        chunks = inference.chunks(is_preliminary=True)
        planner = Planner(reader, self._options, scratch_folder)
        return planner.plan(self._runner, chunks, self._source.size_bytes, self._progress)

    def _check_free_space(self, inference: Inference, folder: Location) -> None:
        """Refuse to start on shards that cannot fit."""
        needed_bytes = 0 if self._options.drop_duplicates else inference.least_bytes()
        free_bytes = folder.free_bytes()
        if needed_bytes > free_bytes:
            raise StorageError(
                f"{folder} has {sized(free_bytes)} free, and the shards need at least {sized(needed_bytes)}.",
                f"Free some space, choose another disk with {option('output')}, "
                f"or try {option('compression', 'gzip')}.",
            )

    def _rule_after(self, encoder: ChunkEncoder, plan: Plan) -> SplitRule | None:
        """Return the rule that the dataset has after this run, with all that writing has shown of it."""
        drawn = self._splitter.rule
        # The first run that splits by group records its key's type, so that later runs hash each group alike.
        if drawn and drawn.method == "group" and not self._splitter.history.is_grouped:
            drawn = replace(drawn, key_type=encoder.key_type)
        if drawn and plan.has_moved_groups:
            drawn = replace(drawn, placed_every_row=False)
        return rule_to_store(drawn, self._source, self._options, self._base)
