"""Decoding JPEG files with simplejpeg, which is faster than Pillow and reports data that ends early.

Pillow decodes the few that are left: those in CMYK, and those whose colours are subsampled in an unusual way.
"""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import require
from ..._integers import ceil_div
from ..media_type import BadMedia
from .header import UPRIGHT, ImageHeader

SIGNATURE = b"\xff\xd8\xff"
#: This marker starts a segment of EXIF or XMP data. Compressed pixels never have these two bytes.
_METADATA_MARKER = b"\xff\xe1"

_MODES = {"Gray": "L", "YCbCr": "RGB", "RGB": "RGB"}
_PIXEL_BYTES = {"GRAY": 1, "RGB": 3, "RGBX": 4, "RGBA": 4}
# Other factors, such as 8/5, take longer than decoding at full size.
_SHRINK_FACTORS = (8, 4, 2)
# Below this, two of the library's factors may give one size, and it could not be told which to take.
_LEAST_SIDE_TO_SHRINK = 64

# The library's warnings have no codes. Those with these words mean that pixels are missing or wrong.
_WORDS_OF_DAMAGE = ("premature end", "bad huffman", "bad arithmetic", "instead of rst", "inconsistent progression")
_MISSING_PIXEL = 128


@cache
def simplejpeg() -> Any:
    """Return the library, or raise an error that says how to install it."""
    return require("simplejpeg", "images", "Reading images")


def is_jpeg(data: bytes) -> bool:
    return data.startswith(SIGNATURE)


def plain_header(data: bytes, *, may_be_turned: bool) -> ImageHeader | None:
    """Return the header of a JPEG that has no orientation and that simplejpeg decodes, or None for any other file."""
    if not is_jpeg(data) or (may_be_turned and _METADATA_MARKER in data):
        return None
    try:
        height, width, colour_space, _ = simplejpeg().decode_jpeg_header(data, strict=False)
    except (ValueError, LookupError):
        return None
    mode = _MODES.get(colour_space)
    return ImageHeader("JPEG", mode, width, height, UPRIGHT, stretched_from=None) if mode else None


def can_decode(data: bytes) -> bool:
    return plain_header(data, may_be_turned=False) is not None


def shrink_factor(header: ImageHeader, most: float) -> int:
    """Return the greatest factor, up to `most`, by which the decoder can shrink an image as it decodes it."""
    if min(header.size) < _LEAST_SIDE_TO_SHRINK:
        return 1
    return next((factor for factor in _SHRINK_FACTORS if factor <= most), 1)


def decode(
    data: bytes, header: ImageHeader, layout: str, factor: int, out: np.ndarray | None = None, *, strict: bool = False
) -> np.ndarray:
    """Return the stored pixels in a layout such as "RGB", shrunk by a factor and rounded up to whole pixels.

    Only a `strict` decoding refuses a file with damaged pixels. Earlier releases stored such files, and they must load.
    """
    width, height = (ceil_div(side, factor) for side in header.stored_size)
    # Arrow's pool reuses its pages, which is faster than getting new ones from the system.
    buffer = pa.allocate_buffer(width * height * _PIXEL_BYTES[layout]) if out is None else out
    arguments = {"min_height": height, "min_width": width, "buffer": np.frombuffer(buffer, np.uint8)}
    try:
        pixels = simplejpeg().decode_jpeg(data, layout, strict=strict, **arguments)
    except ValueError as error:
        pixels = None
        if strict and not any(words in str(error).lower() for words in _WORDS_OF_DAMAGE):
            # The warning may be harmless, as of padding between segments. But only a file's first one is reported.
            pixels = decode(data, header, layout, factor, out)
        if pixels is None or (pixels[-1, -1, :3] == _MISSING_PIXEL).all():
            raise BadMedia(f"is cut short or damaged ({str(error).rstrip('.')})") from None
    if pixels.shape[:2] != (height, width):
        raise BadMedia("is damaged: its header gives two sizes")
    return pixels


def check(data: bytes, header: ImageHeader) -> bool:
    """Raise BadMedia if a file is a JPEG with damaged pixels. Return whether it is known to be a whole one."""
    if header.format != "JPEG":
        return False
    try:
        simplejpeg().decode_jpeg_header(data, strict=False)
    except (ValueError, LookupError):
        return False
    # A file is read to its end even at the smallest size. A missing block is grey only in its own colour space.
    layout = "GRAY" if header.mode == "L" else "RGB"
    decode(data, header, layout, shrink_factor(header, _SHRINK_FACTORS[0]), strict=True)
    return True
