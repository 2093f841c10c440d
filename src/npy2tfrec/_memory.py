"""Memory for large arrays. It comes from Arrow's pool, which TensorFlow takes without a copy.

That pool gives large buffers back to the system too soon, and each page of a new one costs a fault and a zeroing. So
while a loader runs, the buffers of freed arrays are kept and used again.
"""

import math
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

_SMALLEST_KEPT_BYTES = 128 << 10

# These are changed only in single steps, since a finalizer may run at any moment and could not wait for a lock.
#: The buffers of freed arrays by their addresses, the oldest first.
_spares: dict[int, pa.Buffer] = {}
#: How much each running loader lets the spare buffers take.
_allowances: list[int] = []


def allocate(shape: tuple[int, ...], dtype: Any = np.uint8) -> np.ndarray:
    """Return an uninitialised array."""
    size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if not size_bytes:
        return np.empty(shape, dtype)
    if size_bytes < _SMALLEST_KEPT_BYTES or not _allowances:
        return np.frombuffer(pa.allocate_buffer(size_bytes), dtype).reshape(shape)
    slack_bytes = size_bytes // 32  # With this, a new buffer can serve a slightly larger request later.
    buffer = _take_spare(size_bytes) or pa.allocate_buffer(size_bytes + slack_bytes)
    array = np.frombuffer(buffer, np.uint8)
    weakref.finalize(array, _keep, buffer).atexit = False  # Every view keeps `array` alive.
    return array[:size_bytes].view(dtype).reshape(shape)


def _take_spare(size_bytes: int) -> pa.Buffer | None:
    """Return the spare buffer of about this size that was used last, and so may still be in the processor's cache."""
    for address, buffer in reversed(_spares.copy().items()):
        if size_bytes <= buffer.size <= 2 * size_bytes and _spares.pop(address, None) is not None:
            return buffer
    return None


def _keep(buffer: pa.Buffer) -> None:
    _spares[buffer.address] = buffer
    _free_oldest()


def _free_oldest() -> None:
    """Free spare buffers until the others are within the allowances."""
    spares = _spares.copy()
    excess_bytes = sum(buffer.size for buffer in spares.values()) - sum(_allowances)
    for address, buffer in spares.items():
        if excess_bytes <= 0:
            break
        _spares.pop(address, None)
        excess_bytes -= buffer.size


@contextmanager
def reusing_buffers(spare_bytes: int) -> Iterator[None]:
    """Keep up to so much memory of freed arrays for later ones, until the `with` block ends."""
    _allowances.append(spare_bytes)
    is_finalizing = sys.is_finalizing  # An abandoned loader may be closed so late that the globals are gone.
    try:
        yield
    finally:
        if not is_finalizing():
            _allowances.remove(spare_bytes)
            _free_oldest()
