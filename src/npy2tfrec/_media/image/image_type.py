"""Images as a `MediaType`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._errors import DatasetError, UsageError
from ..._wording import counted, option, quoted
from ..media_type import ArrayType, BadMedia, DecodeOptions, MediaDecoder, MediaType, Preview
from . import opening, pixels
from .header import DEEP, mask_channels
from .reencoding import encode_anew
from .statistics import ImageStatistics

_PREVIEW_SIDE = 256


class ImageDecoder(MediaDecoder):
    """Decodes one feature's images to height, width and channels. A segmentation mask keeps its class numbers."""

    def __init__(self, feature_name: str, options: DecodeOptions, *, is_mask: bool) -> None:
        opening.pillow()  # Without Pillow, this fails at the call and not in the middle of an epoch.
        self._name = quoted(feature_name)
        self._is_mask = is_mask
        self._channels = options.channels
        #: The width and height to resize to, in Pillow's order.
        self._size: tuple[int, int] | None = None
        if options.image_size:
            height, width = options.image_size
            if height * width > opening.MAX_PIXELS:
                raise UsageError(
                    f"image_size={options.image_size} is more than the limit of {opening.MAX_PIXELS:,} pixels."
                )
            self._size = (width, height)

    def output_type(self, statistics: ImageStatistics) -> ArrayType:
        width, height = self._size or self._common_size(statistics)
        channels = self._mask_channels(statistics) if self._is_mask else self._channels
        return ArrayType(self._dtype(statistics), (height, width, channels))

    def _common_size(self, statistics: ImageStatistics) -> tuple[int, int]:
        width = statistics.width
        height = statistics.height
        if not statistics.have_one_size:
            raise UsageError(
                f"The images of {self._name} differ in size: {height.least:,} to {height.greatest:,} high, "
                f"and {width.least:,} to {width.greatest:,} wide.",
                "Pass image_size=(height, width), or decode=False for their bytes.",
            )
        return width.greatest, height.greatest

    def _mask_channels(self, statistics: ImageStatistics) -> int:
        channels = set(map(mask_channels, statistics.modes))
        if len(channels) > 1:
            raise UsageError(
                f"Some masks of {self._name} hold class numbers, and others colours.",
                "Save them all in one way, or pass decode=False for their bytes.",
            )
        return channels.pop()

    def _dtype(self, statistics: ImageStatistics) -> str:
        modes = statistics.modes
        if DEEP not in modes:  # DEEP is 16-bit grey. All other modes decode to 8 bits.
            return "uint8"
        if len(modes) > 1 and not self._is_mask:
            raise UsageError(
                f"{self._name} has {counted(modes[DEEP], 'image')} of 16 bits among others of 8, "
                "so their values are not on one scale.",
                "Convert each kind by itself, or pass decode=False for their bytes. The notes of the run name one.",
            )
        return "uint16"

    def decode(self, data: bytes) -> np.ndarray:
        try:
            return pixels.decode(data, self._size, self._channels, is_mask=self._is_mask)
        except BadMedia as error:
            raise DatasetError(f"An image of {self._name} {error}.", "Convert it again with this Pillow.") from None


class ImageType(MediaType):
    """Still images in the formats that Pillow decodes exactly. An image that is a model's target is a mask."""

    name = "image"
    noun = "an image"
    plural = "images"
    decoded_noun = "pixels"
    extensions = opening.EXTENSIONS
    decode_options = ("image_size", "channels")
    unused_options_hint = (
        f"Bytes are decoded only if they were converted with {option('image')}. Arrays are never resized."
    )

    def recognises(self, data: bytes) -> bool:
        return opening.looks_like_image(data)

    def check(self, data: bytes) -> None:
        opening.check_image(data)

    def as_stored(self, data: bytes, resize: int | None, *, is_target: bool) -> bytes:
        header = opening.describe(data)
        size = header.size_within(resize)
        return data if size == header.size else encode_anew(data, size, is_mask=is_target)

    def measure(self, files: Iterable[bytes]) -> ImageStatistics:
        return ImageStatistics.measure(files)

    def read_statistics(self, document: Any) -> ImageStatistics:
        return ImageStatistics.from_json(document)

    def decoder(self, feature_name: str, options: DecodeOptions, *, is_target: bool) -> ImageDecoder:
        return ImageDecoder(feature_name, options, is_mask=is_target)

    def describe(self, data: bytes) -> str:
        header = opening.describe(data)
        return f"{header.format}, {header.height} high, {header.width} wide"

    def preview(self, data: bytes, *, is_target: bool) -> Preview:
        header = opening.describe(data)
        scale = min(1, _PREVIEW_SIDE / max(header.size))
        width = max(1, round(header.width * scale))
        height = max(1, round(header.height * scale))
        return Preview(pixels.decode(data, (width, height), 3, is_mask=is_target), header.width, header.height)
