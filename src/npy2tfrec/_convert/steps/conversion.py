"""One run, of `convert` or of a `Writer`: from sources and options to a committed dataset."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from ..._columns.batch import Batch
from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.validation import read_manifest
from ..._notes import Note
from ..._options.convert import Options
from ..._progress import ProgressBar
from ..._sources.memory.collector import Collector
from ..._sources.memory.spool import Spool
from ..._sources.opening.named import NamedSource
from ..._storage import Location, locate
from ..._wording import counted, option, sized
from ..._writer.output import Output, claim, digest
from ..._writer.writer import Written
from ..runners.local import LocalRunner
from .describing import describe_outcome
from .early_checks import EarlyChecks
from .opening import open_and_select
from .writing import Writing


@dataclass(frozen=True)
class Conversion:
    """An output folder that is claimed for one run, and all else that the run holds. See `open_conversion`."""

    output: Output
    #: The options as the user gave them.
    options: Options
    #: The dataset that is appended to, or that `like=` names.
    base: Manifest | None
    runner: LocalRunner
    progress: ProgressBar
    #: What has to be closed before the folder is given up.
    closers: ExitStack

    def open_spool(self, *, is_only_source: bool) -> tuple[Spool, Collector]:
        """Return a spool, which keeps a stream's rows in a temporary file, and the collector that fills it.

        A stream cannot be read again, so all that can be checked before its end is checked early.
        """
        if not self.options.resume:
            self.output.check_free_to_write(self.options)
        early_checks = EarlyChecks(self.options, self.base)

        def on_flush(spool: Spool, batch: Batch, size_bytes: int) -> None:
            self.progress("Reading", size_bytes)
            if is_only_source:  # Otherwise a column that it lacks may be in another source.
                early_checks.check(spool, batch)

        spool = Spool(self._scratch_folder, self.options, on_flush)
        self.closers.callback(spool.close)
        return spool, Collector(spool, self.options)

    def run(self, named_sources: list[NamedSource], stacklevel: int) -> Manifest:
        """Convert the sources and commit the dataset. `stacklevel` leads from here to the user's call, for warnings."""
        folder = self.output.folder
        opened = open_and_select(named_sources, self.options, self.base, folder, self.runner)
        settings = self._settings(opened.fingerprint)
        run_id = digest(json.dumps(settings, sort_keys=True).encode())
        # The tag is the part of the shards' file names that tells them from those of other runs.
        tag = self.output.begin(run_id, settings, opened.options)
        if tag is None:
            Note(f"Nothing to do: {folder} already holds this run.").log()
            return read_manifest(folder)

        self.progress.total_bytes = opened.source.size_bytes
        self.progress("", 0)
        writing = Writing(opened, self.base, self.runner, self.progress, is_ordered_on_request=self.options.ordered)
        outcome = writing.write(self.output, tag, self._scratch_folder)
        has_one_source = len(named_sources) == 1
        manifest, notes = describe_outcome(outcome, opened, self.base, folder, run_id, has_one_source=has_one_source)
        manifest = self.output.commit(manifest, outcome.job.journal.rejects())
        self.progress.close()

        for note in notes:
            note.log()
        warning = _note_on_oversized_records(outcome.written, manifest, opened.options)
        if warning:
            warning.warn(stacklevel=stacklevel)
        return manifest

    @property
    def _scratch_folder(self) -> Location:
        """A folder on this machine for temporary files."""
        folder = self.output.folder
        return folder if folder.is_local else locate(tempfile.gettempdir())

    def _settings(self, fingerprint: list[object]) -> dict[str, Any]:
        """Return all that the run's shards depend on: its options, its sources and the dataset of `like=`."""
        settings = self.options.changes()
        settings["sources"] = digest(repr(fingerprint).encode())
        if self.base and not self.options.append:
            settings["like"] = _schema_digest(self.base)
        # They are compared with those of an interrupted run, which were read from JSON and so have lists for tuples.
        return json.loads(json.dumps(settings))


@contextmanager
def open_conversion(folder: Location, options: Options, progress: ProgressBar) -> Iterator[Conversion]:
    """Claim a folder for one run, and connect to the cluster if there is one."""
    like = None if options.like is None else read_manifest(options.like)
    with closing(progress), _open_runner(options) as runner, claim(folder) as output, ExitStack() as closers:
        base = _dataset_to_append_to(output, options) if options.append else like
        yield Conversion(output, options, base, runner, progress, closers)


def check_runs_locally(options: Options) -> None:
    """Refuse a cluster for sources that only this process has."""
    if options.scheduler is not None:
        raise UsageError(
            "Data in memory cannot be converted with scheduler=.", "Save it to storage that the workers share."
        )


def _open_runner(options: Options) -> AbstractContextManager[LocalRunner]:
    if options.scheduler is None:
        return nullcontext(LocalRunner(options))
    from ..runners.cluster import cluster_runner

    return cluster_runner(options)


def _dataset_to_append_to(output: Output, options: Options) -> Manifest:
    dataset = output.dataset
    if dataset is None:
        raise UsageError(
            f"{option('append', True)}: there is no dataset in {output.folder}.",
            f"Leave out {option('append', True)} to make one.",
        )
    if dataset._is_indexed:  # The output refuses to add to another tool's files, and says why.
        output.check_free_to_write(options)
    return dataset


def _schema_digest(like: Manifest) -> str:
    """Return a digest of all that a run takes from the dataset that `like=` names."""
    document = like.to_json()
    inherited = [document[key] for key in ("features", "labels", "ids", "training")]
    return digest(json.dumps(inherited).encode())


def _note_on_oversized_records(written: Written, manifest: Manifest, options: Options) -> Note | None:
    """Return a note on any shards that are larger than was asked for. Each of those holds a single record."""
    oversized = [shard for shards in written.shards.values() for shard in shards if shard.bytes > options.shard_bytes]
    if not oversized:
        return None
    return Note(
        f"{counted(len(oversized), 'record')} of up to {sized(manifest.largest_record_bytes)} did not fit "
        f"{option('shard_mb', options.shard_mb)}; each has a shard to itself."
    )
