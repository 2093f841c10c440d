"""The rows of some arrays that a split's name stands for."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..._codec.framing import crc32c
from ..._columns.buffers import as_bytes, string_parts
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._integers import arange, int64s
from ..._permutation import derive_key
from ..._statistics.clusters import Clusters
from ..._statistics.merging import merged_statistics
from ..._store.adjacency import Adjacency
from ..._store.block_table import BlockTable
from ..._store.row_store import Columns, FetchedRows, RowReader, RowStore
from ..._store.scan import scan_for_clusters
from .access import RowsInMemory
from .splits import RowNumbers, numbers_at
from .table import ArrayTable

# A fingerprint is made of this many rows, since reading them all would take as long as an epoch.
_FINGERPRINT_ROWS = 16


class ArrayStore(RowStore):
    """Slices of the splits of some arrays, end to end.

    `is_scattered` says that the splits were drawn at random. `newest_first` is an array whose times run backwards.
    """

    def __init__(
        self,
        table: ArrayTable,
        rows_by_split: Mapping[str, RowNumbers],
        profile: DataProfile,
        split: str | None,
        *,
        is_scattered: bool,
        newest_first: str | None,
    ) -> None:
        self._table = table
        self._rows_by_split = rows_by_split
        self._is_scattered = is_scattered
        self._newest_first = newest_first
        self._fingerprint: int | None = None
        self.profile = profile
        self.name = profile.split_name(split)
        slices = profile.slices(split)
        self.splits = list(dict.fromkeys(split_slice.split for split_slice in slices))
        self.statistics = merged_statistics(profile, [profile.splits[name] for name in self.splits])
        #: The number that each of the store's rows has in the arrays.
        self._numbers = _joined([rows_by_split[name][start:stop] for name, start, stop in slices], table.rows)
        self.blocks = BlockTable.uniform(len(self._numbers), table.rows_per_block, table.row_bytes)

    def reader(self, names: Collection[str]) -> RowReader:
        return _ArrayReader(self._table.select(names), self._numbers)

    def of_splits(self, splits: Sequence[str]) -> "ArrayStore":
        name = "+".join(splits)
        return ArrayStore(
            self._table,
            self._rows_by_split,
            self.profile,
            name,
            is_scattered=self._is_scattered,
            newest_first=self._newest_first,
        )

    def fingerprint(self) -> int:
        """Return a hash of which rows it has, and of the values of a few."""
        if self._fingerprint is None:
            rows = np.unique(arange(_FINGERPRINT_ROWS) * (self.rows - 1) // (_FINGERPRINT_ROWS - 1))
            reader = self.reader(self.profile.by_name)
            crc = 0
            for row in np.split(rows, len(rows)):  # A row may be very large.
                for column in reader.read(row).values():
                    values = string_parts(column.values)[0] if column.is_text else column.values
                    crc = crc32c(as_bytes(values).data, crc)
            numbers = self._numbers if isinstance(self._numbers, range) else crc32c(as_bytes(self._numbers).data)
            self._fingerprint = derive_key(numbers, crc)
        return self._fingerprint

    def adjacency(self) -> Adjacency:
        return _ArrayAdjacency(self._numbers, is_scattered=self._is_scattered, newest_first=self._newest_first)

    def clusters(self, label: Feature) -> Clusters:
        return scan_for_clusters(self, label)


def _joined(parts: list[RowNumbers], all_rows: int) -> RowNumbers:
    if len(parts) == 1:
        return parts[0]
    dtype = np.uint32 if all_rows < 2**32 else np.int64
    arrays = [arange(part.start, part.stop).astype(dtype) if isinstance(part, range) else part for part in parts]
    return np.concatenate(arrays)


class _ArrayAdjacency(Adjacency):
    """Rows are neighbours if they are so in the arrays."""

    def __init__(self, numbers: RowNumbers, *, is_scattered: bool, newest_first: str | None) -> None:
        self._numbers = numbers
        self.how_scattered = "split at random" if is_scattered else ""
        self.newest_first = newest_first

    def breaks(self, *, counts_turns: bool, jumps_over_rows: bool) -> np.ndarray:
        if isinstance(self._numbers, range):
            return int64s([])
        return np.flatnonzero(np.diff(self._numbers) != 1) + 1


class _ArrayReader(RowReader):
    """Reads all the features of a table. `numbers` has the table's number for each of the store's rows."""

    def __init__(self, table: ArrayTable, numbers: RowNumbers) -> None:
        self._table = table
        self._numbers = numbers
        self.is_random_access = table.is_random_access

    def read(self, rows: np.ndarray) -> Columns:
        return self._table.read(numbers_at(self._numbers, rows))

    def fetch(self, rows: np.ndarray, order: np.ndarray | None) -> FetchedRows:
        """Read the rows as they lie, and leave it to decoding to put each group of them in order."""
        table = self._table
        numbers = numbers_at(self._numbers, rows)
        fetched = {array.name: RowsInMemory(array.access.take(numbers)) for array in table.arrays}

        def decode(positions: np.ndarray) -> Columns:
            values = {name: array.take(positions) for name, array in fetched.items()}
            return table.columns_of(values, numbers[positions])

        return FetchedRows(arange(len(rows)) if order is None else order, decode, table.row_bytes)
