"""What the cells of a column hold, as far as a note or a refusal needs to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....._columns.buffers import to_arrow
from ..values.looks import LOOKALIKES
from ..values.matching import matches
from ..values.number_patterns import ANY_NUMBER

#: A longer cell is not printed in a message.
MAX_SHOWN_CHARS = 1000
_MAX_EXAMPLES = 3
_HEAD_CELLS = 20
#: A column is nearly numbers if it has at most this many other cells for each number, or only one such cell.
_FEW_TEXTS_PER_NUMBER = 0.2


class NumberMark(NamedTuple):
    """A mark in numbers that could be misread, so that the user is told how it was read."""

    #: What a cell format has in its name if it reads this mark.
    in_format: str
    description: str
    #: The pattern of a cell that shows the mark.
    pattern: str


DECIMAL_COMMA = NumberMark(":comma", "a decimal comma", r".*,.*")
THOUSANDS_SEPARATOR = NumberMark("+", "thousands separators", r".*\d[^\deE]\d{3}(?:\D.*)?")
NUMBER_MARKS = (DECIMAL_COMMA, THOUSANDS_SEPARATOR)

# These tell decimal commas from the commas of a list. A comma is surely decimal in a cell with a sign, a 0 as its whole
# part, a 0 right after the comma, or anything but digits and commas: -1,5 or 0,5 or 1,05 or 1,5e3.
_TRAILING_ZERO = "trailing zero"
_SURELY_DECIMAL = "surely decimal"
_COMMA_TRAITS = {
    _TRAILING_ZERO: r"\d+,\d+0",
    _SURELY_DECIMAL: r"[-+,].*|0,.*|.*,0.*|.*[^\d,].*",
    **{f"{places} places": rf"\d+,\d{{{places}}}" for places in range(1, 6)},
}


@dataclass(frozen=True)
class CellSummary:
    """Counts and examples of some cells of a column. The summaries of any two ranges of rows merge."""

    number_count: int = 0
    #: How many cells are not numbers, the first of those, and the `LOOKALIKES` that they all match.
    #: A lookalike is a kind of text that stands for other values, such as the amount $5 or the array [1, 2].
    text_count: int = 0
    text_examples: tuple[str, ...] = ()
    lookalikes: frozenset[str] = frozenset(LOOKALIKES)
    #: A cell that shows a mark, by the `CsvTable.family` of its file and the mark.
    mark_examples: Mapping[tuple[str, NumberMark], str] = field(default_factory=dict)
    #: The `_COMMA_TRAITS` that any cell has.
    comma_traits: frozenset[str] = frozenset()

    @classmethod
    def of_numbers(cls, cells: pa.Array, fitting: frozenset[str], family: str) -> "CellSummary":
        """Summarize cells that are all numbers, in each of the `fitting` formats."""
        # Plain numbers have no mark to report. 1.500 is not plain, since it also reads as 1500 in "int:comma+".
        is_plain_float = "float:dot" in fitting and "int:comma+" not in fitting
        if "int:dot" in fitting or is_plain_float:
            return cls(number_count=len(cells))
        mark_examples = {}
        for mark in NUMBER_MARKS:
            shows_mark = matches(cells, mark.pattern)
            if shows_mark.any():
                mark_examples[family, mark] = cells[int(shows_mark.argmax())].as_py()
        traits = []
        if "float:comma" in fitting:
            traits = [trait for trait, pattern in _COMMA_TRAITS.items() if matches(cells, pattern).any()]
        return cls(number_count=len(cells), mark_examples=mark_examples, comma_traits=frozenset(traits))

    @classmethod
    def of_text(cls, cells: pa.Array) -> "CellSummary":
        """Summarize cells that no one format fits."""
        text_rows = np.flatnonzero(~matches(cells, ANY_NUMBER))
        head = cells.take(to_arrow(text_rows[:_HEAD_CELLS]))
        # The first cells rule out every lookalike for most columns, which spares a pass over the others.
        lookalikes = [name for name, pattern in LOOKALIKES.items() if matches(head, pattern).all()]
        if lookalikes:
            texts = cells.take(to_arrow(text_rows))
            lookalikes = [name for name in lookalikes if matches(texts, LOOKALIKES[name]).all()]
        examples = tuple(text[: MAX_SHOWN_CHARS + 1] for text in head.to_pylist())
        return cls(
            number_count=len(cells) - len(text_rows),
            text_count=len(text_rows),
            text_examples=_first_distinct(examples),
            lookalikes=frozenset(lookalikes),
        )

    def merge(self, other: "CellSummary") -> "CellSummary":
        """Return the summary of these cells and of others that follow them."""
        return CellSummary(
            number_count=self.number_count + other.number_count,
            text_count=self.text_count + other.text_count,
            text_examples=_first_distinct(self.text_examples + other.text_examples),
            lookalikes=self.lookalikes & other.lookalikes,
            mark_examples={**other.mark_examples, **self.mark_examples},
            comma_traits=self.comma_traits | other.comma_traits,
        )

    @property
    def is_nearly_numbers(self) -> bool:
        return self.number_count > 0 and self.text_count <= max(1, _FEW_TEXTS_PER_NUMBER * self.number_count)

    @property
    def may_be_lists(self) -> bool:
        """Whether commas that would pass for decimal marks are as likely to separate whole numbers."""
        if _SURELY_DECIMAL in self.comma_traits:
            return False
        # Programs write a fixed number of decimals, or as few as will do. "3,10" beside "3,1" is neither.
        numbers_of_places = self.comma_traits - {_TRAILING_ZERO}
        return _TRAILING_ZERO in self.comma_traits and len(numbers_of_places) > 1


def _first_distinct(examples: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(examples))[:_MAX_EXAMPLES]
