"""Decoding JPEG files with simplejpeg, which is faster than Pillow and reports data that ends early.

Pillow decodes the few that are left: those in CMYK, those whose colours are subsampled in an unusual way, and those
with padding between the segments of their header.
"""

from functools import cache
from typing import Any

import numpy as np

from ..._errors import require
from ..._integers import ceil_div
from ..._memory import allocate
from ..media_type import BadMedia
from .header import UPRIGHT, ImageHeader

SIGNATURE = b"\xff\xd8\xff"
_END_MARKER = b"\xff\xd9"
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
# These bytes are varied, so that they give other pixels than missing data does, and none of them starts a marker.
_FILLER = bytes(range(1, 255))


class NeedsPillow(Exception):
    """simplejpeg gave up on a file for a reason that may be harmless, such as padding."""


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
        height, width, colour_space, _ = simplejpeg().decode_jpeg_header(data)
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
    Any other trouble raises NeedsPillow.
    """
    width, height = (ceil_div(side, factor) for side in header.stored_size)
    buffer = allocate((width * height * _PIXEL_BYTES[layout],)) if out is None else out
    may_be_cut = not data.endswith(_END_MARKER)  # No release has stored a file that Pillow finds to be cut.
    try:
        pixels = simplejpeg().decode_jpeg(
            data,
            layout,
            min_height=height,
            min_width=width,
            buffer=np.frombuffer(buffer, np.uint8),
            strict=strict or may_be_cut,
        )
    except (ValueError, LookupError) as error:
        cause = str(error).rstrip(".")
        if strict and any(words in cause.lower() for words in _WORDS_OF_DAMAGE):
            raise BadMedia(f"is cut short or damaged ({cause})") from None
        raise NeedsPillow from None
    if pixels.shape[:2] != (height, width):
        raise BadMedia("is damaged: its header gives two sizes")
    return pixels


def check(data: bytes, header: ImageHeader) -> None:
    """Raise BadMedia if a JPEG has damaged pixels, or NeedsPillow if simplejpeg cannot tell."""
    # A file is read to its end even at the smallest size.
    decode(data, header, "RGB", shrink_factor(header, _SHRINK_FACTORS[0]), strict=True)


def with_filler(data: bytes) -> bytes:
    """Return a JPEG with more bytes before its end marker. They change its pixels only if its data ends early."""
    return data.rstrip(b"\0").removesuffix(_END_MARKER) + _FILLER + _END_MARKER
