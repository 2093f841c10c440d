"""Where the tiles of a batch's pictures lie."""

import itertools
from dataclasses import dataclass

import numpy as np

from ....._geometry.viewport import Viewport
from ....._integers import arange, int64s


@dataclass(frozen=True)
class TileGrid:
    """The tiles of some consecutive rows. Each of its arrays has an item for each tile."""

    size: tuple[int, ...]
    #: The row that a tile is from, and the position of its first pixel there.
    rows: np.ndarray
    offsets: np.ndarray
    #: The size of the whole picture. It is 0 for a row without one, which stays one row.
    picture_sizes: np.ndarray

    @classmethod
    def over(cls, picture_sizes: np.ndarray, size: tuple[int, ...], overlap: int) -> "TileGrid":
        """Return the tiles that cover pictures of these sizes."""
        offsets_by_row = [_offsets_in(picture_size, size, overlap) for picture_size in picture_sizes.tolist()]
        rows = np.repeat(arange(len(picture_sizes)), [len(offsets) for offsets in offsets_by_row])
        offsets = int64s(list(itertools.chain.from_iterable(offsets_by_row))).reshape(-1, len(size))
        return cls(size, rows, offsets, picture_sizes[rows])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_picture(self) -> np.ndarray:
        return np.asarray(self.picture_sizes.all(axis=1))

    def viewport(self) -> Viewport:
        """Return the viewport that shows each tile."""
        return Viewport.of_whole(self.picture_sizes).cropped(self.offsets, np.full(self.offsets.shape, self.size))


def _offsets_in(picture_size: list[int], size: tuple[int, ...], overlap: int) -> list[tuple[int, ...]]:
    """Return the offsets of one picture's tiles. The last axis changes fastest."""
    starts = [_starts_on_axis(length, side, overlap) for length, side in zip(picture_size, size, strict=True)]
    return list(itertools.product(*starts))


def _starts_on_axis(length: int, side: int, overlap: int) -> list[int]:
    """Return where the tiles start on one axis. The last one moves inward, so that it ends where the axis does."""
    last = max(0, length - side)
    return [*range(0, last, side - overlap), last]
