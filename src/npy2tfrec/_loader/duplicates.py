"""Counting the rows of a dataset that have identical inputs, within each split and between each pair of splits."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._codec.fingerprints import fingerprints
from .._columns.buffers import offsets_of
from .._format.manifest import Manifest
from .._format.schema import identifying_features
from .._integers import arange, int64s
from .._progress import Progress
from .._statistics.equal_rows import EqualRows, EqualSets
from .._store.row_store import Columns
from .._store.scan import map_pieces
from .._store.shards.store import ShardStore

_EXAMPLES = 3


class DuplicateExample(NamedTuple):
    """A row, and the earlier row that it is a copy of. Each is numbered within its own split."""

    row: int
    original: int
    labels_differ: bool


@dataclass
class Duplicates:
    """The rows of one split whose inputs are also in another, or earlier in the same one."""

    split: str
    also_in: str
    rows: int = 0
    #: How many of those rows have other labels than the first such row of `also_in`.
    different_labels: int = 0
    #: The first few of those rows.
    examples: list[DuplicateExample] = field(default_factory=list)

    def add(self, rows: np.ndarray, originals: np.ndarray, labels_differ: np.ndarray) -> None:
        self.rows += len(rows)
        self.different_labels += int(np.count_nonzero(labels_differ))
        first = np.argsort(rows)[:_EXAMPLES]
        examples = map(DuplicateExample, rows[first].tolist(), originals[first].tolist(), labels_differ[first].tolist())
        self.examples = sorted([*self.examples, *examples])[:_EXAMPLES]


def compared_features(manifest: Manifest) -> list[str]:
    """Return the names of the features in which two rows must be equal to be duplicates."""
    all_names = [feature.name for feature in manifest.features]
    return identifying_features(manifest.inputs, all_names, manifest.series, manifest.time)


def count_duplicates(manifest: Manifest, progress: Progress) -> list[Duplicates]:
    """Return the counts of each split against itself and against every earlier one. Train is the earliest."""
    splits = sorted(manifest.splits, key=lambda split: split != "train")
    first_rows = offsets_of(int64s([manifest.splits[split].rows for split in splits]))
    counts = {
        (later, earlier): Duplicates(splits[later], splits[earlier])
        for later in range(len(splits))
        for earlier in range(later + 1)
    }
    for sets in _equal_rows(manifest, splits, progress).sets():
        _count_sets(sets, first_rows, counts)
    return list(counts.values())


def _equal_rows(manifest: Manifest, splits: list[str], progress: Progress) -> EqualRows:
    """Fingerprint the inputs of all rows, which are numbered through the splits. Each is tagged with its labels."""
    compared = compared_features(manifest)

    def fingerprint_inputs_and_labels(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        rows = len(columns[compared[0]])
        inputs = fingerprints((columns[name] for name in compared), rows)
        labels = fingerprints((columns[name] for name in manifest.labels), rows)
        return inputs, labels[:, 0]  # A fingerprint is two integers, and a tag is only one.

    store = ShardStore(manifest, "+".join(splits))
    equal_rows = EqualRows(store.rows)
    rows_read = 0
    with closing(map_pieces(fingerprint_inputs_and_labels, store, [*compared, *manifest.labels])) as pieces:
        for inputs, labels in pieces:
            equal_rows.add(arange(rows_read, rows_read + len(labels)), inputs, labels)
            rows_read += len(labels)
            progress("Comparing", len(labels) * store.blocks.row_bytes)
    return equal_rows


def _count_sets(sets: EqualSets, first_rows: np.ndarray, counts: dict[tuple[int, int], Duplicates]) -> None:
    """Add some sets of equal rows to the counts, whose keys are the numbers of a later and an earlier split."""
    split_of_row = np.searchsorted(first_rows, sets.rows, side="right") - 1
    positions = arange(len(split_of_row))
    for earlier in _distinct(split_of_row):
        # For each row, this is the position of its set's first row in the earlier split, or one past the end.
        originals = sets.for_each_row(np.minimum, np.where(split_of_row == earlier, positions, len(positions)))
        all_copies = np.flatnonzero(originals < positions)
        for later in _distinct(split_of_row[all_copies]):
            copies = all_copies[split_of_row[all_copies] == later]
            counts[later, earlier].add(
                sets.rows[copies] - first_rows[later],
                sets.rows[originals[copies]] - first_rows[earlier],
                sets.tags[copies] != sets.tags[originals[copies]],
            )


def _distinct(small_numbers: np.ndarray) -> list[int]:
    """Return the distinct numbers in ascending order, without the sort that `np.unique` needs."""
    return np.flatnonzero(np.bincount(small_numbers)).tolist()
