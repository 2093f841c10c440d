"""Learning enough of the sources to convert them.

Types are guessed from the first part. A survey reads on when the guess is in doubt, when a later value
proves it wrong, or when exact splits need to know the number of rows.
"""

import hashlib
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

from .._errors import SourceError, UsageError, quoted
from .._format.schema import Feature
from .._sources.findings import Finding, Findings, merge_findings
from .._sources.protocol import Misfit, PartTooLarge, Request, Source, Undecided
from .class_counts import rows_before_each_part, save_class_counts
from .journal import Journal
from .options import Options
from .parts import Converter, Part, Resources, Surveyor, map_parts, parts_of
from .pipeline import Progress
from .runners import LocalRunner
from .schema import Schema, resolve
from .selection import Selection
from .splits import MAX_CLASSES, NO_CLASS, Splitter


def _guess(source: Source, request: Request) -> Findings:
    surveyor = Surveyor(dict.fromkeys(name for name in source.findings if name in request.columns))
    with closing(parts_of(source, request)) as parts:
        seen = [found for _, (found, _) in map_parts(surveyor, islice(parts, 1), Resources(1, 0))]
    return merge_findings(source.findings, seen[0] if seen else {})


class Plan:
    def __init__(
        self,
        source: Source,
        selection: Selection,
        splitter: Splitter,
        options: Options,
        runner: LocalRunner,
        progress: Progress,
        journal: Journal | None,
    ) -> None:
        self._source, self._selection, self._splitter = source, selection, splitter
        self._options, self._runner, self._progress = options, runner, progress
        self._journal, self._request = journal, selection.request()
        self._findings: Findings = {}
        self._surveyed_from: int | None = None
        #: How many rows each class has, if the split needs to know. Those of each part are in the journal.
        self._class_rows: dict[str, int] | None = None
        self._schema: Schema | None = None

    @property
    def schema(self) -> Schema:
        """Once it has been guessed or restored."""
        assert self._schema
        return self._schema

    def begin(self, measure_rows: bool = False) -> None:
        """Guess the types, and count the rows if the split needs that."""
        self._request = replace(self._request, measure_rows=measure_rows)
        self._schema = self._surveyed_from = self._class_rows = None
        for name in self._request.columns:  # What a header refuses is never read.
            if self._source.findings[name].refusal:
                resolve(self._selection, self._source.findings, self._options)
        try:
            self._findings = self._runner.call(_guess, self._source, self._request)
            self._settle()
            self._count()
        except PartTooLarge:
            self.begin(measure_rows=True)

    def _count(self) -> None:
        if not self._splitter.needs_counts or self._class_rows is not None:
            return
        assert self._journal
        if self._splitter.key is None and (rows := self.part_rows()) is not None:
            self._class_rows = save_class_counts(self._journal, ({NO_CLASS: count} for count in rows))
        while self._class_rows is None:
            self._survey(0)
            self._settle()

    def part_rows(self) -> list[int] | None:
        """The rows of each part, if the sources know them without being read."""
        rows = []
        for part in self._runner.parts(self._source, self._request):
            if any(piece.rows is None for piece in part.pieces):
                return None
            rows.append(sum(piece.rows or 0 for piece in part.pieces))
        return rows

    def widen(self, misfit: Misfit) -> None:
        """The parts before the misfit were converted without one, so only the rest is surveyed."""
        before = self.schema
        if self._journal:  # The saved plan must not outlive the counts that go with it.
            self._journal.write("plan", None)
        try:
            if self._surveyed_from is None or misfit.part < self._surveyed_from:
                self._survey(misfit.part)
                self._settle()
            if self.schema == before:
                raise SourceError(misfit.problem, misfit.hint) from None
            self._count()
        except PartTooLarge:
            self.begin(measure_rows=True)

    def _settle(self) -> None:
        before = self._schema
        try:
            self._schema = resolve(self._selection, self._findings, self._options)
            in_doubt = self.schema.needs_survey
        except Undecided:
            if self._surveyed_from == 0:
                raise
            in_doubt = True
        if (key := self._splitter.key) and (before is None or before.readings[key] != self.schema.readings[key]):
            self._class_rows = None
        if in_doubt and self._surveyed_from != 0:
            self._survey(0)
            self._settle()

    def _survey(self, first_part: int) -> None:
        readings = self._schema.readings if self._schema else {}
        likely = {name: reading.spelling for name, reading in readings.items() if not reading.provisional}
        key = self._splitter.key if self._splitter.method == "stratified" and readings else None
        surveyor = Surveyor(
            {name: likely.get(name) for name in self._source.findings if name in self._request.columns},
            (key, readings[key]) if key else None,
        )
        # From the start, the guess is made again, or its cells would be counted twice.
        self._findings = self._findings if first_part else self._source.findings
        self._progress("", 0)
        parts = (part for part in self._runner.parts(self._source, self._request) if part.number >= first_part)

        def surveyed() -> Iterator[dict[str, int]]:
            classes = set[str]()
            with closing(self._runner.survey(surveyor, parts)) as results:  # type: ignore[type-var]
                for part, (found, counts) in results:
                    self._findings = merge_findings(self._findings, found)
                    classes.update(counts)
                    if len(classes) > MAX_CLASSES:
                        raise UsageError(
                            f"--stratify: {quoted(key)} has more than {MAX_CLASSES:,} values.",
                            "Stratify by a column of classes.",
                        )
                    self._progress("Surveying", part.source_bytes)
                    yield counts

        if first_part == 0 and self._splitter.needs_counts and self._journal:
            self._class_rows = save_class_counts(self._journal, surveyed())
        else:
            deque(surveyed(), maxlen=0)
        self._surveyed_from = first_part

    def parts(self) -> Iterator[Part]:
        before = rows_before_each_part(self._journal) if self._journal and self._class_rows else iter(())
        return (replace(part, seen=next(before, {})) for part in self._runner.parts(self._source, self._request))

    def converter(self) -> Converter:
        splitter = self._splitter if self._class_rows is None else self._splitter.counted(self._class_rows)
        return Converter(self.schema, splitter, self._options.stats, self._selection.stored is not None)

    def least_bytes(self) -> int:
        """A size that the shards cannot fall below, or 0 if that is not known beforehand."""
        certain = [f for f in self.schema.features if self._findings.get(f.name, Finding()).rigid and not f.time]
        row_bytes = sum(feature.row_bytes or 0 for feature in certain)
        if not row_bytes or self._options.compression == "gzip":
            return 0
        return row_bytes * sum(self.part_rows() or ())

    @property
    def stamp(self) -> str:
        """Differs between two schemas of one run."""
        decided = self.schema.readings, self.schema.features, self._request.measure_rows
        return hashlib.sha256(repr(decided).encode()).hexdigest()[:12]

    def to_json(self) -> dict[str, Any]:
        findings = {
            name: vars(f)
            | {"feature": f.feature and f.feature.to_json(), "fits": None if f.fits is None else sorted(f.fits)}
            for name, f in self._findings.items()
        }
        return {
            "findings": findings,
            "surveyed_from": self._surveyed_from,
            "class_rows": self._class_rows,
            "measure_rows": self._request.measure_rows,
        }

    def restore(self, document: dict[str, Any]) -> None:
        for name, saved in document["findings"].items():
            finding = Finding(**saved)
            self._findings[name] = replace(
                finding,
                feature=saved["feature"] and Feature.from_json(saved["feature"]),
                fits=None if finding.fits is None else frozenset(finding.fits),
                examples=tuple(finding.examples),
            )
        self._surveyed_from, self._class_rows = document["surveyed_from"], document["class_rows"]
        self._request = replace(self._request, measure_rows=document["measure_rows"])
        self._schema = resolve(self._selection, self._findings, self._options)
