"""A few rows of a store, for people to look at."""

from collections.abc import Collection

from .._integers import arange
from .._store.row_store import Columns, RowStore
from .block_order import block_draws
from .draws import DRAWS_PER_MEMORY
from .items import Items

_SAMPLE_BYTES = 16 << 20
_SAMPLE_ROWS = 20_000


def first_rows(store: RowStore, rows: int) -> Columns:
    """Return every feature of the first rows."""
    return store.reader(store.profile.by_name).read(arange(min(rows, store.rows)))


def random_rows(store: RowStore, names: Collection[str]) -> Columns:
    """Return rows from blocks all over the store: the same ones each time, and few enough to read at once."""
    draws = block_draws(store.blocks, Items(store.rows), DRAWS_PER_MEMORY * _SAMPLE_BYTES, seed=0)
    ascending, order = next(draws).items()
    return store.reader(names).read(ascending[order[:_SAMPLE_ROWS]])
