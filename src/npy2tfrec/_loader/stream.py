"""From an epoch's draws to decoded groups of batches. One pool of threads fetches the draws, and another decodes.

A *draw* is some consecutive items (rows, or windows) of the epoch that are fetched together. A *group* is some whole
batches that are decoded together. `Schedule` explains *pools* and *places*.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._columns.buffers import ranges
from .._columns.column import Column, concatenate_each
from .._columns.items import BatchGroup, ColumnSelection
from .._errors import DatasetError
from .._memory import reusing_buffers
from .._sampling.draws import DRAWS_PER_MEMORY, Draw, joined_draws
from .._sampling.items import Items
from .._sampling.schedule import Schedule
from .._store.row_store import Columns, RowStore
from .._threads import ordered_map, usable_cores

Result = TypeVar("Result")

# Groups are large enough to spread Python's cost. With more threads they are smaller, so that each thread has one.
_LARGEST_GROUP_BYTES = 16 << 20
_SMALLEST_GROUP_BYTES = 2 << 20
_FEWEST_GROUPS_IN_DECODING = 4
# Finding where rows lie has a fixed cost, so draws of a few large rows are taken together.
_FEWEST_ITEMS_TO_LOCATE = 2048
# Python makes an object for each batch of a group before the first can be used.
_MOST_POOLS_PER_GROUP = 512
# The draws that are being fetched, and the groups that are being decoded, may take the memory of this many draws.
_DRAWS_IN_FETCHING = 5
_DRAWS_IN_DECODING = 2
# The buffers of freed arrays may take the memory of this many draws, until they are used again.
_SPARE_DRAWS = 2.25


@dataclass(frozen=True)
class _FetchedItems:
    """Consecutive items of an epoch that are in memory, and may still have to be decoded."""

    #: For each item, a number by which `decode` finds it, such as its record's offset or its window's first row.
    handles: np.ndarray | range
    #: Gives the columns of any slice of the handles.
    decode: Callable[[Any], dict[ColumnSelection, Column]]
    #: The mean memory that an item takes.
    item_bytes: int

    def __len__(self) -> int:
        return len(self.handles)

    def __getitem__(self, items: slice) -> "_FetchedItems":
        return _FetchedItems(self.handles[items], self.decode, self.item_bytes)

    def decoded(self) -> "_FetchedItems":
        """Return the same items decoded, so that they no longer keep the memory of their whole draw alive."""
        columns = self.decode(self.handles)
        return _FetchedItems(range(len(self)), lambda _: columns, self.item_bytes)


@dataclass(frozen=True)
class _GroupToDecode:
    """The items of one group, which may come from several draws."""

    #: Where they stand among all the items that the pass reads.
    places: range
    pieces: list[_FetchedItems]
    #: The memory that they will take.
    size_bytes: int


class GroupStream:
    """Reads the `selections` of a store's items in any order, ahead of the caller and within `memory_bytes`.

    `output_bytes` is the memory that one item takes once it is preprocessed.
    """

    def __init__(
        self, store: RowStore, items: Items, selections: Iterable[ColumnSelection], output_bytes: int, memory_bytes: int
    ) -> None:
        self._dataset_name = store.profile.name
        self._items = items
        self._row_bytes = store.blocks.row_bytes
        self._selections = list(dict.fromkeys(selections))
        self._output_bytes = output_bytes
        self._memory_bytes = memory_bytes
        self._decoding_bytes = memory_bytes * _DRAWS_IN_DECODING // DRAWS_PER_MEMORY
        most_groups = max(_FEWEST_GROUPS_IN_DECODING, self._decoding_bytes // _SMALLEST_GROUP_BYTES)
        self._decoding_threads = min(usable_cores(), most_groups - 1)
        self._reader = store.reader({selection.name for selection in self._selections})
        #: One selection for each distinct set of offsets, which the features of a wide table share.
        self._by_offsets = {selection.offsets: selection for selection in self._selections}
        self._spans = sorted({selection.extent for selection in self._by_offsets.values()})
        #: How many rows are read for an item that shares none with others.
        self.rows_per_item = min(items.span, sum(span.length for span in self._spans))

    def groups(
        self, draws: Iterable[Draw], schedule: Schedule, finish: Callable[[range, BatchGroup], Result]
    ) -> Generator[Result, None, None]:
        """Yield what `finish` returns for each group and its places. It runs on the thread that decoded the group.

        A group is whole pools of the schedule, and only one if each pool is dealt out again.
        """

        def decode(group: _GroupToDecode) -> Result:
            columns = concatenate_each([piece.decode(piece.handles) for piece in group.pieces])
            group.pieces.clear()  # The records are freed before the tensors are made.
            return finish(group.places, BatchGroup(len(group.places), columns))

        with reusing_buffers(int(self._memory_bytes * _SPARE_DRAWS / DRAWS_PER_MEMORY)):
            yield from ordered_map(
                decode,
                self._cut_into_groups(draws, schedule),
                self._decoding_threads,
                budget_bytes=self._decoding_bytes,
                cost_bytes=lambda group: group.size_bytes,
            )

    def _cut_into_groups(self, draws: Iterable[Draw], schedule: Schedule) -> Iterator[_GroupToDecode]:
        all_items = schedule.items_to_read
        pool_size = schedule.items_per_pool
        pieces: list[_FetchedItems] = []
        group_start = items_done = 0
        with closing(self._fetch_ahead(draws, schedule)) as fetched_draws:
            for fetched in fetched_draws:
                fetched = fetched[: all_items - items_done]
                item_bytes = max(1, self._output_bytes, fetched.item_bytes)
                group_size = self._group_size(schedule, item_bytes)
                while len(fetched):
                    count = _items_to_take(items_done, len(fetched), pool_size, group_size)
                    pieces.append(fetched[:count])
                    fetched = fetched[count:]
                    items_done += len(pieces[-1])
                    if items_done % pool_size == 0 or items_done == all_items:
                        places = range(group_start, items_done)
                        yield _GroupToDecode(places, pieces, len(places) * item_bytes)
                        pieces = []
                        group_start = items_done
                # The unfinished group waits for the next draw, and must not keep all of this draw in memory.
                if pieces:
                    pieces[-1] = pieces[-1].decoded()
                del fetched  # Otherwise it would stay alive while the next draw is awaited.
                if items_done == all_items:
                    break
        if items_done != all_items:
            raise DatasetError(
                f"{self._dataset_name} gave {items_done:,} rows where its manifest promises {all_items:,}."
            )

    def _group_size(self, schedule: Schedule, item_bytes: int) -> int:
        """Return the most items that a group should have."""
        if schedule.is_dealt_again:
            return schedule.items_per_pool
        groups = max(_FEWEST_GROUPS_IN_DECODING, self._decoding_threads + 1)
        group_bytes = min(_LARGEST_GROUP_BYTES, self._decoding_bytes // groups)
        pools = group_bytes // item_bytes // schedule.items_per_pool
        return max(1, min(pools, _MOST_POOLS_PER_GROUP)) * schedule.items_per_pool

    def _fetch_ahead(self, draws: Iterable[Draw], schedule: Schedule) -> Generator[_FetchedItems, None, None]:
        if self._items.span > 1:
            return self._map_draws(self._fetch_windows, draws)
        if self._reader.is_random_access:
            return self._unread_rows(draws, schedule)
        return self._map_draws(self._fetch_rows, draws)

    def _map_draws(self, function: Callable[[Draw], Result], draws: Iterable[Draw]) -> Generator[Result, None, None]:
        return ordered_map(
            function,
            draws,
            min(usable_cores(), _DRAWS_IN_FETCHING),
            budget_bytes=self._memory_bytes * _DRAWS_IN_FETCHING // DRAWS_PER_MEMORY,
            cost_bytes=lambda draw: draw.memory_bytes,
        )

    def _unread_rows(self, draws: Iterable[Draw], schedule: Schedule) -> Generator[_FetchedItems, None, None]:
        """Yield only where the rows lie, for decoding to read them. In whole groups, they are copied only once."""

        def locate(draw: Draw) -> np.ndarray:
            ascending, order = draw.items()
            return self._reader.locate(self._items.first_rows(ascending)[order])

        def read(located: np.ndarray) -> dict[ColumnSelection, Column]:
            return self._by_selection(self._reader.read_located(located))

        group_size = self._group_size(schedule, max(1, self._output_bytes, self._row_bytes))
        waiting: list[np.ndarray] = []
        with closing(self._map_draws(locate, joined_draws(draws, _FEWEST_ITEMS_TO_LOCATE))) as located_draws:
            for located in located_draws:
                located = np.concatenate([*waiting, located])
                in_whole_groups, *waiting = np.split(located, [len(located) // group_size * group_size])
                yield _FetchedItems(in_whole_groups, read, self._row_bytes)
        for located in waiting:
            yield _FetchedItems(located, read, self._row_bytes)

    def _by_selection(self, columns: Columns) -> dict[ColumnSelection, Column]:
        return {selection: columns[selection.name] for selection in self._selections}

    def _fetch_rows(self, draw: Draw) -> _FetchedItems:
        """Fetch items that are one row each."""
        ascending, order = draw.items()
        fetched = self._reader.fetch(self._items.first_rows(ascending), order)
        decode_rows = fetched.decode

        def decode(handles: Any) -> dict[ColumnSelection, Column]:
            return self._by_selection(decode_rows(handles))

        return _FetchedItems(fetched.handles, decode, fetched.row_bytes)

    def _fetch_windows(self, draw: Draw) -> _FetchedItems:
        """Fetch items of several rows. They overlap, so each row is decoded once, and copied to its windows later."""
        ascending, order = draw.items()
        first_rows = self._items.first_rows(ascending)
        # A span needs only the rows up to where the same span of the next window starts.
        distances = np.append(np.diff(first_rows), self._items.span)
        needed = [ranges(first_rows + span.offset, np.minimum(distances, span.length)) for span in self._spans]
        rows = needed[0] if len(needed) == 1 else np.unique(np.concatenate(needed))
        fetched = self._reader.fetch(rows, None)
        take_windows = partial(self._take_windows, fetched.decode(fetched.handles), rows)
        return _FetchedItems(first_rows[order], take_windows, fetched.row_bytes * self.rows_per_item)

    def _take_windows(
        self, columns: Columns, rows: np.ndarray, first_rows: np.ndarray
    ) -> dict[ColumnSelection, Column]:
        """Return the windows that start at `first_rows`, out of `columns` that hold the ascending `rows`."""
        positions = {offsets: _positions_of(shared, rows, first_rows) for offsets, shared in self._by_offsets.items()}
        return {selection: columns[selection.name].take(positions[selection.offsets]) for selection in self._selections}


def _positions_of(selection: ColumnSelection, rows: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    """Return where in the ascending `rows` the selected rows of each window lie. `rows` hold their whole extent."""
    least_offset = selection.extent.offset
    starts = np.searchsorted(rows, first_rows + least_offset)
    return (starts[:, None] + (selection.row_offsets - least_offset)).ravel()


def _items_to_take(done: int, available: int, pool_size: int, group_size: int) -> int:
    """Return how many items go into the next piece of a group, so that groups end between pools."""
    left_in_pool = -done % pool_size
    if left_in_pool:
        return left_in_pool
    if available < pool_size:
        return pool_size
    return min(group_size, available // pool_size * pool_size)
