"""Reading all of a view in its own order, a few MiB at a time."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from .._columns.buffers import offsets_of
from .._columns.column import Column
from .._integers import arange
from .._sampling.block_order import ROW_OVERHEAD_BYTES
from .._threads import ordered_map, usable_cores
from .shards.fetch import RowReader
from .shards.store import View

Result = TypeVar("Result")

_PIECE_BYTES = 8 << 20


def _pieces(view: View, piece_bytes: int) -> Iterator[range]:
    start = stop = size_bytes = 0
    for rows, each, record_bytes in view.table.runs(0, view.rows):
        row_bytes, end = record_bytes // rows + ROW_OVERHEAD_BYTES, stop + rows
        while stop < end:
            count = min(end - stop, max(1, (piece_bytes - size_bytes) // (each * row_bytes)) * each)
            stop, size_bytes = stop + count, size_bytes + count * row_bytes
            if size_bytes + each * row_bytes > piece_bytes or stop == view.rows:
                yield range(start, stop)
                start, size_bytes = stop, 0


def map_pieces(
    function: Callable[[dict[str, Column]], Result], view: View, names: Collection[str], piece_bytes: int = _PIECE_BYTES
) -> Generator[Result, None, None]:
    """Apply a function to the columns of each piece, on the thread that read them."""
    reader = RowReader(view, names)
    return ordered_map(
        lambda rows: function(reader.read(arange(rows.start, rows.stop))),
        _pieces(view, piece_bytes),
        min(3, usable_cores()),
        budget_bytes=4 * piece_bytes,
        cost_bytes=lambda rows: len(rows) * int(view.table.describe(view.table.block_of(np.array([rows.start])))[2][0]),
    )


def scan(
    view: View, names: Collection[str], piece_bytes: int = _PIECE_BYTES
) -> Generator[dict[str, Column], None, None]:
    return map_pieces(lambda columns: columns, view, names, piece_bytes)


def codes_of(view: View, name: str, most: int) -> tuple[list[Any], np.ndarray] | None:
    """A scalar's distinct values as they first appear, and each row's number among them. None if they pass `most`."""
    known: dict[Any, int] = {}
    codes, done = np.empty(view.rows, np.uint8), 0
    with closing(scan(view, [name])) as pieces:
        for piece in pieces:
            values, positions = piece[name].factorize()
            numbers = np.zeros(len(values), np.int64)
            by_first_row = np.argsort(np.unique(positions, return_index=True)[1]).tolist()
            numbers[by_first_row] = [known.setdefault(values[at], len(known)) for at in by_first_row]
            if len(known) > most:
                return None
            codes = codes.astype(np.min_scalar_type(len(known)), copy=False)
            codes[done : done + len(positions)] = numbers[positions]
            done += len(positions)
    return list(known), codes


def grouped(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each code in turn, and how many it has. Unlike one argsort, this takes 4 bytes for each."""
    step = max(1 << 20, count)
    starts = range(0, len(codes), step)
    sizes = sum((np.bincount(codes[at : at + step], minlength=count) for at in starts), np.zeros(count, np.int64))
    positions, ends = np.empty(len(codes), np.uint32 if len(codes) < 2**32 else np.int64), offsets_of(sizes)[:-1]
    for start in starts:
        own = np.bincount(piece := codes[start : start + step], minlength=count)
        places = np.repeat(ends - offsets_of(own)[:-1], own) + arange(len(piece))
        positions[places] = np.argsort(piece, kind="stable") + start
        ends = ends + own
    return positions, sizes
