"""The rows of several stores, end to end."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from .._columns.buffers import offsets_of
from .._columns.column import concatenate_each
from .._format.profile.data_profile import DataProfile
from .._format.statistics import SplitStatistics
from .._integers import arange, int64s
from .._permutation import derive_key
from .._statistics.merging import merged_statistics
from .block_table import BlockTable
from .row_store import Columns, FetchedRows, RowReader, RowStore


class Mixture(NamedTuple):
    """How an epoch is drawn from the members of a `JoinedStore`."""

    shares: Sequence[float]
    #: How many items an epoch has. None stands for as many as the members have together.
    items: int | None


class JoinedStore(RowStore):
    """Stores that have the same features, end to end. With a `mixture`, a sampler draws from them in its shares."""

    def __init__(self, members: Sequence[RowStore], profile: DataProfile, mixture: Mixture | None) -> None:
        self.members = members
        self.mixture = mixture
        self.name = members[0].name
        self.profile = profile
        self.splits = list(dict.fromkeys(split for member in members for split in member.splits))
        self.statistics: SplitStatistics = merged_statistics(profile, [member.statistics for member in members])
        self.blocks = BlockTable([list(member.blocks.runs(0, member.rows)) for member in members])

    def with_members(self, members: Sequence[RowStore]) -> "JoinedStore":
        """Return the same mixture of other stores, one in the place of each member."""
        return JoinedStore(members, self.profile, self.mixture)

    def reader(self, names: Collection[str]) -> RowReader:
        first_rows = offsets_of(int64s([member.rows for member in self.members]))[:-1]
        return _JoinedReader([member.reader(names) for member in self.members], first_rows)

    def of_splits(self, splits: Sequence[str]) -> RowStore:
        return JoinedStore([member.of_splits(splits) for member in self.members], self.profile, mixture=None)

    def fingerprint(self) -> int:
        mixture = (list(self.mixture.shares), self.mixture.items) if self.mixture else None
        return derive_key([member.fingerprint() for member in self.members], mixture)


class _JoinedReader(RowReader):
    """Has each member's reader read its own rows, and puts them back in the order that was asked for."""

    def __init__(self, readers: Sequence[RowReader], first_rows: np.ndarray) -> None:
        self._readers = readers
        self._first_rows = first_rows

    def _members_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._first_rows, rows, side="right") - 1

    def read(self, rows: np.ndarray) -> Columns:
        if not len(rows):
            return self._readers[0].read(rows)
        members = self._members_of(rows)
        pieces = [
            self._readers[member].read(rows[members == member] - self._first_rows[member])
            for member in np.unique(members).tolist()
        ]
        columns = concatenate_each(pieces)
        if (np.diff(members) >= 0).all():
            return columns
        positions = np.empty(len(rows), np.int64)
        positions[np.argsort(members, kind="stable")] = arange(len(rows))
        return {name: column.take(positions) for name, column in columns.items()}

    def fetch(self, rows: np.ndarray, order: np.ndarray | None) -> FetchedRows:
        """Read the rows as they lie, and leave it to decoding to put each group of them in order."""
        first_member, last_member = self._members_of(int64s([rows.min(), rows.max()])).tolist()
        if first_member == last_member:
            return self._readers[first_member].fetch(rows - self._first_rows[first_member], order)
        columns = self.read(rows)
        row_bytes = sum(column.size_bytes for column in columns.values()) // len(rows)

        def take(positions: np.ndarray) -> Columns:
            return {name: column.take(positions) for name, column in columns.items()}

        return FetchedRows(arange(len(rows)) if order is None else order, take, row_bytes)
