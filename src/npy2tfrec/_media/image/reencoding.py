"""Writing an image as a new file: upright, perhaps smaller, and in a format that every tool reads."""

import io
from typing import Any

import numpy as np

from .header import DEEP, UPRIGHT, ImageHeader, Size
from .opening import open_image
from .pixels import as_pillow_image, decode_upright, mask_mode

_PHOTO_FORMATS = ("JPEG", "WEBP")
_JPEG_QUALITY = 90
_FULL_PALETTE_BYTES = 3 * 256


def encode_anew(data: bytes, size: Size | None, is_mask: bool, orientation: int = UPRIGHT) -> bytes:
    """Return a file of an image's first frame, upright and at `size`: a JPEG if it was a photo, and else a PNG.

    `is_mask` says that the pixels are a segmentation mask's classes, which must not be blended. `orientation` is an
    EXIF orientation to apply to a file that lacks its own, such as the mask of a rotated photo.
    """
    with open_image(data) as (image, header):
        if orientation != UPRIGHT:
            header = header.with_orientation(orientation)
        # Pillow's modes with an alpha channel are "LA", "PA" and "RGBA".
        has_alpha = header.mode.endswith("A") or "transparency" in image.info
        mode = _mode_to_save(header, has_alpha=has_alpha, is_mask=is_mask)
        image = decode_upright(image, header, mode, size, is_mask=is_mask)
        if header.mode == DEEP:
            image = np.rint(np.asarray(image)).astype(np.uint16)
        image = as_pillow_image(image)
        is_photo = header.format in _PHOTO_FORMATS and not has_alpha and not is_mask
        return _save(image, as_jpeg=is_photo)


def _mode_to_save(header: ImageHeader, *, has_alpha: bool, is_mask: bool) -> str:
    if is_mask:
        return mask_mode(header.mode)
    if has_alpha:
        return "RGBA"
    return "L" if header.mode in ("1", "L") else "RGB"


def _save(image: Any, *, as_jpeg: bool) -> bytes:
    """Return an upright image as a JPEG or PNG file, without the EXIF data that would turn it again."""
    if image.mode == "P":  # The pixels are indices into a palette.
        # PNG would cut the indices to the bits that a short palette needs.
        image.putpalette(bytes(image.getpalette()).ljust(_FULL_PALETTE_BYTES, b"\0"))
    image.info.pop("exif", None)
    file = io.BytesIO()
    if as_jpeg:
        image.save(file, "JPEG", quality=_JPEG_QUALITY)
    else:
        image.save(file, "PNG")
    return file.getvalue()
