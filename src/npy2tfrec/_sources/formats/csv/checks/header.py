"""Checks that a header has as many rows as it was taken to have, and notes on its names."""

from ....._errors import SourceError
from ....._notes import Note
from ....._wording import listed, option
from ..detection.file import DetectedFile
from ..detection.header import NumberedRow, number_rows_below
from ..detection.sample_rows import SampleRow, usual_width
from ..values.looks import looks_missing, looks_typed

_MAX_HEADER_ROWS = 6
_JUDGED_ROWS = 8
_JUDGED_COLUMNS = 200
_MIN_TYPED_SHARE = 0.75


def check_second_header_row(file: DetectedFile) -> list[Note]:
    """Refuse words between the names and the numbers, such as units. A single word may be data, and gets a note."""
    if file.options.header_rows is not None or not file.start.has_header:
        return []
    below = number_rows_below(file.start.row, file.sample.rows)
    if len(below) < 3 or all(map(looks_typed, below[0].row.cells[:_JUDGED_COLUMNS])):
        return []
    words, row_count = _words_above_numbers(file, below)
    words = _without_missing_markers(words, below[_MAX_HEADER_ROWS:])
    if not words:
        return []

    second_row = below[0].row
    problem = (
        f"{file.locate(second_row)}: {second_row.quoted_text} "
        "looks like a second row of the header, with words above numbers."
    )
    hint = f"Use {option('header_rows', row_count)} if so, or {option('header_rows', 1)} if it is data."
    filled_cells = [cell for cell in second_row.cells if cell.strip("-")]
    is_alone_in_row = len(filled_cells) == 1 and len(second_row.cells) > 1
    # A single word is refused too if the rest of its row is blank, as when only one column has a unit.
    if len(words) > 1 or is_alone_in_row:
        raise SourceError(problem, hint)
    return [Note(f"{problem} {hint}")]


def check_header_row_count(file: DetectedFile) -> list[Note]:
    """Note that --header-rows takes in a row of numbers, although the names above it need no second level.

    If the count was only taken over from an earlier dataset (by appending, or by `like=`), raise an error instead.
    The file is then tried again without the count.
    """
    if file.options.header_rows is None or not file.header_rows:
        return []
    top_row, *lower_rows = file.header_rows
    names = top_row.cells
    needs_more_levels = len(set(names)) < len(names) or not all(names[1:])
    rows_with_numbers = [row for row in lower_rows if any(map(looks_typed, row.cells))]
    if needs_more_levels or not rows_with_numbers:
        return []

    problem = f"{file.locate(rows_with_numbers[0])} is read as part of the header, but has numbers."
    if file.options.is_header_rows_inherited:
        raise SourceError(problem, f"Give {option('header_rows')}.")
    return [Note(f"{problem} Check {option('header_rows')}.")]


def note_repeated_names(file: DetectedFile) -> list[Note]:
    """Say which columns were renamed because an earlier one has their name."""
    renamed = [name for name, written in zip(file.names, file.written_names, strict=True) if written not in ("", name)]
    if not renamed:
        return []
    return [Note(f"{file.label} repeats column names; the later ones are now {listed(renamed)}.")]


def note_id_column(file: DetectedFile) -> list[Note]:
    """Say that a first column without a name is taken for an id."""
    if not file.id_columns:
        return []
    origin = "R's row names" if file.start.has_row_names else "a pandas index"
    return [Note(f"The first column has no name, like {origin}: it is kept as an id.")]


def _words_above_numbers(file: DetectedFile, below: list[NumberedRow]) -> tuple[list[str], int]:
    """Return the words at the top of columns of numbers, and the number of header rows that would take them in."""
    null_tokens = file.options.null_tokens
    # The columns of numbers are found in rows that are too far down to be header, or else in the last two rows.
    first_data_row = min(_MAX_HEADER_ROWS, len(below) - 2)
    data_rows = [row for _, row in below[first_data_row:]]
    typed_columns = _typed_columns(data_rows[:_JUDGED_ROWS], null_tokens)

    words = []
    row_count = 0
    for number, row in below[:_MAX_HEADER_ROWS]:
        cells = [row.cells[position] for position in typed_columns if position < len(row.cells)]
        cells = [cell for cell in cells if not looks_missing(cell, null_tokens)]
        repeats_header = row.cells == file.start.row.cells
        if not cells or any(map(looks_typed, cells)) or repeats_header or row is data_rows[-1]:
            break
        words += cells
        row_count = number
    return words, row_count


def _typed_columns(rows: list[SampleRow], null_tokens: tuple[str, ...]) -> list[int]:
    """Return the positions of the columns in which nearly all values are numbers or dates."""
    width = usual_width(rows)
    regular_rows = [row.cells[:_JUDGED_COLUMNS] for row in rows if len(row.cells) == width]
    positions = []
    for position, column in enumerate(zip(*regular_rows, strict=True)):
        values = [cell for cell in column if not looks_missing(cell, null_tokens)]
        if sum(map(looks_typed, values)) > _MIN_TYPED_SHARE * len(values):
            positions.append(position)
    return positions


def _without_missing_markers(words: list[str], data_rows: list[NumberedRow]) -> list[str]:
    """Remove the words that mark a missing value: dashes and the like, and any that comes again among the data."""
    if not words:
        return []
    data_cells = {cell for _, row in data_rows for cell in row.cells[:_JUDGED_COLUMNS]}
    return [word for word in words if word.strip("-.*") and word not in data_cells]
