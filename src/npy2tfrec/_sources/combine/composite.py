"""The base classes of the sources that are made of other sources."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ..._columns.batch import Batch, NoteCounts
from ..._format.conventions import TextConventions
from ..partition import pieces_of
from ..scan import Scan, WantedColumns
from ..source import Piece, Report, Request, SizedSource, Step

Item = TypeVar("Item")


def _distinct(lists: Iterable[Iterable[Item]]) -> list[Item]:
    """Return the items of all the lists, each once, in the order in which they first appear."""
    return list(dict.fromkeys(item for items in lists for item in items))


class CompositeSource(SizedSource):
    """A source that is made of other sources, its `members`, and has the ids, labels, splits and notes of them all.

    Usually its pieces are the members' own.
    """

    #: If this is set, the manifest gets one entry for all the members: the first member's, updated with these details.
    details: dict[str, Any] | None = None

    def __init__(self, members: Sequence[SizedSource]) -> None:
        self.members = members
        self.label = members[0].label
        if len(members) > 1:
            self.label += f" and {len(members) - 1:,} more"
        self.size_bytes = sum(member.size_bytes for member in members)
        self.ids = _distinct(member.ids for member in members)
        self.labels = _distinct(member.labels for member in members)
        self.masks = _distinct(member.masks for member in members)
        self.splits = _distinct(member.splits for member in members)
        self.series = next((member.series for member in members if member.series), None)
        self.group_key = next((member.group_key for member in members if member.group_key), None)
        self.datasets = [dataset for member in members for dataset in member.datasets]
        self.columns_vary = all(member.columns_vary for member in members)

    def read(self, request: Request) -> Batch:
        """Have the member that a piece comes from read it."""
        return request.read()

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        """Merge the members' reports. A detected option on which they disagree becomes None."""
        reports = [member.report(columns, note_counts) for member in self.members]
        detected = [description for report in reports for description in report.detected]
        if self.details is not None:
            detected = [detected[0] | self.details]
        notes = _distinct([self.notes, *(report.notes for report in reports)])
        options: dict[str, Any] = {}
        for report in reports:
            for name, value in report.options.items():
                agrees = options.get(name, value) == value
                options[name] = value if agrees else None
        conventions = TextConventions.combined([report.conventions for report in reports])
        return Report(detected, notes, options, conventions)


class WrappingSource(CompositeSource):
    """A source that passes each batch of another source through a function, its step."""

    def __init__(self, source: SizedSource) -> None:
        super().__init__([source])
        self.source = source
        self.types = source.types
        self.is_array = source.is_array

    @abstractmethod
    def step(self) -> Step:
        """Return the step. A cluster gets it with every task, so it should not refer to the whole source."""

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        step = self.step()
        for piece in pieces_of(self.source, scan):
            yield piece.then(step)
