"""From the keys of all rows to each row's split, and to whether the rows have to be sorted.

A row's *keys* are a few numbers, such as fingerprints and times. Its *place* is the position of its split among the
splits' names. To *draw* a row is to choose its place by the split rule.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._errors import SourceError
from ..._integers import arange
from ..._media.media_type import MediaType
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options
from ..._progress import Progress
from ..._storage import Location
from ..._wording import counted
from ..._writer.splitting.splitter import LEFT_OUT, UNDRAWN, Placement, source_changed
from ..runners.chunks import Chunk
from ..runners.local import LocalRunner
from . import linked_rows, time_order
from .drawing import draw
from .duplicates import drop_duplicates
from .gather import KeyReader, existing_keys
from .repeated_rows import check_rows_are_new
from .row_keys import CLASS, GROUP, HASHED_PLACE, WHOLE_ROW, RowKeys, media_key


@dataclass
class Plan:
    """Where each row of the sources goes. It is empty if the rows are placed as they come."""

    splits: tuple[str, ...] = ()
    #: Each row's position among `splits`, or LEFT_OUT.
    places: np.ndarray = field(default_factory=lambda: np.empty(0, np.int8))
    #: The first row of each chunk, and then the number of all rows.
    chunk_starts: list[int] = field(default_factory=lambda: [0])
    #: The earliest and the latest time, if the rows have to be sorted.
    time_range: np.ndarray | None = None
    #: If the rows have to be sorted, the time that follows each gap where rows of the sources were dropped.
    dropped_times: list[Any] = field(default_factory=list)
    #: Whether a group went to another split than its key's hash says, since it shares a media file with another.
    has_moved_groups: bool = False
    notes: list[Note] = field(default_factory=list)

    @property
    def has_left_out_rows(self) -> bool:
        return bool((self.places == LEFT_OUT).any())

    def with_places(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Yield the chunks that were planned, each with the places of its rows."""
        chunk_count = len(self.chunk_starts) - 1
        for chunk in chunks:
            if chunk.number >= chunk_count:
                raise source_changed()
            start = self.chunk_starts[chunk.number]
            stop = self.chunk_starts[chunk.number + 1]
            yield replace(chunk, placement=Placement(places=self.places[start:stop]))


class Planner:
    """The maker of one `Plan`. It reads the keys of all rows into a temporary file in `folder`, then places them."""

    def __init__(self, reader: KeyReader, options: Options, folder: Location) -> None:
        self._reader = reader
        self._needs = reader.needs
        self._schema = reader.encoder.schema
        self._splitter = reader.encoder.splitter
        self._options = options
        #: The feature by which the rows are put in order, if there is one.
        self._time = self._needs.times[0] if self._schema.time else None
        self._keys = RowKeys(folder, self._needs, self._splitter.filled_splits)
        self._plan = Plan()
        #: For each chunk, the positions among all rows where rows of the sources were dropped.
        self._breaks = [np.empty(0, np.int64)]

    def plan(self, runner: LocalRunner, chunks: Iterable[Chunk], source_bytes: int, progress: Progress) -> Plan:
        """Read the keys of the dataset's rows and of these chunks, and return the plan for the chunks."""
        keys = self._keys
        with closing(keys):
            self._read_existing_keys(source_bytes, progress)
            self._read_new_keys(runner, chunks, progress)
            if keys.new_rows:
                self._fingerprint_tiled_pictures()
                self._drop_duplicates()
                self._draw()
                self._check_for_leaks()
                self._plan_sorting()
        self._plan.splits = tuple(keys.splits)
        self._plan.places = keys.places[keys.existing_rows :]
        return self._plan

    def _read_existing_keys(self, source_bytes: int, progress: Progress) -> None:
        if self._needs.existing is None:
            return
        for share, piece in existing_keys(self._needs.existing, self._needs, self._schema.series):
            self._keys.add(piece)
            progress("Reading the dataset", share * source_bytes)
        self._keys.existing_rows = len(self._keys)

    def _read_new_keys(self, runner: LocalRunner, chunks: Iterable[Chunk], progress: Progress) -> None:
        keys = self._keys
        with closing(runner.map(self._reader, chunks)) as results:
            for chunk_bytes, (chunk_keys, breaks) in results:
                self._breaks.append(len(keys) + breaks)
                if chunk_keys:
                    keys.add(chunk_keys)
                # Every piece lists the class of missing values, even if no row has it.
                self._splitter.check_class_count(len(keys.names(CLASS)) - 1)
                self._plan.chunk_starts.append(keys.new_rows)
                progress("Surveying", chunk_bytes)

    def _fingerprint_tiled_pictures(self) -> None:
        if self._needs.picture_ids:
            for feature in self._needs.media:
                self._keys.sum_over_pictures(media_key(feature))

    def _drop_duplicates(self) -> None:
        if not self._needs.identity:
            return
        dropped = drop_duplicates(self._keys)
        if self._needs.existing and dropped == self._keys.new_rows:
            raise SourceError(f"{self._needs.existing._folder} already has all {counted(dropped, 'row')}.")
        if dropped:
            self._plan.notes.append(Note(f"Left out {counted(dropped, 'row')} with the inputs of another."))

    def _draw(self) -> None:
        """Place the rows whose split no source names."""
        if not self._splitter.rule:
            return
        keys = self._keys
        needs = self._needs
        # Without `time=`, nothing is sorted, so an ordered split relies on the rows being in time order already.
        is_cut_as_given = self._splitter.method == "ordered" and not self._time
        if is_cut_as_given and needs.times:
            time_order.check_time_runs_forwards(keys, needs.times, self._schema.series)
        is_drawn = keys.places == UNDRAWN
        if needs.media or needs.group:
            self._draw_linked_rows_together(is_drawn)
        else:
            draw(keys, self._splitter, is_drawn, self._time)
        if needs.checks_kept_splits:
            time_order.check_kept_splits_are_latest(keys, needs.times[0], is_drawn)

    def _draw_linked_rows_together(self, is_drawn: np.ndarray) -> None:
        """Draw these rows so that those that share a media file or a group get one split.

        The first of such rows is their leader, and the others follow it. An ordered split cannot move distant rows, so
        it is refused if it would part the copies of a file.
        """
        keys = self._keys
        method = self._splitter.method
        linking_keys = [media_key(feature) for feature in self._needs.media]
        if self._needs.group and method == "group":
            linking_keys.append(GROUP)
        leaders = linked_rows.find_leaders(keys, linking_keys)
        is_follower = is_drawn & (leaders != arange(len(keys)).astype(leaders.dtype))

        if method == "ordered":
            draw(keys, self._splitter, is_drawn, self._time)
            if self._needs.media:
                if not self._time:
                    linked_rows.move_cuts_past_copies(keys, leaders, is_follower)
                linked_rows.check_copies_are_together(keys, leaders, is_follower, self._media_type)
            return

        draw(keys, self._splitter, is_drawn & ~is_follower, self._time)
        keys.places[is_follower] = keys.places[leaders[is_follower]]
        if method == "group":
            self._plan.has_moved_groups = self._differs_from_hash(is_follower)
        elif is_follower.any():
            files = self._media_type.plural
            followers = counted(int(np.count_nonzero(is_follower)), "row")
            note = Note(f"Kept identical {files} together: {followers} joined the split of an earlier one.")
            self._plan.notes.append(note)

    @property
    def _media_type(self) -> MediaType:
        """The type of the files that link rows, for messages."""
        media_type = self._needs.media[0].media_type
        assert media_type
        return media_type

    def _differs_from_hash(self, is_chosen: np.ndarray) -> bool:
        """Whether any chosen row has another place than the hash of its group gives it."""
        places = self._keys.places
        return any((places[rows] != records[HASHED_PLACE]).any() for rows, records in self._keys.pieces(is_chosen))

    def _check_for_leaks(self) -> None:
        """Refuse places that would spread a group or the copies of a row over splits, or train on the future."""
        keys = self._keys
        needs = self._needs
        if needs.group and Check.SPLIT_RULE not in self._options.allow:
            rule = needs.existing._split_rule if needs.existing else None
            linked_rows.check_groups_are_whole(keys, needs.group, rule.shares if rule else None)
        if needs.existing is None:
            return
        if needs.whole_row:
            for key in (WHOLE_ROW, *map(media_key, needs.media)):
                check_rows_are_new(keys, key, needs.existing._folder)
        if needs.checks_appended_times:
            time_order.check_held_out_rows_are_latest(keys, needs.times[0], needs.existing._folder)

    def _plan_sorting(self) -> None:
        """Record in the plan what the writer needs to sort the rows by time, if they are not in that order."""
        if self._time is None or self._options.shuffle:
            return
        self._plan.time_range = time_order.range_to_sort(self._keys, self._time)
        if self._plan.time_range is not None:
            breaks = np.concatenate(self._breaks)
            self._plan.dropped_times = time_order.times_after_breaks(self._keys, self._time, breaks)
