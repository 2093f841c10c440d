"""Clearing up after a run, be it this process's or a dead one's.

A run is one conversion or append. Its shards have its *tag*, a short hash, in their names, and the journal records that
tag before any is written. So the journal and the manifest together always tell which files are to go, and files that no
run wrote are never touched.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._errors import UsageError
from .._format.names import MANIFEST, REJECTS, tag_of
from .._storage import Location
from .journal import Journal

_RUN_ENTRY = "run"
# This matches a JSON string such as "train-1a2b3c4d-00000.tfrecord.gz". JSON has the letters beyond ASCII as escapes.
_QUOTED_SHARD_NAME = re.compile(rb'"[\w.-]*(?:\\u[0-9a-f]{4}[\w.-]*)*\.tfrecord(?:\.gz)?"')


def manifest_bytes(folder: Location) -> bytes | None:
    """Return the contents of a folder's manifest, or None if it has none."""
    location = folder / MANIFEST
    return location.read_bytes() if location.entry() else None


def shard_names_in(manifest: bytes | None) -> set[str]:
    """Return the shards that a manifest names. It is not parsed, so that even a damaged one can be replaced cleanly."""
    quoted_names = _QUOTED_SHARD_NAME.findall(manifest or b"")
    return set(json.loads(b"[" + b",".join(quoted_names) + b"]"))


def tags_in(manifest: bytes | None) -> set[str]:
    """Return the tags of the runs whose shards a manifest names."""
    tags = map(tag_of, shard_names_in(manifest))
    return {tag for tag in tags if tag}


@dataclass
class StartedRun:
    """What the journal records of a run before it writes anything."""

    tag: str
    #: The options, and a digest of the sources. A run is resumed only if they are the same.
    settings: dict[str, Any]
    #: The tags of the dataset that the folder held, and whether that dataset had a file of rejected rows.
    old_tags: list[str]
    old_rejects: bool
    append: bool

    def to_json(self) -> dict[str, Any]:
        return {
            "tag": self.tag,
            "facts": self.settings,
            "old_tags": self.old_tags,
            "old_rejects": self.old_rejects,
            "append": self.append,
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "StartedRun":
        return cls(
            tag=document["tag"],
            settings=document["facts"],
            old_tags=document["old_tags"],
            old_rejects=document["old_rejects"],
            append=document["append"],
        )


class RunFiles:
    """The files of the run that a folder's journal records: its shards, its rejected rows and the work folder."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._folder = journal.folder
        self._work = journal.work
        document = journal.read(_RUN_ENTRY)
        #: It is None while no run has been started, and again once the run has been cleared up.
        self.run = StartedRun.from_json(document) if document else None

    def start(self, run: StartedRun) -> None:
        """Record a new run durably, so that whatever it goes on to write can be found after a crash."""
        self.run = run
        self._work.make_folder()
        self._journal.write(_RUN_ENTRY, run.to_json(), durable=True)

    def has_progress(self) -> bool:
        """Whether the run has finished a shard, and so is worth resuming."""
        if self.run is None:
            return True  # It has been committed.
        return self.run.tag in map(tag_of, self._folder.names())

    def stage_rejects(self, pieces: list[Location]) -> None:
        """Join the files of rejected rows into one, which `clear_up` puts in place if the run has been committed."""
        assert self.run
        if not pieces:
            return
        earlier_rejects = self._folder / REJECTS
        if self.run.append and self.run.old_rejects and earlier_rejects.entry():
            pieces = [earlier_rejects, *pieces]
        (self._work / REJECTS).write_from(pieces)

    def clear_up(self) -> None:
        """Remove the old dataset if the run was committed, or else the run's own shards. This is safe to repeat."""
        if not self._work.entry():
            return
        if os.path.islink(self._work.path):
            raise UsageError(f"{self._work} is a link, so what is in it is not removed.", "Remove the link.")
        if self.run:
            in_use = shard_names_in(manifest_bytes(self._folder))
            tags = {self.run.tag}
            is_committed = any(tag_of(name) == self.run.tag for name in in_use if self.run.tag in name)
            if is_committed:
                tags.update(self.run.old_tags)
                self._replace_rejects(self.run)
            self._remove_shards(tags, in_use)
        self._remove_work_folder()

    def _replace_rejects(self, run: StartedRun) -> None:
        """Put the run's file of rejected rows in place. If it has none, remove that of a dataset that it replaced."""
        staged = self._work / REJECTS
        if staged.entry():
            (self._folder / REJECTS).write_from([staged], self._work)
        elif run.old_rejects and not run.append:
            (self._folder / REJECTS).remove()
            run.old_rejects = False

    def _remove_shards(self, tags: set[str], in_use: set[str]) -> None:
        """Remove the shards that have one of these tags and are not in use, with their indexes."""
        unused = [name for name in self._folder.names() if name.removesuffix(".index") not in in_use]
        self._remove(self._folder / name for name in unused if tag_of(name) in tags)

    def _remove_work_folder(self) -> None:
        # The run's entry goes first, since without it nothing else in the folder is ever read.
        self._journal.remove(_RUN_ENTRY)
        self.run = None
        self._remove(entry.location for entry in self._work.entries() if not entry.is_folder)
        if self._work.is_local:  # A killed shuffle leaves its spill folder. rmtree follows no link.
            shutil.rmtree(self._work.path, ignore_errors=True)
        self._work.remove_folder()

    def _remove(self, files: Iterable[Location]) -> None:
        self._folder.map_in_parallel(lambda file: file.remove(), files)
