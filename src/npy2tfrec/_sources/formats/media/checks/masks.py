"""Checking that masks cover their images, and turning them with an image that has an EXIF rotation."""

from ....._columns.buffers import strings_from
from ....._media.image.header import UPRIGHT, ImageHeader, Size
from ....._media.image.reencoding import encode_anew
from ....._options.allow import Check
from .batch import MediaBatch, size_text
from .notes import Oddity


def check_masks(batch: MediaBatch) -> None:
    """Check each column of masks against the images. Nothing is checked unless there is just one column of images."""
    rules = batch.rules
    image_columns = [column for column in rules.images if column not in (*rules.masks, *rules.photo_labels)]
    if len(image_columns) != 1:
        return
    for mask_column in rules.masks:
        _check_column(batch, mask_column, image_columns[0])


def _check_column(batch: MediaBatch, mask_column: str, image_column: str) -> None:
    """Rotate the masks that were clearly drawn without their image's EXIF rotation, and check that the others fit."""
    files = batch.columns[mask_column]
    turned_files = {}
    for row, (mask, image) in enumerate(zip(batch.headers[mask_column], batch.headers[image_column], strict=True)):
        if not mask or not image:
            continue
        if _lacks_rotation(mask, image) and image.fits_only_as_stored(mask.size):
            turned_files[row] = encode_anew(files[row].as_py(), size=None, is_mask=True, orientation=image.orientation)
            batch.count(Oddity.TURNED_MASK, mask_column, row)
        else:
            _check_fit(batch, mask_column, row, mask, image)
    if turned_files:
        all_files = (turned_files.get(row, data) for row, data in enumerate(files.to_pylist()))
        batch.columns[mask_column] = strings_from(all_files)


def _check_fit(batch: MediaBatch, column: str, row: int, mask: ImageHeader, image: ImageHeader) -> None:
    """Refuse a mask that may not line up with its image. Another scale is fine, as `image_size` evens that out."""
    if not have_same_proportions(mask.size, image.size):
        problem = f"is {size_text(mask.size)}, and its image {size_text(image.size)}"
        hint = "Check the pair. If the mask covers the whole image"
        batch.refuse_unless_allowed(Check.MASK_FIT, column, row, problem, hint)
    elif _lacks_rotation(mask, image) and have_same_proportions(mask.size, image.stored_size):
        problem = "lacks the EXIF rotation of its image, and its size does not tell which way it was drawn"
        hint = "Turn it with its image. If it is upright"
        batch.refuse_unless_allowed(Check.MASK_FIT, column, row, problem, hint)
        batch.count(Oddity.UNTURNED_MASK, column, row)
    if mask.size != image.size:
        batch.count(Oddity.MASK_SIZE, column, row)


def _lacks_rotation(mask: ImageHeader, image: ImageHeader) -> bool:
    """Whether an image has an EXIF rotation, and its mask has none."""
    return mask.orientation == UPRIGHT and image.orientation != UPRIGHT


def have_same_proportions(size: Size, other: Size) -> bool:
    """Whether one size is the other scaled, to within a pixel."""
    (width, height), (larger_width, larger_height) = sorted([size, other])
    return abs(width * larger_height - height * larger_width) <= max(larger_width, larger_height)
