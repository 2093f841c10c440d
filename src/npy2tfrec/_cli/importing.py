"""Importing the library quickly, since that is most of a small job."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Spare the garbage collector from searching what the `with` block imports, now or later. It all stays in use."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
