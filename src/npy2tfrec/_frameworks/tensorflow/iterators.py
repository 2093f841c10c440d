"""Python iterators that a tf.data pipeline advances by handle, and that end when their tf.data iterator does.

A *handle* is an int64 scalar that holds an iterator's key, so that the graph can pass it around as a tensor.

`Dataset.from_generator` has this job, but it copies what it yields. It also lowers malloc's trim threshold
for the whole process, which can double the cost of the model's own step.
"""

import atexit
import itertools
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._memory import allocate
from ..._threads import stop_pools

# At exit, prefetching counts as stopped once no iterator has been advanced for this long.
_QUIET_S = 0.05
_LONGEST_WAIT_S = 10

_keys = itertools.count()
_iterators: dict[int, Iterator[Any]] = {}
#: The keys of the iterators that a TensorFlow thread is in.
_advancing: set[int] = set()


def register(iterator: Iterator[Any]) -> np.ndarray:
    """Return a handle of `iterator`, which a `tf.numpy_function` can give to the graph."""
    key = next(_keys)
    _iterators[key] = iterator
    handle = allocate((), np.int64)
    handle[...] = key
    # TensorFlow keeps an aligned array, without a copy, for as long as it needs the tensor. So the array
    # dies when the epoch ends or is abandoned, and dropping the iterator then stops its threads.
    finalizer = weakref.finalize(handle, _iterators.pop, key)
    finalizer.atexit = False
    return handle


def advance(handle: np.ndarray) -> Any:
    """Return the next item of the iterator that has this handle."""
    key = int(handle)
    _advancing.add(key)
    try:
        return next(_iterators[key])
    finally:
        _advancing.discard(key)


@atexit.register
def _let_prefetching_stop() -> None:
    """Wait until TensorFlow's threads have left Python.

    A thread that asks for the GIL while Python shuts down is killed, and TensorFlow then hangs.
    """
    stop_pools()
    deadline = time.monotonic() + _LONGEST_WAIT_S
    while _iterators and time.monotonic() < deadline:
        was_busy = bool(_advancing)
        time.sleep(_QUIET_S)
        if not was_busy and not _advancing:
            return
