"""Which columns the checks of images apply to, and how strict they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....._media.image.header import ImageHeader, Size


@dataclass(frozen=True)
class ImageRules:
    """The columns of one scan that have to do with images, and the options that say what to do with them."""

    #: All the columns of images, including masks.
    images: Sequence[str]
    #: The images that are labels. Their pixels are class numbers.
    masks: Sequence[str]
    #: Each column of boxes, with the column of images that they are drawn on.
    image_of_boxes: Mapping[str, str]
    #: A larger image is shrunk until its shorter side has this many pixels.
    shorter_side: int | None
    skips_bad_rows: bool
    #: The checks that are turned off.
    allow: tuple[str, ...]

    def target_size(self, header: ImageHeader) -> Size:
        """Return the upright size that an image will have in the dataset."""
        return header.size_within(self.shorter_side)

    def shrinks(self, header: ImageHeader) -> bool:
        """Whether an image will be smaller in the dataset than it is in its file."""
        return self.target_size(header) != header.size
