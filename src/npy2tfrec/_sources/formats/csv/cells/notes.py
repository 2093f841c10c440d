"""What the user is told of a column: why it stays text, and how its numbers were read."""

from collections.abc import Mapping

from ....._notes import Note
from ....._wording import counted, listed, option, quoted
from ..values import numbers
from ..values.looks import LOOKALIKES
from ..values.matching import text_array
from .summary import MAX_SHOWN_CHARS, NUMBER_MARKS, CellSummary, NumberMark


def null_option(cells: tuple[str, ...]) -> str:
    """Return the option that makes these cells missing. A cell too long to print has to be copied from the file."""
    return option("null", [cell if len(cell) <= MAX_SHOWN_CHARS else "TEXT" for cell in cells])


def text_column_note(name: str, summary: CellSummary) -> Note | None:
    """Say why a column that resembles numbers stays text. Ordinary text needs no note."""
    column = f"Column {quoted(name)}"
    lookalikes = [lookalike for lookalike in LOOKALIKES if lookalike in summary.lookalikes]
    if summary.text_count and lookalikes:
        example = quoted(summary.text_examples[0], 40)
        return Note(f"{column} is text, but cells such as {example} look like {_describe(lookalikes[0], name)}.")
    if not summary.is_nearly_numbers:
        return None
    if not summary.text_count:
        return Note(
            f"{column} stays text: as numbers its cells would change (leading zeros, too many digits, "
            f"or mixed decimal marks). To read it anyway, use {option('dtype', {name: 'float64'})}."
        )
    return Note(
        f"{column} is text because of {counted(summary.text_count, 'cell')} among its numbers: "
        f"{listed(summary.text_examples)}. To count those as missing, use {null_option(summary.text_examples)}."
    )


def _describe(lookalike: str, name: str) -> str:
    """Say what one of the `LOOKALIKES` is, and what to do about a column of it."""
    as_numbers = option("dtype", {name: "float64"})
    descriptions = {
        "amount": f"amounts. To read them as numbers, without any currency or percent sign, use {as_numbers}",
        "array": f"arrays of numbers. To read them as such, use {option('array', name)}",
        "elided": "arrays that were cut short when the file was written. Save the arrays as NPY or Parquet",
        "bytes": "Python bytes, printed with their b and quotes. Decode them before writing the file",
    }
    return descriptions[lookalike]


def number_notes(formats: Mapping[str, Mapping[str, str]], summaries: Mapping[str, CellSummary]) -> list[Note]:
    """Say which columns were read with a decimal comma, and which with thousands separators.

    `formats` has the cell format of each column of numbers, by the column's name and then by `CsvTable.family`.
    """
    notes = [_mark_note(mark, formats, summaries) for mark in NUMBER_MARKS]
    return [note for note in notes if note]


def _mark_note(
    mark: NumberMark, formats: Mapping[str, Mapping[str, str]], summaries: Mapping[str, CellSummary]
) -> Note | None:
    """List the columns that are read with a mark, and show one cell's value. Return None if no cell has the mark."""
    names = [
        name
        for name, family_formats in formats.items()
        if any(mark.in_format in cell_format for cell_format in family_formats.values())
    ]
    for name in names:
        for family, cell_format in formats[name].items():
            example = summaries[name].mark_examples.get((family, mark))
            if example and mark.in_format in cell_format:
                return Note(
                    f"Read {listed(names)} with {mark.description}: "
                    f"{quoted(example)} is {_shown_value(example, cell_format)}. "
                    f"To keep a column as text, use {option('dtype', {name: 'string'})}."
                )
    return None


def _shown_value(cell: str, cell_format: str) -> str:
    values, _ = numbers.parse(text_array([cell]), cell_format, numbers.LENIENT_OVERRIDE)
    return str(values[0]).removesuffix(".0")
