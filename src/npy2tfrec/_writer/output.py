"""The output folder: claiming it, starting or resuming a run in it, and committing that run or giving it up.

A run is one conversion or append. Its files have its *tag*, a short hash, in their names, so they never overwrite those
that a manifest names. Replacing the manifest is the only step that readers can see.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._errors import DatasetError, SourceError, StorageError, UsageError
from .._format.manifest import Manifest, Shard
from .._format.names import MANIFEST, REJECTS
from .._format.validation import parse_manifest
from .._notes import Note
from .._options.convert import Options
from .._storage import Location
from .._storage.retries import briefly
from .._version import VERSION
from .._wording import either, listed, option
from .cleanup import RunFiles, StartedRun, manifest_bytes, shard_names_in, tags_in
from .commit import commit
from .journal import Journal

_COMMAND = either("command", "call")
_TAG_LENGTH = 8
# These are what messages call the settings of a run that are not options.
_SETTING_NAMES = {"sources": "the sources", "version": "npy2tfrec itself"}


def digest(data: bytes) -> str:
    """Return a short hash, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()[:16]


class Output:
    """A locked output folder, with the dataset and the unfinished run that it may hold."""

    def __init__(self, folder: Location, check_lock: Callable[[], None]) -> None:
        self.folder = folder
        self.journal = Journal(folder)
        self._check_lock = check_lock
        self._old_manifest = manifest_bytes(folder)
        self._files = RunFiles(self.journal)
        #: Whether this process has started or resumed the run that the journal records.
        self._has_begun = False
        earlier = self._files.run
        is_unfinished = earlier is not None and earlier.tag not in tags_in(self._old_manifest)
        # An unfinished run is kept, since it may be resumed. A committed one may have died before it cleared up.
        if not is_unfinished:
            self._files.clear_up()

    @cached_property
    def dataset(self) -> Manifest | None:
        """The dataset that the folder held when it was claimed, if any."""
        if self._old_manifest is None:
            return None
        return parse_manifest(self._old_manifest, self.folder / MANIFEST)

    def _readable_dataset(self) -> Manifest | None:
        try:
            return self.dataset
        except DatasetError:
            return None

    def begin(self, run_id: str, settings: dict[str, Any], options: Options) -> str | None:
        """Start a run or resume it, and return its tag. Return None if the dataset holds the run already.

        Args:
            run_id: The id that the run has in a manifest.
            settings: All that the run's shards depend on, by name: its options, and a digest of its sources.
            options: The run's options.
        """
        # Another version may cut the sources into other parts, and a cluster cuts other shards.
        settings = settings | {"scheduler": options.scheduler is not None, "version": VERSION}
        tag = self._tag_for(settings)
        earlier = self._files.run
        dataset = self._readable_dataset()
        if options.resume:
            if earlier and earlier.tag == tag:
                self._has_begun = True
                return tag
            if dataset and _holds_run(dataset, run_id, options):
                return None
            if earlier:
                raise self._cannot_resume(earlier.settings, settings)

        self._check_free_to_write(dataset, options)
        if earlier:
            resume = option("resume", True)
            Note(f"Started again: {self.folder} held an unfinished run, which {resume} would have kept.").log()
        self._files.clear_up()
        run = StartedRun(
            tag=tag,
            settings=settings,
            old_tags=sorted(tags_in(self._old_manifest)),
            old_rejects=_has_rejects(dataset),
            append=options.append,
        )
        self._has_begun = True
        self._files.start(run)
        return tag

    def _tag_for(self, settings: dict[str, Any]) -> str:
        """Return a run's tag. It depends on the old manifest too, so that no shard gets the name of one in use."""
        description = f"{sorted(settings.items())} {digest(self._old_manifest or b'')}"
        return digest(description.encode())[:_TAG_LENGTH]

    def _cannot_resume(self, earlier_settings: dict[str, Any], settings: dict[str, Any]) -> UsageError:
        names = sorted({*settings, *earlier_settings})
        changed = [name for name in names if settings.get(name) != earlier_settings.get(name)]
        changes = ", ".join(_SETTING_NAMES.get(name) or option(name) for name in changed)
        return UsageError(
            f"Cannot resume the run in {self.folder}, because of a change to {changes or 'its manifest'}.",
            f"Repeat the {_COMMAND} as it was, or leave out {option('resume', True)} to start again.",
        )

    def check_free_to_write(self, options: Options) -> None:
        """Refuse a run that would replace another program's file, or a dataset without being asked to."""
        self._check_free_to_write(self._readable_dataset(), options)

    def _check_free_to_write(self, dataset: Manifest | None, options: Options) -> None:
        if self._old_manifest is not None and not _looks_like_a_manifest(self._old_manifest):
            raise _not_ours(self.folder / MANIFEST)
        if dataset and dataset._is_indexed:
            raise UsageError(
                f"{self.folder} holds another tool's files and their index, and nothing can be written among them.",
                f"Choose another folder with {option('output')}.",
            )
        if self._old_manifest is not None and not (options.overwrite or options.append):
            difference = ", made from other sources or options" if options.resume else ""
            raise UsageError(
                f"{self.folder} already holds a dataset{difference}.",
                f"Use {option('overwrite', True)} to replace it, {option('append', True)} to add to it, "
                f"or {option('output')} for another folder.",
            )
        if options.on_error == "skip" and not _has_rejects(dataset) and (self.folder / REJECTS).entry():
            raise _not_ours(self.folder / REJECTS)

    def commit(self, manifest: Manifest, rejects: list[Location]) -> Manifest:
        """Commit the run, with the files that hold its rejected rows. Return the manifest as a reader would find it."""
        # Clearing up keeps only the shards that it finds named, so it must be able to find them all.
        paths = [shard.path for split in manifest.splits.values() for shard in split.shards]
        assert shard_names_in(json.dumps(paths).encode()).issuperset(paths)
        staged = _StagedShards(self.folder, self._files, rejects, self._old_manifest, self._check_lock)
        return commit(self.folder, manifest, staged, is_replacing=bool(self._old_manifest), scratch=self.journal.work)

    def give_up(self, error: BaseException) -> bool:
        """Clear up after a failure, unless there is work worth resuming. Return True if the work has been kept."""
        if not self._has_begun:
            return False
        with suppress(StorageError), briefly():
            would_fail_again = isinstance(error, SourceError | UsageError)
            if would_fail_again or (isinstance(error, StorageError) and not self._files.has_progress()):
                self._files.clear_up()
                return False
        return True


def _holds_run(dataset: Manifest, run_id: str, options: Options) -> bool:
    """Whether a dataset is already what a run would make of it."""
    run_ids = [run.id for run in dataset._runs]
    if options.overwrite:  # Rows that were appended since are not what --overwrite asks for.
        return run_ids == [run_id]
    return run_id in run_ids


def _has_rejects(dataset: Manifest | None) -> bool:
    return dataset is not None and any(run.rejected_rows for run in dataset._runs)


def _looks_like_a_manifest(data: bytes) -> bool:
    """Whether npy2tfrec wrote a manifest.json. It is not parsed, so that a damaged one can still be replaced."""
    return b'"format_version"' in data and b'"features"' in data


def _not_ours(file: Location) -> UsageError:
    return UsageError(f"{file} is not ours to replace.", f"Move it, or choose another folder with {option('output')}.")


@dataclass(frozen=True)
class _StagedShards:
    """The shards and the rejected rows that a run has written, as the `StagedFiles` of its commit."""

    folder: Location
    files: RunFiles
    rejects: list[Location]
    #: The manifest that the folder held when the run began.
    old_manifest: bytes | None
    check_lock: Callable[[], None]

    def sync(self) -> None:
        self.files.stage_rejects(self.rejects)
        self.folder.sync_folder()

    def check(self, manifest: Manifest) -> None:
        self.check_lock()
        self._check_shards_are_whole(manifest)
        if manifest_bytes(self.folder) != self.old_manifest:
            raise StorageError(
                f"Another writer changed {self.folder / MANIFEST} during this run.", f"Run the {_COMMAND} again."
            )

    def remove_replaced(self, manifest: Manifest) -> None:
        self.files.clear_up()

    def _check_shards_are_whole(self, manifest: Manifest) -> None:
        sizes = self.folder.sizes()
        for name, split in manifest.splits.items():
            for shard in split.shards:
                if sizes.get(shard.path) != shard.bytes or shard.index_path not in sizes:
                    raise self._shard_error(manifest, name, shard)

    def _shard_error(self, manifest: Manifest, split: str, shard: Shard) -> UsageError | StorageError:
        """Return the error for a shard that is not as it was written, with its likely cause."""
        namesakes = [other for other in manifest.splits if other != split and other.lower() == split.lower()]
        if namesakes:
            return UsageError(
                f"The splits {listed([split, namesakes[0]])} would share files, since {self.folder} ignores case.",
                "Spell them alike, or give one another name.",
            )
        return StorageError(
            f"{self.folder / shard.path} or its index is missing or changed, so nothing was committed.",
            "Make sure that nothing else writes to this folder.",
        )


@contextmanager
def claim(folder: Location) -> Iterator[Output]:
    """Make and lock an output folder. After a failure, leave in it only work that can be resumed."""
    entry = folder.entry()
    if entry and not entry.is_folder:
        raise UsageError(f"The output {folder} is a file.", f"Name a folder with {option('output')}.")
    new_folders = _missing_folders(folder)
    folder.make_folder()
    is_resumable = False
    try:
        with folder.lock() as check_lock:
            output = Output(folder, check_lock)
            try:
                yield output
            except BaseException as error:
                is_resumable = output.give_up(error)
                if isinstance(error, SourceError):
                    error._add_hint("Nothing was written.")
                elif isinstance(error, StorageError) and is_resumable:
                    error._add_hint(f"Then repeat the {_COMMAND} with {option('resume', True)}.")
                raise
    except BaseException:
        if not is_resumable:
            for new_folder in new_folders:
                new_folder.remove_folder()
        raise


def _missing_folders(folder: Location) -> list[Location]:
    """Return a local folder and those above it, as far as they do not exist, innermost first."""
    missing = []
    while folder.is_local and not folder.entry() and folder != folder.parent:
        missing.append(folder)
        folder = folder.parent
    return missing
