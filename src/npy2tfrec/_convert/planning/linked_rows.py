"""Keeping rows that share a media file or a group in one split.

Such rows are *linked*, as are rows that are linked to the same row. The first of some linked rows is their *leader*,
and the others are its *followers*.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..._errors import SourceError
from ..._integers import arange
from ..._media.media_type import MediaType
from ..._options.allow import Check
from ..._wording import option, quoted
from ..._writer.splitting.splitter import LEFT_OUT, UNDRAWN
from .row_keys import GROUP, RowKeys


def find_leaders(keys: RowKeys, linking_keys: Sequence[str]) -> np.ndarray:
    """Return each row's leader, which may be the row itself. Rows are linked by an equal value of any of these keys.

    Only the dataset's existing rows and the rows that have no split yet are linked. A row whose split its source names
    is never moved.
    """
    can_be_linked = keys.places == UNDRAWN
    can_be_linked[: keys.existing_rows] = True
    leaders = arange(len(keys)).astype(np.min_scalar_type(len(keys)))
    while True:
        has_changed = False
        for key in linking_keys:
            for sets in keys.equal_sets(key, can_be_linked):
                current = leaders[sets.rows]
                lowest = sets.for_each_row(np.minimum, current)
                leaders[sets.rows] = lowest
                # With one key, the sets are final. With several, a row can link two sets, which takes another round.
                if len(linking_keys) > 1 and (lowest != current).any():
                    has_changed = True
        if not has_changed:
            return leaders
        leaders = leaders[leaders]  # Each row takes its leader's leader, which shortens long chains of links.


def move_cuts_past_copies(keys: RowKeys, leaders: np.ndarray, is_follower: np.ndarray) -> None:
    """Move each boundary between ordered splits forwards, so that it parts no consecutive rows with the same leader."""
    continues_previous = is_follower & np.append(False, leaders[1:] == leaders[:-1])
    first_of_stretch = np.maximum.accumulate(np.where(continues_previous, 0, arange(len(keys))))
    keys.places[:] = keys.places[first_of_stretch]


def check_copies_are_together(keys: RowKeys, leaders: np.ndarray, is_follower: np.ndarray, media: MediaType) -> None:
    """Refuse ordered splits that part copies of a file, since no cut can bring distant rows together."""
    parted_rows = np.flatnonzero(is_follower & (keys.places != keys.places[leaders]))
    if len(parted_rows):
        row = parted_rows[0]
        raise SourceError(
            f"Row {keys.source_row(row):,} would go to {quoted(keys.split_of(row))}, "
            f"and the same {media.name} is in {quoted(keys.split_of(leaders[row]))}.",
            f"If the copies do no harm, as with blank frames, use {Check.DUPLICATES.override}.",
        )


def check_groups_are_whole(keys: RowKeys, column: str, shares: Mapping[str, float] | None) -> None:
    """Refuse a new row that is in another split than the first row of its group.

    The error names the `column` of groups, and suggests the `shares` of the dataset that is appended to, if any.
    """
    places = keys.places
    for sets in keys.equal_sets(GROUP, places != LEFT_OUT):
        first_rows = sets.for_each_row(np.minimum, sets.rows)
        is_new = sets.rows >= keys.existing_rows
        is_parted = is_new & (places[sets.rows] != places[first_rows])
        if not is_parted.any():
            continue
        position = int(is_parted.argmax())
        row = sets.rows[position]
        if shares:
            fix = option("split", dict(shares))
        else:
            fix = f"{option('split')} shares that name every split of these rows"
        raise SourceError(
            f"Row {keys.source_row(row):,} would go to {quoted(keys.split_of(row))}, and its "
            f"{quoted(column)} is in {quoted(keys.split_of(first_rows[position]))}: that would leak a group.",
            f"Give {fix}, so that each row joins its group. "
            f"To let groups span splits, use {Check.SPLIT_RULE.override}.",
        )
