"""Images as a `MediaType`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..._errors import UsageError
from ..._geometry.viewport import Axis
from ..._wording import counted, listed, option, quoted
from ..media_type import BadMedia, DecodeOptions, MaskRole, MediaDecoder, MediaType, OpenedMedia, Picture, UnlikeFiles
from . import jpeg, opening
from .header import DEEP, UPRIGHT, ImageHeader, mask_channels
from .masks import Mask, sample_mask
from .pixels import decode_photo, photo_dtype
from .reencoding import encode_anew
from .statistics import ImageStatistics

_PREVIEW_SIDE = 256
_CLASSES_IN_A_BYTE = 256


class _ImageDecoder(MediaDecoder):
    """What the decoders of photos and of masks share."""

    def __init__(self, statistics: ImageStatistics) -> None:
        self._statistics = statistics
        self.extents = statistics.extents()
        self.dtype = "uint16" if DEEP in statistics.modes else "uint8"

    def _header(self, data: bytes) -> ImageHeader:
        statistics = self._statistics
        header = opening.describe(data, may_be_turned=statistics.turned != 0)
        # Releases before 2.0 took an image with its orientation in XMP data for upright, and recorded that size.
        if statistics.turned is None and self._fits_only_as_stored(header):
            header = header.with_orientation(UPRIGHT)
        return header

    def _fits_only_as_stored(self, header: ImageHeader) -> bool:
        return self._has_room_for(header.stored_size) and not self._has_room_for(header.size)

    def _has_room_for(self, size: tuple[int, int]) -> bool:
        extents = (self._statistics.width, self._statistics.height)
        return all(extent.least <= side <= extent.greatest for side, extent in zip(size, extents, strict=True))


class _PhotoDecoder(_ImageDecoder):
    """Decodes images whose pixels are shades of light."""

    def __init__(self, name: str, statistics: ImageStatistics, channels: int) -> None:
        super().__init__(statistics)
        self.channels = channels
        if DEEP in statistics.modes and len(statistics.modes) > 1:
            raise UnlikeFiles(
                f"{quoted(name)} has {counted(statistics.modes[DEEP], 'image')} of 16 bits among others of 8, "
                "so their values are not on one scale.",
                "Convert each kind by itself, or pass decode=False for their bytes. The notes of the run name one.",
            )

    def open(self, data: bytes) -> OpenedMedia:
        header = self._header(data)
        if photo_dtype(header) != self.dtype:
            raise BadMedia("does not match the manifest")
        return OpenedMedia((header.height, header.width), partial(decode_photo, data, header))


class _MaskDecoder(_ImageDecoder):
    """Decodes images whose pixels are classes: as their values, or as their positions among `role.classes`."""

    def __init__(self, name: str, statistics: ImageStatistics, role: MaskRole) -> None:
        super().__init__(statistics)
        self._classes = role.classes
        channel_counts = set(map(mask_channels, statistics.modes))
        if len(channel_counts) > 1:
            raise UnlikeFiles(
                f"Some masks of {quoted(name)} hold class numbers, and others colours.",
                f"Convert them with {option('mask_values')}, or pass decode=False for their bytes.",
            )
        self.channels = channel_counts.pop()
        if self._classes:
            self.channels = 1
            self.dtype = "uint8" if len(self._classes) <= _CLASSES_IN_A_BYTE else "uint16"
            unknown = set(statistics.mask.values if statistics.mask else ()) - set(self._classes)
            if unknown:
                raise UsageError(
                    f"The masks of {quoted(name)} have the value {listed(unknown, 1)}, which train lacks.",
                    f"Name the values of all the classes with {option('mask_values')}.",
                )

    def open(self, data: bytes) -> OpenedMedia:
        header = self._header(data)
        return OpenedMedia((header.height, header.width), partial(self._decode_into, data, header))

    def _decode_into(self, data: bytes, header: ImageHeader, axes: list[Axis], out: np.ndarray) -> None:
        mask = Mask.read(data)
        values = mask.class_ids(self._classes) if self._classes else mask.pixels
        if values.shape[-1] != self.channels or values.itemsize > out.itemsize:
            raise BadMedia("does not match the manifest")
        sample_mask(values, header, axes, out)


class ImageType(MediaType):
    """Still images in the formats that can be decoded exactly."""

    name = "image"
    noun = "an image"
    plural = "images"
    format = "images"
    decoded_noun = "pixels"
    extensions = opening.EXTENSIONS
    decode_options = ("image_size", "channels")
    unused_options_hint = (
        f"Bytes are decoded only if they were converted with {option('image')}. For arrays, use transforms.Resize."
    )
    is_picture = True

    def require_libraries(self) -> None:
        opening.pillow()
        jpeg.simplejpeg()

    def recognises(self, data: bytes) -> bool:
        return opening.looks_like_image(data)

    def check(self, data: bytes) -> None:
        header, _ = opening.examine(data)
        opening.check_pixels(data, header)

    def as_stored(self, data: bytes, resize: int | None, *, is_mask: bool) -> bytes:
        header = opening.describe(data)
        size = header.size_within(resize)
        return data if size == header.size else encode_anew(data, size, is_mask=is_mask)

    def measure(self, files: Iterable[bytes], *, are_masks: bool = False) -> ImageStatistics:
        return ImageStatistics.measure(files, are_masks=are_masks)

    def read_statistics(self, document: Any) -> ImageStatistics:
        return ImageStatistics.from_json(document)

    def decoder(
        self, name: str, statistics: ImageStatistics, options: DecodeOptions, mask: MaskRole | None
    ) -> MediaDecoder:
        if options.image_size and options.image_size[0] * options.image_size[1] > opening.MAX_PIXELS:
            raise UsageError(
                f"image_size={options.image_size} is more than the limit of {opening.MAX_PIXELS:,} pixels."
            )
        if mask:
            return _MaskDecoder(name, statistics, mask)
        return _PhotoDecoder(name, statistics, options.channels)

    def describe(self, data: bytes) -> str:
        header = opening.describe(data)
        return f"{header.format}, {header.height} high, {header.width} wide"

    def preview(self, data: bytes, *, is_mask: bool) -> Picture:
        header = opening.describe(data)
        scale = min(1, _PREVIEW_SIDE / max(header.size))
        width = max(1, round(header.width * scale))
        height = max(1, round(header.height * scale))
        decoder = self.decoder("", self.measure([data]), DecodeOptions(), MaskRole() if is_mask else None)
        pixels = np.empty((height, width, decoder.channels), decoder.dtype)
        decoder.open(data).decode_into(header.whole((width, height)), pixels)
        return Picture(pixels, header.width, header.height)
