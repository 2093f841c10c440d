"""Which columns the checks of media apply to, and how strict they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....._media.image.header import ImageHeader, Size
from ....._media.image.masks import MaskValue


@dataclass(frozen=True)
class MediaRules:
    """The columns of one scan that have to do with media, and the options that say what to do with them."""

    #: All the columns of images, including masks. The inputs come first.
    images: Sequence[str]
    #: The name of the media type of each column of other files, which are only checked.
    other_media: Mapping[str, str]
    #: The input image that masks and labels lie on, if there is one.
    leader: str | None
    #: The images and the arrays whose pixels are classes, and those images that have them in their alpha channel.
    masks: Sequence[str]
    array_masks: Sequence[str]
    alpha_masks: Sequence[str]
    #: The values of masks that become the classes 0, 1 and so on.
    mask_values: Sequence[MaskValue]
    #: The photos that are labels, and the other labels that are neither masks nor boxes.
    photo_labels: Sequence[str]
    plain_labels: Sequence[str]
    #: Each column of boxes, with the column of images that they are drawn on.
    image_of_boxes: Mapping[str, str]
    #: A larger image is shrunk until its shorter side has this many pixels.
    shorter_side: int | None
    skips_bad_rows: bool
    #: The checks that are turned off.
    allow: tuple[str, ...]

    @property
    def files(self) -> list[str]:
        """All the columns of files."""
        return [*self.images, *self.other_media]

    @property
    def changed_arrays(self) -> list[str]:
        """The masks that are arrays, if they get other sizes or values."""
        return list(self.array_masks) if self.mask_values or (self.shorter_side and self.leader) else []

    def target_size(self, header: ImageHeader, leader: ImageHeader | None = None) -> Size:
        """Return the upright size that an image will have in the dataset. With a `leader`, it shrinks as that does."""
        if leader is None:
            return header.size_within(self.shorter_side)
        new_width, new_height = leader.size_within(self.shorter_side)
        width = round(header.width * new_width / leader.width)
        height = round(header.height * new_height / leader.height)
        return max(1, width), max(1, height)
