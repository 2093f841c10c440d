"""Checking boxes against their images, and moving them with an image that is turned upright or shrunk.

The boxes of one image are an array with a row for each box: its xmin, ymin, xmax and ymax in pixels.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....._columns.buffers import offsets_of
from ....._columns.from_arrow import to_column, with_lengths
from ....._columns.from_numpy import from_numpy
from ....._columns.nesting import lists_of, with_nulls
from ....._media.image.header import ImageHeader, Size, upright_boxes
from ....._options.allow import Check
from ..table import ANNOTATED_SIZE, IN_FRACTIONS
from .batch import MediaBatch, size_text
from .notes import Oddity

# A corner that is the sum of two rounded numbers may pass the image's edge by this many pixels.
_EDGE_TOLERANCE = 0.01
_BOX_NUMBERS = 4


@dataclass(frozen=True)
class BoxColumn:
    """The boxes of some rows, as floats."""

    #: The boxes of all the rows, end to end, and how many each row has.
    corners: np.ndarray
    counts: np.ndarray
    #: A mask of the rows that are not missing, if any is.
    valid: np.ndarray | None
    #: Whether a row is a list of boxes. Otherwise it is one box.
    is_list: bool

    @classmethod
    def read(cls, name: str, array: pa.Array) -> "BoxColumn | None":
        """Return a copy of a column's boxes, or None if it has none.

        A column that cannot hold boxes is refused later, when the features are chosen.
        """
        inferred, column = to_column(name, array)
        feature = with_lengths(inferred, column).feature
        if feature is None or feature.is_text or not column.values.size:
            return None
        if len(feature.shape) not in (1, 2) or feature.shape[-1] != _BOX_NUMBERS:
            return None
        is_list = len(feature.shape) == 2
        corners = column.values.reshape(-1, _BOX_NUMBERS).astype(np.promote_types(feature.dtype, np.float32))
        if column.lengths:
            counts = column.lengths[0] if is_list else column.lengths[0] // _BOX_NUMBERS
            return cls(corners, counts, column.valid, is_list)
        counts = np.full(len(column), len(corners) // len(column), np.int64)
        if column.valid is not None:  # A column of a fixed shape has values in its missing rows too.
            corners = corners[np.repeat(column.valid, counts)]
            counts[~column.valid] = 0
        return cls(corners, counts, column.valid, is_list)

    def to_arrow(self) -> pa.Array:
        if self.is_list:
            return lists_of(from_numpy(self.corners), self.counts, self.valid)
        return with_nulls(from_numpy(self.corners), self.valid)


def check_and_move_boxes(batch: MediaBatch, boxes_column: str) -> None:
    """Check a column of boxes, and replace it with the boxes in the pixels of the images as they will load."""
    image_column = batch.rules.image_of_boxes[boxes_column]
    all_boxes = BoxColumn.read(boxes_column, batch.columns[boxes_column]) if boxes_column in batch.columns else None
    if all_boxes is None:
        return
    offsets = offsets_of(all_boxes.counts)
    annotated_sizes = _annotated_sizes(batch)
    for row, header in enumerate(batch.headers[image_column]):
        if not header:
            continue
        boxes = all_boxes.corners[offsets[row] : offsets[row + 1]]  # This is a view, which is changed in place.
        # A width or a height of 0 means that the annotation gave no size.
        if annotated_sizes is not None and annotated_sizes[row].all():
            _fit_to_upright_image(batch, image_column, row, boxes, header, tuple(annotated_sizes[row]))
        batch.count(Oddity.BOX_WITHOUT_AREA, image_column, row, _count_without_area(boxes))
        batch.count(Oddity.BOX_OUTSIDE, image_column, row, _count_outside(boxes, header.size))
        x_scale, y_scale = np.divide(batch.rules.target_size(header), header.size)
        boxes *= np.array([x_scale, y_scale, x_scale, y_scale])
    batch.columns[boxes_column] = all_boxes.to_arrow()


def _annotated_sizes(batch: MediaBatch) -> np.ndarray | None:
    """Return the width and height that each row's annotation gives its image, if the source has annotations."""
    if ANNOTATED_SIZE not in batch.columns:
        return None
    _, column = to_column("", batch.columns[ANNOTATED_SIZE])
    return column.values


def _fit_to_upright_image(
    batch: MediaBatch, column: str, row: int, boxes: np.ndarray, header: ImageHeader, annotated_size: tuple[float, ...]
) -> None:
    """Bring boxes in fractions, or drawn without the EXIF rotation, to upright pixels. Refuse any other size."""
    if annotated_size == IN_FRACTIONS:
        boxes *= np.array([*header.size, *header.size])
    elif header.fits_only_as_stored(annotated_size):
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
