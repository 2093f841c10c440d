"""Leaving out the rows that have the same inputs as another row, for `drop_duplicates=True`."""

import numpy as np

from ..._errors import SourceError
from ..._format.names import is_fold
from ..._integers import int64s
from ..._options.allow import Check
from ..._statistics.equal_rows import EqualSets
from ..._wording import option, quoted
from ..._writer.splitting.splitter import LEFT_OUT
from .row_keys import IDENTITY, RowKeys

# Among equal rows, the first with the lowest of these ranks stays.
_EXISTING = 0
_TEST = 1
_HELD_OUT = 2
_TRAINING = 3


def is_for_training(split: str) -> bool:
    return split == "train" or is_fold(split)


def _rank_of(split: str) -> int:
    if is_for_training(split):
        return _TRAINING
    return _TEST if split == "test" else _HELD_OUT


def drop_duplicates(keys: RowKeys) -> int:
    """Leave out all but one row of each distinct input, and return how many were left out.

    A row that the dataset has already stays. Otherwise test wins over other held-out splits, and those over train.
    """
    places = keys.places
    # A row's place is its position among `keys.splits`. A row without a split yet has -1, and so ranks as training.
    rank_of_place = int64s([*map(_rank_of, keys.splits), _TRAINING])
    dropped = 0
    for sets in keys.equal_sets(IDENTITY, np.ones(len(keys), bool)):
        is_new = sets.rows >= keys.existing_rows
        split_ranks = rank_of_place[places[sets.rows]]
        _check_held_out_rows_can_stay(keys, sets, is_new, split_ranks)
        ranks = np.where(is_new, split_ranks, _EXISTING)
        # This orders the rows by rank, and then by their position.
        precedence = ranks * len(keys) + sets.rows
        stays = precedence == sets.for_each_row(np.minimum, precedence)
        duplicates = sets.rows[is_new & ~stays]
        places[duplicates] = LEFT_OUT
        dropped += len(duplicates)
    return dropped


def _check_held_out_rows_can_stay(keys: RowKeys, sets: EqualSets, is_new: np.ndarray, split_ranks: np.ndarray) -> None:
    """Refuse a new held-out row that equals an existing training row, which is the one that ought to go."""
    is_training = split_ranks == _TRAINING
    is_trained_on = sets.for_each_row(np.logical_or, ~is_new & is_training)
    leaked_rows = sets.rows[is_trained_on & is_new & ~is_training]
    if len(leaked_rows):
        row = leaked_rows[0]
        raise SourceError(
            f"Row {keys.source_row(row):,}, of {quoted(keys.split_of(row))}, has the inputs of a row that "
            "is trained on, which an append cannot remove.",
            f"Append with {Check.DUPLICATES.override} instead, and then convert the dataset itself with "
            f"{option('drop_duplicates', True)}.",
        )
