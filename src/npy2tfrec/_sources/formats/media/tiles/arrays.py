"""Cutting a column of arrays into tiles, on their leading axes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....._columns.batch import Batch
from ....._columns.from_numpy import from_numpy
from ....._columns.nesting import with_nulls
from ....._columns.row_arrays import JaggedRow, row_shapes, row_views
from ....._errors import SourceError
from ....._wording import option, quoted
from .grid import TileGrid


def array_shapes(batch: Batch, name: str, axes: int) -> np.ndarray:
    """Return the shape of each row, which must have this many axes or more. It is 0 if the row is masked or missing."""
    inferred, column = batch.column(name)
    feature = inferred.feature
    if feature is None:
        return np.zeros((batch.rows, axes), np.int64)
    if feature.is_text or len(feature.shape) < axes:
        raise SourceError(f"{option('tile')}: {quoted(name)} is not an array of numbers with {axes} or more axes.")
    try:
        shapes = row_shapes(column, feature)
    except JaggedRow:
        raise SourceError(f"{option('tile')}: a row of {quoted(name)} has lists of several lengths.") from None
    for is_present in (column.valid, batch.kept):
        if is_present is not None:
            shapes[~is_present] = 0
    return shapes


def array_tiles(batch: Batch, name: str, grid: TileGrid, leader: str) -> pa.Array:
    """Return the tiles of a column whose rows have the sizes of the column `leader`. Zeros fill up a small row."""
    axes = len(grid.size)
    shapes = array_shapes(batch, name, axes)[grid.rows]
    has_value = grid.has_picture & shapes.any(axis=1)
    inferred, column = batch.column(name)
    if inferred.feature is None or not has_value.any():
        return pa.nulls(len(grid))

    item_shape = shapes[has_value.argmax(), axes:]
    fits = (shapes[:, :axes] == grid.picture_sizes).all(axis=1) & (shapes[:, axes:] == item_shape).all(axis=1)
    misfits = np.flatnonzero(has_value & ~fits)
    if len(misfits):
        raise SourceError(
            f"{batch.locate(name, int(grid.rows[misfits[0]]))}: {quoted(name)} has the shape "
            f"{tuple(shapes[misfits[0]].tolist())}, so it cannot be cut into the tiles of {quoted(leader)}.",
            f"If it holds boxes, use {option('boxes', name)}. Otherwise leave it out with {option('drop', name)}.",
        )

    contiguous = replace(column, values=np.ascontiguousarray(column.values))
    arrays = row_views(contiguous, row_shapes(column, inferred.feature))
    tiles = np.zeros((len(grid), *grid.size, *item_shape), column.values.dtype)
    starts = grid.offsets.tolist()
    stops = (grid.offsets + grid.size).tolist()
    for tile in np.flatnonzero(has_value).tolist():
        part = arrays[grid.rows[tile]][tuple(map(slice, starts[tile], stops[tile]))]
        tiles[tile][tuple(map(slice, part.shape))] = part
    return with_nulls(from_numpy(tiles), None if has_value.all() else has_value, is_dense=True)
