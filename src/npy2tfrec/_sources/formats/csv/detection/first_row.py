"""Judging whether a row holds the names of columns, by comparing it with the rows below it.

A cell is *typed* if it is a number, date, time or boolean, and is text if it is neither typed nor missing.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from ..values.looks import as_integer, as_number, looks_like_amount_or_array, looks_missing, looks_typed
from .sample_rows import SampleRow

_JUDGED_CELLS = 4000
_MIN_JUDGED_ROWS = 3
#: This many numbers in rising order hardly come by chance: one random row in 40,320 has them.
_ORDERED_NUMBERS = 8
#: Steps are even if they differ by less than this share of the first.
_EVEN_STEP_TOLERANCE = 0.02
#: A number is far from a column if it lies outside it by this many times the column's range.
_FAR_RANGES = 5
#: Fewer numbers than this may well count up from 0 by chance.
_MIN_NUMBERED_COLUMNS = 4


class RowVerdict(Enum):
    """What a first row is, going by the rows below it."""

    NAMES = "text above numbers"
    PRESUMED_NAMES = "distinct text above text"
    DATA = "like the rows below"
    UNCLEAR = "either"


class _TopCell(NamedTuple):
    """A cell of the judged row, with the cells below it that are not missing."""

    text: str
    below: list[str]


@dataclass
class _TopCells:
    """The cells of the judged row, grouped by what they are and by what stands below them."""

    #: Numbers, dates and booleans.
    typed: list[_TopCell] = field(default_factory=list)
    text_above_text: list[_TopCell] = field(default_factory=list)
    text_above_typed: list[str] = field(default_factory=list)
    missing_above_typed: list[str] = field(default_factory=list)


def judge_first_row(cells: list[str], below: list[SampleRow], null_tokens: tuple[str, ...]) -> RowVerdict:
    """Return whether a row's cells are names or data."""
    rows = _comparable_rows(cells, below)
    top = _group_cells(cells, rows, null_tokens)
    if not top.typed:
        return _judge_text(top)
    if top.text_above_typed:
        return _judge_names_beside_numbers(top)

    # Numbers may still be names: years, or 0, 1, 2 and so on in a row that has no text and a filled last cell.
    integers = _all_integers(top.typed)
    if _are_years(integers) or (_counts_from_zero(integers) and not top.text_above_text and cells[-1]):
        return _judge_numbered_columns(cells, top, integers)
    return RowVerdict.UNCLEAR if _may_be_axis(cells, rows, top) else RowVerdict.DATA


def _comparable_rows(cells: list[str], below: list[SampleRow]) -> list[list[str]]:
    """Return the cells of the first rows below that are at least as wide as the judged row."""
    row_count = max(_MIN_JUDGED_ROWS, _JUDGED_CELLS // len(cells))
    rows = [row.cells for row in below[:row_count] if len(row.cells) >= len(cells)]
    other_rows = [row for row in rows if row != cells]
    # A header comes again where files were joined, so copies of the judged row are left out of the comparison.
    # They stay if half of the other rows have copies too, since the judged row is then like the rest.
    if len(cells) > 1 and 0 < len(other_rows) < len(rows):
        copies = Counter(map(tuple, other_rows))
        unique_rows = sum(count == 1 for count in copies.values())
        if 2 * unique_rows > len(other_rows):
            return other_rows
    return rows


def _group_cells(cells: list[str], rows: list[list[str]], null_tokens: tuple[str, ...]) -> _TopCells:
    top = _TopCells()
    for position, cell in enumerate(cells):
        below = [row[position] for row in rows if not looks_missing(row[position], null_tokens)]
        is_above_typed = 2 * sum(map(looks_typed, below)) > len(below)
        if looks_missing(cell, null_tokens):
            may_head_an_index = position == 0 and not cell
            if is_above_typed and not may_head_an_index:
                top.missing_above_typed.append(cell)
        elif looks_typed(cell):
            top.typed.append(_TopCell(cell, below))
        elif is_above_typed:
            top.text_above_typed.append(cell)
        else:
            top.text_above_text.append(_TopCell(cell, below))
    return top


def _judge_text(top: _TopCells) -> RowVerdict:
    """Judge a row that has no numbers or dates."""
    if top.text_above_typed:
        return RowVerdict.NAMES
    has_missing_marker = any(top.missing_above_typed)  # It is a word such as NA, and not just an empty cell.
    if not top.text_above_text or has_missing_marker or any(map(_is_like_cells_below, top.text_above_text)):
        return RowVerdict.DATA
    return RowVerdict.UNCLEAR if top.missing_above_typed else RowVerdict.PRESUMED_NAMES


def _is_like_cells_below(cell: _TopCell) -> bool:
    """Return whether a text comes again in its column, or is an amount or an array like the next ones."""
    return cell.text in cell.below or all(map(looks_like_amount_or_array, [cell.text, *cell.below[:3]]))


def _judge_names_beside_numbers(top: _TopCells) -> RowVerdict:
    """Judge a row that has text above some columns of numbers, and numbers above others."""
    integers = _all_integers(top.typed)
    if len(integers) == 1:
        # A lone number passes for a name only if it is 0 or a year. Any other may be a value beside a stray word.
        numbers_are_names = integers[0] == 0 or _is_year(integers[0])
    else:
        numbers_are_names = _counts_up(integers) or _are_years(integers)
    if numbers_are_names or len(top.text_above_typed) > len(top.typed):
        return RowVerdict.NAMES
    return RowVerdict.UNCLEAR


def _judge_numbered_columns(cells: list[str], top: _TopCells, integers: list[int]) -> RowVerdict:
    """Judge a row such as 0, 1, 2, as pandas names columns, or such as 2019, 2020. Either might be data too."""
    integers_below = [_integers_among(cell.below) for cell in top.typed]
    is_above_other_values = any(
        cell.below and not column for cell, column in zip(top.typed, integers_below, strict=True)
    )
    if not cells[0] or is_above_other_values:
        return RowVerdict.NAMES
    if len(integers) == 1:
        return RowVerdict.DATA
    if _are_years(integers):
        is_above_years = all(_is_year(value) for column in integers_below for value in column)
        return RowVerdict.DATA if is_above_years else RowVerdict.NAMES
    next_row_counts_on = integers_below[0][:1] == [len(integers)]  # As 4, 5, 6, 7 does below 0, 1, 2, 3.
    if len(integers) < _MIN_NUMBERED_COLUMNS or next_row_counts_on:
        return RowVerdict.UNCLEAR
    return RowVerdict.NAMES


def _may_be_axis(cells: list[str], rows: list[list[str]], top: _TopCells) -> bool:
    """Return whether a row may name its columns by position on an axis, such as the wavelengths of a spectrum.

    Its numbers must only rise or only fall, and be unlike the rows below: in a long run, evenly spaced, or far away.
    """
    steps = _monotonic_steps(cells)
    if len(steps) < 2 or not rows:
        return False
    steps_below = [_monotonic_steps(row) for row in rows]
    if _is_long_run(steps) and not any(map(_is_long_run, steps_below)):
        return True
    if _are_even(steps) and len(rows) > 2 and not any(map(_are_even, steps_below)):
        return True
    return all(map(_is_far_from_cells_below, top.typed))


def _monotonic_steps(cells: list[str]) -> list[float]:
    """Return the differences between a row's numbers if these only rise or only fall, and else nothing."""
    steps = [after - before for before, after in pairwise(_numbers_among(cells))]
    if all(step > 0 for step in steps) or all(step < 0 for step in steps):
        return steps
    return []


def _is_long_run(steps: list[float]) -> bool:
    return len(steps) + 1 >= _ORDERED_NUMBERS


def _are_even(steps: list[float]) -> bool:
    return len(steps) > 2 and max(steps) - min(steps) < _EVEN_STEP_TOLERANCE * abs(steps[0])


def _is_far_from_cells_below(cell: _TopCell) -> bool:
    value = as_number(cell.text)
    values_below = _numbers_among(cell.below)
    if value is None or len(values_below) < 2:
        return False
    lowest = min(values_below)
    highest = max(values_below)
    distance = max(lowest - value, value - highest)
    return distance > _FAR_RANGES * (highest - lowest) > 0


def _numbers_among(cells: Iterable[str]) -> list[float]:
    return [value for value in map(as_number, cells) if value is not None]


def _integers_among(cells: Iterable[str]) -> list[int]:
    return [value for value in map(as_integer, cells) if value is not None]


def _all_integers(cells: list[_TopCell]) -> list[int]:
    """Return the values of some cells if they are all integers, and else nothing."""
    integers = _integers_among(cell.text for cell in cells)
    return integers if len(integers) == len(cells) else []


def _counts_up(integers: list[int]) -> bool:
    return bool(integers) and all(after == before + 1 for before, after in pairwise(integers))


def _counts_from_zero(integers: list[int]) -> bool:
    return _counts_up(integers) and integers[0] == 0


def _is_year(value: int) -> bool:
    return 1800 < value < 2200


def _are_years(integers: list[int]) -> bool:
    """Return whether there are several integers, and they are years in rising order."""
    is_rising = all(before < after for before, after in pairwise(integers))
    return len(integers) > 1 and is_rising and all(map(_is_year, integers))
