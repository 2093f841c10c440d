"""The output folder: claiming it, committing to it, and clearing up after any run, ours or a dead one's.

A run's files carry its tag, so they never touch those that a manifest names, and replacing the manifest
is the only step that readers can see.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._errors import DatasetError, SourceError, StorageError, UsageError, either, listed, option
from .._format.manifest import Manifest
from .._format.names import MANIFEST, REJECTS, tag_of
from .._format.validation import parse_manifest
from .._notes import Note
from .._options.convert import Options
from .._storage import Location
from .._storage.retries import briefly
from .._version import VERSION
from .commit import commit
from .journal import Journal

_COMMAND = either("command", "call")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _shard_names(manifest: bytes) -> set[str]:
    """By pattern and not by parsing, so that even a damaged manifest can be replaced cleanly."""
    return {
        json.loads(b'"%s"' % name)
        for name in re.findall(rb'"((?:[\w.-]|\\u[0-9a-f]{4})+\.tfrecord(?:\.gz)?)"', manifest)
    }


def _tags(manifest: bytes) -> set[str]:
    return {tag for name in _shard_names(manifest) if (tag := tag_of(name))}


def _has_rejects(dataset: Manifest | None) -> bool:
    return dataset is not None and any(run.rejected_rows for run in dataset._runs)


class Output:
    def __init__(self, folder: Location, check_lock: Callable[[], None]) -> None:
        self.folder, self._check_lock = folder, check_lock
        self.journal = Journal(folder)
        self._replaced = self._manifest_bytes()
        self._run: dict[str, Any] | None = self.journal.read("run")
        self._is_ours = False
        if not self._run or self._run["tag"] in _tags(self._replaced or b""):
            self._clear_up()

    def _manifest_bytes(self) -> bytes | None:
        location = self.folder / MANIFEST
        return location.read_bytes() if location.entry() else None

    def dataset(self) -> Manifest | None:
        return None if self._replaced is None else parse_manifest(self._replaced, self.folder / MANIFEST)

    def _readable_dataset(self) -> Manifest | None:
        with suppress(DatasetError):
            return self.dataset()
        return None

    def begin(self, run_id: str, facts: dict[str, Any], options: Options) -> str | None:
        """Start or take up the run, and return its tag; None if it has been completed before."""
        earlier, dataset = self._run, self._readable_dataset()
        # Another version may cut the sources into other parts, and a cluster cuts other shards.
        facts = facts | {"scheduler": options.scheduler is not None, "version": VERSION}
        tag = digest(f"{sorted(facts.items())} {digest(self._replaced or b'')}".encode())[:8]
        if options.resume and earlier and earlier["tag"] == tag:
            self._is_ours = True
            return tag
        run_ids = [run.id for run in dataset._runs] if dataset else []
        # Rows that were appended since are not what --overwrite asks for.
        if options.resume and (run_ids == [run_id] if options.overwrite else run_id in run_ids):
            return None
        if options.resume and earlier:
            words = {"sources": "the sources", "version": "npy2tfrec itself"}
            changed = (k for k in sorted({*facts, *earlier["facts"]}) if facts.get(k) != earlier["facts"].get(k))
            what = ", ".join(words.get(name) or option(name) for name in changed)
            raise UsageError(
                f"Cannot resume the run in {self.folder}, because of a change to {what or 'its manifest'}.",
                f"Repeat the {_COMMAND} as it was, or leave out {option('resume', True)} to start again.",
            )
        self.check_free_to_write(options)
        if earlier:
            Note(
                f"Started again: {self.folder} held an unfinished run, which {option('resume', True)} would have kept."
            ).log()
        self._clear_up()
        self._run = {
            "tag": tag,
            "facts": facts,
            "old_tags": sorted(_tags(self._replaced or b"")),
            "old_rejects": _has_rejects(dataset),
            "append": options.append,
        }
        self._is_ours = True
        self.journal.work.make_folder()
        self.journal.write("run", self._run, durable=True)
        return tag

    def check_free_to_write(self, options: Options) -> None:
        if self._replaced is not None and not (
            b'"format_version"' in self._replaced and b'"features"' in self._replaced
        ):
            raise UsageError(
                f"{self.folder / MANIFEST} is not ours to replace.",
                f"Move it, or choose another folder with {option('output')}.",
            )
        if b'"stored_as"' in (self._replaced or b"") and (dataset := self._readable_dataset()) and dataset._is_indexed:
            raise UsageError(
                f"{self.folder} holds another tool's files and their index, and nothing can be written among them.",
                f"Choose another folder with {option('output')}.",
            )
        if self._replaced is not None and not (options.overwrite or options.append):
            raise UsageError(
                f"{self.folder} already holds a dataset{', made from other sources or options' * options.resume}.",
                f"Use {option('overwrite', True)} to replace it, {option('append', True)} to add to it, "
                f"or {option('output')} for another folder.",
            )
        if (
            options.on_error == "skip"
            and not _has_rejects(self._readable_dataset())
            and (self.folder / REJECTS).entry()
        ):
            raise UsageError(
                f"{self.folder / REJECTS} is not ours to replace.",
                f"Move it, or choose another folder with {option('output')}.",
            )

    def commit(self, manifest: Manifest, rejects: list[Location]) -> Manifest:
        assert self._run
        # The clean-up keeps the files that it finds named, so it must find them all.
        paths = [shard.path for split in manifest.splits.values() for shard in split.shards]
        assert set(paths) <= _shard_names(json.dumps(paths).encode())
        self._rejects = rejects
        return commit(self.folder, manifest, self, is_replacing=bool(self._replaced), scratch=self.journal.work)

    def sync(self) -> None:
        self._gather_rejects(self._rejects)
        self.folder.sync_folder()

    def check(self, manifest: Manifest) -> None:
        self._check_lock()
        self._check_shards(manifest)
        if self._manifest_bytes() != self._replaced:
            raise StorageError(
                f"Another writer changed {self.folder / MANIFEST} during this run.", f"Run the {_COMMAND} again."
            )

    def remove_replaced(self, manifest: Manifest) -> None:
        self._clear_up()

    def _check_shards(self, manifest: Manifest) -> None:
        sizes = {entry.location.name: entry.size_bytes for entry in self.folder.entries()}
        for split, own in manifest.splits.items():
            for shard in own.shards:
                if sizes.get(shard.path) == shard.bytes and shard.index_path in sizes:
                    continue
                if twins := [other for other in manifest.splits if other != split and other.lower() == split.lower()]:
                    raise UsageError(
                        f"The splits {listed([split, twins[0]])} would share files, since {self.folder} ignores case.",
                        "Spell them alike, or give one another name.",
                    )
                raise StorageError(
                    f"{self.folder / shard.path} or its index is missing or changed, so nothing was committed.",
                    "Make sure that nothing else writes to this folder.",
                )

    def _gather_rejects(self, rejects: list[Location]) -> None:
        assert self._run
        if not rejects:
            return
        if self._run["append"] and self._run["old_rejects"] and (self.folder / REJECTS).entry():
            rejects = [self.folder / REJECTS, *rejects]
        (self.journal.work / REJECTS).write_from(rejects)

    def _remove(self, files: Iterable[Location]) -> None:
        self.folder.each(lambda file: file.remove(), files)

    def _clear_up(self) -> None:
        """Remove what the noted run leaves: the old dataset if it committed, else its own shards. Safe to repeat."""
        work = self.journal.work
        if not work.entry():
            return
        if os.path.islink(work.path):
            raise UsageError(f"{work} is a link, so what is in it is not ours to remove.", "Remove the link.")
        if self._run:
            current = self._manifest_bytes() or b""
            tags, keep = {self._run["tag"]}, _shard_names(current)
            if self._run["tag"] in _tags(current):
                tags.update(self._run["old_tags"])
                if (work / REJECTS).entry():
                    (self.folder / REJECTS).write_from([work / REJECTS], work)
                elif self._run["old_rejects"] and not self._run["append"]:
                    (self.folder / REJECTS).remove()
                    self._run["old_rejects"] = False
            files = (entry.location for entry in self.folder.entries())
            self._remove(f for f in files if tag_of(f.name) in tags and f.name.removesuffix(".index") not in keep)
        # The note goes first: with it gone, what is left of the work folder is plain litter.
        (work / "run.json").remove()
        self._run = None
        self._remove(entry.location for entry in work.entries() if not entry.is_folder)
        if work.is_local:  # A killed shuffle leaves its spill folder. rmtree follows no link.
            shutil.rmtree(work.path, ignore_errors=True)
        work.remove_folder()

    def give_up(self, error: BaseException) -> bool:
        """Clear up after a failure, unless there is work worth resuming. Says whether there is."""
        if not self._is_ours:
            return False
        with suppress(StorageError), briefly():
            begun = any(tag_of(entry.location.name) == (self._run or {}).get("tag") for entry in self.folder.entries())
            if isinstance(error, SourceError | UsageError) or (isinstance(error, StorageError) and not begun):
                self._clear_up()
                return False
        return True


@contextmanager
def claim(folder: Location) -> Iterator[Output]:
    entry = folder.entry()
    if entry and not entry.is_folder:
        raise UsageError(f"The output {folder} is a file.", f"Name a folder with {option('output')}.")
    created, above = [], folder
    while folder.is_local and not above.entry() and above != above.parent:
        created.append(above)
        above = above.parent
    folder.make_folder()
    resumable = False
    try:
        with folder.lock() as check_lock:
            output = Output(folder, check_lock)
            try:
                yield output
            except BaseException as error:
                resumable = output.give_up(error)
                if isinstance(error, SourceError):
                    error._add_hint("Nothing was written.")
                elif isinstance(error, StorageError) and resumable:
                    error._add_hint(f"Then repeat the {_COMMAND} with {option('resume', True)}.")
                raise
    except BaseException:
        for made in () if resumable else created:
            made.remove_folder()
        raise
