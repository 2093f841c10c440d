"""Checks that a file is the table that it was taken for.

To add one, write a function that takes the `DetectedFile` and list it in `FILE_CHECKS`. It raises a `SourceError` for
what is wrong, returns notes for what is only doubtful, and does neither once an option has settled the question.

Two things cannot be judged when a file is opened. Its last row is checked by `totals.py` once reading reaches it, and
every row is checked by `reading/row_checks.py` as it is parsed.
"""

from collections.abc import Callable

from ....._notes import Note
from ..detection.file import DetectedFile
from .header import check_header_row_count, check_second_header_row, note_id_column, note_repeated_names
from .sample import check_column_count, check_other_delimiter, check_other_format

FileCheck = Callable[[DetectedFile], list[Note]]

#: The checks, in order. Those of the sample come first, since the others search for a header, which can fail.
FILE_CHECKS: tuple[FileCheck, ...] = (
    check_other_format,
    check_column_count,
    check_other_delimiter,
    check_second_header_row,
    check_header_row_count,
    note_repeated_names,
    note_id_column,
)


def check_file(file: DetectedFile) -> list[Note]:
    """Run every check on a file, and return their notes."""
    return [note for check in FILE_CHECKS for note in check(file)]
