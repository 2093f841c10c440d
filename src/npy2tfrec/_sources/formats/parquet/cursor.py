"""Decoding the rows of a Parquet file in order, a piece at a time."""

from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from ...._storage import Location
from ...record_batches import RowStream
from ...scan import PieceTooLarge
from ...source import Piece
from .files import open_parquet, reporting_parquet_damage
from .sizes import decoded_bytes

#: A piece may reach this many times its planned size, even past `most_bytes`. That plan may be for one huge row.
_GROWTH_FACTOR = 4


@dataclass(frozen=True)
class RowGroupToRead:
    """The key of a part: a row group, and how to read it."""

    number: int
    #: The top-level fields that hold the wanted columns.
    fields: tuple[str, ...]
    #: How many rows are decoded at a time, so that rows which are far too large are noticed in time.
    safe_rows: int
    #: The decoded size past which a piece raises `PieceTooLarge`. It is infinite once the rows have been measured.
    most_bytes: float


class ParquetCursor:
    """An open file, and a position in one of its row groups."""

    def __init__(self, location: Location, int96_unit: str) -> None:
        self._location = location
        self._int96_unit = int96_unit
        self._closers = ExitStack()
        self._parquet: pq.ParquetFile | None = None
        self._group_number: int | None = None
        self._stream = RowStream(iter(()))

    def fetch(self, piece: Piece) -> pa.Table:
        group = piece.key
        with reporting_parquet_damage(self._location):
            if group.number != self._group_number or piece.start < self._stream.position:
                self._begin_group(group, step_rows=min(piece.stop - piece.start, group.safe_rows))
            batches = self._decode(piece)
            if self._stream.position < piece.stop:
                raise ValueError(f"row group {group.number} has fewer rows than its footer says")
            if piece.ends_part and self._stream.has_more():
                raise ValueError(f"row group {group.number} has more rows than its footer says")
            return pa.Table.from_batches(batches)

    def close(self) -> None:
        self._closers.close()

    def _begin_group(self, group: RowGroupToRead, step_rows: int) -> None:
        if self._parquet is None:
            self._parquet = self._closers.enter_context(
                open_parquet(self._location, field_count=len(group.fields), int96_unit=self._int96_unit)
            )
        use_threads = self._location.is_local
        batches = self._parquet.iter_batches(step_rows, [group.number], list(group.fields), use_threads=use_threads)
        self._group_number = group.number
        self._stream = RowStream(batches)

    def _decode(self, piece: Piece) -> list[pa.RecordBatch]:
        """Return a piece's rows. Raise PieceTooLarge as soon as they are too large, so that the file is cut anew."""
        group = piece.key
        stream = self._stream.take(piece.start, piece.stop)
        if piece.stop - piece.start <= group.safe_rows:
            return list(stream)

        bytes_left = max(group.most_bytes, _GROWTH_FACTOR * piece.record_bytes)
        batches = []
        for batch in stream:
            batches.append(batch)
            bytes_left -= decoded_bytes(batch)
            if bytes_left < 0:
                raise PieceTooLarge(f"{self._location} has rows that are far larger than its others.")
        return batches
