"""Finding the rows that have equal fingerprints, in 16 bytes for each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._integers import arange

_PIECE_ROWS = 1 << 18
_TAG_BITS = np.uint64(24)
_TAG_MASK = np.uint64((1 << 24) - 1)


@dataclass(frozen=True)
class EqualSets:
    """Some sets of two or more equal rows, end to end. The rows of each set ascend."""

    rows: np.ndarray
    #: Where each set starts in `rows`.
    starts: np.ndarray
    tags: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.rows))

    def for_each_row(self, reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce the values of each set, as with `np.minimum`, and give each of its rows the result."""
        return np.repeat(reduction.reduceat(values, self.starts), self.sizes)


class EqualRows:
    """Takes the fingerprints of some of `rows` rows, and then lists the equal ones.

    One word for each row holds the row's number, below the first bits of its fingerprint. Sorting those words brings
    likely copies together. A second word, with 40 more bits of the fingerprint and a tag of 24, tells the true ones.
    """

    def __init__(self, rows: int) -> None:
        self._row_mask = np.uint64((1 << rows.bit_length()) - 1)
        self._sorted_words = np.empty(rows, np.uint64)
        self._second_words = np.empty(rows, np.uint64)
        self._count = 0

    def add(self, rows: np.ndarray, fingerprints: np.ndarray, tags: np.ndarray | None = None) -> None:
        """Add rows by their numbers. The low bits of each of `tags` come back with its row."""
        first_words = fingerprints[:, 0] & ~self._row_mask
        first_words |= rows.astype(np.uint64)
        self._sorted_words[self._count : self._count + len(rows)] = first_words
        self._count += len(rows)
        second_words = fingerprints[:, 1] & ~_TAG_MASK
        if tags is not None:
            second_words |= tags & _TAG_MASK
        self._second_words[rows] = second_words

    def sets(self) -> Iterator[EqualSets]:
        words = self._sorted_words[: self._count]
        words.sort()
        start = 0
        while start < len(words):
            last_word = words[min(start + _PIECE_ROWS, len(words)) - 1]
            stop = int(np.searchsorted(words, last_word | self._row_mask, side="right"))
            sets = self._sets_among(words[start:stop])
            if len(sets.rows):
                yield sets
            start = stop

    def _sets_among(self, words: np.ndarray) -> EqualSets:
        words = words[_has_equal_neighbour(_differs_from_previous(words & ~self._row_mask))]
        rows = (words & self._row_mask).astype(np.int64)
        first_bits = words & ~self._row_mask
        second_words = self._second_words[rows]
        is_first = _differs_from_previous(first_bits)
        if (_differs_from_previous(second_words >> _TAG_BITS) & ~is_first).any():
            order = np.lexsort((second_words >> _TAG_BITS, first_bits))
            rows = rows[order]
            second_words = second_words[order]
            is_first |= _differs_from_previous(second_words >> _TAG_BITS)
        kept = _has_equal_neighbour(is_first)
        starts = arange(np.count_nonzero(kept))[is_first[kept]]
        return EqualSets(rows[kept], starts, second_words[kept] & _TAG_MASK)


def _differs_from_previous(values: np.ndarray) -> np.ndarray:
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


def _has_equal_neighbour(is_first: np.ndarray) -> np.ndarray:
    has_neighbour = ~is_first
    has_neighbour[:-1] |= ~is_first[1:]
    return has_neighbour
