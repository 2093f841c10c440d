"""Any batch by its position, for frameworks that ask for batches by number."""

import os
import threading
from collections.abc import Iterator
from typing import Any

from .loader import Loader, Position


class BatchLookup:
    """Random access to a loader's batches.

    Batches that are asked for in order come from one stream, which reads ahead. Any other starts a new stream.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._lock = threading.Lock()
        self._stream: Iterator[Any] = iter(())
        #: The id of the process that the stream runs in, and the position of the stream's next batch. A forked process
        #: lacks the stream's threads, so it must start a new stream.
        self._expected: tuple[int, Position] | None = None

    def get(self, position: Position) -> Any:
        """Return the batch at a position. Several threads may call this at once."""
        with self._lock:
            if self._expected != (os.getpid(), position):
                self._stream = self._loader.arrays(position)
            self._expected = None  # A stream that has raised gives no more.
            batch = next(self._stream)
            if self._loader.batches_from(position) > 1:
                self._expected = (os.getpid(), position.after(1))
            else:
                self._stream = iter(())  # This frees its threads and buffers.
            return batch
