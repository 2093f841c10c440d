"""Which of a store's rows were neighbours in the sources. Only those may share a sliding window."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._format.schema import Feature
from .._integers import int64s


class Adjacency:
    """Says that every row followed the one before it. A store that knows better has a subclass.

    A *break* is a row that did not follow the row before it.
    """

    #: How the rows lost all their neighbours, such as "shuffled". It is empty if they did not.
    how_scattered = ""
    #: The name of a column whose dates ran backwards in a source, and that is not stored as dates.
    newest_first: str | None = None
    #: Whether the sources named each row's split, and the splits alternated.
    splits_took_turns = False
    #: The ascending times just before which rows were dropped, from sources that were then sorted.
    dropped_times: Sequence[Any] = ()

    def run_starts(self) -> np.ndarray:
        """Return the first row of each run, which is one conversion or append. Time may go back at those rows."""
        return int64s([0])

    def breaks(self, *, counts_turns: bool, jumps_over_rows: bool) -> np.ndarray:
        """Return the ascending breaks.

        Args:
            counts_turns: Whether a *turn*, a place where another split's rows lay between two rows, is a break even in
                a dataset that has `series=`. If it is not, the caller finds the other split's rows by their times, or
                knows that they belong to other series.
            jumps_over_rows: Whether the user lets windows span the places where rows are absent.
        """
        return int64s([])

    def overlapping_splits(self, time: Feature) -> list[str]:
        """Return the splits that may have rows whose time lies between those of two neighbouring rows."""
        return []
