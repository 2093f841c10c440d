"""A few rows of a split, as they are stored, for people to look at."""

from collections.abc import Collection

from .._columns.column import Column
from .._integers import arange
from .._store.shards.fetch import RowReader
from .._store.shards.store import View
from .block_order import BUFFERS_PER_MEMORY, Windows, block_draws

_SAMPLE_BYTES = 16 << 20
_SAMPLE_ROWS = 20_000


def first_rows(view: View, rows: int) -> dict[str, Column]:
    return RowReader(view, view.manifest._by_name).read(arange(min(rows, view.rows)))


def random_rows(view: View, names: Collection[str]) -> dict[str, Column]:
    """Rows from blocks all over the split: the same ones each time, and few enough to read at once."""
    items, order = next(block_draws(view.table, Windows(view.rows), BUFFERS_PER_MEMORY * _SAMPLE_BYTES, 0)).items()
    return RowReader(view, names).read(items[order[:_SAMPLE_ROWS]])
