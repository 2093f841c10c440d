"""Finding the rows that have equal fingerprints, in 16 bytes for each row.

A fingerprint is a 128-bit hash of a row's values. A *tag* is 24 bits that the caller keeps with a row, and that play no
part in the comparison. For example, a hash of the labels as the tag shows whether duplicates have different labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._integers import arange

#: About this many rows are compared at a time, which bounds the temporary arrays.
_PIECE_ROWS = 1 << 18
_TAG_BITS = np.uint64(24)
_TAG_MASK = np.uint64((1 << 24) - 1)


@dataclass(frozen=True)
class EqualSets:
    """Some sets of two or more equal rows, end to end. The rows of each set ascend."""

    rows: np.ndarray
    #: Where each set starts in `rows`.
    starts: np.ndarray
    #: The tag that each of `rows` was added with.
    tags: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.rows))

    def for_each_row(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce the values of each set, as with `np.minimum`, and give each of its rows the result."""
        return np.repeat(reduction.reduceat(values, self.starts), self.sizes)


class EqualRows:
    """A table that takes the fingerprints of rows whose numbers are below `rows`, and then lists the equal rows.

    Each row has two 64-bit words. The first has part of the fingerprint in its high bits and the row's number in its
    low bits, so sorting the first words brings likely copies together. The second has 40 more bits of the fingerprint
    in its high bits, which tell the true copies, and the tag in its low 24.
    """

    def __init__(self, rows: int) -> None:
        self._row_mask = np.uint64((1 << rows.bit_length()) - 1)
        #: These are in the order in which rows were added, until `sets` sorts them.
        self._first_words = np.empty(rows, np.uint64)
        #: These are indexed by row number.
        self._second_words = np.empty(rows, np.uint64)
        self._count = 0

    def add(self, rows: np.ndarray, fingerprints: np.ndarray, tags: np.ndarray | None = None) -> None:
        """Add rows by their numbers. The low bits of each of `tags` come back with its row."""
        first_words = fingerprints[:, 0] & ~self._row_mask
        first_words |= rows.astype(np.uint64)
        self._first_words[self._count : self._count + len(rows)] = first_words
        self._count += len(rows)
        second_words = fingerprints[:, 1] & ~_TAG_MASK
        if tags is not None:
            second_words |= tags & _TAG_MASK
        self._second_words[rows] = second_words

    def sets(self) -> Iterator[EqualSets]:
        """Yield all the sets of equal rows, some at a time."""
        first_words = self._first_words[: self._count]
        first_words.sort()
        start = 0
        while start < len(first_words):
            stop = self._end_of_piece(first_words, start)
            sets = self._sets_among(first_words[start:stop])
            if len(sets.rows):
                yield sets
            start = stop

    def _end_of_piece(self, first_words: np.ndarray, start: int) -> int:
        """Return the position about `_PIECE_ROWS` after `start` at which a cut parts no likely copies."""
        last_word = first_words[min(start + _PIECE_ROWS, len(first_words)) - 1]
        return int(np.searchsorted(first_words, last_word | self._row_mask, side="right"))

    def _sets_among(self, first_words: np.ndarray) -> EqualSets:
        """Return the sets of equal rows among some sorted first words."""
        is_candidate = _is_in_longer_run(_starts_run(first_words & ~self._row_mask))
        first_words = first_words[is_candidate]
        rows = (first_words & self._row_mask).astype(np.int64)
        first_bits = first_words & ~self._row_mask
        second_words = self._second_words[rows]

        starts_set = _starts_run(first_bits)
        has_false_matches = (_starts_run(second_words >> _TAG_BITS) & ~starts_set).any()
        if has_false_matches:
            order = np.lexsort((second_words >> _TAG_BITS, first_bits))
            rows = rows[order]
            second_words = second_words[order]
            starts_set |= _starts_run(second_words >> _TAG_BITS)

        has_copy = _is_in_longer_run(starts_set)
        starts = arange(np.count_nonzero(has_copy))[starts_set[has_copy]]
        return EqualSets(rows[has_copy], starts, second_words[has_copy] & _TAG_MASK)


def _starts_run(values: np.ndarray) -> np.ndarray:
    """Return whether each value starts a run of equal values."""
    starts_run = np.ones(len(values), bool)
    starts_run[1:] = values[1:] != values[:-1]
    return starts_run


def _is_in_longer_run(starts_run: np.ndarray) -> np.ndarray:
    """Return whether each value is in a run of two or more, given where the runs start."""
    is_in_run = ~starts_run
    is_in_run[:-1] |= ~starts_run[1:]
    return is_in_run
