"""Records of one size need no second pass: each read is copied straight to its rows' places in the order."""

from itertools import pairwise

import numpy as np

from .._codec.buffers import BufferPool, allocate, offsets_of
from .._codec.columns import Column
from .._codec.decoding import Decoder
from .blocks import BlockFetch
from .shards import ShardFiles

_ALIGNMENT = 64  # TensorFlow copies an array that starts anywhere else.
# NumPy moves a narrow row faster as one item, and a wide one as a line, for which it releases the GIL.
_WHOLE_ITEM_BYTES = 2048
_IN_PLACE_FROM_BYTES = 16 << 10
_MAX_IN_PLACE_STRETCHES = 500  # One read fills at most 1,024 buffers.


class FixedSizeReader:
    """Raises ValueError if the records do not have the decoder's layout."""

    def __init__(self, files: ShardFiles, decoder: Decoder, record_bytes: int, pool: BufferPool) -> None:
        self._stretches, self._record_bytes, self._pool = decoder.stretches(), record_bytes, pool
        count = len(self._stretches)
        is_worth_it = count < _MAX_IN_PLACE_STRETCHES and record_bytes >= count * _IN_PLACE_FROM_BYTES
        self._reads_in_place = is_worth_it and files.folder.is_local and files.is_plain.all()

    def read(self, fetch: BlockFetch, block_rows: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        """A matrix for each stretch of the record, holding `rows` of the blocks' rows, in that order."""
        places = allocate((int(block_rows.sum()),), np.int64)
        places[...] = len(rows)  # A spare place, for the rows that are not delivered.
        places[rows] = np.arange(len(rows))
        sizes = [(len(rows) + 1) * stretch.width for stretch, _ in self._stretches]
        offsets = offsets_of(-(-np.array(sizes) // _ALIGNMENT) * _ALIGNMENT)
        memory = self._pool.allocate(int(offsets[-1]))
        matrices = [memory[at:][:size].reshape(len(rows) + 1, -1) for at, size in zip(offsets, sizes, strict=False)]
        fill = self._read_in_place if self._reads_in_place and len(block_rows) == len(places) else self._read_and_copy
        fill(fetch, places, matrices)
        return matrices

    def columns(self, matrices: list[np.ndarray], rows: range) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for (stretch, _), matrix in zip(self._stretches, matrices, strict=True):
            columns |= stretch.columns(matrix[rows.start : rows.stop])
        return columns

    def _read_and_copy(self, fetch: BlockFetch, places: np.ndarray, matrices: list[np.ndarray]) -> None:
        for fetched in fetch.in_chunks():
            fetched.check_sizes(self._record_bytes)
            records = fetched.data.reshape(-1, self._record_bytes)
            own, places = places[: len(records)], places[len(records) :]
            for (stretch, start), matrix in zip(self._stretches, matrices, strict=True):
                stretch.check(records[0, start:])
                values = records[:, start + stretch.start :][:, : stretch.width]
                if 0 < stretch.width < _WHOLE_ITEM_BYTES:
                    matrix, values = (array.view(f"V{stretch.width}")[:, 0] for array in (matrix, values))
                matrix[own] = values

    def _read_in_place(self, fetch: BlockFetch, places: np.ndarray, matrices: list[np.ndarray]) -> None:
        """A record that is a block by itself is read into its place, with no copy."""
        wanted = (start + s.start + side for s, start in self._stretches for side in (0, s.width))
        rest = np.empty(self._record_bytes, np.uint8)
        segments = [rest[start:stop].data for start, stop in pairwise([0, *wanted, len(rest)])]
        targets = []
        for place in places.tolist():
            segments[1::2] = [matrix[place].data for matrix in matrices]
            targets.append(segments.copy())
        fetch.scatter(targets)
        last = np.concatenate([np.asarray(segment) for segment in segments])
        for stretch, start in self._stretches:
            stretch.check(last[start:])
