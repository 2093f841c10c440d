"""An image file's bytes to its pixels, upright. Pillow decodes, and releases the GIL while it does."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._errors import require
from ..media_type import BadMedia
from .jpeg import Jpeg, open_jpeg
from .resizing import can_resize, resize

#: About 9,400 x 9,400, which is 250 MiB as RGB. Pillow's own warning starts just above.
MAX_PIXELS = 89_000_000
#: The mode of every image with 16 bits of grey, whatever its byte order.
DEEP = "I;16"
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".gif", ".bmp"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm", ".pnm"),
)
# Pillow knows more, but runs other programs for some, and cuts the bits of others.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
_MAGIC = (b"\xff\xd8\xff", b"\x89PNG\r\n", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_ORIENTATION_TAG, _BITS_TAG, _SAMPLE_FORMAT_TAG = 274, 258, 339
#: What sets an image upright, by its EXIF orientation. From 5 on, width and height change places.
_TURNS = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM"}
_TURNS |= {5: "TRANSPOSE", 6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}
_JPEG_QUALITY = 90


class Header(NamedTuple):
    format: str
    mode: str
    #: Upright.
    width: int
    height: int
    orientation: int
    #: The stored value for white, if Pillow multiplies the values so that they span all of 8 or 16 bits.
    stretched_from: int | None

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def stored_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.orientation > 4 else self.size

    def fits_only_as_stored(self, size: tuple[float, ...]) -> bool:
        """Whether a mask or an annotation of that size must have been made without the EXIF rotation."""
        return size != self.size and size == self.stored_size


@cache
def pillow() -> Any:
    return require("PIL.Image", "images", "Reading images", "pillow")


def looks_like_image(value: bytes) -> bool:
    return value.startswith(_MAGIC) or (value[:4], value[8:12]) == (b"RIFF", b"WEBP")


def mask_channels(mode: str) -> int:
    """A mask holds class numbers, unless it is in colour."""
    return 1 if mode in ("1", "L", "LA", "P", "PA", DEEP) else 3


def _bits(image: Any, data: bytes) -> int:
    """For each channel. Pillow's mode does not tell, since it cuts colour to 8 bits without a word."""
    if image.format == "PNG":
        return data[24]
    if image.format == "TIFF":
        is_unsigned = np.all(np.equal(image.tag_v2.get(_SAMPLE_FORMAT_TAG, 1), 1))
        return int(np.max(image.tag_v2.get(_BITS_TAG, 1))) if is_unsigned else 32
    if image.format == "PPM":
        largest = image.tile[0][3][-1]
        return 32 if image.mode == "F" else 16 if image.mode == "I" or (type(largest) is int and largest > 255) else 8
    return 8


def _stretched_from(image: Any, bits: int) -> int | None:
    if image.format == "PPM" and image.mode != "1" and image.tile[0][0] != "raw":
        largest = image.tile[0][3][-1]
        return None if largest in (255, 65535) else largest
    return 2**bits - 1 if image.mode == "L" and bits < 8 else None


def _unstretched(image: Any, header: Header) -> Any:
    """Return a mask with the class numbers that its file holds."""
    assert header.stretched_from
    is_deep = header.mode == DEEP
    numbers = np.rint(np.asarray(image) * (header.stretched_from / (65535 if is_deep else 255)))
    return pillow().fromarray(numbers.astype(np.float32 if is_deep else np.uint8))


def _orientation(image: Any) -> int:
    if image.format == "TIFF":  # Pillow sets it upright as it loads it.
        if image.tag_v2.get(_ORIENTATION_TAG, 1) != 1:
            image.load()
    elif "exif" in image.info:
        with suppress(Exception):  # No viewer turns an image by damaged EXIF data.
            (exif := pillow().Exif()).load(image.info["exif"])
            return int(exif[_ORIENTATION_TAG]) if exif.get(_ORIENTATION_TAG) in _TURNS else 1
    return 1


@contextmanager
def _opened(data: bytes) -> Iterator[tuple[Any, Header]]:
    """Whatever Pillow raises inside is a BadMedia."""
    library, too_large = pillow(), f"has more than the limit of {MAX_PIXELS:,} pixels"
    if not data:
        raise BadMedia("is missing or empty")
    try:
        jpeg = open_jpeg(data)
        with nullcontext(jpeg) if jpeg else library.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.size[0] * image.size[1] > MAX_PIXELS:
                raise BadMedia(too_large)
            bits = _bits(image, data)
            if bits > 16 or (bits > 8 and not image.mode.startswith("I")):
                kind = "signed, float or 32-bit pixels" if bits > 16 else f"several channels of {bits} bits"
                raise BadMedia(f"has {kind}, which Pillow would cut; such data belongs in NPY files")
            stretched_from = _stretched_from(image, bits)
            orientation = _orientation(image)
            width, height = image.size[:: -1 if orientation > 4 else 1]
            format = "JPEG" if image.format == "MPO" else image.format
            yield image, Header(format, DEEP if bits > 8 else image.mode, width, height, orientation, stretched_from)
    except (BadMedia, MemoryError):
        raise
    except (library.DecompressionBombError, library.DecompressionBombWarning):
        raise BadMedia(too_large) from None
    except library.UnidentifiedImageError:
        raise BadMedia(f"is damaged, or is none of {', '.join(_FORMATS)}") from None
    except Exception as error:
        raise BadMedia(f"is cut short or damaged ({str(error).rstrip('.')})") from None


def _loaded(image: Any, least: tuple[int, int]) -> tuple[Any, tuple[float, float]]:
    """A JPEG's decoder shrinks it towards the `least` size, and rounds up. The exact size is returned beside it."""
    if isinstance(image, Jpeg):
        return image.decode(pillow(), least)
    drafted = image.draft(None, least)
    image.load()
    return image, drafted[1][2:] if drafted else image.size


def describe(data: bytes) -> Header:
    """Without decoding it."""
    with _opened(data) as (_, header):
        return header


def check(data: bytes) -> tuple[Header, bool]:
    """Decodes it, and also says whether it has further frames."""
    with _opened(data) as (image, header):
        _loaded(image, (1, 1))  # A JPEG is still read to its end.
        return header, header.format != "JPEG" and getattr(image, "is_animated", False)


def is_stack(data: bytes) -> bool:
    """Whether it is a TIFF file whose pages all have one size, as the slices of a scan do and previews do not."""
    with _opened(data) as (image, header):
        if header.format != "TIFF" or image.n_frames == 1:
            return False
        sizes = set()
        for page in range(image.n_frames):
            image.seek(page)
            sizes.add(image.size)
        return len(sizes) == 1


def _upright(image: Any, header: Header, mode: str, size: tuple[int, int] | None, is_mask: bool) -> Any:
    """An image, or an array where that saves a copy. `size` is the upright one. 16-bit grey comes back as floats."""
    library = pillow()
    size = (size[::-1] if header.orientation > 4 else size) if size else header.stored_size
    image, extent = _loaded(image, header.stored_size if is_mask else size)
    if header.mode == DEEP:
        image = library.fromarray(np.asarray(image).astype(np.float32))
    elif image.mode != mode:
        image = (image.convert("RGBA") if "transparency" in image.info else image).convert(mode)
    if is_mask and header.stretched_from:
        image = _unstretched(image, header)
    if image.size != size and not is_mask and can_resize(image, size):
        pixels = resize(image, extent, size)
        if header.orientation == 1:
            return pixels
        image = library.fromarray(pixels)
    elif image.size != size:
        method = library.Resampling.NEAREST if is_mask else library.Resampling.BILINEAR
        image = image.resize(size, method, (0, 0, *extent))
    return image.transpose(library.Transpose[_TURNS[header.orientation]]) if header.orientation > 1 else image


def _mask_mode(mode: str) -> str:
    return mode if mask_channels(mode) == 1 else "RGB"


def decode(data: bytes, size: tuple[int, int] | None, channels: int, is_mask: bool) -> np.ndarray:
    """The first frame as height, width and channels: uint8, or uint16 if it has 16 bits. `size` is width first."""
    with _opened(data) as (image, header):
        mode = _mask_mode(header.mode) if is_mask else _MODES[channels]
        pixels = np.atleast_3d(np.asarray(_upright(image, header, mode, size, is_mask)))
    if header.mode == DEEP:
        grey = np.rint(pixels).astype(np.uint16)
        return grey if is_mask else np.dstack([grey] * min(channels, 3) + [np.full_like(grey, 65535)] * (channels == 4))
    return pixels[..., : mask_channels(mode)].astype(np.uint8, copy=False) if is_mask else pixels


def encode_anew(data: bytes, size: tuple[int, int] | None, is_mask: bool, orientation: int = 1) -> bytes:
    """The first frame, upright and at that width and height: as a JPEG if it was a photo, and else as a PNG.

    `orientation` is for a file that lacks its own.
    """
    with _opened(data) as (image, header):
        if orientation > 1:
            width, height = header.stored_size[:: -1 if orientation > 4 else 1]
            header = header._replace(orientation=orientation, width=width, height=height)
        has_alpha = header.mode.endswith("A") or "transparency" in image.info
        mode = "RGBA" if has_alpha else "L" if header.mode in ("1", "L") else "RGB"
        image = _upright(image, header, _mask_mode(header.mode) if is_mask else mode, size, is_mask)
        if header.mode == DEEP:
            image = np.rint(np.asarray(image)).astype(np.uint16)
        if isinstance(image, np.ndarray):
            image = pillow().fromarray(image)
        if image.mode == "P":  # PNG would cut the indices to the bits that a short palette needs.
            image.putpalette(bytes(image.getpalette()).ljust(3 * 256, b"\0"))
        image.info.pop("exif", None)
        if header.format in ("JPEG", "WEBP") and not has_alpha and not is_mask:
            image.save(out := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
        else:
            image.save(out := io.BytesIO(), "PNG")
        return out.getvalue()


def upright_boxes(boxes: np.ndarray, header: Header) -> np.ndarray:
    """From xmin, ymin, xmax and ymax in the pixels as they are stored."""
    boxes = boxes[:, [1, 0, 3, 2]] if header.orientation > 4 else boxes.copy()
    if header.orientation in (2, 3, 6, 7):
        boxes[:, [0, 2]] = header.width - boxes[:, [2, 0]]
    if header.orientation in (3, 4, 7, 8):
        boxes[:, [1, 3]] = header.height - boxes[:, [3, 1]]
    return boxes
