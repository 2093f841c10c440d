"""Bilinear resizing with antialiasing, in the C library. Pillow's takes longer than decoding a JPEG does."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _native
from .._native import MOST_TAPS, STRIP_BYTES, TAPS, address

#: As Pillow keeps them.
_PIXEL_BYTES = {"L": 1, "RGB": 4}
# The pixels of a larger image would have to be copied, at a cost in memory.
_LONGEST_SIDE = 4096


def can_resize(image: Any, size: tuple[int, int]) -> bool:
    return (
        image.width * _PIXEL_BYTES.get(image.mode, 0) >= STRIP_BYTES
        and max(*image.size, *size) <= _LONGEST_SIDE
        and 2 * max(image.width / size[0], image.height / size[1]) <= MOST_TAPS
    )


def _pixels(image: Any) -> np.ndarray:
    import PIL

    if int(PIL.__version__.partition(".")[0]) >= 13:  # Earlier ones may leak through Arrow, or misplace the rows.
        with suppress(ValueError):  # The rows are not in one piece.
            return np.frombuffer(pa.array(image).buffers()[-1], np.uint8)
    return np.frombuffer(image.tobytes("raw", "L" if image.mode == "L" else "RGBX"), np.uint8)


def resize(image: Any, extent: tuple[float, float], size: tuple[int, int]) -> np.ndarray:
    """To a width and height. The picture is `extent` large, which a JPEG's decoder may have rounded up."""
    (width, height), is_grey, pixels = image.size, image.mode == "L", _pixels(image)
    assert len(pixels) == width * height * _PIXEL_BYTES[image.mode]
    axes = np.array([width, round(8 * extent[0]), size[0], height, round(8 * extent[1]), size[1]], np.int64)
    taps, strip = np.empty(size[0], TAPS), np.empty(width * STRIP_BYTES, np.uint8)
    out = np.empty(size[::-1] if is_grey else (*size[::-1], 3), np.uint8)
    _native.resize(address(pixels), is_grey, address(axes), address(taps), address(strip), address(out))
    return out
