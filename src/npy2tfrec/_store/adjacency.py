"""What the manifest tells of which rows were neighbours in the sources, and so may share a sliding window."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from .._format.manifest import Manifest
from .._format.split_expressions import SplitSlice

Run = dict[str, Any]


@dataclass(frozen=True)
class Breaks:
    """The rows of a split that did not follow the row before them in the sources."""

    #: Those that are the first of a run, and those inside one.
    between_runs: list[int]
    inside_runs: list[int]
    #: Whether there were others, which the manifest does not record.
    are_incomplete: bool


def breaks_of(manifest: Manifest, split: str, by_turns: bool) -> Breaks:
    """Return a split's breaks.

    `by_turns` says that the order of the sources is the only sign of other splits' rows. Otherwise the caller finds
    those by their times, or knows that they belong to other series.
    """
    between_runs: list[int] = []
    inside_runs: list[int] = []
    are_incomplete = False
    first_row = 0
    follows = False
    for run, rows in zip(manifest.runs, manifest._rows_by_run(split), strict=True):
        if manifest.series and run["split_by"] == "group" and not rows:
            continue
        breaks = _breaks_in_run(manifest, run, split, rows, by_turns)
        if rows and first_row and (not follows or 0 in breaks):
            between_runs.append(first_row)
        inside_runs += [first_row + row for row in breaks if 0 < row < rows]
        if rows and _has_unrecorded_breaks(manifest, run, by_turns):
            are_incomplete = True
        first_row += rows
        follows = rows > 0 and rows not in breaks
    return Breaks(between_runs, inside_runs, are_incomplete)


def _breaks_in_run(manifest: Manifest, run: Run, split: str, rows: int, by_turns: bool) -> list[int]:
    """Return the numbers of the split's rows in this run before which other rows lay. The last may be its end."""
    dropped = run.get("dropped", {}).get(split, [])
    if manifest.series and run["split_by"] == "group":  # A series that is a group never leaves its split.
        return dropped
    counts_turns = not manifest.series or (by_turns and run["split_by"] == "column")
    if counts_turns and "breaks" in run:
        return run["breaks"].get(split, [])
    # Each split's rows came together, in the order in which the run lists the splits.
    ends = []
    if run["splits"][:1] != [split]:
        ends.append(0)
    if run["splits"][-1:] != [split]:
        ends.append(rows)
    return sorted([*ends, *dropped])


def _has_unrecorded_breaks(manifest: Manifest, run: Run, by_turns: bool) -> bool:
    if run.get("too_many_dropped") or _source_says(run, "interleaved"):
        return True
    records_rejects = "dropped" in run or ("breaks" in run and not manifest.series)
    if run["rejected_rows"] and not records_rejects:
        return True
    return by_turns and took_turns(run) and "breaks" not in run


def took_turns(run: Run) -> bool:
    """Whether the splits that the sources named alternated."""
    return run["split_by"] == "column" and bool(run.get("interleaved"))


def _source_says(run: Run, fact: str) -> bool:
    """A source that was a dataset says what befell its own rows. Sorting by time undoes that."""
    return not run.get("sorted") and any(facts.get(fact) for facts in run["sources"])


def how_scattered(manifest: Manifest, split: str) -> str:
    """Return how the split's rows lost their neighbours, or "" if they did not."""
    for run in manifest.runs:
        if split not in run["splits"]:
            continue
        if run["shuffled"]:
            return "shuffled"
        keeps_series = manifest.series is not None and run["options"].get("group") == manifest.series
        if run["split_by"] in ("random", "stratified", "group") and not keeps_series:
            return "split at random"
        if _source_says(run, "shuffled"):
            return "made from a dataset that was shuffled or split at random"
    return ""


def run_starts(manifest: Manifest, split: str) -> Iterator[int]:
    """Yield the split's first row from each run."""
    first_row = 0
    for rows in filter(None, manifest._rows_by_run(split)):
        yield first_row
        first_row += rows


def follows(manifest: Manifest, before: SplitSlice, after: SplitSlice) -> bool:
    """Whether two slices meet in one split, or at a cut between splits in row order."""
    if before.split == after.split:
        return before.stop == after.start
    if len(manifest.runs) != 1 or before.stop < manifest.splits[before.split].rows or after.start:
        return False
    return any(
        (first.rows, second.rows) == (SplitSlice(before.split, 0, before.stop), _whole(manifest, after.split))
        and second.follows
        for first, second in pairwise(in_source_order(manifest))
    )


def _whole(manifest: Manifest, split: str) -> SplitSlice:
    return SplitSlice(split, 0, manifest.splits[split].rows)


@dataclass(frozen=True)
class Stretch:
    """Rows of one split that came together in the sources."""

    rows: SplitSlice
    #: Whether it came right after the stretch of another split that is listed before it.
    follows: bool = False


def split_by_split(manifest: Manifest) -> list[Stretch]:
    return [Stretch(_whole(manifest, split)) for split in manifest.splits]


def in_source_order(manifest: Manifest) -> list[Stretch]:
    """Return all rows of a dataset that was cut in row order, in that order: each run's splits in turn."""
    rule = manifest._split_rule
    if rule is None or rule.method != "ordered":
        return split_by_split(manifest)
    rows_by_run = {split: manifest._rows_by_run(split) for split in manifest.splits}
    done = dict.fromkeys(manifest.splits, 0)
    stretches = []
    was_whole = False
    for number, run in enumerate(manifest.runs):
        rows = {split: rows_by_run[split][number] for split in run["splits"] if split in done}
        recorded = run.get("stretches")
        is_recorded = recorded is not None and _rows_of_each(recorded) == rows
        is_in_order = (
            is_recorded or len(rows) == 1 or (run["split_by"] == "ordered" and rows.keys() <= set(rule.shares))
        )
        is_whole = is_in_order and not run["rejected_rows"] and "dropped" not in run
        for position, (split, count) in enumerate(recorded if recorded and is_recorded else rows.items()):
            own = SplitSlice(split, done[split], done[split] + count)
            stretches.append(Stretch(own, is_whole and (was_whole or position > 0)))
            done[split] += count
        was_whole = is_whole
    if done != {name: split.rows for name, split in manifest.splits.items()}:
        return split_by_split(manifest)
    return stretches


def _rows_of_each(stretches: list[Any]) -> dict[str, int]:
    rows: dict[str, int] = {}
    for split, count in stretches:
        rows[split] = rows.get(split, 0) + count
    return rows
