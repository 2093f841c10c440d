"""Looking blocks up in the shards' indexes, which are read a page at a time and kept in memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..._format.index import ENTRY

Value = TypeVar("Value")

_PAGE_ENTRIES = 512
PAGE_BYTES = _PAGE_ENTRIES * ENTRY.itemsize
# These pages index 64 GiB of blocks, and take 28 MiB.
_CACHED_PAGES = 2048


def stretch_bounds(changes: np.ndarray) -> list[int]:
    """Return where each stretch of equal items starts, followed by the number of items.

    `changes` says which items differ from the next. For the items a, a, b it is [False, True], which gives [0, 2, 3].
    """
    return [0, *(np.flatnonzero(changes) + 1).tolist(), len(changes) + 1]


class BoundedCache(Generic[Value]):
    """A dict for several threads that forgets its oldest items beyond a capacity."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items = OrderedDict[Any, Value]()
        self._lock = threading.Lock()

    def get(self, key: Any) -> Value | None:
        return self._items.get(key)

    def get_or_make(self, key: Any, make: Callable[[], Value]) -> Value:
        value = self.get(key)
        if value is None:
            value = make()
            with self._lock:
                self._items[key] = value
                if len(self._items) > self._capacity:
                    self._items.popitem(last=False)
        return value


class PageKey(NamedTuple):
    """One page of one shard's index."""

    shard: int
    page: int


#: As the built-in `map`, for reading several pages. It may use threads.
PageMap = Callable[[Callable[[PageKey], np.ndarray], list[PageKey]], Iterable[np.ndarray]]


class IndexPages:
    """The pages of some shards' indexes that were read most recently."""

    def __init__(self) -> None:
        self._pages = BoundedCache[np.ndarray](_CACHED_PAGES)

    def entries(
        self, shards: np.ndarray, blocks: np.ndarray, read_page: Callable[[PageKey], np.ndarray], map_pages: PageMap
    ) -> np.ndarray:
        """Return the entry of each block. The blocks are in stored order, and each is numbered within its shard."""

        def load(key: PageKey) -> np.ndarray:
            # NumPy copies opaque items much faster than those of a structured dtype.
            return self._pages.get_or_make(key, lambda: read_page(key).view(f"V{ENTRY.itemsize}"))

        page_numbers, slots = np.divmod(blocks, _PAGE_ENTRIES)
        bounds = stretch_bounds((np.diff(shards) != 0) | (np.diff(page_numbers) != 0))
        keys = list(map(PageKey, shards[bounds[:-1]].tolist(), page_numbers[bounds[:-1]].tolist()))
        pages: dict[PageKey, Any] = {key: self._pages.get(key) for key in keys}
        absent = [key for key in keys if pages[key] is None]
        pages.update(zip(absent, map_pages(load, absent), strict=True))
        pieces = [pages[key][slots[start:stop]] for key, (start, stop) in zip(keys, pairwise(bounds), strict=True)]
        return np.frombuffer(b"".join(pieces), ENTRY)
