"""Checking boxes against their images, and moving them with an image that is turned upright or shrunk.

The boxes of one image are an array with a row for each box: its xmin, ymin, xmax and ymax in pixels.
"""

import numpy as np

from ....._columns.buffers import offsets_of
from ....._columns.from_arrow import to_column, with_lengths
from ....._columns.from_numpy import from_numpy
from ....._columns.nesting import lists_of, with_nulls
from ....._media.image.header import ImageHeader, Size, upright_boxes
from ....._options.allow import Check
from ..table import ANNOTATED_SIZE
from .batch import MediaBatch, size_text
from .notes import Oddity

# A corner that is the sum of two rounded numbers may pass the image's edge by this many pixels.
_EDGE_TOLERANCE = 0.01


def check_and_move_boxes(batch: MediaBatch, boxes_column: str) -> None:
    """Check a column of boxes, and replace it with the boxes in the pixels of the images as they will load."""
    image_column = batch.rules.image_of_boxes[boxes_column]
    inferred, column = to_column(boxes_column, batch.columns[boxes_column])
    feature = with_lengths(inferred, column).feature
    if (
        feature is None
        or not column.values.size
        or feature.is_text
        or feature.shape[-1:] != (4,)
        or len(feature.shape) > 2
    ):
        return  # There are no boxes to move. Choosing the features refuses a column that can hold none.
    is_list = len(feature.shape) == 2
    all_boxes = column.values.reshape(-1, 4).astype(np.promote_types(feature.dtype, np.float32))
    if is_list and column.lengths:
        boxes_per_row = column.lengths[0]
    elif column.lengths:
        boxes_per_row = column.lengths[0] // 4
    else:
        boxes_per_row = np.full(len(column), feature.shape[0] if is_list else 1, np.int64)
    offsets = offsets_of(boxes_per_row)
    annotated_sizes = _annotated_sizes(batch)
    for row, header in enumerate(batch.headers[image_column]):
        if not header:
            continue
        boxes = all_boxes[offsets[row] : offsets[row + 1]]  # This is a view, which is changed in place.
        # A width or a height of 0 means that the annotation gave no size.
        if annotated_sizes is not None and annotated_sizes[row].all():
            _fit_to_upright_image(batch, image_column, row, boxes, header, tuple(annotated_sizes[row]))
        batch.count(Oddity.BOX_WITHOUT_AREA, image_column, row, _count_without_area(boxes))
        batch.count(Oddity.BOX_OUTSIDE, image_column, row, _count_outside(boxes, header.size))
        x_scale, y_scale = np.divide(batch.rules.target_size(header), header.size)
        boxes *= np.array([x_scale, y_scale, x_scale, y_scale])
    if is_list:
        batch.columns[boxes_column] = lists_of(from_numpy(all_boxes), boxes_per_row, column.valid)
    else:
        batch.columns[boxes_column] = with_nulls(from_numpy(all_boxes), column.valid, is_dense=not column.lengths)


def _annotated_sizes(batch: MediaBatch) -> np.ndarray | None:
    """Return the width and height that each row's annotation gives its image, if the source has annotations."""
    if ANNOTATED_SIZE not in batch.columns:
        return None
    _, column = to_column("", batch.columns[ANNOTATED_SIZE])
    return column.values


def _fit_to_upright_image(
    batch: MediaBatch, column: str, row: int, boxes: np.ndarray, header: ImageHeader, annotated_size: tuple[float, ...]
) -> None:
    """Turn boxes in place if they were drawn without the EXIF rotation. Refuse those drawn at any other size."""
    if header.fits_only_as_stored(annotated_size):
        boxes[:] = upright_boxes(boxes, header)
        batch.count(Oddity.TURNED_BOXES, column, row)
    elif annotated_size != header.size and len(boxes):
        problem = f"is {size_text(header.size)}, and its boxes were drawn on one of {size_text(annotated_size)}"
        hint = "Use the image that was annotated. If the boxes are in this image's pixels"
        batch.refuse_unless_allowed(Check.ANNOTATED_SIZE, column, row, problem, hint)
        batch.count(Oddity.ANNOTATED_SIZE, column, row)


def _count_without_area(boxes: np.ndarray) -> int:
    side_is_empty = boxes[:, 2:] <= boxes[:, :2]
    return int(side_is_empty.any(axis=1).sum())


def _count_outside(boxes: np.ndarray, image_size: Size) -> int:
    width, height = image_size
    limits = np.array([width, height, width, height]) + _EDGE_TOLERANCE
    edge_is_outside = (boxes < 0) | (boxes > limits)
    return int(edge_is_outside.any(axis=1).sum())
