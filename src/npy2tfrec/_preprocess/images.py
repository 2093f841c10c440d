"""The transforms from image files to pixels, and of the boxes that go with them."""

from collections.abc import Iterator

import numpy as np

from .._columns.buffers import allocate
from .._columns.column import Column
from .._errors import DatasetError, UsageError, counted, quoted
from .._format.schema import Feature
from .._media.image.pixels import DEEP, MAX_PIXELS, BadImage, decode, describe, mask_channels, pillow
from .._media.image.statistics import ImageFacts, measure_images
from .._options.load import ReadOptions
from .._threads import ordered_map, usable_cores

_MOST_THREADS = 32


class ImageDecoder:
    def __init__(self, feature: Feature, is_mask: bool, options: ReadOptions) -> None:
        pillow()
        self._name, self._is_mask, self._channels = quoted(feature.name), is_mask, options.channels
        self._size = options.image_size and options.image_size[::-1]
        if self._size and self._size[0] * self._size[1] > MAX_PIXELS:
            raise UsageError(f"image_size={options.image_size} is more than the limit of {MAX_PIXELS:,} pixels.")

    def form(self, facts: ImageFacts) -> tuple[str, tuple[int, int, int]]:
        """The one dtype and shape of some images."""
        modes, (narrowest, widest), (lowest, highest) = facts["modes"], facts["width"], facts["height"]
        if not self._size and (narrowest, lowest) != (widest, highest):
            raise UsageError(
                f"The images of {self._name} differ in size: {lowest:,} to {highest:,} high, "
                f"and {narrowest:,} to {widest:,} wide.",
                "Pass image_size=(height, width), or decode=False for their bytes.",
            )
        channels = set(map(mask_channels, modes)) if self._is_mask else {self._channels}
        if len(channels) > 1:
            raise UsageError(
                f"Some masks of {self._name} hold class numbers, and others colours.",
                "Save them all in one way, or pass decode=False for their bytes.",
            )
        if DEEP in modes and len(modes) > 1 and not self._is_mask:
            raise UsageError(
                f"{self._name} has {counted(modes[DEEP], 'image')} of 16 bits among others of 8, "
                "so their values are not on one scale.",
                "Convert each kind by itself, or pass decode=False for their bytes. The notes of the run name one.",
            )
        width, height = self._size or (widest, highest)
        return "uint16" if DEEP in modes else "uint8", (height, width, channels.pop())

    def _pixels(self, column: Column, row: int) -> np.ndarray:
        try:
            return decode(column.values[row].as_py(), self._size, self._channels, self._is_mask)
        except BadImage as error:
            raise DatasetError(f"An image of {self._name} {error}.", "Convert it again with this Pillow.") from None

    def each(self, column: Column) -> Iterator[np.ndarray]:
        """Each with its own size."""
        return ordered_map(lambda row: np.array(self._pixels(column, row)), range(len(column)), _threads(column))

    def stacked(self, column: Column, form: tuple[str, tuple[int, int, int]]) -> Column:
        out, threads = allocate((len(column), *form[1]), form[0]), _threads(column)

        def fill(first: int) -> None:
            for row in range(first, len(out), threads):
                if (pixels := self._pixels(column, row)).shape != form[1] or pixels.itemsize > out.itemsize:
                    raise DatasetError(f"An image of {self._name} is not as the manifest says.", "Convert it again.")
                out[row] = pixels

        list(ordered_map(fill, range(threads), threads))
        return Column(out)

    def stacked_as_they_are(self, column: Column, facts: ImageFacts) -> Column:
        """These few need only be like each other. `facts` are of all, and serve if there are none."""
        any_size = {key: facts[key][:1] * 2 for key in ("width", "height")} | {"modes": {min(facts["modes"]): 1}}
        return self.stacked(column, self.form(measure_images(column) if len(column) else any_size))


def _threads(column: Column) -> int:
    return max(1, min(len(column), usable_cores(), _MOST_THREADS))


def resized_boxes(boxes: Column, images: Column, image_size: tuple[int, int]) -> Column:
    headers = (describe(value.as_py()) for value in images.values)
    scales = np.array([(image_size[1] / own.width, image_size[0] / own.height) * 2 for own in headers]).reshape(-1, 4)
    values = boxes.values * np.repeat(scales, boxes.lengths[0], axis=0)
    return Column(values.astype(boxes.values.dtype), boxes.lengths, boxes.valid)
