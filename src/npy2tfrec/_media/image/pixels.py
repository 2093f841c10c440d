"""Decoding an image file to its pixels, upright. Pillow decodes, and releases the GIL while it does."""

from typing import Any

import numpy as np

from .header import DEEP, TRANSPOSES, UPRIGHT, ImageHeader, Size, mask_channels, turned_size
from .jpeg import ExactSize
from .opening import load_pixels, open_image, pillow
from .resizing import can_resize, resize

_MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
_MAX_UINT8 = 255
_MAX_UINT16 = 65535


def decode(data: bytes, size: Size | None, channels: int, *, is_mask: bool) -> np.ndarray:
    """Return an image's first frame as height, width and channels: uint8, or uint16 if it has 16 bits.

    A segmentation mask, whose pixels are class numbers, keeps those numbers. Its file decides its number of channels.
    """
    with open_image(data) as (image, header):
        mode = mask_mode(header.mode) if is_mask else _MODE_BY_CHANNELS[channels]
        pixels = np.asarray(decode_upright(image, header, mode, size, is_mask=is_mask))
        pixels = np.atleast_3d(pixels)
    if header.mode == DEEP:
        grey = np.rint(pixels).astype(np.uint16)
        return grey if is_mask else _deep_grey_in_channels(grey, channels)
    if is_mask:
        without_alpha = pixels[..., : mask_channels(mode)]
        return without_alpha.astype(np.uint8, copy=False)
    return pixels


def mask_mode(stored_mode: str) -> str:
    """Return the mode in which a mask is decoded. Converting to another mode would change class numbers."""
    return stored_mode if mask_channels(stored_mode) == 1 else "RGB"


def decode_upright(image: Any, header: ImageHeader, mode: str, size: Size | None, *, is_mask: bool) -> Any:
    """Decode an opened image, convert it to `mode`, resize it to the upright `size`, and set it upright.

    The result is Pillow's image, or an array where that saves a copy. 16-bit grey comes back as floats.
    """
    size_as_stored = turned_size(size or header.size, header.orientation)
    # A decoder that shrinks a mask would blend its class numbers.
    least_size = header.stored_size if is_mask else size_as_stored
    image, exact_size = load_pixels(image, least_size)
    image = _convert(image, header, mode)
    if is_mask and header.stretched_from:
        image = _restore_class_numbers(image, header)
    if image.size != size_as_stored:
        image = _resize(image, exact_size, size_as_stored, is_mask=is_mask)
    if header.orientation == UPRIGHT:
        return image
    transpose = pillow().Transpose[TRANSPOSES[header.orientation]]
    return as_pillow_image(image).transpose(transpose)


def as_pillow_image(image_or_array: Any) -> Any:
    if isinstance(image_or_array, np.ndarray):
        return pillow().fromarray(image_or_array)
    return image_or_array


def _convert(image: Any, header: ImageHeader, mode: str) -> Any:
    """Return an image in `mode`, or as floats if it has 16 bits."""
    if header.mode == DEEP:
        return pillow().fromarray(np.asarray(image).astype(np.float32))
    if image.mode == mode:
        return image
    if "transparency" in image.info:
        image = image.convert("RGBA")
    return image.convert(mode)


def _restore_class_numbers(mask: Any, header: ImageHeader) -> Any:
    """Return a mask with the numbers that its file holds. Pillow scales them up, as from 0-3 in 2 bits to 0-255."""
    assert header.stretched_from
    is_deep = header.mode == DEEP
    stretched_to = _MAX_UINT16 if is_deep else _MAX_UINT8
    dtype = np.float32 if is_deep else np.uint8
    class_numbers = np.rint(np.asarray(mask) * (header.stretched_from / stretched_to))
    return pillow().fromarray(class_numbers.astype(dtype))


def _resize(image: Any, exact_size: ExactSize, size: Size, *, is_mask: bool) -> Any:
    """Return an image at another size: as an array if the C library can resize it, and else as Pillow's."""
    if not is_mask and can_resize(image, size):
        return resize(image, exact_size, size)
    methods = pillow().Resampling
    method = methods.NEAREST if is_mask else methods.BILINEAR
    return image.resize(size, method, (0, 0, *exact_size))


def _deep_grey_in_channels(grey: np.ndarray, channels: int) -> np.ndarray:
    """Return 16-bit grey as one channel, as RGB, or as opaque RGBA."""
    if channels == 4:
        return np.dstack([grey, grey, grey, np.full_like(grey, _MAX_UINT16)])
    return np.dstack([grey] * channels)
