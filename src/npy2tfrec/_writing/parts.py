"""Parts: the independent units of a conversion, and what is done to each.

Their bounds depend on the input and the options alone, never on threads or memory, so the bytes written do not.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from .._errors import SourceError, UsageError, quoted
from .._records.columns import Column, concatenate, concatenate_each
from .._records.encoding import Encoder, RecordTooLarge
from .._records.framing import Records
from .._sources.findings import Findings, merge_findings
from .._sources.protocol import Chunk, Cursors, Fetched, Misfit, Piece, Request, Source, Spellings
from .._threads import ordered_map
from .columns import conformed, stored_columns
from .schema import Reading, Schema
from .splits import Splitter, WrongSplitName, count_classes
from .statistics import count_blocks, tallies
from .totals import SplitTotals, Totals, stretches_of

Result = TypeVar("Result")

# A part is in memory as input, as columns and as records at once.
_COPIES_IN_FLIGHT = 3
# After these a split's neighbouring rows were no neighbours in the sources.
_SCATTERING = ("random", "stratified", "group")


@dataclass
class Part:
    number: int
    pieces: list[Piece]
    #: How many rows of each class came before it, where splitting needs to know.
    seen: dict[str, int] = field(default_factory=dict)

    @property
    def weight(self) -> int:
        return sum(piece.weight for piece in self.pieces)

    @property
    def source_bytes(self) -> float:
        return sum(piece.source_bytes for piece in self.pieces)


@dataclass(frozen=True)
class Resources:
    threads: int
    memory_bytes: int


def parts_of(source: Source, request: Request) -> Generator[Part, None, None]:
    """Small pieces, such as many short files, are taken together."""
    number, pieces, weight = 0, [], 0
    for piece in source.pieces(request):
        pieces.append(piece)
        weight += piece.weight
        if 2 * weight >= request.part_bytes:
            yield Part(number, pieces)
            number, pieces, weight = number + 1, [], 0
    if pieces:
        yield Part(number, pieces)


def map_parts(
    function: Callable[[Part, list[Fetched]], Result], parts: Iterable[Part], resources: Resources
) -> Generator[tuple[Part, Result], None, None]:
    def run(item: tuple[Part, list[Fetched]]) -> tuple[Part, Result]:
        try:
            return item[0], function(*item)
        except Misfit as misfit:
            misfit.part = item[0].number
            raise

    with closing(Cursors(resources.memory_bytes // 4)) as cursors:
        yield from ordered_map(
            run,
            ((part, [piece.fetch(cursors) for piece in part.pieces]) for part in parts),
            resources.threads,
            ahead=resources.threads + 1,
            budget_bytes=resources.memory_bytes,
            cost_bytes=lambda item: _COPIES_IN_FLIGHT * item[0].weight,
        )


def _key_column(name: str, reading: Reading, chunks: list[Chunk]) -> Column:
    if reading.target.shape not in ((), (1,)):
        raise UsageError(f"Cannot split by {quoted(name)}: it has more than one value in a row.")
    column = concatenate([conformed(name, chunk.columns[name], reading, chunk) for chunk in chunks])
    return Column(column.values if column.is_text else column.values.reshape(-1), valid=column.valid)


@dataclass(frozen=True)
class Surveyor:
    """Learns the types of a part's columns, and how many rows of each class it has."""

    spellings: Spellings
    stratify: tuple[str, Reading] | None = None

    def __call__(self, part: Part, fetched: list[Fetched]) -> tuple[Findings, dict[str, int]]:
        observed = [one.observe(self.spellings) for one in fetched]
        findings = reduce(merge_findings, (findings for _, findings in observed))
        if self.stratify is None:
            return findings, count_classes(None, sum(rows for rows, _ in observed))
        name, reading = self.stratify
        try:
            key = _key_column(name, reading, [one.read({name: reading.spelling}) for one in fetched])
        except Misfit:  # Its type will change, and then the classes are counted again.
            return findings, {}
        return findings, count_classes(key, len(key))


@dataclass(frozen=True)
class Converted:
    totals: Totals
    records: dict[str, Records]
    rejects: list[dict[str, Any]]


@dataclass(frozen=True)
class Converter:
    """Turns a part into records and statistics."""

    schema: Schema
    splitter: Splitter
    measure: bool
    #: Whether the schema is an existing dataset's.
    is_stored: bool

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.schema.features)

    def columns(self, fetched: list[Fetched]) -> tuple[list[Chunk], dict[str, Column]]:
        spellings = self.schema.spellings
        chunks = [one.read(spellings) for one in fetched]
        tables = [stored_columns(self.schema, chunk, self.is_stored) for chunk in chunks if chunk.rows]
        return chunks, concatenate_each(tables) if tables else {}

    def __call__(self, part: Part, fetched: list[Fetched]) -> Converted:
        chunks, columns = self.columns(fetched)
        rejects = [reject for chunk in chunks for reject in chunk.rejects]
        totals = Totals(part.number + 1, rejected_rows=len(rejects))
        for chunk in chunks:
            totals.remarks.update(chunk.remarks)
        chunks, records = [chunk for chunk in chunks if chunk.rows], {}
        total_rows = sum(chunk.rows for chunk in chunks)
        splits, choices = self._assign(part, chunks, total_rows) if chunks else ([], np.empty(0, np.int8))
        totals.stretches = None if self.splitter.method in _SCATTERING else stretches_of(splits, choices)
        for number, split in enumerate(splits):
            rows = None if (chosen := choices == number).all() else np.flatnonzero(chosen)
            count = total_rows if rows is None else len(rows)
            if not count:
                continue
            own = columns if rows is None else {name: column.take(rows) for name, column in columns.items()}
            try:
                records[split] = self._encoder.encode(own, count)
            except RecordTooLarge as error:
                place = _place(chunks, next(iter(chunks[0].columns)), error.row if rows is None else rows[error.row])
                raise SourceError(
                    f"{place}: the row takes {error.size_bytes:,} bytes, and a record's limit is 2 GiB.",
                    "Cut it into several rows, or use a narrower --dtype.",
                ) from None
            totals.largest_record_bytes = max(totals.largest_record_bytes, int(records[split].sizes.max()))
            measured = tallies(self.schema.features, own, self.schema.labels, self.measure)
            for label in self.schema.labels if split == "train" else ():
                count_blocks(measured[label], own[label], len(records[split].data))
            totals.splits[split] = SplitTotals(part.number, count, measured)
        return Converted(totals, records, rejects)

    @cached_property
    def key_reading(self) -> Reading | None:
        """Of the column that decides a row's split. Storing a key as float32 must not merge groups."""
        if self.splitter.key is None:
            return None
        reading, history = self.schema.readings[self.splitter.key], self.splitter.history
        is_rounded = reading.target.is_float and reading.target.cast
        if self.splitter.method == "group" and is_rounded and (history.group_key or not history.is_grouped):
            return replace(reading, target=replace(reading.target, dtype="float64"))
        return reading

    def _assign(self, part: Part, chunks: list[Chunk], rows: int) -> tuple[list[str], np.ndarray]:
        name, reading = self.splitter.key, self.key_reading
        key = _key_column(name, reading, chunks) if name and reading else None
        try:
            return self.splitter.assign(key, reading.target if reading else None, rows, part.seen)
        except WrongSplitName as error:
            assert name is not None and key is not None
            missing = key.valid is not None and not key.valid[error.row]
            raise SourceError(
                f"{_place(chunks, name, error.row)}, column {quoted(name)}: "
                f"{'a missing value' if missing else quoted(error.name)} cannot name a split.",
                "Give every row a name made of letters, digits, '_', '-' and '.'.",
            ) from None


def _place(chunks: list[Chunk], column: str, row: int) -> str:
    for chunk in chunks:
        if row < chunk.rows:
            break
        row -= chunk.rows
    return chunk.place(column, row)
