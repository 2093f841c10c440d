"""`RowStore`: where a loader's rows come from.

To add one, such as arrays in memory, write a subclass of `RowStore` and one of `RowReader` in a module of this package:

    class ArrayReader(RowReader):
        def read(self, rows):
            return {name: Column(array[rows]) for name, array in self.arrays.items()}

The store sets the five attributes below, and returns such a reader. Every order, `len()`, ranks, resuming, windows,
preprocessing and the frameworks' adapters then work with it, since they know nothing else of where rows lie.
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
#: Gives that many bytes of memory, as an array.
Allocator = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class FetchedRows:
    """Rows that are in memory, and may still have to be decoded."""

    #: A handle for each row, in the order that was asked for.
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

    @abstractmethod
    def read(self, rows: np.ndarray) -> Columns:
        """Return the columns of these rows. They may be in any order, and may repeat."""

    def fetch(self, rows: np.ndarray, order: np.ndarray | None, allocator: Allocator) -> FetchedRows:
        """Bring `rows[order]` into memory, or `rows` if there is no order. `rows` usually ascend.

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
    #: The statistics of those splits, as one.
    statistics: SplitStatistics
    #: The stretches of rows that are cheap to read together. `shuffle=True` draws whole ones.
    blocks: BlockTable

    @property
    def rows(self) -> int:
        return self.blocks.rows

    @abstractmethod
    def reader(self, names: Collection[str]) -> RowReader:
        """Return a reader of the features that have these names."""

    @abstractmethod
    def of_splits(self, splits: Sequence[str]) -> "RowStore":
        """Return a store of whole splits of the same dataset."""

    @abstractmethod
    def fingerprint(self) -> int:
        """Return 64 bits that stand for its rows. Saved states hold them, so they must be the same in every release."""

    def adjacency(self) -> Adjacency:
        """Return what is known of which rows were neighbours in the sources. By default, all were."""
        return Adjacency()

    def clusters(self, label: Feature) -> Clusters:
        """Return the classes of a label that are known to lie together, and where."""
        return {}
