"""A source with its columns renamed, or with constant ones added."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._format.schema import Feature
from .._records.buffers import strings_from
from .._records.columns import Column
from .combine import SourceGroup
from .findings import Findings
from .protocol import Chunk, Cursors, Fetched, Found, Piece, Request, Source, Spellings

Result = TypeVar("Result")


def constant_text(values: Sequence[str]) -> Found:
    return Found(Feature("", "string"), Column(strings_from(value.encode(errors="replace") for value in values)))


@dataclass(frozen=True)
class _Adaptation:
    renames: Mapping[str, str]
    #: Each added column's possible values, and which of them these rows have.
    constants: Mapping[str, tuple[Found, int]]

    def inner(self, by_name: Mapping[str, Result]) -> dict[str, Result]:
        originals = {new: old for old, new in self.renames.items()}
        return {
            originals.get(name, name): value
            for name, value in by_name.items()
            if name not in self.constants and (name in originals or name not in self.renames)
        }

    def outer(self, by_name: Mapping[str, Result]) -> dict[str, Result]:
        return {self.renames.get(name, name): value for name, value in by_name.items()}


@dataclass
class _AdaptedFetched(Fetched):
    fetched: Fetched
    adaptation: _Adaptation

    def read(self, spellings: Spellings) -> Chunk:
        chunk = self.fetched.read(self.adaptation.inner(spellings))
        columns = self.adaptation.outer(chunk.columns)
        originals = dict(zip(columns, chunk.columns, strict=True))
        for name, (found, choice) in self.adaptation.constants.items():
            if name in spellings:
                columns[name] = replace(found, column=found.column.take(np.full(chunk.rows, choice)))

        def place(name: str, row: int) -> str:
            return chunk.place(originals.get(name) or next(iter(chunk.columns), ""), row)

        return Chunk(chunk.rows, columns, place, Counter(chunk.remarks), chunk.rejects)

    def observe(self, spellings: Spellings) -> tuple[int, Findings]:
        rows, findings = self.fetched.observe(self.adaptation.inner(spellings))
        return rows, self.adaptation.outer(findings)


@dataclass(kw_only=True)
class _AdaptedPiece(Piece):
    piece: Piece
    adaptation: _Adaptation

    def fetch(self, cursors: Cursors) -> Fetched:
        return _AdaptedFetched(self.piece.fetch(cursors), self.adaptation)

    def forget_data(self) -> None:
        self.piece.forget_data()


class Adapted(SourceGroup):
    def __init__(
        self,
        source: Source,
        renames: Mapping[str, str] | None = None,
        constants: Mapping[str, tuple[Found, int]] | None = None,
    ) -> None:
        super().__init__([source])
        self._adaptation = adaptation = _Adaptation(renames or {}, constants or {})
        self.ids = list(adaptation.outer(dict.fromkeys(source.ids)))
        added = {name: found.finding() for name, (found, _) in adaptation.constants.items()}
        self.findings = adaptation.outer(source.findings) | added

    def pieces(self, request: Request) -> Iterator[Piece]:
        source, adaptation = self.members[0], self._adaptation
        columns = frozenset(adaptation.inner(dict.fromkeys(request.columns)))
        if columns.isdisjoint(source.findings):  # Only constants are wanted, and they need rows to stand in.
            columns = frozenset(list(source.findings)[:1])
        for piece in source.pieces(replace(request, columns=columns, pins=adaptation.inner(request.pins))):
            sizes = {name: getattr(piece, name) for name in ("weight", "source_bytes", "rows", "follows")}
            yield _AdaptedPiece(piece=piece, adaptation=adaptation, **sizes)
