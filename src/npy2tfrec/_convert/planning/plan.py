"""From the keys of all rows to each row's split, and to whether the rows have to be sorted."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._errors import SourceError, counted, quoted
from ..._integers import arange
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options
from ..._progress import Progress
from ..._storage import Location
from ..._writer.splitting.splitter import LEFT_OUT, UNDRAWN, Placement, source_changed
from ..chunks import Chunk
from ..runners import LocalRunner
from . import copies, time_order
from .gather import KeyReader, existing_keys
from .row_keys import CLASS, GROUP, HASHED_PLACE, WHOLE_ROW, RowKeys, image_key


@dataclass
class Plan:
    """Where each row of the sources goes."""

    splits: tuple[str, ...] = ()
    #: Each row's position among `splits`, or LEFT_OUT; and the first row of each chunk, with the total last.
    places: np.ndarray = field(default_factory=lambda: np.empty(0, np.int8))
    chunk_starts: list[int] = field(default_factory=lambda: [0])
    #: The earliest and the latest time, if the rows have to be sorted; and the times before which rows were dropped.
    time_range: np.ndarray | None = None
    dropped_times: list[Any] = field(default_factory=list)
    #: Whether a group went to another split than its key's hash says, since it shares an image with another.
    has_moved_groups: bool = False
    notes: list[Note] = field(default_factory=list)

    @property
    def has_left_out_rows(self) -> bool:
        return bool((self.places == LEFT_OUT).any())

    def with_places(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if chunk.number + 1 >= len(self.chunk_starts):
                raise source_changed()
            start, stop = self.chunk_starts[chunk.number : chunk.number + 2]
            yield replace(chunk, placement=Placement(places=self.places[start:stop]))


class Planner:
    """Reads the keys of all rows, and then places the rows step by step."""

    def __init__(self, reader: KeyReader, options: Options, folder: Location) -> None:
        """`folder` is for the temporary file."""
        self._reader = reader
        self._needs = reader.needs
        self._schema = reader.encoder.schema
        self._splitter = reader.encoder.splitter
        self._options = options
        self._keys = RowKeys(folder, self._needs, self._splitter.own_splits)
        self._plan = Plan()
        #: The places among all rows where rows of the sources were dropped.
        self._breaks = [np.empty(0, np.int64)]

    def plan(self, runner: LocalRunner, chunks: Iterable[Chunk], source_bytes: int, progress: Progress) -> Plan:
        with closing(self._keys):
            self._gather(runner, chunks, source_bytes, progress)
            if len(self._keys) > self._keys.existing_rows:
                self._place()
        self._plan.splits = tuple(self._keys.splits)
        self._plan.places = self._keys.places[self._keys.existing_rows :]
        return self._plan

    def _gather(self, runner: LocalRunner, chunks: Iterable[Chunk], source_bytes: int, progress: Progress) -> None:
        keys = self._keys
        if self._needs.existing:
            for share, piece in existing_keys(self._needs.existing, self._needs, self._schema.series):
                keys.add(piece)
                progress("Reading the dataset", share * source_bytes)
        keys.existing_rows = len(keys)
        with closing(runner.map(self._reader, chunks)) as results:
            for chunk_bytes, (chunk_keys, breaks) in results:
                self._breaks.append(len(keys) + breaks)
                if chunk_keys:
                    keys.add(chunk_keys)
                # Every piece lists the class of missing values, even if no row has it.
                self._splitter.check_class_count(len(keys.names(CLASS)) - 1)
                self._plan.chunk_starts.append(len(keys) - keys.existing_rows)
                progress("Surveying", chunk_bytes)

    def _place(self) -> None:
        keys, needs, schema = self._keys, self._needs, self._schema
        if needs.identity:
            self._drop_duplicates()
        is_cut_as_given = self._splitter.method == "ordered" and not schema.time
        if is_cut_as_given and needs.times:
            time_order.check_time_runs_forwards(keys, needs.times, schema.series)
        is_drawn = keys.places == UNDRAWN
        if self._splitter.rule and (needs.images or needs.group):
            self._draw_linked_rows_together()
        elif self._splitter.rule:
            self._draw(is_drawn)
        if needs.checks_kept_splits:
            time_order.check_kept_splits_are_latest(keys, needs.times[0], is_drawn)
        del is_drawn
        self._check()
        if schema.time and not self._options.shuffle:
            self._plan.time_range = time_order.range_to_sort(keys, needs.times[0])
        if self._plan.time_range is not None:
            self._plan.dropped_times = time_order.times_after_breaks(keys, needs.times[0], np.concatenate(self._breaks))

    def _drop_duplicates(self) -> None:
        dropped = copies.drop_duplicates(self._keys)
        if self._needs.existing and dropped == len(self._keys) - self._keys.existing_rows:
            raise SourceError(f"{self._needs.existing._folder} already has all {counted(dropped, 'row')}.")
        if dropped:
            self._plan.notes.append(Note(f"Left out {counted(dropped, 'row')} with the inputs of another."))

    def _draw(self, chosen: np.ndarray) -> None:
        """Place the chosen rows by the rule, as the splitter would if it were given only those."""
        keys = self._keys
        if not self._splitter.needs_counts:
            for rows, records in keys.pieces(chosen):
                keys.places[rows] = records[HASHED_PLACE]
            return
        names = keys.names(CLASS)
        class_rows = np.zeros(len(names), np.int64)
        for _, records in keys.pieces(chosen):
            class_rows += np.bincount(records[CLASS], minlength=len(names))
        splitter = self._splitter.counted(_counts_by_name(names, class_rows))
        if splitter.method == "ordered" and self._schema.time:
            time_order.cut_by_time(keys, self._needs.times[0], splitter, class_rows)
            return
        rows_before = np.zeros(len(names), np.int64)
        for rows, records in keys.pieces(chosen):
            classes = records[CLASS].astype(np.int64)
            keys.places[rows] = splitter.draw_counted(names, classes, _counts_by_name(names, rows_before))
            rows_before += np.bincount(classes, minlength=len(names))

    def _draw_linked_rows_together(self) -> None:
        """Of rows that share an image or a group, only the first is drawn, and the others follow it."""
        keys, places = self._keys, self._keys.places
        shared = list(map(image_key, self._needs.images))
        if self._needs.group and self._splitter.method == "group":
            shared.append(GROUP)
        leaders = copies.find_leaders(keys, shared)
        undrawn = places == UNDRAWN
        follows = undrawn & (leaders != arange(len(keys)).astype(leaders.dtype))
        if self._splitter.method == "ordered":
            self._draw(undrawn)
            self._move_cuts_between_images(leaders, follows)
            return
        self._draw(undrawn & ~follows)
        places[follows] = places[leaders[follows]]
        if self._splitter.method == "group":
            pieces = keys.pieces(follows)
            self._plan.has_moved_groups = any((places[rows] != own[HASHED_PLACE]).any() for rows, own in pieces)
        elif follows.any():
            followers = counted(int(np.count_nonzero(follows)), "row")
            self._plan.notes.append(
                Note(f"Kept identical images together: {followers} joined the split of an earlier one.")
            )

    def _move_cuts_between_images(self, leaders: np.ndarray, follows: np.ndarray) -> None:
        """A cut in row order can move past the rows of one image, but cannot bring distant copies together."""
        keys, places = self._keys, self._keys.places
        if not self._schema.time:
            continues = follows & np.append(False, leaders[1:] == leaders[:-1])
            places[:] = places[np.maximum.accumulate(np.where(continues, 0, arange(len(keys))))]
        astray = np.flatnonzero(follows & (places != places[leaders]))
        if len(astray):
            row = astray[0]
            split = quoted(keys.splits[places[row]])
            other_split = quoted(keys.splits[places[leaders[row]]])
            raise SourceError(
                f"Row {row - keys.existing_rows:,} would go to {split}, and the same image is in {other_split}.",
                f"If the copies do no harm, as with blank frames, use {Check.DUPLICATES.override}.",
            )

    def _check(self) -> None:
        keys, needs = self._keys, self._needs
        if needs.group and Check.SPLIT_RULE not in self._options.allow:
            rule = needs.existing._split_rule if needs.existing else None
            copies.check_groups_are_whole(keys, needs.group, rule.shares if rule else None)
        if needs.existing is None:
            return
        if needs.whole_row:
            for key in (WHOLE_ROW, *map(image_key, needs.images)):
                copies.check_rows_are_new(keys, key, needs.existing._folder)
        if needs.checks_appended_times:
            time_order.check_held_out_rows_are_latest(keys, needs.times[0], needs.existing._folder)


def _counts_by_name(names: list[str], counts: np.ndarray) -> dict[str, int]:
    return {name: count for name, count in zip(names, counts.tolist(), strict=True) if count}
