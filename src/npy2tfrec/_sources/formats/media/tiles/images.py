"""Cutting a column of image files into tiles."""

import numpy as np
import pyarrow as pa

from ....._codec.fingerprints import fingerprints
from ....._columns.batch import Batch
from ....._columns.buffers import offsets_of, strings_from
from ....._media.image.opening import describe
from ....._media.image.reencoding import encode_parts
from .grid import TileGrid


def image_sizes(batch: Batch, name: str) -> np.ndarray:
    """Return the height and the width of each row's image. They are 0 in a row that is masked or has no image."""
    sizes = np.zeros((batch.rows, 2), np.int64)
    kept = batch.kept
    for row, file in enumerate(batch.columns[name].to_pylist()):
        if file and (kept is None or kept[row]):
            header = describe(file)
            sizes[row] = header.height, header.width
    return sizes


def image_tiles(batch: Batch, name: str, grid: TileGrid, *, is_mask: bool) -> pa.Array:
    """Return a file for each tile.

    An image of another size than the grid's picture shows the same part. A mask then gets the size of the tile, and a
    photo keeps its ratio to the picture, as a pair for super-resolution must.
    """
    sizes = image_sizes(batch, name)
    viewport = grid.viewport()
    first_tiles = offsets_of(np.bincount(grid.rows, minlength=batch.rows)).tolist()
    tiles: list[bytes] = []
    for row, file in enumerate(batch.columns[name].to_pylist()):
        start = first_tiles[row]
        stop = first_tiles[row + 1]
        picture_size = grid.picture_sizes[start]
        if not sizes[row].all() or not picture_size.all():
            tiles += [b""] * (stop - start)
            continue
        scale = 1 if is_mask else float(np.mean(sizes[row] / picture_size))
        parts = viewport.take(slice(start, stop)).on_another(np.tile(sizes[row], (stop - start, 1)), scale)
        tiles += encode_parts(file, parts.of_each_row(), is_mask=is_mask)
    return strings_from(tiles)


def whole_file_fingerprints(batch: Batch, name: str, grid: TileGrid) -> pa.Array:
    """Return a fingerprint of its whole image for each tile. That is all that a search for identical images needs."""
    _, files = batch.column(name)
    by_tile = fingerprints([files], batch.rows)[grid.rows]
    return strings_from(fingerprint.tobytes() for fingerprint in by_tile)
