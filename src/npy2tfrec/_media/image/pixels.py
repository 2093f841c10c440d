"""Decoding a part of an image, upright and at any size, straight into an array of height, width and channels.

The libraries and the resampling all release the GIL.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..._geometry.resampling import blend_pixels, can_blend_pixels, resample
from ..._geometry.viewport import Axis, one_row
from . import jpeg
from .header import DEEP, ImageHeader
from .opening import check_jpeg, open_image, pillow

_MODE_BY_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}
_JPEG_LAYOUT_BY_CHANNELS = {1: "GRAY", 3: "RGB", 4: "RGBA"}
_OPAQUE = 255
_OPAQUE_DEEP = 65535


def photo_dtype(header: ImageHeader) -> str:
    return "uint16" if header.mode == DEEP else "uint8"


def decode_photo(data: bytes, header: ImageHeader, axes: list[Axis], out: np.ndarray, *, strict: bool = False) -> None:
    """Decode what `axes` show of an image's first frame. With `strict`, a JPEG with damaged pixels is refused."""
    if header.format == "JPEG":
        if jpeg.can_decode(data):
            with suppress(jpeg.NeedsPillow):
                set_upright(partial(_decode_jpeg, data, header, strict=strict), header, axes, out)
                return
        if strict:
            check_jpeg(data, header)
    set_upright(partial(_decode_with_pillow, data), header, axes, out)


def set_upright(
    fill: Callable[[list[Axis], np.ndarray], None], header: ImageHeader, axes: list[Axis], out: np.ndarray
) -> None:
    """Make a part of the upright image in `out`, given a function that fills an array with a part of the stored one."""
    stored_axes = header.stored_axes(axes)
    if not header.swaps_axes:
        fill(stored_axes, out)
        return
    sideways = np.empty_like(out.swapaxes(0, 1), order="C")
    fill(stored_axes, sideways)
    out[...] = sideways.swapaxes(0, 1)


def _decode_jpeg(data: bytes, header: ImageHeader, axes: list[Axis], out: np.ndarray, *, strict: bool) -> None:
    channels = out.shape[-1]
    layout = _JPEG_LAYOUT_BY_CHANNELS[channels]
    height, width = axes
    if channels == 1 and header.mode != "L":
        _decode_jpeg_as_grey(data, header, axes, out, strict=strict)
        return
    if height.is_unchanged and width.is_unchanged:
        jpeg.decode(data, header, layout, 1, out, strict=strict)
        return
    factor = jpeg.shrink_factor(header, min(height.step, width.step))
    if factor > 1:
        axes = [axis.shrunk(factor) for axis in axes]
    if can_blend_pixels(axes, channels):
        padded_layout = "GRAY" if channels == 1 else "RGBX"
        pixels = jpeg.decode(data, header, padded_layout, factor, strict=strict)
        blend_pixels(pixels, axes, out)
    else:
        pixels = jpeg.decode(data, header, layout, factor, strict=strict)
        resample(pixels, one_row(axes), out, blends=True)


def _decode_jpeg_as_grey(data: bytes, header: ImageHeader, axes: list[Axis], out: np.ndarray, *, strict: bool) -> None:
    """Weigh the colours as for any other format. The file's own grey differs wherever a colour is clipped."""
    colours = np.empty((*out.shape[:2], 3), np.uint8)
    _decode_jpeg(data, header, axes, colours, strict=strict)
    out[..., 0] = pillow().fromarray(colours).convert("L")


def _decode_with_pillow(data: bytes, axes: list[Axis], out: np.ndarray) -> None:
    channels = out.shape[-1]
    with open_image(data) as (image, header):
        if header.mode == DEEP:
            _resample_deep_grey(np.asarray(image).astype(np.uint16), axes, out)
            return
        image = _in_mode(image, _MODE_BY_CHANNELS[channels])
        if can_blend_pixels(axes, channels):
            pixels = np.frombuffer(image.tobytes("raw", "L" if channels == 1 else "RGBX"), np.uint8)
            blend_pixels(pixels.reshape(image.height, image.width, -1), axes, out)
        elif channels == 4 and one_row(axes).is_resized:
            _blend_with_alpha(np.asarray(image), axes, out)
        else:
            resample(np.asarray(image), one_row(axes), out, blends=True)


def _in_mode(image: Any, mode: str) -> Any:
    """Return an image in a mode. Alpha is dropped, unless the picture cannot be seen without it."""
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    image = image.convert("RGBA")
    ground = None if mode == "RGBA" else _ground_that_shows(np.asarray(image))
    if ground:
        image = pillow().alpha_composite(pillow().new("RGBA", image.size, ground), image)
    return image.convert(mode)


def _ground_that_shows(rgba: np.ndarray) -> str | None:
    """Return "white" or "black" if most visible pixels have the colour of the transparent ones, as in a drawing."""
    is_visible = rgba[..., 3] > 0
    if is_visible.all() or not is_visible.any():
        return None
    first_hidden = is_visible.argmin()
    hidden_colour = rgba.reshape(-1, 4)[first_hidden, :3]
    colours = rgba.view("<u4")[..., 0] & 0xFFFFFF  # Each pixel is one number, without its alpha.
    is_alike = colours == colours.flat[first_hidden]
    if 2 * np.count_nonzero(is_alike & is_visible) < np.count_nonzero(is_visible):
        return None
    return "white" if hidden_colour.mean() < _OPAQUE / 2 else "black"


def _blend_with_alpha(rgba: np.ndarray, axes: list[Axis], out: np.ndarray) -> None:
    """Resize RGBA pixels with their colours weighed by their alpha, so that no hidden colour shows at an edge."""
    weighed = rgba.astype(np.float32)
    weighed[..., :3] *= weighed[..., 3:]
    blended = np.empty(out.shape, np.float32)
    resample(weighed, one_row(axes), blended, blends=True)
    blended[..., :3] /= np.maximum(blended[..., 3:], 1e-6)
    out[...] = np.rint(blended)


def _resample_deep_grey(grey: np.ndarray, axes: list[Axis], out: np.ndarray) -> None:
    """Give 16-bit grey as one channel, as RGB, or as opaque RGBA."""
    resampled = np.empty((*out.shape[:2], 1), np.uint16)
    resample(grey, one_row(axes), resampled, blends=True)
    out[..., :3] = resampled
    out[..., 3:] = _OPAQUE_DEEP
