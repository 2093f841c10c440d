"""Giving each tile the boxes that reach into it.

A *companion* of some boxes is a column of lists that have an item for each box, such as its class.
"""

from collections.abc import Iterable
from contextlib import closing

import numpy as np
import pyarrow as pa

from ....._columns.batch import Batch
from ....._columns.buffers import offsets_of, ranges, to_arrow
from ....._columns.nesting import LISTS, list_lengths, lists_of
from ....._columns.to_arrow import as_arrow
from ....._geometry.boxes import move_boxes
from ....._integers import arange
from ....partition import fetched, pieces_of
from ....scan import ReadAs, Scan
from ....source import SizedSource
from ..checks.boxes import BoxColumn
from .grid import TileGrid


def possible_companions(source: SizedSource, boxes_name: str, candidates: Iterable[str]) -> list[str]:
    """Return the candidates that no row of a source shows to be something else.

    All rows are read for that, since a piece may hold one picture, which may have as many tags as boxes by chance.
    """
    names = [name for name in candidates if (feature := source.types[name].feature) is None or feature.shape]
    if not names:
        return []
    columns = dict.fromkeys([boxes_name, *names], ReadAs())
    with closing(fetched(pieces_of(source, Scan(frozenset(columns), is_preliminary=True)))) as pieces:
        for piece in pieces:
            batch = piece.read(columns).without_masked_rows()
            box_lists = _as_lists(batch, boxes_name)
            if box_lists is None:
                continue
            box_counts = list_lengths(box_lists)
            lists_by_name = {name: _as_lists(batch, name) for name in names}
            names = [
                name
                for name, lists in lists_by_name.items()
                if lists is None or np.array_equal(list_lengths(lists), box_counts)
            ]
    return names


def boxes_in_tiles(batch: Batch, name: str, companions: Iterable[str], grid: TileGrid) -> dict[str, pa.Array]:
    """Return the columns of each tile's boxes, which are clipped to it, and of their companions.

    Where every row has just one box, a tile that it does not reach gets four zeros.
    """
    boxes = BoxColumn.read(name, batch.columns[name]) if name in batch.columns else None
    if boxes is None:
        return {}
    counts = boxes.counts[grid.rows]
    valid = None if boxes.valid is None else boxes.valid[grid.rows]
    # Each tile is paired with every box of its picture.
    box_of_pair = ranges(offsets_of(boxes.counts)[grid.rows], counts)
    tile_of_pair = np.repeat(arange(len(grid)), counts)
    moved, are_visible = move_boxes(boxes.corners[box_of_pair], grid.viewport().take(tile_of_pair), clips=True)
    if not boxes.is_list:
        return {name: BoxColumn(moved, counts, valid, is_list=False).to_arrow()}

    visible_counts = np.bincount(tile_of_pair[are_visible], minlength=len(grid))
    columns = {name: BoxColumn(moved[are_visible], visible_counts, valid, is_list=True).to_arrow()}
    for companion in companions:
        lists = _as_lists(batch, companion)
        if lists is not None and np.array_equal(list_lengths(lists), boxes.counts):
            items = lists.flatten().take(to_arrow(box_of_pair[are_visible]))
            columns[companion] = lists_of(items, visible_counts, valid)
    return columns


def _as_lists(batch: Batch, name: str) -> pa.Array | None:
    """Return a column as Arrow's lists, or None if the batch has no lists or arrays in it."""
    array = batch.columns.get(name)
    if array is None or isinstance(array.type, LISTS):
        return array
    inferred, column = batch.column(name)
    if inferred.feature is None or not inferred.feature.shape:
        return None
    return as_arrow(inferred.feature, column, portable=True)
