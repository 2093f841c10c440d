"""Opening an image file with Pillow: reading its header, and refusing what Pillow cannot decode exactly."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from ..._errors import require
from ..._wording import option
from ..media_type import BadMedia
from . import jpeg
from .header import DEEP, ORIENTATIONS, UPRIGHT, ImageHeader, turned_size

#: This is about 9,400 x 9,400, which is 250 MiB as RGB. Pillow's own warning starts just above.
MAX_PIXELS = 89_000_000
_TOO_LARGE = f"has more than the limit of {MAX_PIXELS:,} pixels"

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".gif", ".bmp"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm", ".pnm"),
)
# Pillow knows more formats, but runs other programs for some, and cuts the bits of others.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_SIGNATURES = (jpeg.SIGNATURE, b"\x89PNG\r\n", b"GIF87a", b"GIF89a", *_TIFF_SIGNATURES)

_PNG_BIT_DEPTH_OFFSET = 24
# A PNG file may have its orientation in any of these chunks, before or after its pixels.
_PNG_METADATA = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
# TIFF and EXIF share these tags.
_BITS_TAG = 258
_ORIENTATION_TAG = 274
_BANDS_TAG = 277
_EXTRA_BANDS_TAG = 338
_SAMPLE_FORMAT_TAG = 339
_KINDS_OF_ALPHA = ((1,), (2,))
_UNSIGNED_SAMPLES = 1


@cache
def pillow() -> Any:
    """Return the module `PIL.Image`, or raise an error that says how to install it."""
    return require("PIL.Image", "images", "Reading images", "pillow")


def tiff_advice() -> str:
    """Return the clause that says how to read a TIFF that is no ordinary image."""
    return f"{option('format', 'samples')} reads a folder or a pattern of TIFF files as arrays"


def looks_like_image(data: bytes) -> bool:
    """Whether some bytes start with the signature of a common image format."""
    return data.startswith(_SIGNATURES) or (data[:4] == b"RIFF" and data[8:12] == b"WEBP")


def describe(data: bytes, *, may_be_turned: bool = True) -> ImageHeader:
    """Return an image's header, without decoding it. That is faster if the image is known to be stored upright."""
    header = jpeg.plain_header(data, may_be_turned=may_be_turned)
    if header:
        _check_size(header.width * header.height)
        return header
    with open_image(data) as (_, header):
        return header


def examine(data: bytes) -> tuple[ImageHeader, bool]:
    """Return an image's header and whether it has further frames. Refuse one that would lose bands."""
    if jpeg.is_jpeg(data):
        return describe(data), False
    with open_image(data) as (image, header):
        _check_bands_are_kept(image)
        return header, getattr(image, "is_animated", False)


def check_pixels(data: bytes, header: ImageHeader) -> None:
    """Decode an image to find any damage."""
    if header.format == "JPEG":
        check_jpeg(data, header)
        return
    with open_image(data) as (image, _):
        image.load()


def check_jpeg(data: bytes, header: ImageHeader) -> None:
    """Refuse a JPEG whose pixels are damaged, or whose data ends early."""
    try:
        jpeg.check(data, header)
    except jpeg.NeedsPillow:
        # simplejpeg reports only a file's first flaw, and Pillow silently fills in what an end marker cuts off.
        if _pixel_bytes(data) != _pixel_bytes(jpeg.with_filler(data)):
            raise BadMedia("is cut short: its data ends before its last pixel") from None


def _pixel_bytes(data: bytes) -> bytes:
    with open_image(data) as (image, _):
        return image.tobytes()


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise BadMedia(_TOO_LARGE)


def _check_bands_are_kept(image: Any) -> None:
    """Refuse a TIFF with bands that are neither colours nor alpha. Pillow drops them, or takes one for alpha."""
    if image.format != "TIFF":
        return
    bands = image.tag_v2.get(_BANDS_TAG, 1)
    has_alpha = image.tag_v2.get(_EXTRA_BANDS_TAG) in _KINDS_OF_ALPHA
    colours = [band for band in image.getbands() if band not in ("A", "X")]
    if bands > len(colours) + has_alpha:
        raise BadMedia(f"has {bands} bands, of which Pillow would keep {len(colours)}; {tiff_advice()}")


def is_stack(data: bytes) -> bool:
    """Whether a file is a TIFF with several pages of one size, like the slices of a scan. Previews differ in size."""
    with open_image(data) as (image, header):
        if header.format != "TIFF" or image.n_frames == 1:
            return False
        sizes = set()
        for page in range(image.n_frames):
            image.seek(page)
            sizes.add(image.size)
        return len(sizes) == 1


@contextmanager
def open_image(data: bytes) -> Iterator[tuple[Any, ImageHeader]]:
    """Yield Pillow's image, which is not decoded yet, and its header.

    Whatever Pillow raises inside the `with` block becomes a `BadMedia`.
    """
    library = pillow()
    if not data:
        raise BadMedia("is missing or empty")
    try:
        with library.open(io.BytesIO(data), formats=_FORMATS) as image:
            yield image, _read_header(image, data)
    except (BadMedia, MemoryError):
        raise
    except (library.DecompressionBombError, library.DecompressionBombWarning):
        raise BadMedia(_TOO_LARGE) from None
    except library.UnidentifiedImageError:
        if data.startswith(_TIFF_SIGNATURES):
            problem = "is damaged, or is a TIFF with more bands or other numbers than Pillow reads"
            raise BadMedia(f"{problem}; {tiff_advice()}") from None
        raise BadMedia(f"is damaged, or is none of {', '.join(_FORMATS)}") from None
    except Exception as error:
        raise BadMedia(f"is cut short or damaged ({str(error).rstrip('.')})") from None


def _read_header(image: Any, data: bytes) -> ImageHeader:
    """Return the header of an opened image. One that is too large, or whose bits would be cut, is refused."""
    _check_size(image.width * image.height)
    bits = _bits_per_channel(image, data)
    _check_bits_are_kept(bits, image)
    stretched_from = _stretched_from(image, bits)
    orientation = _orientation(image, data)
    width, height = turned_size(image.size, orientation)
    # An MPO file is a JPEG with further pictures after the first.
    file_format = "JPEG" if image.format == "MPO" else image.format
    mode = DEEP if bits > 8 else image.mode
    return ImageHeader(file_format, mode, width, height, orientation, stretched_from)


def _bits_per_channel(image: Any, data: bytes) -> int:
    """Return the bits of each channel in the file. Signed and float values count as 32.

    Pillow's mode does not tell, since Pillow silently cuts colour to 8 bits.
    """
    if image.format == "PNG":
        return data[_PNG_BIT_DEPTH_OFFSET]
    if image.format == "TIFF":
        sample_formats = image.tag_v2.get(_SAMPLE_FORMAT_TAG, _UNSIGNED_SAMPLES)
        if not np.all(np.equal(sample_formats, _UNSIGNED_SAMPLES)):
            return 32
        return int(np.max(image.tag_v2.get(_BITS_TAG, 1)))
    if image.format == "PPM":
        white = _ppm_white(image)
        if image.mode == "F":
            return 32
        if image.mode == "I" or (type(white) is int and white > 255):
            return 16
    return 8


def _ppm_white(image: Any) -> Any:
    """Return the last argument of a PPM file's decoder. Where Pillow scales the values, it is the file's maxval."""
    _, _, _, arguments = image.tile[0]
    return arguments[-1]


def _check_bits_are_kept(bits: int, image: Any) -> None:
    is_deep_grey = image.mode.startswith("I")  # Only Pillow's grey modes "I" and "I;16" keep integers of 16 bits.
    if bits > 16:
        contents = "signed, float or 32-bit pixels"
    elif bits > 8 and not is_deep_grey:
        contents = f"several channels of {bits} bits"
    else:
        return
    advice = tiff_advice() if image.format == "TIFF" else "such data belongs in TIFF or NPY files"
    raise BadMedia(f"has {contents}, which Pillow would cut; {advice}")


def _stretched_from(image: Any, bits: int) -> int | None:
    """Return the stored value for white, if Pillow multiplies the values so that they span all of 8 or 16 bits.

    For example, a grey PNG of 2 bits stores 0 to 3 and loads as 0 to 255, so the result is 3.
    """
    if image.format == "PPM" and image.mode != "1":
        decoder_name = image.tile[0][0]
        if decoder_name != "raw":
            white = _ppm_white(image)
            return None if white in (255, 65535) else white
    if image.mode == "L" and bits < 8:
        return 2**bits - 1
    return None


def _orientation(image: Any, data: bytes) -> int:
    """Return the orientation, from EXIF or XMP data, that is still to be applied to an image."""
    if image.format == "PNG":
        # Pillow decodes a whole PNG to look for chunks after its pixels.
        if not any(name in data for name in _PNG_METADATA):
            return UPRIGHT
        image.load()  # Damaged pixels are reported only once, and below that would be suppressed.
    orientation = UPRIGHT
    with suppress(Exception):  # No viewer turns an image by damaged data.
        orientation = image.getexif().get(_ORIENTATION_TAG)
    if orientation == UPRIGHT or orientation not in ORIENTATIONS:
        return UPRIGHT
    if image.format == "TIFF":
        # Pillow sets a TIFF upright as it loads it, and only then is its size sure to be the upright one.
        image.load()
        return UPRIGHT
    return int(orientation)
