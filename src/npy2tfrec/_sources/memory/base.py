"""`MemorySource`: the base of every source that the caller holds."""

from abc import abstractmethod

from ..._columns.batch import Locator, NoteCounts
from ..scan import WantedColumns
from ..source import Report, SizedSource


class MemorySource(SizedSource):
    """A source that has no file, and so no path to show and no time of change to compare."""

    format = "memory"

    @abstractmethod
    def fingerprint(self) -> object:
        """Return something whose `repr` changes when the values do.

        A conversion hashes it, to tell whether an earlier or interrupted conversion had the same sources.
        """

    def row_name(self, row: int) -> str:
        return f"Row {row:,}"

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        return Report([{"path": None, "format": self.format}])


def locator_from(first_row: int) -> Locator:
    """Return the function that names a row in messages, for a batch that starts at `first_row` of a stream."""
    return lambda column, row: f"Row {first_row + row:,}"
