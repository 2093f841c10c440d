"""One run, of `convert` or of a `Writer`: from sources and options to a committed dataset."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

from .._arrow.inference import TypeMismatch
from .._errors import (
    SourceError,
    StorageError,
    UsageError,
    as_flags,
    counted,
    listed,
    log_note,
    option,
    quoted,
    sized,
    warn,
)
from .._format.manifest import Manifest
from .._format.names import fold_name
from .._format.validation import read_manifest
from .._options.convert import Options
from .._progress import Progress, ProgressBar
from .._sources.base import PartTooLarge, Report, Scan, Source
from .._sources.collector import Collector
from .._sources.discover import Given
from .._sources.spool import Spool
from .._storage import Location, locate
from .._writer.encoder import ChunkEncoder
from .._writer.journal import Journal
from .._writer.manifest import assemble, describe_run
from .._writer.output import Output, claim, digest
from .._writer.splits import Splitter
from .._writer.writer import Job, Written
from .cluster import cluster_runner
from .inference import Inference
from .inheritance import open_selected, split_history
from .runners import LocalRunner
from .selection import check_first_rows, default_split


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

    def spool(self, is_only_source: bool) -> tuple[Spool, Collector]:
        """A stream cannot be read again, so whatever can be found wrong early is."""
        folder, is_checked = self.output.folder, not is_only_source
        if not self.options.resume:
            self.output.check_free_to_write(self.options)

        def on_flush(spool: Spool, size_bytes: int) -> None:
            nonlocal is_checked
            self.progress("Reading", size_bytes)
            if not is_checked and 2 * spool.size_bytes >= Scan(frozenset()).part_bytes:
                is_checked = True
                check_first_rows(spool, self.options, self.base)

        spool = Spool(folder if folder.is_local else locate(tempfile.gettempdir()), self.options, on_flush)
        self.closers.callback(spool.close)
        return spool, Collector(spool, self.options)

    def run(self, given: list[Given], stacklevel: int) -> Manifest:
        """`stacklevel` leads from here to the user's call, for warnings."""
        claimed, options, base, runner, progress = self.output, self.options, self.base, self.runner, self.progress
        folder, like = claimed.folder, None if options.append else base
        facts = options.changes()
        inputs, selection, options = open_selected(given, options, base, folder, runner)
        source, key = inputs.source, selection.split_key
        facts = json.loads(json.dumps(facts | {"sources": digest(repr(inputs.fingerprint).encode())}))
        if like:
            facts["like"] = _schema_digest(like)
        run_id = digest(json.dumps(facts, sort_keys=True).encode())
        if (tag := claimed.begin(run_id, facts, options)) is None:
            log_note(f"Nothing to do: {folder} already holds this run.")
            return read_manifest(folder)
        history = split_history(options, base)
        splitter = Splitter.of(options, key, default_split(options, base, key), history)
        if key and options.group and history.group_key and history.group_key.is_text:
            selection = replace(selection, key_is_text=source.types[key].feature is None)
        progress.total_bytes = source.size_bytes
        progress("", 0)
        inference = Inference(source, selection, splitter, options, runner, progress, claimed.journal)
        job, written = _write(source, inference, claimed, tag, options, runner, progress)
        report = source.report(inference.columns, written.totals.remarks)
        _check_rows(source, report, splitter, written, base.splits if base and options.append else ())
        run = describe_run(run_id, report.detected, report.notes, job.encoder, written.totals, options)
        manifest = assemble(folder, base, inference.schema, written, run, options)
        notes, run["notes"] = run["notes"], [as_flags(note) for note in run["notes"]]
        manifest = claimed.commit(manifest, job.journal.rejects())
        progress.close()
        if like and (gapped := [name for name in manifest.inputs if _has_gaps(manifest, name) > _has_gaps(like, name)]):
            log_note(
                f'Unlike {like._folder}, this has gaps in {listed(gapped)}: load it with missing="mean" or encode=True.'
            )
        for note in notes:
            log_note(note)
        if oversized := [s for own in written.shards.values() for s in own if s.bytes > options.shard_bytes]:
            warn(
                f"{counted(len(oversized), 'record')} of up to {sized(manifest.largest_record_bytes)} did not fit "
                f"{option('shard_mb', options.shard_mb)}; each has a shard to itself.",
                stacklevel=stacklevel,
            )
        return manifest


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
    """Part of a run's id, which a later release compares on resuming, so the text must stay that of these tuples."""
    features = ", ".join(feature._in_full() for feature in like.features) + "," * (len(like.features) == 1)
    return digest(f"(({features}), {like.labels!r}, {like.ids!r}, {like.training!r})".encode())


def _has_gaps(manifest: Manifest, name: str) -> bool:
    return manifest.feature(name).gaps or manifest._holds_nan(name)


def _write(
    source: Source,
    inference: Inference,
    output: Output,
    tag: str,
    options: Options,
    runner: LocalRunner,
    progress: Progress,
) -> tuple[Job, Written]:
    """A late surprise, in the type of a value or in the size of rows, costs another attempt."""

    def begin() -> None:
        inference.begin()
        if (needed := inference.least_bytes()) > (free := output.folder.free_bytes()):
            raise StorageError(
                f"{output.folder} has {sized(free)} free, and the shards need at least {sized(needed)}.",
                f"Free some space, choose another disk with {option('output')}, "
                f"or try {option('compression', 'gzip')}.",
            )

    saved = output.journal.read("plan")
    prepare: Callable[[], None] = (lambda: inference.restore(saved)) if saved else begin
    while True:
        try:
            prepare()
            output.journal.write("plan", inference.to_json())
            encoder = ChunkEncoder(inference.schema, inference.splitter, options.stats)
            journal = Journal(output.folder, inference.stamp)
            job = Job(encoder, journal, tag, options.shard_bytes, options.compression or "none", options.shuffle)
            progress("", 0)
            return job, runner.write(job, inference.chunks(), inference.columns, source.size_bytes, progress)
        except TypeMismatch as mismatch:
            if inference.is_surveyed:
                raise SourceError(*mismatch._message) from None
            prepare = inference.survey
        except PartTooLarge:
            inference.scan, prepare = replace(inference.scan, measure_rows=True), inference.begin
        output.journal.write("plan", None)  # It must not outlive the counts of classes that go with it.


def _check_rows(source: Source, report: Report, splitter: Splitter, written: Written, existing: Iterable[str]) -> None:
    totals = written.totals
    if not totals.splits and totals.rejected_rows:
        raise SourceError(f"{source.label} has no rows that can be read: all {totals.rejected_rows:,} are malformed.")
    if not totals.splits:
        hint = f"If its only line is data, use {option('header', False)}." if report.options.get("header") else ""
        raise SourceError(f"{source.label} has no rows.", hint)
    for name in splitter.shares.keys() - {*totals.splits, *existing}:
        rows = sum(split.rows for split in totals.splits.values())
        cause = (
            "no group fell into it" if splitter.method == "group" else f"its share of {counted(rows, 'row')} is none"
        )
        fix = f"Give it a larger share in {option('split')}"
        fix = f"Use fewer {option('folds')}" if name == fold_name(list(splitter.shares).index(name)) else fix
        other_seed = f", or another {option('seed')}" * (splitter.method == "group")
        raise SourceError(f"The split {quoted(name)} would be empty: {cause}.", f"{fix}{other_seed}.")
