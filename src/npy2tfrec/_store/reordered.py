"""Another store's rows in another order."""

from collections.abc import Collection, Sequence

import numpy as np

from .._integers import ceil_div
from .block_table import BlockTable
from .row_store import Columns, FetchedRows, RowReader, RowStore


class ReorderedStore(RowStore):
    """A store whose row `n` is the row `order[n]` of another. Windows use it to bring each series together."""

    def __init__(self, store: RowStore, order: np.ndarray) -> None:
        self._store = store
        self._order = order
        self.name = store.name
        self.profile = store.profile
        self.splits = store.splits
        self.statistics = store.statistics
        rows_per_block = ceil_div(store.rows, store.blocks.count)
        self.blocks = BlockTable.uniform(len(order), rows_per_block, store.blocks.row_bytes)

    def reader(self, names: Collection[str]) -> RowReader:
        return _ReorderedReader(self._store.reader(names), self._order)

    def of_splits(self, splits: Sequence[str]) -> RowStore:
        return self._store.of_splits(splits)

    def fingerprint(self) -> int:
        return self._store.fingerprint()


class _ReorderedReader(RowReader):
    """Translates row numbers, and has the other store's reader read them."""

    def __init__(self, reader: RowReader, order: np.ndarray) -> None:
        self._reader = reader
        self.is_random_access = reader.is_random_access
        self._order = order

    def _original(self, rows: np.ndarray) -> np.ndarray:
        return self._order[rows].astype(np.int64)

    def read(self, rows: np.ndarray) -> Columns:
        return self._reader.read(self._original(rows))

    def locate(self, rows: np.ndarray) -> np.ndarray:
        return self._reader.locate(self._original(rows))

    def read_located(self, located: np.ndarray) -> Columns:
        return self._reader.read_located(located)

    def fetch(self, rows: np.ndarray, order: np.ndarray | None) -> FetchedRows:
        return self._reader.fetch(self._original(rows), order)
