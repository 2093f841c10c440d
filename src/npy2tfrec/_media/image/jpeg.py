"""Reads the header of an ordinary JPEG, so that the file can go straight to Pillow's decoder.

`Image.open` and `load` do this with far more Python, which holds the GIL and so limits how many threads can decode.
"""

import struct
from typing import Any, NamedTuple

_START, _SCAN, _APP1 = b"\xff\xd8", 0xFFDA, 0xFFE1
#: Baseline, extended and progressive.
_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
#: Tables, the restart interval, comments and applications' data.
_OTHER_SEGMENTS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}
_MODES = {1: "L", 3: "RGB"}


class Jpeg(NamedTuple):
    """Its attributes are named as those of Pillow's images."""

    data: bytes
    mode: str
    size: tuple[int, int]
    info: dict[str, bytes]
    format: str = "JPEG"

    def decode(self, pillow: Any, least: tuple[int, int]) -> tuple[Any, tuple[float, float]]:
        """Shrunk by up to 8 while it keeps the `least` size. Returns the image, and its size before rounding up."""
        width, height = self.size
        scale = next((n for n in (8, 4, 2) if n * least[0] <= width and n * least[1] <= height), 1)
        image = pillow.new(self.mode, (-(-width // scale), -(-height // scale)), None)
        # The decoder takes the mode to give, the file's own ("" to read it), the scale, and 0 for full quality.
        image.frombytes(self.data, "jpeg", self.mode, "", scale, 0)
        return image, (width / scale, height / scale)


def open_jpeg(data: bytes) -> Jpeg | None:
    """None for anything unusual. The decoder trusts the size that it is given, so there must be no doubt of it."""
    if not data.startswith(_START):
        return None
    frames: list[tuple[int, ...]] = []
    exif: list[bytes] = []
    at = len(_START)
    while at + 10 <= len(data):
        marker, length = struct.unpack_from(">HH", data, at)
        if marker == _SCAN and len(frames) == 1 and len(exif) <= 1:
            bits, height, width, channels = frames[0]
            if bits == 8 and height and width and channels in _MODES:
                return Jpeg(data, _MODES[channels], (width, height), {"exif": exif[0]} if exif else {})
        if marker in _FRAMES:
            frames.append(struct.unpack_from(">BHHB", data, at + 4))
        elif marker == _APP1 and data.startswith(b"Exif\0\0", at + 4):
            exif.append(data[at + 4 : at + 2 + length])
        if length < 2 or not (marker in _FRAMES or marker in _OTHER_SEGMENTS):
            break
        at += 2 + length
    return None
