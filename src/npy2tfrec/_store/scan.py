"""Reading all of a store in its own order, a few MiB at a time."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from typing import TypeVar

from .._format.schema import Feature
from .._integers import arange, int64s
from .._statistics.clusters import Clusters, add_clusters, find_clusters
from .._threads import ordered_map, usable_cores
from .block_table import ROW_OVERHEAD_BYTES, BlockTable
from .row_store import Columns, RowStore

Result = TypeVar("Result")

_PIECE_BYTES = 8 << 20
# Each thread has a piece in hand, within these bounds.
_FEWEST_PIECES_IN_FLIGHT = 4
_MOST_PIECES_IN_FLIGHT = 16


def first_rows(store: RowStore, names: Collection[str], count: int) -> Columns:
    """Return some features of up to `count` of a store's first rows."""
    return store.reader(names).read(arange(min(count, store.rows)))


def scan(store: RowStore, names: Collection[str], piece_bytes: int = _PIECE_BYTES) -> Generator[Columns, None, None]:
    """Yield the columns of some features, a piece of consecutive rows at a time. Threads read ahead."""
    return map_pieces(lambda columns: columns, store, names, piece_bytes)


def map_pieces(
    function: Callable[[Columns], Result], store: RowStore, names: Collection[str], piece_bytes: int = _PIECE_BYTES
) -> Generator[Result, None, None]:
    """Yield what a function returns for each piece of `scan`. It runs on the thread that read the piece."""
    reader = store.reader(names)

    def read_and_apply(rows: range) -> Result:
        return function(reader.read(arange(rows.start, rows.stop)))

    def size_bytes(rows: range) -> int:
        return len(rows) * int(store.blocks.row_bytes_near(int64s([rows.start]))[0])

    pieces_in_flight = min(max(_FEWEST_PIECES_IN_FLIGHT, usable_cores() + 1), _MOST_PIECES_IN_FLIGHT)
    return ordered_map(
        read_and_apply,
        _pieces(store.blocks, piece_bytes),
        min(usable_cores(), pieces_in_flight),
        budget_bytes=pieces_in_flight * piece_bytes,
        cost_bytes=size_bytes,
    )


def _pieces(blocks: BlockTable, piece_bytes: int) -> Iterator[range]:
    """Yield the rows of each piece. A piece is as many whole blocks as fit, and at least one."""
    start = stop = size_bytes = 0
    for run_rows, rows_per_block, run_bytes in blocks.runs(0, blocks.rows):
        row_bytes = run_bytes // run_rows + ROW_OVERHEAD_BYTES
        block_bytes = rows_per_block * row_bytes
        run_stop = stop + run_rows
        while stop < run_stop:
            blocks_that_fit = max(1, (piece_bytes - size_bytes) // block_bytes)
            rows = min(run_stop - stop, blocks_that_fit * rows_per_block)
            stop += rows
            size_bytes += rows * row_bytes
            if size_bytes + block_bytes > piece_bytes or stop == blocks.rows:
                yield range(start, stop)
                start = stop
                size_bytes = 0


def scan_for_clusters(store: RowStore, label: Feature) -> Clusters:
    """Read a label, and return where the rows of each class lie together."""
    clusters: Clusters = {}
    rows_read = 0
    with closing(scan(store, [label.name])) as pieces:
        for piece in pieces:
            column = piece[label.name]
            record_bytes = len(column) * store.blocks.row_bytes
            add_clusters(clusters, find_clusters(column, record_bytes), rows_read)
            rows_read += len(column)
    return clusters
