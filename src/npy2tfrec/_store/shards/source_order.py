"""The order that a dataset's rows had in its sources, across its splits.

A *run* is one conversion or append. A dataset is cut in the sources' order if it was converted with `ordered=True`.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ..._format.manifest import Manifest
from ..._format.split_expressions import SplitSlice


@dataclass(frozen=True)
class Stretch:
    """Rows of one split that came together in the sources."""

    rows: SplitSlice
    #: Whether, in the sources, its first row came right after the last row of the previous stretch in the list.
    follows: bool = False


def _whole(manifest: Manifest, split: str) -> SplitSlice:
    return SplitSlice(split, 0, manifest.splits[split].rows)


def split_by_split(manifest: Manifest) -> list[Stretch]:
    """Return each split as one stretch."""
    return [Stretch(_whole(manifest, split)) for split in manifest.splits]


def in_source_order(manifest: Manifest) -> list[Stretch]:
    """Return all rows in the order of the sources, if the dataset was cut in that order. Otherwise split by split."""
    rule = manifest._split_rule
    if rule is None or rule.method != "ordered":
        return split_by_split(manifest)
    rows_by_run = {split: manifest._rows_by_run(split) for split in manifest.splits}
    next_row = dict.fromkeys(manifest.splits, 0)
    stretches = []
    previous_run_was_unbroken = False
    for number, run in enumerate(manifest._runs):
        rows_by_split = {split: rows_by_run[split][number] for split in run.splits if split in manifest.splits}
        if run.stretches and _rows_of_each_split(run.stretches) == rows_by_split:
            pieces = run.stretches
            is_in_order = True
        else:
            pieces = list(rows_by_split.items())
            was_cut_by_rule = run.split_by == "ordered" and rows_by_split.keys() <= set(rule.shares)
            is_in_order = len(pieces) == 1 or was_cut_by_rule
        is_unbroken = is_in_order and not run.rejected_rows and run.dropped is None
        for position, (split, rows) in enumerate(pieces):
            follows = is_unbroken and (previous_run_was_unbroken or position > 0)
            stretches.append(Stretch(SplitSlice(split, next_row[split], next_row[split] + rows), follows))
            next_row[split] += rows
        previous_run_was_unbroken = is_unbroken
    if next_row != {name: split.rows for name, split in manifest.splits.items()}:
        return split_by_split(manifest)
    return stretches


def _rows_of_each_split(stretches: list[Any]) -> dict[str, int]:
    totals = Counter[str]()
    for split, rows in stretches:
        totals[split] += rows
    return dict(totals)


def slice_follows(manifest: Manifest, before: SplitSlice, after: SplitSlice) -> bool:
    """Whether two slices meet in one split, or at a cut between splits that was made in the order of the rows."""
    if before.split == after.split:
        return before.stop == after.start
    if len(manifest.runs) != 1 or before.stop < manifest.splits[before.split].rows or after.start:
        return False
    neighbours = (_whole(manifest, before.split), _whole(manifest, after.split))
    pairs = pairwise(in_source_order(manifest))
    return any((first.rows, second.rows) == neighbours and second.follows for first, second in pairs)
