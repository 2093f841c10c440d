"""NumPy's memmaps: finding the one that an array is a view of, where that view lies, and releasing its pages."""

import mmap
from typing import Any

import numpy as np

from ..._storage.system import release_pages


def shared_memmap_behind(array: np.ndarray) -> np.memmap | None:
    """Return the memmap that an array is a view of, if any and if its pages can be dropped."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    is_mapped = isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap)
    if is_mapped and root.mode != "c":  # In copy-on-write mode, changes are only in the pages.
        return root
    return None


def offset_in_file(array: np.ndarray, memmap: np.memmap) -> int:
    """Return where in a memmap's file the first item of one of its views lies."""
    return memmap.offset + array.ctypes.data - memmap.ctypes.data


def release_pages_of(rows: np.ndarray, memmap: np.memmap) -> None:
    """Let the system drop the pages of a memmap that hold some of its rows."""
    mapping = memmap.base
    assert isinstance(mapping, mmap.mmap)
    mapping_address = np.frombuffer(mapping, np.uint8).ctypes.data
    start, stop = _address_range(rows)
    release_pages(mapping, start - mapping_address, stop - mapping_address)


def _address_range(array: np.ndarray) -> tuple[int, int]:
    """Return the lowest address of an array's memory, and the one after its highest. A stride may be negative."""
    lowest = array.ctypes.data
    highest = array.ctypes.data
    for size, stride in zip(array.shape, array.strides, strict=True):
        distance_to_last_item = (size - 1) * stride
        lowest += min(0, distance_to_last_item)
        highest += max(0, distance_to_last_item)
    return lowest, highest + array.itemsize
