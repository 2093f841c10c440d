"""One run, of `convert` or of a `Writer`: from sources and options to a committed dataset."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass

from ..._columns.batch import Batch
from ..._errors import SourceError, UsageError, counted, option, quoted, sized
from ..._format.manifest import Manifest
from ..._format.names import fold_name
from ..._format.validation import read_manifest
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options
from ..._progress import ProgressBar
from ..._sources.memory.collector import Collector
from ..._sources.memory.spool import Spool
from ..._sources.opening.named import NamedSource
from ..._sources.source import Report, Source
from ..._storage import Location, locate
from ..._writer.encoding.encoder import ChunkEncoder
from ..._writer.manifest.assemble import assemble
from ..._writer.manifest.lineage import Lineage
from ..._writer.manifest.run_record import describe_run, describe_sorting, notes_of
from ..._writer.output import Output, claim, digest
from ..._writer.writer import Written
from ..runners.cluster import cluster_runner
from ..runners.local import LocalRunner
from .early_checks import EarlyChecks
from .inheritance import carry_over, open_selected
from .writing import Outcome, Writing


@dataclass(frozen=True)
class Conversion:
    """An output folder that is held for one run."""

    output: Output
    options: Options
    #: The dataset that is appended to, or that this one is to be like.
    base: Manifest | None
    runner: LocalRunner
    progress: ProgressBar
    closers: ExitStack

    @property
    def _scratch_folder(self) -> Location:
        folder = self.output.folder
        return folder if folder.is_local else locate(tempfile.gettempdir())

    def spool(self, is_only_source: bool) -> tuple[Spool, Collector]:
        """A stream cannot be read again, so whatever can be found wrong early is."""
        if not self.options.resume:
            self.output.check_free_to_write(self.options)
        early_checks = EarlyChecks(self.options, self.base)

        def on_flush(spool: Spool, batch: Batch, size_bytes: int) -> None:
            self.progress("Reading", size_bytes)
            if is_only_source:
                early_checks.check(spool, batch)

        spool = Spool(self._scratch_folder, self.options, on_flush)
        self.closers.callback(spool.close)
        return spool, Collector(spool, self.options)

    def run(self, given: list[NamedSource], stacklevel: int) -> Manifest:
        """`stacklevel` leads from here to the user's call, for warnings."""
        claimed, base, progress = self.output, self.base, self.progress
        folder, like = claimed.folder, None if self.options.append else base
        inputs, selection, options = open_selected(given, self.options, base, folder, self.runner)
        source = inputs.source
        facts = json.loads(json.dumps(self.options.changes() | {"sources": digest(repr(inputs.fingerprint).encode())}))
        if like:
            facts["like"] = _schema_digest(like)
        run_id = digest(json.dumps(facts, sort_keys=True).encode())
        if (tag := claimed.begin(run_id, facts, options)) is None:
            Note(f"Nothing to do: {folder} already holds this run.").log()
            return read_manifest(folder)
        progress.total_bytes = source.size_bytes
        progress("", 0)
        writing = Writing(
            source, selection, options, base, self.runner, progress, is_ordered_on_request=self.options.ordered
        )
        outcome = writing.write(claimed, tag, self._scratch_folder)
        manifest, notes = self._manifest_of(outcome, source, options, run_id, is_only_source=len(given) == 1)
        manifest = claimed.commit(manifest, outcome.job.journal.rejects())
        progress.close()
        for note in notes:
            note.log()
        if oversized := [s for own in outcome.written.shards.values() for s in own if s.bytes > options.shard_bytes]:
            Note(
                f"{counted(len(oversized), 'record')} of up to {sized(manifest.largest_record_bytes)} did not fit "
                f"{option('shard_mb', options.shard_mb)}; each has a shard to itself."
            ).warn(stacklevel=stacklevel)
        return manifest

    def _manifest_of(
        self, outcome: Outcome, source: Source, options: Options, run_id: str, is_only_source: bool
    ) -> tuple[Manifest, list[Note]]:
        """Return the manifest to commit, and the run's notes."""
        base, encoder, written = self.base, outcome.job.encoder, outcome.written
        report = source.report(outcome.columns, written.totals.remarks)
        _check_rows(source, report, encoder, written, base.splits if base and options.append else ())
        notes = report.notes + outcome.plan.notes + notes_of(encoder.schema, written.totals)
        run = describe_run(run_id, report.detected, notes, encoder, written.totals, options)
        if outcome.newest_first:
            run.newest_first = outcome.newest_first
        if outcome.plan.time_range is not None:
            describe_sorting(run, outcome.plan.dropped_times)
        copied = source.datasets[0] if is_only_source and source.datasets and base is None else None
        if copied:
            carry_over(run, copied, encoder.schema, written.totals, outcome.rule)
        keeps_rows = not (options.split or options.merges_splits or options.null or outcome.plan.has_left_out_rows)
        lineage = Lineage(base, copied if keeps_rows else None, outcome.rule)
        manifest = assemble(self.output.folder, lineage, encoder.schema, written, run, options)
        return manifest, notes


@contextmanager
def conversion(folder: Location, options: Options, progress: ProgressBar) -> Iterator[Conversion]:
    like = None if options.like is None else read_manifest(options.like)
    runners = nullcontext(LocalRunner(options)) if options.scheduler is None else cluster_runner(options)
    with closing(progress), runners as runner, claim(folder) as claimed, ExitStack() as closers:
        base = claimed.dataset() if options.append else like
        if options.append and base is None:
            raise UsageError(
                f"{option('append', True)}: there is no dataset in {folder}.",
                f"Leave out {option('append', True)} to make one.",
            )
        if options.append and base and base._is_indexed:
            claimed.check_free_to_write(options)
        yield Conversion(claimed, options, base, runner, progress, closers)


def check_local(options: Options) -> None:
    if options.scheduler is not None:
        raise UsageError(
            "Data in memory cannot be converted with scheduler=.", "Save it to storage that the workers share."
        )


def _schema_digest(like: Manifest) -> str:
    """Return a digest of all that a run takes from the dataset that it is like."""
    document = like.to_json()
    return digest(json.dumps([document[key] for key in ("features", "labels", "ids", "training")]).encode())


def _check_rows(
    source: Source, report: Report, encoder: ChunkEncoder, written: Written, existing: Iterable[str]
) -> None:
    totals, splitter = written.totals, encoder.splitter
    if not totals.splits and totals.rejected_rows:
        raise SourceError(f"{source.label} has no rows that can be read: all {totals.rejected_rows:,} are malformed.")
    if not totals.splits:
        hint = f"If its only line is data, use {option('header', False)}." if report.options.get("header") else ""
        raise SourceError(f"{source.label} has no rows.", hint)
    for number, name in enumerate(splitter.own_splits):
        if name in totals.splits or name in existing:
            continue
        rows = sum(own.rows for split, own in totals.splits.items() if split in splitter.own_splits)
        cause = f"its share of {counted(rows, 'row')} is none"
        fix = f"Give it a larger share in {option('split')}"
        if name == fold_name(number):
            fix = f"Use fewer {option('folds')}"
        if splitter.method == "group":
            cause = "no group fell into it"
            fix += f", or another {option('seed')}"
        if splitter.method == "ordered" and encoder.schema.time:
            cause += ", once equal times are kept together"
        elif splitter.planned_splits and any(feature.media for feature in encoder.schema.features):
            cause += ", once identical images are kept together"
            fix += f", or let copies part with {Check.DUPLICATES.override}"
        raise SourceError(f"The split {quoted(name)} would be empty: {cause}.", f"{fix}.")
