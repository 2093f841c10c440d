"""What the user is told of a column: why it stays text, and how its numbers were read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...._columns.buffers import TEXT, strings_from, to_arrow
from ...._errors import counted, listed, option, quoted
from ...._notes import Note
from . import numbers
from .looks import LOOKALIKES

_FEW_STRAYS = 0.2
_SHOWN_STRAYS = 3
_HEAD_CELLS = 20
_MAX_TOKEN_CHARS = 1000
#: For each note on numbers: the part of a cell format that calls for it, its words, and a cell that shows it.
MARKS = ((":comma", "a decimal comma", r".*,.*"), ("+", "thousands separators", r".*\d[^\deE]\d{3}(?:\D.*)?"))
# Programs write a fixed number of decimals, or as few as will do. "3,10" beside "3,1" is neither.
_COMMA_TRAITS = {
    "zero": r"\d+,\d+0",
    "decimal": r"[-+,].*|0,.*|.*,0.*|.*[^\d,].*",
    **{f"width {n}": rf"\d+,\d{{{n}}}" for n in range(1, 6)},
}


@dataclass(frozen=True)
class CellSummary:
    """What some cells of a column hold, as far as a note or a refusal needs to know."""

    numbers: int = 0
    #: How many cells are not numbers, the first of those, and the `LOOKALIKES` that they all match.
    strays: int = 0
    examples: tuple[str, ...] = ()
    lookalikes: frozenset[str] = frozenset(LOOKALIKES)
    #: A cell for each family of files and each of `MARKS`.
    marked: Mapping[tuple[str, str], str] = field(default_factory=dict)
    #: The `_COMMA_TRAITS` that any cell has.
    traits: frozenset[str] = frozenset()

    @classmethod
    def of_numbers(cls, cells: pa.Array, fits: frozenset[str], family: str) -> "CellSummary":
        if "int:dot" in fits or ("float:dot" in fits and "int:comma+" not in fits):
            return cls(len(cells))
        found = {mark: numbers.matches(cells, pattern) for mark, _, pattern in MARKS}
        marked = {(family, mark): cells[int(own.argmax())].as_py() for mark, own in found.items() if own.any()}
        traits = (name for name, pattern in _COMMA_TRAITS.items() if numbers.matches(cells, pattern).any())
        return cls(len(cells), marked=marked, traits=frozenset(traits if "float:comma" in fits else ()))

    @classmethod
    def of_text(cls, cells: pa.Array) -> "CellSummary":
        rows = np.flatnonzero(~numbers.matches(cells, numbers.ANY_NUMBER))
        head = cells.take(to_arrow(rows[:_HEAD_CELLS]))
        likely = [name for name, pattern in LOOKALIKES.items() if numbers.matches(head, pattern).all()]
        strays = cells.take(to_arrow(rows)) if likely else head
        lookalikes = frozenset(name for name in likely if numbers.matches(strays, LOOKALIKES[name]).all())
        examples = dict.fromkeys(text[: _MAX_TOKEN_CHARS + 1] for text in head.to_pylist())
        return cls(len(cells) - len(rows), len(rows), tuple(examples)[:_SHOWN_STRAYS], lookalikes)

    def merge(self, other: "CellSummary") -> "CellSummary":
        return CellSummary(
            self.numbers + other.numbers,
            self.strays + other.strays,
            tuple(dict.fromkeys(self.examples + other.examples))[:_SHOWN_STRAYS],
            self.lookalikes & other.lookalikes,
            {**other.marked, **self.marked},
            self.traits | other.traits,
        )

    @property
    def is_nearly_numbers(self) -> bool:
        return self.numbers > 0 and self.strays <= max(1, _FEW_STRAYS * self.numbers)

    @property
    def may_be_lists(self) -> bool:
        """Whether commas that would pass for decimal marks are as likely to separate whole numbers."""
        return "zero" in self.traits and "decimal" not in self.traits and len(self.traits) > 2


def null_advice(tokens: tuple[str, ...]) -> str:
    """The option that makes these cells missing. A cell too long to print has to be copied from the file."""
    return option("null", [token if len(token) <= _MAX_TOKEN_CHARS else "TEXT" for token in tokens])


def why_text(name: str, summary: CellSummary) -> str:
    """Empty for a column of ordinary text."""
    column, as_numbers = f"Column {quoted(name)}", option("dtype", {name: "float64"})
    if summary.strays and (like := next((one for one in LOOKALIKES if one in summary.lookalikes), None)):
        what = {
            "amount": f"amounts. To read them as numbers, without any currency or percent sign, use {as_numbers}",
            "array": f"arrays of numbers. To read them as such, use {option('array', name)}",
            "elided": "arrays that were cut short when the file was written. Save the arrays as NPY or Parquet",
            "bytes": "Python bytes, printed with their b and quotes. Decode them before writing the file",
        }[like]
        return f"{column} is text, but cells such as {quoted(summary.examples[0], 40)} look like {what}."
    if not summary.is_nearly_numbers:
        return ""
    if not summary.strays:
        return (
            f"{column} stays text: as numbers its cells would change (leading zeros, too many digits, "
            f"or mixed decimal marks). To read it anyway, use {as_numbers}."
        )
    return (
        f"{column} is text because of {counted(summary.strays, 'cell')} among its numbers: {listed(summary.examples)}. "
        f"To count those as missing, use {null_advice(summary.examples)}."
    )


def number_notes(formats: Mapping[str, Mapping[str, str]], summaries: Mapping[str, CellSummary]) -> list[Note]:
    """`formats` has the cell format of each column of numbers, for each family of files."""
    notes = []
    for mark, what, _ in MARKS:
        uses = [(name, family, one) for name, own in formats.items() for family, one in own.items() if mark in one]
        cells = ((name, summaries[name].marked.get((family, mark)), one) for name, family, one in uses)
        if shown := next(((name, cell, one) for name, cell, one in cells if cell), None):
            name, cell, cell_format = shown
            value = numbers.parse(strings_from([cell.encode()], TEXT), cell_format, numbers.ANY_AMOUNT)[0][0]
            reading = re.sub(r"\.0$", "", str(value))
            notes.append(
                Note(
                    f"Read {listed(dict.fromkeys(use[0] for use in uses))} with {what}: {quoted(cell)} is {reading}. "
                    f"To keep a column as text, use {option('dtype', {name: 'string'})}."
                )
            )
    return notes
