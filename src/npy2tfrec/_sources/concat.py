"""Sources made of other sources, and the plainest of them: one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._columns.batch import Remarks
from .._columns.evidence import Types, merge_types
from .._columns.nesting import prefixes
from .._errors import SourceError, listed, option
from .base import Columns, Cursors, Part, Report, Scan, Source


@dataclass(kw_only=True)
class WrappingPart(Part):
    """A part that changes the batches of another."""

    part: Part

    @classmethod
    def around(cls, part: Part, **fields: Any) -> Part:
        return cls(
            part=part,
            record_bytes=part.record_bytes,
            source_bytes=part.source_bytes,
            rows=part.rows,
            follows=part.follows,
            **fields,
        )

    def fetch(self, cursors: Cursors) -> Part:
        return replace(self, part=self.part.fetch(cursors))

    def without_data(self) -> Part:
        return replace(self, part=self.part.without_data())


class CompositeSource(Source):
    #: For the manifest, in place of the members' own facts: those of the first member, with these on top.
    facts: dict[str, Any] | None = None

    def __init__(self, members: Sequence[Source]) -> None:
        self.members = members
        self.label = members[0].label + (f" and {len(members) - 1:,} more" if len(members) > 1 else "")
        self.size_bytes = sum(member.size_bytes for member in members)
        self.ids = list(dict.fromkeys(name for member in members for name in member.ids))
        self.labels = list(dict.fromkeys(name for member in members for name in member.labels))
        self.series = next((member.series for member in members if member.series), None)
        self.splits = list(dict.fromkeys(split for member in members for split in member.splits))
        self.datasets = [dataset for member in members for dataset in member.datasets]
        self.columns_vary = all(member.columns_vary for member in members)

    def report(self, columns: Columns, remarks: Remarks) -> Report:
        reports = [member.report(columns, remarks) for member in self.members]
        detected = [facts for report in reports for facts in report.detected]
        notes = list(dict.fromkeys([*self.notes, *(note for report in reports for note in report.notes)]))
        options: dict[str, Any] = {}
        for name, value in (item for report in reports for item in report.options.items()):
            options[name] = value if options.get(name, value) == value else None
        return Report(detected if self.facts is None else [detected[0] | self.facts], notes, options)


class ConcatSource(CompositeSource):
    """Columns are matched by name, in the order in which they first appear."""

    def __init__(self, members: Sequence[Source]) -> None:
        super().__init__(members)
        first, self.is_array, self.types = members[0], members[0].is_array, members[0].types
        for member in members[1:]:
            _check_columns(first, member)
            _check_columns(member, first)
            merged = merge_types(self.types, member.types)
            for name, inferred in member.types.items():
                if merged[name].refusal and not self.types.get(name, inferred).refusal:
                    merged[name] = replace(merged[name], refusal=f"{merged[name].refusal} ({member.label})")
            self.types = merged
        if self.columns_vary:
            self.types = without_empty_parents(self.types)

    def parts(self, scan: Scan) -> Iterator[Part]:
        for member in self.members:
            yield from member.parts(scan)


def without_empty_parents(types: Types) -> Types:
    """An object that is null or empty throughout some rows is no column beside its children."""
    parents = {parent for name in types for parent in prefixes(name)[:-1]}
    return {n: t for n, t in types.items() if n not in parents or t.refusal or (t.feature and not t.untyped)}


def shares_columns(one: Source, other: Source) -> bool:
    """Whether two sources whose columns vary have enough in common to be one table: half of all they have."""
    fields = [{name.partition(".")[0] for name in source.types} for source in (one, other)]
    return 2 * len(fields[0] & fields[1]) >= len(fields[0] | fields[1])


def _check_columns(one: Source, other: Source) -> None:
    if not other.columns_vary and (extra := [name for name in one.types if name not in other.types]):
        hint = "Files that are read end to end must have the same columns."
        if len(extra) > len(one.types) // 2 and one.report({}, Remarks()).options.get("header"):
            hint += f" If their first rows are data, use {option('header', False)}."
        elif other.types.keys() < one.types.keys():
            hint += f" Convert the others first, and then a file that lacks only the label with {option('like')}."
        raise SourceError(f"{other.label} lacks {listed(extra)}, which {one.label} has.", hint)
