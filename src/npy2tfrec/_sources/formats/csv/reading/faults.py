"""What can be wrong with a row, and what would fix it."""

from typing import NamedTuple

from ....._wording import option

SKIP_HINT = f"use {option('on_error', 'skip')} to set such rows aside in rejects.jsonl."


class RowFault(NamedTuple):
    """The reason why a row does not belong in its table."""

    #: A clause that goes after the file and line, without a full stop.
    problem: str
    hint: str
    #: The column of the cell that is at fault, if it is only one.
    column: str | None = None
