"""Counting the rows of a dataset that have identical inputs, within each split and between each pair of splits."""

from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from .._codec.fingerprints import fingerprints
from .._columns.buffers import offsets_of
from .._columns.column import Column
from .._format.manifest import Manifest
from .._format.schema import identifying_features
from .._integers import arange, int64s
from .._progress import Progress
from .._statistics.equal_rows import EqualRows, EqualSets
from .._store.scan import map_pieces
from .._store.shards.store import View

_EXAMPLES = 3


@dataclass
class Duplicates:
    """The rows of one split whose inputs are also in another, or earlier in the same one."""

    split: str
    also_in: str
    rows: int = 0
    #: How many of those rows have other labels than the first such row of `also_in`.
    different_labels: int = 0
    #: The first few, each as its number, the number of that row of `also_in`, and whether their labels differ.
    examples: list[tuple[int, int, bool]] = field(default_factory=list)

    def add(self, rows: np.ndarray, originals: np.ndarray, labels_differ: np.ndarray) -> None:
        self.rows += len(rows)
        self.different_labels += int(np.count_nonzero(labels_differ))
        first = np.argsort(rows)[:_EXAMPLES]
        examples = zip(rows[first].tolist(), originals[first].tolist(), labels_differ[first].tolist(), strict=True)
        self.examples = sorted([*self.examples, *examples])[:_EXAMPLES]


def compared_features(manifest: Manifest) -> list[str]:
    return identifying_features(manifest.inputs, list(manifest._by_name), manifest.series, manifest.time)


def count_duplicates(manifest: Manifest, progress: Progress) -> list[Duplicates]:
    """Return the counts of each split against itself and against every earlier one. Train is the earliest."""
    splits = sorted(manifest.splits, key=lambda split: split != "train")
    first_rows = offsets_of(int64s([manifest.splits[split].rows for split in splits]))
    counts = {
        (place, earlier): Duplicates(split, splits[earlier])
        for place, split in enumerate(splits)
        for earlier in range(place + 1)
    }
    for sets in _equal_rows(manifest, splits, progress).sets():
        _count_sets(sets, first_rows, counts)
    return list(counts.values())


def _equal_rows(manifest: Manifest, splits: list[str], progress: Progress) -> EqualRows:
    """Number the rows of the splits end to end, and tag each with its labels."""
    compared = compared_features(manifest)

    def inputs_and_labels(columns: dict[str, Column]) -> tuple[np.ndarray, np.ndarray]:
        rows = len(columns[compared[0]])
        labels = fingerprints((columns[name] for name in manifest.labels), rows)
        return fingerprints((columns[name] for name in compared), rows), labels[:, 0]

    view = View(manifest, "+".join(splits))
    equal_rows = EqualRows(view.rows)
    done = 0
    with closing(map_pieces(inputs_and_labels, view, [*compared, *manifest.labels])) as pieces:
        for inputs, labels in pieces:
            equal_rows.add(arange(done, done + len(labels)), inputs, labels)
            done += len(labels)
            progress("Comparing", len(labels) * view.table.row_bytes)
    return equal_rows


def _count_sets(sets: EqualSets, first_rows: np.ndarray, counts: dict[tuple[int, int], Duplicates]) -> None:
    places = np.searchsorted(first_rows, sets.rows, side="right") - 1
    positions = arange(len(places))
    for earlier in np.flatnonzero(np.bincount(places)).tolist():
        # For each row, the position of its set's first row in the earlier split, or one past the end.
        originals = sets.for_each_row(np.minimum, np.where(places == earlier, positions, len(places)))
        copies = np.flatnonzero(originals < positions)
        for place in np.flatnonzero(np.bincount(places[copies])).tolist():
            own = copies[places[copies] == place]
            counts[place, earlier].add(
                sets.rows[own] - first_rows[place],
                sets.rows[originals[own]] - first_rows[earlier],
                sets.tags[own] != sets.tags[originals[own]],
            )
