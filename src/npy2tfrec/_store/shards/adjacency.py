"""What a manifest tells of which rows were neighbours in the sources, and so may share a sliding window.

A *run* is one conversion or append. A *break* is a row that did not follow the row before it in the sources, because
rows between the two were dropped or went to another split. Rows are numbered within their split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.run import Run
from ..._format.schema import Feature
from ..._format.split_expressions import SplitSlice
from ..._integers import int64s
from ..._options.allow import Check
from ..._wording import option
from ..adjacency import Adjacency
from .source_order import slice_follows


@dataclass(frozen=True)
class Breaks:
    """The rows of a split that did not follow the row before them in the sources."""

    #: The breaks that lie at the first row of a run.
    between_runs: list[int]
    inside_runs: list[int]
    #: Whether there were more breaks, which the manifest does not record.
    are_incomplete: bool


class RecordedAdjacency(Adjacency):
    """The adjacency of slices of a dataset's splits, end to end, going by the runs in its manifest."""

    def __init__(self, manifest: Manifest, slices: Sequence[SplitSlice]) -> None:
        self._manifest = manifest
        self._slices = slices
        self._slice_starts = list(accumulate((split_slice.rows for split_slice in slices[:-1]), initial=0))
        reasons = (how_scattered(manifest, split_slice.split) for split_slice in slices)
        self.how_scattered = next(filter(None, reasons), "")
        self.newest_first = manifest._newest_first
        self.splits_took_turns = any(run.splits_took_turns for run in manifest._runs)
        self.dropped_times = manifest._dropped_times

    def _inside_slice(self, number: int, rows_of_split: list[int]) -> Iterator[int]:
        """Yield the store's numbers for the rows of a split that lie in one slice, apart from its first row."""
        split_slice = self._slices[number]
        for row in rows_of_split:
            if split_slice.start < row < split_slice.stop:
                yield self._slice_starts[number] + row - split_slice.start

    def run_starts(self) -> np.ndarray:
        starts = []
        for number, split_slice in enumerate(self._slices):
            rows_by_run = filter(None, self._manifest._rows_by_run(split_slice.split))
            starts.append(self._slice_starts[number])
            starts += self._inside_slice(number, list(accumulate(rows_by_run)))
        return int64s(starts)

    def breaks(self, *, counts_turns: bool, jumps_over_rows: bool) -> np.ndarray:
        all_breaks: set[int] = set()
        for number, split_slice in enumerate(self._slices):
            recorded = breaks_of(self._manifest, split_slice.split, counts_turns=counts_turns)
            if recorded.are_incomplete and not jumps_over_rows:
                raise self._unrecorded_breaks_error(split_slice.split)
            rows = recorded.between_runs if jumps_over_rows else recorded.between_runs + recorded.inside_runs
            all_breaks.update(self._inside_slice(number, rows))
            if number == 0:
                continue
            if split_slice.start in rows or not slice_follows(self._manifest, self._slices[number - 1], split_slice):
                all_breaks.add(self._slice_starts[number])
        return int64s(sorted(all_breaks))

    def _unrecorded_breaks_error(self, split: str) -> UsageError:
        return UsageError(
            f"Dropped rows or other splits' rows lay between those of {split}, and {self._manifest._folder} does not "
            "record where, so windows would jump over them.",
            f"Convert the first sources again with {option('time')}. "
            f"To jump over them, pass {Check.WINDOW_BREAKS.override}.",
        )

    def overlapping_splits(self, time: Feature) -> list[str]:
        manifest = self._manifest
        rule = manifest._split_rule
        # If all rows were split at once, by order or by group, no other split has rows inside a series of this one.
        was_cut_once = len(manifest.runs) == 1 and manifest._runs[0].split_by in ("ordered", "group")
        if was_cut_once and rule and not rule.left_alone:
            return []

        def time_range(split: str) -> tuple[Any, Any]:
            statistics = manifest._profile.splits[split].of(time)
            if statistics.min is None or statistics.max is None:
                return -np.inf, np.inf
            return np.min(statistics.min), np.max(statistics.max)

        def overlap(split: str, other: str) -> bool:
            first, last = time_range(split)
            other_first, other_last = time_range(other)
            return split != other and other_first < last and first < other_last

        loaded = {split_slice.split for split_slice in self._slices}
        return [other for other in manifest.splits if any(overlap(split, other) for split in loaded)]


def breaks_of(manifest: Manifest, split: str, *, counts_turns: bool) -> Breaks:
    """Return a split's breaks. `Adjacency.breaks` explains `counts_turns`."""
    between_runs: list[int] = []
    inside_runs: list[int] = []
    are_incomplete = False
    first_row = 0
    previous_run_ended_with_split = False
    for run, rows in zip(manifest._runs, manifest._rows_by_run(split), strict=True):
        if manifest.series and run.split_by == "group" and not rows:  # It brought only other series.
            continue
        breaks = _breaks_in_run(manifest, run, split, rows, counts_turns)
        if rows and first_row and (not previous_run_ended_with_split or 0 in breaks):
            between_runs.append(first_row)
        inside_runs += [first_row + row for row in breaks if 0 < row < rows]
        if rows and _has_unrecorded_breaks(manifest, run, counts_turns):
            are_incomplete = True
        first_row += rows
        previous_run_ended_with_split = rows > 0 and rows not in breaks
    return Breaks(between_runs, inside_runs, are_incomplete)


def _breaks_in_run(manifest: Manifest, run: Run, split: str, rows: int, counts_turns: bool) -> list[int]:
    """Return the split's breaks in one run, counted from the first of the `rows` rows that the run gave it.

    The number `rows` itself is among them if other rows came after the split's last.
    """
    dropped = (run.dropped or {}).get(split, [])
    if manifest.series and run.split_by == "group":  # A series that is a group never leaves its split.
        return dropped
    turns_matter = not manifest.series or (counts_turns and run.split_by == "column")
    if turns_matter and run.breaks is not None:
        return run.breaks.get(split, [])
    # Each split's rows came together, in the order in which the run lists the splits.
    ends = []
    if run.splits[:1] != [split]:
        ends.append(0)
    if run.splits[-1:] != [split]:
        ends.append(rows)
    return sorted([*ends, *dropped])


def _has_unrecorded_breaks(manifest: Manifest, run: Run, counts_turns: bool) -> bool:
    """Whether the run dropped rows, or alternated between splits, without recording where."""
    if run.too_many_dropped or _source_dataset_was(run, "interleaved"):
        return True
    records_rejects = run.dropped is not None or (run.breaks is not None and not manifest.series)
    if run.rejected_rows and not records_rejects:
        return True
    return counts_turns and run.splits_took_turns and run.breaks is None


def _source_dataset_was(run: Run, state: str) -> bool:
    """Whether the run read a dataset that was "shuffled" or "interleaved". Sorting by time undoes both."""
    return not run.sorted and any(source.get(state) for source in run.sources)


def how_scattered(manifest: Manifest, split: str) -> str:
    """Return how the split's rows lost their neighbours, or "" if they did not."""
    for run in manifest._runs:
        if split not in run.splits:
            continue
        if run.shuffled:
            return "shuffled"
        keeps_series = manifest.series is not None and run.options.get("group") == manifest.series
        if run.split_by in ("random", "stratified", "group") and not keeps_series:
            return "split at random"
        if _source_dataset_was(run, "shuffled"):
            return "made from a dataset that was shuffled or split at random"
    return ""
