"""Noticing an append that adds rows a second time, and telling that from rows that are equal by chance."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ..._errors import SourceError
from ..._options.allow import Check
from ..._statistics.equal_rows import EqualSets
from ..._storage import Location
from ..._wording import counted, option
from ..._writer.splitting.splitter import LEFT_OUT
from .row_keys import RowKeys

# More copies than this many standard deviations above chance are no accident.
_DEVIATIONS = 4
# With fewer values than this, their numbers of rows may have a common divisor by chance.
_MANY_VALUES = 20


def check_rows_are_new(keys: RowKeys, key: str, dataset: Location) -> None:
    """Refuse an append that puts copies of a dataset's rows in other splits than theirs, unless that is chance."""
    overlap = _measure_overlap(keys, key)
    if overlap.leaked_copies and overlap.is_beyond_chance:
        raise SourceError(
            f"{dataset} already has {overlap.copies:,} of these {counted(overlap.new_rows, 'row')}, and "
            f"{overlap.leaked_copies:,} of them would land in another split than their copy.",
            f"Add only the new rows with {option('drop_duplicates', True)}. "
            f"If they are new rows that happen to be equal, use {Check.DUPLICATES.override}.",
        )


@dataclass
class _Overlap:
    """How an append's rows compare with a dataset's. All rows that are equal have one *value*."""

    new_rows: int
    new_values: int
    #: How many new rows equal another new row.
    new_rows_with_twins: int = 0
    #: How many new rows equal a stored one, and how many of those would be in another split than it.
    copies: int = 0
    leaked_copies: int = 0
    #: How many values are stored once, twice and so on: {1: 90, 2: 5} is 90 lone rows and 5 pairs of equal rows.
    stored_values: Counter[int] = field(default_factory=Counter)
    #: The same, for only those stored values that the new rows have too.
    repeated_values: Counter[int] = field(default_factory=Counter)

    @property
    def is_beyond_chance(self) -> bool:
        """Whether more stored values recur than would if the new rows were a fresh sample of the same distribution.

        The share of rows whose value is stored only once is taken for the chance of an unseen value (Good-Turing).
        """
        # Where every row is stored twice, as after a repeated append, two rows count as one.
        multiple = math.gcd(*self.stored_values) if self.stored_values.total() >= _MANY_VALUES else 1
        stored_rows = sum(rows * values for rows, values in self.stored_values.items()) / multiple
        stored_once = self.stored_values[multiple]
        chance_of_stored_value = _smoothed_share(stored_rows - stored_once, stored_rows)
        if _exceeds_chance(self.repeated_values.total(), self.new_values, chance_of_stored_value):
            return True
        # If the append has all the stored rows and many more, few of its values are stored, and the test above misses
        # it. So ask the reverse too: whether too many of the values that are stored once are among the new rows.
        chance_of_new_value = _smoothed_share(self.new_rows_with_twins, self.new_rows)
        return _exceeds_chance(self.repeated_values[multiple], stored_once, chance_of_new_value)


def _smoothed_share(part: float, whole: float) -> float:
    """Return a share as if there were one more pair of equal rows, so that a small sample never gives a chance of 0."""
    return (part + 2) / (whole + 2)


def _exceeds_chance(hits: int, trials: int, chance: float) -> bool:
    """Whether there are far more hits than a binomial distribution would give."""
    expected = trials * chance
    deviation = math.sqrt(expected * (1 - chance))
    return hits > expected + _DEVIATIONS * deviation


def _measure_overlap(keys: RowKeys, key: str) -> _Overlap:
    """Compare the new rows that are to be written with the stored ones, by one fingerprint."""
    new_rows = int(np.sum(keys.places[keys.existing_rows :] != LEFT_OUT))
    overlap = _Overlap(new_rows, new_values=new_rows)
    # The sets have two rows or more, so the stored rows that equal no other row are those that no set has.
    stored_alone = keys.existing_rows
    for sets in keys.equal_sets(key, keys.places != LEFT_OUT):
        is_stored = sets.rows < keys.existing_rows
        stored_counts = np.add.reduceat(is_stored.astype(np.int64), sets.starts)
        new_counts = sets.sizes - stored_counts
        has_stored = stored_counts > 0
        stored_alone -= int(stored_counts.sum())
        overlap.stored_values.update(_histogram(stored_counts[has_stored]))
        overlap.repeated_values.update(_histogram(stored_counts[has_stored & (new_counts > 0)]))
        overlap.new_values -= int(np.maximum(new_counts - 1, 0).sum())
        overlap.new_rows_with_twins += int(new_counts[new_counts > 1].sum())
        overlap.copies += int(new_counts[has_stored].sum())
        overlap.leaked_copies += _count_leaked_copies(keys, sets, is_stored)
    overlap.stored_values += Counter({1: stored_alone})
    return overlap


def _count_leaked_copies(keys: RowKeys, sets: EqualSets, is_stored: np.ndarray) -> int:
    """Return how many new rows of these sets equal a stored row of another split."""
    places = keys.places[sets.rows]
    # New rows get places beyond either end, so that only stored rows count for the minimum and the maximum.
    lowest_stored = sets.for_each_row(np.minimum, np.where(is_stored, places, len(keys.splits)))
    highest_stored = sets.for_each_row(np.maximum, np.where(is_stored, places, -1))
    is_stored_elsewhere = (lowest_stored < places) | (highest_stored > places)
    return int(np.sum(~is_stored & is_stored_elsewhere))


def _histogram(numbers: np.ndarray) -> dict[int, int]:
    """Return how often each number occurs."""
    distinct, counts = np.unique(numbers, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
