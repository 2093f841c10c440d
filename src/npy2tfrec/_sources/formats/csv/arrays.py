"""Cells that each hold an array of numbers, as Python, NumPy or JSON print one. See --array."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...._columns.buffers import TEXT, bitmap_of, make_strings, string_parts, strings_from, to_arrow, to_numpy
from ...._format.schema import Feature
from . import numbers
from .cells import Cells
from .rows import lookup

# An item left out, as in [1,,2]; or both kinds of separator, as in 1,5 2,5, where the commas may be decimal marks.
_MALFORMED = r"(?s)[,\[]\s*,|\d,\d(?:.*\d)?\s+[-+]?\d|\d\s+[-+]?\d(?:.*\d)?,\d"


def _bracketed(cells: pa.Array) -> pa.Array:
    """Each cell in square brackets, and without the names of types, as in [np.float64(0.5)] and array([1])."""
    if (string_parts(cells)[0] == ord("(")).any():
        cells = pc.replace_substring_regex(cells, r"(?:np\.\w+|array|tensor)\(([^()]*?)(?:,\s*dtype=[\w.]+)?\)", r"\1")
        cells = pc.replace_substring(pc.replace_substring(cells, "(", "["), ")", "]")
    cells = pc.ascii_trim_whitespace(cells)
    opening, closing, nothing = strings_from([b"[", b"]", b""], TEXT)
    has_brackets = pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]"))
    return pc.if_else(has_brackets, cells, pc.binary_join_element_wise(opening, cells, closing, nothing))


def _values(items: pa.Array, has_points: bool, override: Feature | None) -> tuple[pa.Array, np.ndarray]:
    """The items in the first type that holds them all, or else as floats; and which of them fit."""
    if not len(items):
        return pa.nulls(0), np.ones(0, bool)
    for cell_format in () if has_points else ("int:dot", "uint:dot"):
        values, fits = numbers.parse(items, cell_format, Feature("", "int64"))
        if fits.all():
            return to_arrow(values), fits
    values, fits = numbers.parse(items, "float:dot", override)
    return numbers.nearest(to_arrow(values), override), fits


class ArrayCells(Cells):
    """A column that --array names. Its type is that of the Arrow lists which it gives."""

    @cached_property
    def _split(self) -> tuple[pa.Array, list[np.ndarray], np.ndarray]:
        """All the numbers; the offsets of the lists at each depth; and which cells cannot be read."""
        cells = _bracketed(self._present[0])
        data, offsets = string_parts(cells)
        brackets = np.flatnonzero(lookup(b"[]")[data])
        is_opening, owners = data[brackets] == ord("["), np.searchsorted(offsets, brackets, side="right") - 1
        firsts = np.searchsorted(brackets, offsets)
        depths = np.cumsum(np.where(is_opening, 1, -1))
        depths -= (depths[firsts[:-1]] - 1)[owners]  # So that one unbalanced cell does not spoil the next.
        faulty = to_numpy(pc.match_substring_regex(cells, _MALFORMED), bool).copy()
        is_last = np.zeros(len(brackets), bool)
        is_last[firsts[1:] - 1] = True
        faulty[owners[(depths == 0) != is_last]] = True

        in_item = ~lookup(b"[], \t\r\n")[data]
        edges = np.flatnonzero(in_item[1:] != in_item[:-1]) + 1
        starts, sizes = edges[::2], edges[1::2] - edges[::2]
        items = make_strings(data[in_item], np.append(0, np.cumsum(sizes)), kind=TEXT)
        values, fits = _values(items, bool((data == ord(".")).any()), self._override)
        before = np.searchsorted(brackets, starts) - 1
        rank = int(np.bincount(np.maximum(depths[before], 1)).argmax() if len(starts) else depths.max())
        faulty[owners[before[~fits | (depths[before] != rank)]]] = True
        faulty[owners[depths > rank]] = True

        levels = [*(brackets[is_opening & (depths == depth)] for depth in range(1, rank + 1)), starts]
        lists = [np.append(np.searchsorted(levels[n + 1], levels[n]), len(levels[n + 1])) for n in range(rank)]
        return values, lists, faulty

    def faults(self) -> np.ndarray:
        rows = np.flatnonzero(self._present[1])
        return rows[self._split[2]] if len(rows) else rows

    def lists(self) -> pa.Array:
        """The column, which must have no faults."""
        present = self._present[1]
        if not present.any():
            return pa.nulls(len(present))
        array, (outer, *inner), _ = self._split
        levels = [(outer[np.append(0, np.cumsum(present))], bitmap_of(present)), *((own, None) for own in inner)]
        for offsets, valid in reversed(levels):
            buffers = [valid, pa.py_buffer(offsets.astype(np.int64))]
            array = pa.Array.from_buffers(pa.large_list(array.type), len(offsets) - 1, buffers, children=[array])
        return array
