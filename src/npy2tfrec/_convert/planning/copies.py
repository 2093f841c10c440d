"""Rows that are copies of each other, or share an image or a group: dropping them, and keeping them together."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..._errors import SourceError, counted, option, quoted
from ..._format.names import is_fold
from ..._integers import arange, int64s
from ..._options.allow import Check
from ..._writer.splitting.splitter import LEFT_OUT, UNDRAWN
from .row_keys import GROUP, IDENTITY, RowKeys

# Rows may be equal by chance. More copies than this many standard deviations above that chance are no accident.
_DEVIATIONS = 4
_MANY_VALUES = 20
# Of duplicates, the row with the lowest rank stays.
_EXISTING, _TEST, _HELD_OUT, _TRAINING = range(4)


def is_for_training(split: str) -> bool:
    return split == "train" or is_fold(split)


def _rank_of(split: str) -> int:
    if is_for_training(split):
        return _TRAINING
    return _TEST if split == "test" else _HELD_OUT


def drop_duplicates(keys: RowKeys) -> int:
    """Leave out all but one row of each distinct input, and return how many that were.

    A row that the dataset has already stays. Otherwise test wins over other held-out splits, and those over train.
    """
    places = keys.places
    rank_of_place = int64s([*map(_rank_of, keys.splits), _TRAINING])  # The last is that of UNDRAWN.
    dropped = 0
    for sets in keys.equal_sets(IDENTITY, np.ones(len(keys), bool)):
        is_new = sets.rows >= keys.existing_rows
        split_ranks = rank_of_place[places[sets.rows]]
        is_trained_on = sets.for_each_row(np.logical_or, ~is_new & (split_ranks == _TRAINING))
        losing = np.flatnonzero(is_trained_on & is_new & (split_ranks < _TRAINING))
        if len(losing):
            split = keys.splits[places[sets.rows[losing[0]]]]
            raise SourceError(
                f"Row {sets.rows[losing[0]] - keys.existing_rows:,}, of {quoted(split)}, has the inputs of a row that "
                "is trained on, which an append cannot remove.",
                f"Append with {Check.DUPLICATES.override} instead, and then convert the dataset itself with "
                f"{option('drop_duplicates', True)}.",
            )
        precedence = np.where(is_new, split_ranks, _EXISTING) * len(keys) + sets.rows
        losers = sets.rows[is_new & (precedence != sets.for_each_row(np.minimum, precedence))]
        places[losers] = LEFT_OUT
        dropped += len(losers)
    return dropped


def find_leaders(keys: RowKeys, shared: Sequence[str]) -> np.ndarray:
    """Return for each row the first row that it is linked to, through equal values of the `shared` keys.

    Only existing rows and those that are yet to be drawn are linked, since a declared split is never changed.
    """
    is_linked = keys.places == UNDRAWN
    is_linked[: keys.existing_rows] = True
    leaders = arange(len(keys)).astype(np.min_scalar_type(len(keys)))
    has_changed = True
    while has_changed:
        has_changed = False
        for key in shared:
            for sets in keys.equal_sets(key, is_linked):
                current = leaders[sets.rows]
                lowest = sets.for_each_row(np.minimum, current)
                leaders[sets.rows] = lowest
                # With one key, the sets are final. With several, a row can link two sets.
                has_changed |= len(shared) > 1 and bool((lowest != current).any())
        if has_changed:
            leaders = leaders[leaders]
    return leaders


def check_groups_are_whole(keys: RowKeys, column: str, shares: Mapping[str, float] | None) -> None:
    """`shares` are those of the dataset that is appended to, if there is one."""
    how = option("split", dict(shares)) if shares else f"{option('split')} shares that name every split of these rows"
    places = keys.places
    for sets in keys.equal_sets(GROUP, places != LEFT_OUT):
        first_places = places[sets.for_each_row(np.minimum, sets.rows)]
        is_astray = (sets.rows >= keys.existing_rows) & (places[sets.rows] != first_places)
        if is_astray.any():
            position = int(is_astray.argmax())
            row = sets.rows[position]
            raise SourceError(
                f"Row {row - keys.existing_rows:,} would go to {quoted(keys.splits[places[row]])}, and its "
                f"{quoted(column)} is in {quoted(keys.splits[first_places[position]])}: that would leak a group.",
                f"Give {how}, so that each row joins its group. "
                f"To let groups span splits, use {Check.SPLIT_RULE.override}.",
            )


@dataclass
class _Overlap:
    """How an append's rows compare with a dataset's. A value is a set of equal rows."""

    new_rows: int
    new_values: int
    #: How many new rows equal another new row.
    new_rows_with_twins: int = 0
    #: How many new rows equal a stored one, and how many of those would be in another split than it.
    copies: int = 0
    leaked: int = 0
    #: The stored values by how many rows each has: all of them, and those that come again.
    stored: Counter[int] = field(default_factory=Counter)
    repeated: Counter[int] = field(default_factory=Counter)

    @property
    def is_beyond_chance(self) -> bool:
        """Whether more values come again than would if the new rows were drawn as the stored ones were.

        A value that is stored once stands for those yet to be seen, as in the Good-Turing estimate.
        """
        # Where every row is stored twice, as after a repeated append, two rows count as one.
        unit = math.gcd(*self.stored) if self.stored.total() >= _MANY_VALUES else 1
        rows = sum(size * values for size, values in self.stored.items()) / unit
        singles = self.stored[unit]
        chance_of_old_value = (rows - singles + 2) / (rows + 2)
        if _exceeds(self.repeated.total(), self.new_values, chance_of_old_value):
            return True
        # A file with all the stored rows and many more shows only the other way round, in the stored rows that it has.
        chance_of_new_value = (self.new_rows_with_twins + 2) / (self.new_rows + 2)
        return _exceeds(self.repeated[unit], singles, chance_of_new_value)


def _exceeds(hits: int, trials: int, chance: float) -> bool:
    return hits > trials * chance + _DEVIATIONS * math.sqrt(trials * chance * (1 - chance))


def _count_sizes(sizes: np.ndarray) -> dict[int, int]:
    distinct, counts = np.unique(sizes, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _overlap(keys: RowKeys, key: str) -> _Overlap:
    places = keys.places
    new_rows = int(np.sum(places[keys.existing_rows :] != LEFT_OUT))
    overlap = _Overlap(new_rows, new_rows)
    stored_alone = keys.existing_rows
    for sets in keys.equal_sets(key, places != LEFT_OUT):
        is_old = sets.rows < keys.existing_rows
        old_counts = np.add.reduceat(is_old.astype(np.int64), sets.starts)
        new_counts = sets.sizes - old_counts
        stored_alone -= int(old_counts.sum())
        overlap.stored.update(_count_sizes(old_counts[old_counts > 0]))
        overlap.repeated.update(_count_sizes(old_counts[(old_counts > 0) & (new_counts > 0)]))
        overlap.new_values -= int(np.maximum(new_counts - 1, 0).sum())
        overlap.new_rows_with_twins += int(new_counts[new_counts > 1].sum())
        overlap.copies += int(new_counts[old_counts > 0].sum())
        own_places = places[sets.rows]
        lowest = sets.for_each_row(np.minimum, np.where(is_old, own_places, len(keys.splits)))
        highest = sets.for_each_row(np.maximum, np.where(is_old, own_places, -1))
        overlap.leaked += int(np.sum(~is_old & ((lowest < own_places) | (highest > own_places))))
    overlap.stored += Counter({1: stored_alone})
    return overlap


def check_rows_are_new(keys: RowKeys, key: str, dataset: object) -> None:
    """Refuse an append that puts copies of a dataset's rows in other splits than theirs, unless that is chance."""
    overlap = _overlap(keys, key)
    if overlap.leaked and overlap.is_beyond_chance:
        raise SourceError(
            f"{dataset} already has {overlap.copies:,} of these {counted(overlap.new_rows, 'row')}, and "
            f"{overlap.leaked:,} of them would land in another split than their copy.",
            f"Add only the new rows with {option('drop_duplicates', True)}. "
            f"If they are new rows that happen to be equal, use {Check.DUPLICATES.override}.",
        )
