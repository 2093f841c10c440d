"""Bilinear resizing with antialiasing, in the C library. Pillow's takes longer than decoding a JPEG does."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from ... import _native
from ..._native import MOST_TAPS, STRIP_BYTES, TAPS_BYTES

#: In Pillow's memory, where an RGB pixel has an unused fourth byte.
_PIXEL_BYTES = {"L": 1, "RGB": 4}
# The pixels of a larger image would have to be copied, at a cost in memory.
_LONGEST_SIDE = 4096


def can_resize(image: Any, size: tuple[int, int]) -> bool:
    """The C library reads a strip's width of a row at a time, and has room for only so many weights for a pixel."""
    return (
        image.width * _PIXEL_BYTES.get(image.mode, 0) >= STRIP_BYTES
        and max(*image.size, *size) <= _LONGEST_SIDE
        and 2 * max(image.width / size[0], image.height / size[1]) <= MOST_TAPS
    )


@cache
def _exports_to_arrow() -> bool:
    """Before version 13, Pillow may leak the image or misplace its rows."""
    import PIL

    return int(PIL.__version__.partition(".")[0]) >= 13


def _pixels(image: Any) -> pa.Buffer:
    if _exports_to_arrow():
        with suppress(ValueError):  # The rows are not in one piece.
            return pa.array(image).buffers()[-1]
    return pa.py_buffer(image.tobytes("raw", "L" if image.mode == "L" else "RGBX"))


def resize(image: Any, extent: tuple[float, float], size: tuple[int, int]) -> np.ndarray:
    """To a width and height. The picture is `extent` large, which a JPEG's decoder may have rounded up."""
    (width, height), is_grey, pixels = image.size, image.mode == "L", _pixels(image)
    assert pixels.size == width * height * _PIXEL_BYTES[image.mode]
    scratch = pa.allocate_buffer(size[0] * TAPS_BYTES + width * STRIP_BYTES)
    out = pa.allocate_buffer(size[0] * size[1] * (1 if is_grey else 3))
    across, down = (width, round(8 * extent[0]), size[0]), (height, round(8 * extent[1]), size[1])
    _native.resize(pixels.address, is_grey, *across, *down, scratch.address, out.address)
    return np.ndarray(size[::-1] if is_grey else (*size[::-1], 3), np.uint8, out)
