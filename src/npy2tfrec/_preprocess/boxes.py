"""Making boxes follow their image when it is resized."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .._columns.items import BatchGroup, ColumnSelection
from .._format.schema import Feature
from .._media.image.opening import describe
from .._options.load import ReadOptions
from .transform import Context, Transform


class ResizeBoxes(Transform):
    """Scales bounding boxes to `image_size`. It reads each image file's header, so it runs before decoding."""

    def __init__(self, boxes: str, image: str, image_size: tuple[int, int]) -> None:
        self._boxes = ColumnSelection(boxes)
        self._image = ColumnSelection(image)
        self._height, self._width = image_size
        self.extra_columns = [self._image]

    def __call__(self, group: BatchGroup, context: Context) -> BatchGroup:
        boxes = group.columns[self._boxes]
        headers = (describe(file.as_py()) for file in group.columns[self._image].values)
        scales = np.array([(self._width / header.width, self._height / header.height) for header in headers])
        # A box is xmin, ymin, xmax and ymax, and a row has any number of boxes.
        scale_of_each_box = np.repeat(np.tile(scales.reshape(-1, 2), 2), boxes.lengths[0], axis=0)
        values = (boxes.values * scale_of_each_box).astype(boxes.values.dtype)
        return group.replacing({self._boxes: replace(boxes, values=values)})


def box_transforms(features: Iterable[Feature], options: ReadOptions) -> list[Transform]:
    """Return a transform for each of the features that holds boxes, if the images are resized."""
    if not options.image_size:
        return []
    return [ResizeBoxes(feature.name, feature.boxes_of, options.image_size) for feature in features if feature.boxes_of]
