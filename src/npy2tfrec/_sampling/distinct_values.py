"""Grouping all the rows of a store by the value of one feature, in a few bytes for each row."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from .._columns.buffers import offsets_of
from .._integers import arange
from .._store.row_store import RowStore
from .._store.scan import scan

_CODES_PER_STEP = 1 << 20


class Factorization(NamedTuple):
    """A feature's distinct values in the order in which they first appear, and each row's number among them."""

    values: list[Any]
    codes: np.ndarray


class GroupedPositions(NamedTuple):
    """The positions that have code 0, then those that have code 1 and so on, and how many each code has."""

    positions: np.ndarray
    sizes: np.ndarray


def factorize(store: RowStore, name: str, most_values: int) -> Factorization | None:
    """Read a feature that has one value in each row. Return None once it has more than `most_values` distinct ones."""
    code_of_value: dict[Any, int] = {}
    codes = np.empty(store.rows, np.uint8)
    rows_read = 0
    with closing(scan(store, [name])) as pieces:
        for piece in pieces:
            values, value_numbers = piece[name].factorize()
            _, first_rows = np.unique(value_numbers, return_index=True)
            by_first_row = np.argsort(first_rows).tolist()
            piece_codes = np.zeros(len(values), np.int64)
            piece_codes[by_first_row] = [
                code_of_value.setdefault(values[number], len(code_of_value)) for number in by_first_row
            ]
            if len(code_of_value) > most_values:
                return None
            codes = codes.astype(np.min_scalar_type(len(code_of_value)), copy=False)
            codes[rows_read : rows_read + len(value_numbers)] = piece_codes[value_numbers]
            rows_read += len(value_numbers)
    return Factorization(list(code_of_value), codes)


def group_by_code(codes: np.ndarray, distinct: int) -> GroupedPositions:
    """Sort the positions of `codes` by their code. A counting sort in steps takes half the memory of one argsort."""
    step = max(_CODES_PER_STEP, distinct)
    starts = range(0, len(codes), step)
    sizes = np.zeros(distinct, np.int64)
    for start in starts:
        sizes += np.bincount(codes[start : start + step], minlength=distinct)
    positions = np.empty(len(codes), np.uint32 if len(codes) < 2**32 else np.int64)
    next_free = offsets_of(sizes)[:-1]
    for start in starts:
        piece = codes[start : start + step]
        piece_sizes = np.bincount(piece, minlength=distinct)
        shifts = next_free - offsets_of(piece_sizes)[:-1]
        destinations = np.repeat(shifts, piece_sizes) + arange(len(piece))
        positions[destinations] = np.argsort(piece, kind="stable") + start
        next_free = next_free + piece_sizes
    return GroupedPositions(positions, sizes)
