"""Reading the header of an ordinary JPEG, so that the file can go straight to Pillow's decoder.

`Image.open` and `load` do this with far more Python, which holds the GIL and so limits how many threads can decode.
"""

import struct
from typing import Any, NamedTuple

from ..._integers import ceil_div
from .header import Size

#: The width and height of a picture that a JPEG's decoder has shrunk, before they were rounded up to whole pixels.
ExactSize = tuple[float, float]

_START_OF_IMAGE = b"\xff\xd8"
_START_OF_SCAN = 0xFFDA
_EXIF_MARKER = 0xFFE1
_EXIF_SIGNATURE = b"Exif\0\0"
#: These start a baseline, an extended and a progressive frame.
_FRAME_MARKERS = (0xFFC0, 0xFFC1, 0xFFC2)
#: These start tables, the restart interval, comments and applications' data.
_OTHER_MARKERS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}

#: A segment starts with its marker and its length. The length counts its own two bytes, but not the marker's.
_SEGMENT_START = struct.Struct(">HH")
_MARKER_BYTES = 2
_LENGTH_BYTES = 2
#: A frame's segment goes on with the bits of a sample, the height, the width and the number of channels.
_FRAME = struct.Struct(">BHHB")

_MODE_BY_CHANNELS = {1: "L", 3: "RGB"}
_SHRINK_FACTORS = (8, 4, 2)


class Jpeg(NamedTuple):
    """A JPEG file whose header has been read. Its attributes are named as those of Pillow's images."""

    data: bytes
    mode: str
    size: Size
    info: dict[str, bytes]
    format: str = "JPEG"

    def decode(self, pillow: Any, least_size: Size) -> tuple[Any, ExactSize]:
        """Return the image, shrunk by up to 8 while it keeps `least_size`, and its size before rounding up."""
        width, height = self.size
        factor = self._shrink_factor(least_size)
        image = pillow.new(self.mode, (ceil_div(width, factor), ceil_div(height, factor)), None)
        # The decoder takes the mode to give, the file's own ("" to read it), the factor, and 0 for full quality.
        image.frombytes(self.data, "jpeg", self.mode, "", factor, 0)
        return image, (width / factor, height / factor)

    def _shrink_factor(self, least_size: Size) -> int:
        width, height = self.size
        least_width, least_height = least_size
        for factor in _SHRINK_FACTORS:
            if factor * least_width <= width and factor * least_height <= height:
                return factor
        return 1


def open_jpeg(data: bytes) -> Jpeg | None:
    """Read the header of an ordinary JPEG, or return None for anything unusual.

    The decoder trusts the size that it is given, so there must be no doubt of it.
    """
    if not data.startswith(_START_OF_IMAGE):
        return None
    frames: list[tuple[int, ...]] = []
    exif_blocks: list[bytes] = []
    position = len(_START_OF_IMAGE)
    last_position = len(data) - _SEGMENT_START.size - _FRAME.size
    while position <= last_position:
        marker, length = _SEGMENT_START.unpack_from(data, position)
        if marker == _START_OF_SCAN:
            return _ordinary_jpeg(data, frames, exif_blocks)
        is_known = marker in _FRAME_MARKERS or marker in _OTHER_MARKERS
        if not is_known or length < _LENGTH_BYTES:
            return None
        body_start = position + _SEGMENT_START.size
        segment_end = position + _MARKER_BYTES + length
        if marker in _FRAME_MARKERS:
            frames.append(_FRAME.unpack_from(data, body_start))
        elif marker == _EXIF_MARKER and data.startswith(_EXIF_SIGNATURE, body_start):
            exif_blocks.append(data[body_start:segment_end])
        position = segment_end
    return None


def _ordinary_jpeg(data: bytes, frames: list[tuple[int, ...]], exif_blocks: list[bytes]) -> Jpeg | None:
    """Return the file as a `Jpeg` if it has one frame of 8-bit grey or colour, and at most one block of EXIF data."""
    if len(frames) != 1 or len(exif_blocks) > 1:
        return None
    bits, height, width, channels = frames[0]
    if bits != 8 or not height or not width or channels not in _MODE_BY_CHANNELS:
        return None
    info = {"exif": exif_blocks[0]} if exif_blocks else {}
    return Jpeg(data, _MODE_BY_CHANNELS[channels], (width, height), info)
