"""Cells that each hold an array of numbers, as Python, NumPy or JSON print one. See --array."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import TEXT, bitmap_of, make_strings, string_parts, to_arrow
from ....._format.schema import Feature
from ..syntax.byte_search import byte_table
from ..values import numbers
from ..values.matching import contains, text_array
from .column import Cells

# It finds an item left out, as in [1,,2], or both kinds of separator, as in 1,5 2,5, where commas may be decimal marks.
_MALFORMED = r"(?s)[,\[]\s*,|\d,\d(?:.*\d)?\s+[-+]?\d|\d\s+[-+]?\d(?:.*\d)?,\d"
# It finds the name of a type around a value, as in np.float64(0.5) and array([1], dtype=int8).
_TYPE_NAME = r"(?:np\.\w+|array|tensor)\(([^()]*?)(?:,\s*dtype=[\w.]+)?\)"


class _Brackets(NamedTuple):
    """The square brackets in the bytes of a column. Each array has an item for each bracket."""

    positions: np.ndarray
    is_opening: np.ndarray
    #: How many of its cell's brackets are open just after it.
    depths: np.ndarray
    #: The number of the cell that it is in, and whether it ends that cell.
    cells: np.ndarray
    ends_cell: np.ndarray


class _NestedNumbers(NamedTuple):
    """The arrays of a column, taken apart."""

    values: pa.Array
    #: The offsets of the lists at each depth, outermost first.
    offsets: list[np.ndarray]
    #: For each cell, whether it is anything but an array like the others.
    is_unreadable: np.ndarray


class ArrayCells(Cells):
    """A column that --array names. Its type is that of the Arrow lists which it gives."""

    def unreadable_rows(self) -> np.ndarray:
        """Return the rows that hold anything but an array of numbers with as many axes as the others."""
        rows = np.flatnonzero(self._present.mask)
        if not len(rows):
            return rows
        return rows[self._nested.is_unreadable]

    def read_lists(self) -> pa.Array:
        """Return the column as nested lists. It must have no unreadable rows."""
        is_present = self._present.mask
        if not is_present.any():
            return pa.nulls(len(is_present))
        outer_offsets, *inner_offsets = self._nested.offsets
        array = self._nested.values
        for offsets in reversed(inner_offsets):
            array = _lists_of(array, offsets, is_present=None)
        # Only the cells with a value were parsed. Each missing row repeats an offset, and so gets a list of no items.
        present_before = np.append(0, np.cumsum(is_present))
        return _lists_of(array, outer_offsets[present_before], is_present)

    @cached_property
    def _nested(self) -> _NestedNumbers:
        cells = _in_square_brackets(self._present.cells)
        data, cell_offsets = string_parts(cells)
        brackets = _find_brackets(data, cell_offsets)
        items, item_starts = _find_items(data)
        values, is_number = _parse_items(items, self._override, has_points=bool((data == ord(".")).any()))

        bracket_before_item = np.searchsorted(brackets.positions, item_starts) - 1
        item_depths = brackets.depths[bracket_before_item]
        axes = _count_axes(brackets, item_depths)

        is_unreadable = contains(cells, _MALFORMED).copy()
        # The depth must come back to 0 at a cell's last bracket, and nowhere before it.
        is_unbalanced = (brackets.depths == 0) != brackets.ends_cell
        is_unreadable[brackets.cells[is_unbalanced | (brackets.depths > axes)]] = True
        is_bad_item = ~is_number | (item_depths != axes)
        is_unreadable[brackets.cells[bracket_before_item[is_bad_item]]] = True
        return _NestedNumbers(values, _list_offsets(brackets, item_starts, axes), is_unreadable)


def _in_square_brackets(cells: pa.Array) -> pa.Array:
    """Return each cell in square brackets, and without the names of types."""
    data, _ = string_parts(cells)
    if (data == ord("(")).any():
        cells = pc.replace_substring_regex(cells, _TYPE_NAME, r"\1")
        cells = pc.replace_substring(cells, "(", "[")
        cells = pc.replace_substring(cells, ")", "]")
    cells = pc.ascii_trim_whitespace(cells)
    opening, closing, nothing = text_array(["[", "]", ""])
    has_brackets = pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]"))
    return pc.if_else(has_brackets, cells, pc.binary_join_element_wise(opening, cells, closing, nothing))


def _find_brackets(data: np.ndarray, cell_offsets: np.ndarray) -> _Brackets:
    """Find the brackets of cells that each begin and end with one."""
    positions = np.flatnonzero(byte_table(b"[]")[data])
    is_opening = data[positions] == ord("[")
    cells = np.searchsorted(cell_offsets, positions, side="right") - 1
    first_brackets = np.searchsorted(positions, cell_offsets)

    depths = np.cumsum(np.where(is_opening, 1, -1))
    # Each cell starts at depth 1, so that one unbalanced cell does not spoil the next.
    depths -= (depths[first_brackets[:-1]] - 1)[cells]
    ends_cell = np.zeros(len(positions), bool)
    ends_cell[first_brackets[1:] - 1] = True
    return _Brackets(positions, is_opening, depths, cells, ends_cell)


def _find_items(data: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Return the texts between the brackets, commas and spaces, and where each of them starts."""
    in_item = ~byte_table(b"[], \t\r\n")[data]
    edges = np.flatnonzero(in_item[1:] != in_item[:-1]) + 1
    starts = edges[::2]
    lengths = edges[1::2] - starts
    return make_strings(data[in_item], np.append(0, np.cumsum(lengths)), kind=TEXT), starts


def _parse_items(items: pa.Array, override: Feature | None, *, has_points: bool) -> tuple[pa.Array, np.ndarray]:
    """Return the items as integers if they all are, or else as floats, and which of them are numbers."""
    if not len(items):
        return pa.nulls(0), np.ones(0, bool)
    if not has_points:
        for cell_format in numbers.PLAIN_INTEGERS:
            values, fits = numbers.parse(items, cell_format, Feature("", "int64"))
            if fits.all():
                return to_arrow(values), fits
    values, fits = numbers.parse(items, "float:dot", override)
    return numbers.round_to_override(to_arrow(values), override), fits


def _count_axes(brackets: _Brackets, item_depths: np.ndarray) -> int:
    """Return the column's number of axes: the depth at which most items lie, or without items the greatest depth."""
    if not len(item_depths):
        return int(brackets.depths.max())
    return int(np.bincount(np.maximum(item_depths, 1)).argmax())


def _list_offsets(brackets: _Brackets, item_starts: np.ndarray, axes: int) -> list[np.ndarray]:
    """Return Arrow's offsets for the lists at each depth, outermost first."""
    starts = [brackets.positions[brackets.is_opening & (brackets.depths == depth)] for depth in range(1, axes + 1)]
    starts.append(item_starts)
    return [np.append(np.searchsorted(children, parents), len(children)) for parents, children in pairwise(starts)]


def _lists_of(items: pa.Array, offsets: np.ndarray, is_present: np.ndarray | None) -> pa.Array:
    buffers = [bitmap_of(is_present), pa.py_buffer(offsets.astype(np.int64))]
    return pa.Array.from_buffers(pa.large_list(items.type), len(offsets) - 1, buffers, children=[items])
