"""The step that turns a batch of pictures into a batch of tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ....._columns.batch import Batch
from ....._columns.buffers import to_arrow
from ....._columns.evidence import InferredType
from ....._columns.from_numpy import from_numpy
from ....._errors import SourceError
from ....._format.names import TILE_OFFSET
from ....._options.allow import Check
from ....._wording import option, quoted
from ....scan import ReadAs, WantedColumns
from ....source import Request
from ..checks.arrays import check_label_may_stay
from ..roles import PictureRoles
from .arrays import array_shapes, array_tiles
from .boxes import boxes_in_tiles
from .grid import TileGrid
from .images import image_sizes, image_tiles, whole_file_fingerprints


@dataclass(frozen=True)
class TilingStep:
    """The step that cuts the images and some arrays of a batch into tiles, and repeats its other columns for each."""

    size: tuple[int, ...]
    overlap: int
    #: The column whose sizes decide where the tiles lie.
    leader: str
    #: The arrays that are cut.
    arrays: Sequence[str]
    #: For each column of boxes, the columns that may have an item for each box.
    companions: Mapping[str, Sequence[str]]
    roles: PictureRoles
    allow: tuple[str, ...]

    def columns_for(self, wanted: WantedColumns) -> dict[str, ReadAs]:
        """Return what to read of the whole pictures, in order to give these columns of their tiles."""
        columns = {name: hints for name, hints in wanted.items() if name != TILE_OFFSET}
        for boxes, companions in self.companions.items():
            if any(name in wanted for name in companions):
                columns.setdefault(boxes, ReadAs())
        columns.setdefault(self.leader, ReadAs())
        for name in filter(self._is_cut, columns):
            # The target is the type of a tile. A picture is never taken as it is, since it may be resized first.
            columns[name] = ReadAs(format=columns[name].format)
        return columns

    def _is_cut(self, name: str) -> bool:
        return name in self.arrays or name in self.roles.images

    def __call__(self, request: Request) -> Batch:
        columns = self.columns_for(request.columns)
        cut = {name: hints for name, hints in columns.items() if self._is_cut(name)}
        if request.types_only:  # The number of rows depends on the pictures' sizes.
            pictures = request.piece.read(cut)
            batch = request.piece.read({name: columns[name] for name in columns if name not in cut}, types_only=True)
        else:
            pictures = batch = request.piece.read(columns)
        sizes = self._picture_sizes(pictures)
        grid = TileGrid.over(sizes, self.size, self.overlap)

        tiles = {TILE_OFFSET: from_numpy(grid.offsets)}
        types = {name: inferred for name, inferred in batch.types.items() if name not in self.arrays}
        for name in cut.keys() & request.columns.keys():
            if request.types_only and name in self.roles.images:
                types[name] = InferredType()
            else:
                tiles[name] = self._tiles_of(pictures, name, grid, as_is=request.columns[name].as_is)
        for name, companions in self.companions.items():
            tiles |= boxes_in_tiles(batch, name, companions, grid)
        repeated = [name for name in batch.columns if name not in tiles and not self._is_cut(name)]
        if not request.types_only:
            self._check_may_repeat(batch, [name for name in repeated if name in request.columns], sizes)
        rows = to_arrow(grid.rows)
        return replace(
            batch,
            columns=tiles | {name: batch.columns[name].take(rows) for name in repeated},
            rows=len(grid),
            types=types,
            locate=lambda name, tile: batch.locate(name, int(grid.rows[tile])),
            empty=None if batch.empty is None else batch.empty[grid.rows],
            rejected=None if batch.rejected is None else batch.rejected[grid.rows],
            after_break=None,
        )

    def _picture_sizes(self, batch: Batch) -> np.ndarray:
        if self.leader in self.roles.images:
            return image_sizes(batch, self.leader)
        axes = len(self.size)
        return array_shapes(batch, self.leader, axes)[:, :axes]

    def _tiles_of(self, batch: Batch, name: str, grid: TileGrid, *, as_is: bool) -> pa.Array:
        if name in self.arrays:
            return array_tiles(batch, name, grid, self.leader)
        if as_is:
            return whole_file_fingerprints(batch, name, grid)
        return image_tiles(batch, name, grid, is_mask=name in self.roles.masks)

    def _check_may_repeat(self, batch: Batch, names: Sequence[str], picture_sizes: np.ndarray) -> None:
        """Refuse to give every tile the whole of a column that seems to lie on its picture."""
        if Check.UNMOVED_LABEL in self.allow:
            return
        for name in names:
            if name in self.roles.boxes:
                continue
            if name in self.roles.labels:
                check_label_may_stay(batch, name, "tile")
            elif _has_these_sizes(batch, name, picture_sizes):
                raise SourceError(
                    f"{quoted(name)} has the size of {quoted(self.leader)}, and every tile would get all of it.",
                    f"To cut it too, use {option('mask', name)}. If that is right, use {Check.UNMOVED_LABEL.override}.",
                )


def _has_these_sizes(batch: Batch, name: str, sizes: np.ndarray) -> bool:
    """Whether a column holds arrays of numbers, and each that is there has its row's size on its leading axes."""
    axes = sizes.shape[1]
    try:
        shapes = array_shapes(batch, name, axes)[:, :axes]
    except SourceError:
        return False
    has_value = shapes.any(axis=1)
    return bool(has_value.any()) and np.array_equal(shapes[has_value], sizes[has_value])
