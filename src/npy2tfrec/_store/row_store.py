"""`RowStore`: where a loader's rows come from.

To add a store, such as one of arrays in memory, write a subclass of `RowStore` and one of `RowReader`:

    class ArrayReader(RowReader):
        def read(self, rows):
            return {name: Column(array[rows]) for name, array in self.arrays.items()}

The store sets the five attributes of `RowStore`, and implements `reader`, `of_splits` and `fingerprint`. Every kind of
shuffling, `len()`, distributed ranks, resuming, sliding windows, preprocessing and the frameworks' adapters then work
with it, since they know nothing else of where rows lie.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._columns.column import Column
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._statistics.clusters import Clusters
from .adjacency import Adjacency
from .block_table import BlockTable

#: The same rows of several features, by name.
Columns = dict[str, Column]


@dataclass(frozen=True)
class FetchedRows:
    """Rows that are in memory, and may still have to be decoded."""

    #: A number for each row that only `decode` understands, such as its record's offset, in the order asked for.
    handles: np.ndarray | range
    #: Gives the columns of any slice of the handles.
    decode: Callable[[Any], Columns]
    #: The mean memory that a row takes.
    row_bytes: int

    @classmethod
    def of_columns(cls, columns: Columns, rows: int, row_bytes: int) -> "FetchedRows":
        """Wrap rows that are decoded and in order already."""

        def take_slice(handles: range) -> Columns:
            return {name: column.slice(handles.start, handles.stop) for name, column in columns.items()}

        return cls(range(rows), take_slice, row_bytes)


class RowReader(ABC):
    """Reads some features of any rows of a store. Several threads use it at once."""

    #: Whether rows cost as little in any order as in ascending order. A loader then reads them straight into their
    #: batches, by `locate` and `read_located`, and never calls `fetch`.
    is_random_access = False

    @abstractmethod
    def read(self, rows: np.ndarray) -> Columns:
        """Return the columns of the rows with these numbers, in that order. Numbers may be unsorted, and may repeat."""

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """Return for each row what tells `read_located` where it lies. A loader locates many batches at once."""
        return rows

    def read_located(self, located: np.ndarray) -> Columns:
        """Return the columns of the rows that any items from `locate` stand for."""
        return self.read(located)

    def fetch(self, rows: np.ndarray, order: np.ndarray | None) -> FetchedRows:
        """Bring `rows[order]` into memory, or `rows` if there is no order.

        `rows` usually ascend, so that a store can read them as they lie and shuffle them afterwards.
        A loader fetches on one pool of threads and decodes on another. Override this if those are separate steps.
        """
        wanted = rows if order is None else rows[order]
        columns = self.read(wanted)
        size_bytes = sum(column.size_bytes for column in columns.values())
        return FetchedRows.of_columns(columns, len(wanted), size_bytes // len(wanted))


class RowStore(ABC):
    """Some rows, numbered from 0, that can be read in any order. It can be pickled, for a DataLoader's workers."""

    #: What the user called these rows, such as "train" or "train[:10%]+val".
    name: str
    #: The features, and the statistics of the whole dataset that the rows belong to.
    profile: DataProfile
    #: The splits of the profile that it has rows of.
    splits: Sequence[str]
    #: The statistics of those whole splits as one, even if it has only slices of them.
    statistics: SplitStatistics
    #: The stretches of rows that are cheap to read together. `shuffle=True` shuffles whole blocks first.
    blocks: BlockTable

    @property
    def rows(self) -> int:
        """How many rows it has."""
        return self.blocks.rows

    @abstractmethod
    def reader(self, names: Collection[str]) -> RowReader:
        """Return a reader of the features that have these names."""

    @abstractmethod
    def of_splits(self, splits: Sequence[str]) -> "RowStore":
        """Return a store of whole splits of the same dataset."""

    @abstractmethod
    def fingerprint(self) -> int:
        """Return a 64-bit hash that changes if its rows or their values do.

        A saved state holds the hash, to refuse other data, so every release must compute the same one.
        """

    def adjacency(self) -> Adjacency:
        """Return which rows were neighbours in the sources, and so may share a window. By default, all were."""
        return Adjacency()

    def clusters(self, label: Feature) -> Clusters:
        """Return where the rows of each class lie together, if that is known. A shuffle then spreads a rare class."""
        return {}
