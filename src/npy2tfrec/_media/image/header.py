"""What an image file says of itself, and how its orientation relates stored pixels to upright ones."""

from typing import NamedTuple

import numpy as np

from ..._geometry.viewport import Axis

#: The Pillow mode that a header gives for every image with 16 bits of grey, whatever its byte order.
DEEP = "I;16"

#: The EXIF orientation of an image that is stored upright.
UPRIGHT = 1
#: A stored image is set upright by some of three steps, in this order: swapping its axes, and mirroring each.
ORIENTATIONS = range(1, 9)
_SWAPS_AXES = (5, 6, 7, 8)
_MIRRORS_X = (2, 3, 6, 7)
_MIRRORS_Y = (3, 4, 7, 8)

# In these Pillow modes a pixel is one number, apart from any alpha. In a palette image, that number is its index.
_MODES_WITHOUT_COLOUR = ("1", "L", "LA", "P", "PA", DEEP)

#: A width and a height, in Pillow's order.
Size = tuple[int, int]


class ImageHeader(NamedTuple):
    """What is known of an image without decoding it. Its width and height are those of the upright image."""

    format: str
    mode: str
    width: int
    height: int
    orientation: int
    #: The stored value for white, if Pillow multiplies the values so that they span all of 8 or 16 bits.
    #: A segmentation mask is scaled back by it, so that its pixels are class numbers again.
    stretched_from: int | None

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def stored_size(self) -> Size:
        return turned_size(self.size, self.orientation)

    def whole(self, size: Size | None = None) -> list[Axis]:
        """Return the height and the width of all of the upright image, resized to `size` if that is given."""
        width, height = size or self.size
        return [Axis.whole(self.height, height), Axis.whole(self.width, width)]

    @property
    def swaps_axes(self) -> bool:
        """Whether the stored rows of pixels are the upright image's columns."""
        return self.orientation in _SWAPS_AXES

    def stored_axes(self, upright_axes: list[Axis]) -> list[Axis]:
        """Return the axes that take a part of the upright image from the stored pixels, apart from `swaps_axes`."""
        height, width = upright_axes
        if self.orientation in _MIRRORS_X:
            width = width.mirrored()
        if self.orientation in _MIRRORS_Y:
            height = height.mirrored()
        return [width, height] if self.swaps_axes else [height, width]

    def size_within(self, shorter_side: int | None) -> Size:
        """Return the size that the image has once it is shrunk until its shorter side is at most so long."""
        if not shorter_side:
            return self.size
        scale = min(1, shorter_side / min(self.size))
        return round(self.width * scale), round(self.height * scale)

    def fits_only_as_stored(self, size: tuple[float, ...]) -> bool:
        """Whether a mask or an annotation of that size must have been made without the EXIF rotation."""
        return size != self.size and size == self.stored_size

    def with_orientation(self, orientation: int) -> "ImageHeader":
        """Return the header that the same stored pixels would have under another orientation."""
        width, height = turned_size(self.stored_size, orientation)
        return self._replace(orientation=orientation, width=width, height=height)


def turned_size(size: Size, orientation: int) -> Size:
    """Return the upright size for a stored one, or the stored size for an upright one."""
    width, height = size
    if orientation in _SWAPS_AXES:
        return height, width
    return width, height


def mask_channels(mode: str) -> int:
    """Return how many channels a segmentation mask has: one of class numbers, or three if it is in colour."""
    return 1 if mode in _MODES_WITHOUT_COLOUR else 3


def upright_boxes(boxes: np.ndarray, header: ImageHeader) -> np.ndarray:
    """Return boxes in the upright image's pixels, given their xmin, ymin, xmax and ymax in the stored pixels."""
    boxes = boxes[:, [1, 0, 3, 2]] if header.swaps_axes else boxes.copy()
    if header.orientation in _MIRRORS_X:
        boxes[:, [0, 2]] = header.width - boxes[:, [2, 0]]
    if header.orientation in _MIRRORS_Y:
        boxes[:, [1, 3]] = header.height - boxes[:, [3, 1]]
    return boxes
