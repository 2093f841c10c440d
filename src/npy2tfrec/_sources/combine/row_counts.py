"""Counting the rows of sources that lie side by side, and deciding how they pair up.

A *masked* row is one that is empty or unreadable. Either it has *partners*, the rows at its position in the other
sources, or it is *litter*, such as a stray blank line, and is dropped before the rows are paired.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..._columns.batch import Batch
from ..._errors import SourceError
from ..._threads import ordered_map, usable_cores
from ..._wording import counted, named_sources, option
from ..partition import Fetcher, pieces_of
from ..scan import Scan
from ..source import Piece, SizedSource

_MAX_THREADS = 4


class CountedPiece(NamedTuple):
    """A piece, with the number of all its rows and of those that are not masked."""

    piece: Piece
    rows: int
    kept_rows: int


class RowCounts:
    """The number of rows in each piece of a source. It fills up as the generator `count` is consumed."""

    def __init__(self, source: SizedSource, scan: Scan) -> None:
        self.source = source
        self._scan = scan
        #: Each of these has an item for each piece.
        self.rows: list[int] = []
        self.kept_rows: list[int] = []
        #: How many rows there are up to the last one that is not masked.
        self.end = 0
        #: What a message calls the first masked row, if there is one.
        self.first_masked = ""
        self._all_rows = 0
        #: The pieces without their data, if it took reading to find them.
        self._remembered_pieces: list[Piece] | None = None

    @property
    def needs_reading(self) -> bool:
        """Whether the rows can be counted only by reading them, as in a CSV file. The first piece counted tells."""
        return self._remembered_pieces is not None

    def count(self, *, reads_ahead: bool) -> Generator[CountedPiece, None, None]:
        """Count the source's pieces, and yield each. One that had to be read for this still has its data."""
        with closing(Fetcher()) as fetcher:
            pieces = (
                fetcher.fetch(piece) if piece.rows is None else piece for piece in pieces_of(self.source, self._scan)
            )
            first = next(pieces, None)
            if first is None:
                return
            if first.rows is None:
                self._remembered_pieces = []
            all_pieces = chain([first], pieces)
            with_masks: Iterator[tuple[Piece, Batch]] = map(_with_masks, all_pieces)
            if self.needs_reading and reads_ahead:
                with_masks = ordered_map(_with_masks, all_pieces, min(_MAX_THREADS, usable_cores()))
            for piece, batch in with_masks:
                yield self._add(piece, batch)

    def _add(self, piece: Piece, batch: Batch) -> CountedPiece:
        is_kept = batch.kept
        kept = range(batch.rows) if is_kept is None else np.flatnonzero(is_kept)
        if is_kept is not None and len(kept) < batch.rows and not self.first_masked:
            self.first_masked = batch.locate("", int(is_kept.argmin()))
        if len(kept):
            self.end = self._all_rows + int(kept[-1]) + 1
        self._all_rows += batch.rows
        self.rows.append(batch.rows)
        self.kept_rows.append(len(kept))
        if self._remembered_pieces is not None:
            self._remembered_pieces.append(replace(piece, data=None))
        return CountedPiece(piece, batch.rows, len(kept))

    def counted_pieces(self) -> Iterator[CountedPiece]:
        """Yield all the pieces again, once they have been counted. Pieces that took reading to find are remembered."""
        pieces = self._remembered_pieces or pieces_of(self.source, self._scan)
        for piece, rows, kept_rows in zip(pieces, self.rows, self.kept_rows, strict=True):
            yield CountedPiece(replace(piece, data=None), rows, kept_rows)  # A cluster would be sent the data.


def _with_masks(piece: Piece) -> tuple[Piece, Batch]:
    """Return a piece, and a batch without columns that has its number of rows and its masks."""
    if piece.rows is None:
        return piece, piece.read({}, types_only=True)
    return piece, Batch({}, piece.rows, piece.locate)


def masked_rows_have_partners(counts: Sequence[RowCounts]) -> bool:
    """Whether masked rows stand beside rows of the other sources. It is an error if that cannot be told."""
    kept = [sum(source_counts.kept_rows) for source_counts in counts]
    # Masked rows at the end of a file shift nothing.
    sources_with_inner_masks = sum(source_counts.end > sum(source_counts.kept_rows) for source_counts in counts)
    # As litter, they must leave equally many rows. If two sources had inner ones, those might be partners after all.
    have_equal_kept_rows = len(set(kept)) == 1
    fits_as_litter = have_equal_kept_rows and sources_with_inner_masks <= 1
    # As partners, they must leave no kept row beyond the end of the shortest source.
    last_kept_row = max(source_counts.end for source_counts in counts)
    fits_as_partners = last_kept_row <= min(sum(source_counts.rows) for source_counts in counts)
    # If both readings fit, they pair the rows differently only where there are inner masked rows.
    if fits_as_litter and not (fits_as_partners and sources_with_inner_masks):
        return False
    if fits_as_partners and not fits_as_litter:
        return True

    masked = " and ".join(source_counts.first_masked for source_counts in counts if source_counts.first_masked)
    if have_equal_kept_rows:
        raise SourceError(
            f"Cannot tell which rows belong together, because of the empty or unreadable rows at {masked}.",
            "Correct or remove them, so that each source has one row for each example.",
        )
    other = next(number for number, rows in enumerate(kept) if rows != kept[0])
    problem = (
        f"{counts[0].source.label} has {counted(kept[0], 'row')}, but {counts[other].source.label} has {kept[other]:,}"
    )
    if masked:
        problem += f", without empty or unreadable ones such as {masked}"
    raise SourceError(
        f"{problem}.",
        f"Sources side by side must line up. {_hint_to_drop(counts, kept)}Choose some that do with {option('select')}, "
        f"or read them end to end by giving them one name, as {named_sources({'NAME': ['PATH', 'PATH']})}.",
    )


def _hint_to_drop(counts: Sequence[RowCounts], row_counts: list[int]) -> str:
    """Return a sentence that names the few arrays which do not line up with the others, or "" if none stand out."""
    usual_rows = max(row_counts, key=row_counts.count)
    odd = [source_counts.source for source_counts, rows in zip(counts, row_counts, strict=True) if rows != usual_rows]
    if 2 * len(odd) >= len(counts) or not all(source.is_array for source in odd):
        return ""
    return f"If the rest are enough, use {option('drop', [name for source in odd for name in source.types])}. "
