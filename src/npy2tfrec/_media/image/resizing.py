"""Bilinear resizing with antialiasing, in the C library. Pillow's takes longer than decoding a JPEG does."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from ... import _native
from ..._native import MOST_TAPS, STRIP_BYTES, TAPS_BYTES
from .header import Size
from .jpeg import ExactSize

#: The size of a pixel in Pillow's memory, where RGB has an unused fourth byte.
_PIXEL_BYTES = {"L": 1, "RGB": 4}
# The pixels of a larger image would have to be copied, at a cost in memory.
_LONGEST_SIDE = 4096
# A JPEG's decoder shrinks by up to 8, so an exact size is a whole number of eighths of a pixel.
_EIGHTHS_PER_PIXEL = 8


def can_resize(image: Any, size: Size) -> bool:
    """Whether the C library can bring one of Pillow's images to this size."""
    if image.mode not in _PIXEL_BYTES or max(*image.size, *size) > _LONGEST_SIDE:
        return False
    # The library reads STRIP_BYTES of a row at a time, so a row must be at least that long.
    if image.width * _PIXEL_BYTES[image.mode] < STRIP_BYTES:
        return False
    # A new pixel blends up to `2 * shrink_factor` old ones on each axis, and there is room for MOST_TAPS weights.
    new_width, new_height = size
    shrink_factor = max(image.width / new_width, image.height / new_height)
    return 2 * shrink_factor <= MOST_TAPS


def resize(image: Any, exact_size: ExactSize, size: Size) -> np.ndarray:
    """Return the pixels of an image at a new size.

    `exact_size` is the image's size before a JPEG's decoder, in shrinking it, rounded up to whole pixels.
    """
    width, height = image.size
    exact_width, exact_height = exact_size
    new_width, new_height = size
    is_grey = image.mode == "L"
    new_channels = 1 if is_grey else 3

    pixels = _pixel_buffer(image)
    assert pixels.size == width * height * _PIXEL_BYTES[image.mode]
    scratch = pa.allocate_buffer(new_width * TAPS_BYTES + width * STRIP_BYTES)
    new_pixels = pa.allocate_buffer(new_width * new_height * new_channels)
    x_axis = (width, round(_EIGHTHS_PER_PIXEL * exact_width), new_width)
    y_axis = (height, round(_EIGHTHS_PER_PIXEL * exact_height), new_height)
    _native.resize(pixels.address, is_grey, *x_axis, *y_axis, scratch.address, new_pixels.address)

    shape = (new_height, new_width) if is_grey else (new_height, new_width, new_channels)
    return np.ndarray(shape, np.uint8, new_pixels)


def _pixel_buffer(image: Any) -> pa.Buffer:
    """Return an image's pixels as they lie in Pillow's memory, without a copy where that is possible."""
    if _can_export_to_arrow():
        # Pillow refuses if the rows are not in one piece.
        with suppress(ValueError):
            return pa.array(image).buffers()[-1]  # The buffers before the last are bitmaps of nulls.
    raw_mode = "L" if image.mode == "L" else "RGBX"
    return pa.py_buffer(image.tobytes("raw", raw_mode))


@cache
def _can_export_to_arrow() -> bool:
    """Whether Pillow's export is safe. Before version 13, it may leak the image or misplace its rows."""
    import PIL

    major_version = int(PIL.__version__.partition(".")[0])
    return major_version >= 13
