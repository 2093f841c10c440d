"""Opening an image file: reading its header, and refusing what Pillow cannot decode exactly."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import numpy as np

from ..._errors import require
from ..media_type import BadMedia
from .header import DEEP, TRANSPOSES, UPRIGHT, ImageHeader, Size, turned_size
from .jpeg import ExactSize, Jpeg, open_jpeg

#: This is about 9,400 x 9,400, which is 250 MiB as RGB. Pillow's own warning starts just above.
MAX_PIXELS = 89_000_000
_TOO_LARGE = f"has more than the limit of {MAX_PIXELS:,} pixels"

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".gif", ".bmp"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm", ".pnm"),
)
# Pillow knows more formats, but runs other programs for some, and cuts the bits of others.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
# These start a JPEG, a PNG, two versions of GIF, and a TIFF of either byte order.
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")

_PNG_BIT_DEPTH_OFFSET = 24
# TIFF and EXIF share these tags.
_BITS_TAG = 258
_ORIENTATION_TAG = 274
_SAMPLE_FORMAT_TAG = 339
_UNSIGNED_SAMPLES = 1


@cache
def pillow() -> Any:
    """Return the module `PIL.Image`, or raise an error that says how to install it."""
    return require("PIL.Image", "images", "Reading images", "pillow")


def looks_like_image(data: bytes) -> bool:
    """Whether some bytes start with the signature of a common image format."""
    return data.startswith(_SIGNATURES) or (data[:4] == b"RIFF" and data[8:12] == b"WEBP")


def describe(data: bytes) -> ImageHeader:
    """Return an image's header, without decoding the image."""
    with open_image(data) as (_, header):
        return header


def check_image(data: bytes) -> tuple[ImageHeader, bool]:
    """Decode an image to find any damage. Return its header, and whether it has further frames."""
    with open_image(data) as (image, header):
        # A JPEG is read to its end even at the smallest size.
        load_pixels(image, least_size=(1, 1))
        return header, _has_more_frames(image, header)


def describe_frames(data: bytes) -> tuple[ImageHeader, bool]:
    """Return what `check_image` does, without decoding the image."""
    with open_image(data) as (image, header):
        return header, _has_more_frames(image, header)


def _has_more_frames(image: Any, header: ImageHeader) -> bool:
    return header.format != "JPEG" and getattr(image, "is_animated", False)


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
    """Yield an image that is not decoded yet, as Pillow's or as a `Jpeg`, and its header.

    Whatever Pillow raises inside the `with` block becomes a `BadMedia`.
    """
    library = pillow()
    if not data:
        raise BadMedia("is missing or empty")
    try:
        with _open(data) as image:
            yield image, _read_header(image, data)
    except (BadMedia, MemoryError):
        raise
    except (library.DecompressionBombError, library.DecompressionBombWarning):
        raise BadMedia(_TOO_LARGE) from None
    except library.UnidentifiedImageError:
        raise BadMedia(f"is damaged, or is none of {', '.join(_FORMATS)}") from None
    except Exception as error:
        raise BadMedia(f"is cut short or damaged ({str(error).rstrip('.')})") from None


def load_pixels(image: Any, least_size: Size) -> tuple[Any, ExactSize]:
    """Decode an opened image. Return it as Pillow's, with its size before any rounding.

    A JPEG's decoder may shrink the image by 2, 4 or 8, but not below `least_size`, and rounds up to whole pixels.
    Other formats keep their size.
    """
    if isinstance(image, Jpeg):
        return image.decode(pillow(), least_size)
    draft = image.draft(None, least_size)
    image.load()
    if not draft:
        return image, image.size
    _, (_, _, exact_width, exact_height) = draft
    return image, (exact_width, exact_height)


def _open(data: bytes) -> AbstractContextManager[Any]:
    jpeg = open_jpeg(data)
    if jpeg:
        return nullcontext(jpeg)
    return pillow().open(io.BytesIO(data), formats=_FORMATS)


def _read_header(image: Any, data: bytes) -> ImageHeader:
    """Return the header of an opened image. One that is too large, or whose bits would be cut, is refused."""
    if image.size[0] * image.size[1] > MAX_PIXELS:
        raise BadMedia(_TOO_LARGE)
    bits = _bits_per_channel(image, data)
    _check_bits_are_kept(bits, image.mode)
    stretched_from = _stretched_from(image, bits)
    orientation = _orientation(image)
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


def _check_bits_are_kept(bits: int, mode: str) -> None:
    is_deep_grey = mode.startswith("I")  # Only Pillow's grey modes "I" and "I;16" keep integers of 16 bits.
    if bits > 16:
        contents = "signed, float or 32-bit pixels"
    elif bits > 8 and not is_deep_grey:
        contents = f"several channels of {bits} bits"
    else:
        return
    raise BadMedia(f"has {contents}, which Pillow would cut; such data belongs in NPY files")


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


def _orientation(image: Any) -> int:
    """Return the EXIF orientation that is still to be applied to an image."""
    if image.format == "TIFF":
        # Pillow sets a TIFF upright as it loads it, and only then is its size sure to be the upright one.
        if image.tag_v2.get(_ORIENTATION_TAG, UPRIGHT) != UPRIGHT:
            image.load()
        return UPRIGHT
    if "exif" in image.info:
        # No viewer turns an image by damaged EXIF data.
        with suppress(Exception):
            exif = pillow().Exif()
            exif.load(image.info["exif"])
            orientation = exif.get(_ORIENTATION_TAG)
            if orientation in TRANSPOSES:
                return int(orientation)
    return UPRIGHT
