"""Writing an image, or a part of one, as a new file: upright, and in a format that every tool reads."""

import io
from collections.abc import Iterator, Sequence

import numpy as np

from ..._geometry.resampling import resample
from ..._geometry.viewport import Axis, one_row
from .header import DEEP, UPRIGHT, ImageHeader, Size
from .masks import Mask, sample_mask
from .opening import describe, open_image, pillow
from .pixels import decode_photo, photo_dtype

_PHOTO_FORMATS = ("JPEG", "WEBP")
_JPEG_QUALITY = 90
_PALETTE_COLOURS = 256


def encode_anew(data: bytes, size: Size | None, *, is_mask: bool, orientation: int = UPRIGHT) -> bytes:
    """Return a file of an image's first frame, upright and at `size`: a JPEG if it was a photo, and else a PNG.

    `is_mask` says that the pixels are a segmentation mask's classes, which must not be blended. `orientation` is an
    orientation to apply to a mask that lacks its own, such as that of a rotated photo.
    """
    if is_mask:
        mask = Mask.read(data)
        header = mask.header if orientation == UPRIGHT else mask.header.with_orientation(orientation)
        return _encode_mask(_upright(mask.pixels, header, header.whole(size)), mask)
    header = describe(data)
    pixels = _decode_with_own_channels(data, header, header.whole(size))
    is_photo = header.format in _PHOTO_FORMATS and pixels.shape[-1] != 4
    return _encode(pixels, as_jpeg=is_photo)


def encode_numbers(numbers: np.ndarray, header: ImageHeader) -> bytes:
    """Return a PNG file of a number for each stored pixel of an image."""
    return _encode(_upright(numbers, header, header.whole()))


def encode_parts(data: bytes, parts: Sequence[list[Axis]], *, is_mask: bool) -> Iterator[bytes]:
    """Yield a PNG file, which loses nothing, of each of some parts of an image. The image is decoded once."""
    mask = Mask.read(data) if is_mask else None
    if mask:
        pixels = _upright(mask.pixels, mask.header, mask.header.whole())
    else:
        header = describe(data)
        pixels = _decode_with_own_channels(data, header, header.whole(), strict=False)
    for axes in parts:
        part = _array_for(axes, pixels.shape[-1], pixels.dtype.name)
        resample(pixels, one_row(axes), part, blends=not is_mask)
        yield _encode_mask(part, mask) if mask else _encode(part)


def _array_for(axes: list[Axis], channels: int, dtype: str) -> np.ndarray:
    height, width = axes
    return np.empty((height.new_size, width.new_size, channels), dtype)


def _upright(values: np.ndarray, header: ImageHeader, axes: list[Axis]) -> np.ndarray:
    out = _array_for(axes, values.shape[-1], values.dtype.name)
    sample_mask(values, header, axes, out)
    return out


def _decode_with_own_channels(data: bytes, header: ImageHeader, axes: list[Axis], *, strict: bool = True) -> np.ndarray:
    """Decode a photo as grey, RGB or RGBA, whichever keeps all that it has."""
    channels = 1 if header.mode in ("1", "L", DEEP) else 3
    if header.format != "JPEG" and header.mode != DEEP:
        with open_image(data) as (image, _):
            if image.has_transparency_data:
                channels = 4
    out = _array_for(axes, channels, photo_dtype(header))
    decode_photo(data, header, axes, out, strict=strict)
    return out


def _encode_mask(pixels: np.ndarray, original: Mask) -> bytes:
    """Return a PNG file that shows the numbers of a mask in the colours that they had."""
    if original.header.mode == "1":
        return _encode(pixels.astype(bool))
    return _encode(pixels, palette=original.palette)


def _encode(pixels: np.ndarray, *, as_jpeg: bool = False, palette: list[int] | None = None) -> bytes:
    image = pillow().fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    if palette is not None:
        # PNG would cut the numbers to the bits that a short palette needs. Its first colour fills it up.
        first_colour = palette[0] if palette else 0
        filled = palette + [first_colour] * (_PALETTE_COLOURS - len(palette))
        image.putpalette(b"".join(code.to_bytes(3, "big") for code in filled))
    file = io.BytesIO()
    if as_jpeg:
        image.save(file, "JPEG", quality=_JPEG_QUALITY)
    else:
        image.save(file, "PNG")
    return file.getvalue()
