"""Sources made of other sources, and the plainest of them: one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._errors import SourceError, listed
from .findings import merge_findings
from .protocol import Piece, Request, Source


class SourceGroup(Source):
    def __init__(self, members: Sequence[Source]) -> None:
        self.members = members
        self.label = members[0].label + (f" and {len(members) - 1:,} more" if len(members) > 1 else "")
        self.size_bytes = sum(member.size_bytes for member in members)
        self.ids = list(dict.fromkeys(name for member in members for name in member.ids))
        self.notes = list(dict.fromkeys(note for member in members for note in member.notes))
        self.knows_rows = all(member.knows_rows for member in members)
        self.detected = [facts for member in members for facts in member.detected]


class EndToEnd(SourceGroup):
    """Columns are matched by name, in the order of the first member."""

    def __init__(self, members: Sequence[Source]) -> None:
        super().__init__(members)
        first, self.is_array, self.findings = members[0], members[0].is_array, members[0].findings
        for member in members[1:]:
            for one, other in ((first, member), (member, first)):
                if extra := [name for name in one.findings if name not in other.findings]:
                    raise SourceError(
                        f"{other.label} lacks {listed(extra)}, which {one.label} has.",
                        "Files that are read end to end must have the same columns.",
                    )
            merged = merge_findings(self.findings, member.findings)
            for name, finding in merged.items():
                if finding.refusal and not self.findings[name].refusal:
                    merged[name] = replace(finding, refusal=f"{finding.refusal} ({member.label})")
            self.findings = merged

    def pieces(self, request: Request) -> Iterator[Piece]:
        for member in self.members:
            yield from member.pieces(request)
