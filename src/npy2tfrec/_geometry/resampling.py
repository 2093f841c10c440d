"""Making the values that a viewport shows. The C library does the work, for many rows in one call.

The rows lie end to end, each with its own sizes. An *item* is what one position on the viewport's axes holds, such as
the three numbers of a pixel.
"""

import math

import numpy as np
import pyarrow as pa

from .. import _native as native
from .._native import MOST_TAPS, STRIP_BYTES, TAPS_BYTES, address
from .viewport import Axis, Viewport, one_row

# This many values at a time are made floats, which take up to 8 times their memory.
_VALUES_PER_STEP = 1 << 20
_GREATEST_SHRINK = MOST_TAPS // 2 - 1


def resample(values: np.ndarray, viewport: Viewport, out: np.ndarray, *, blends: bool) -> None:
    """Fill `out` with what a viewport shows of some values. Only the order and the number of their elements count.

    Resizing `blends` neighbouring values, or else takes the nearest one, as the classes of a mask need.
    """
    if not out.size:
        return
    values = np.ascontiguousarray(values).reshape(-1)
    old_counts = viewport.axes["size"].prod(axis=1)
    new_counts = viewport.sizes.prod(axis=1)
    channels = out.size // int(new_counts.sum())
    assert values.size == old_counts.sum() * channels and values.dtype == out.dtype
    if blends and viewport.is_resized:
        _blend_in_steps(values, viewport, out.reshape(-1), old_counts * channels, new_counts * channels)
        return
    axes = np.ascontiguousarray(viewport.axes)
    scratch = np.empty(viewport.sizes.sum(axis=1).max(), np.int64)
    item_bytes = channels * values.itemsize
    native.pick_nearest(address(values), address(axes), *axes.shape, item_bytes, address(scratch), address(out))


def _blend_in_steps(
    values: np.ndarray, viewport: Viewport, out: np.ndarray, old_counts: np.ndarray, new_counts: np.ndarray
) -> None:
    """Resize a few rows at a time. The counts are those of each row's elements."""
    rows_per_step = max(1, _VALUES_PER_STEP // int(max(old_counts.max(), new_counts.max())))
    old_start = 0
    new_start = 0
    for first_row in range(0, len(old_counts), rows_per_step):
        rows = slice(first_row, first_row + rows_per_step)
        old_stop = old_start + int(old_counts[rows].sum())
        new_stop = new_start + int(new_counts[rows].sum())
        _blend(values[old_start:old_stop], viewport.take(rows), out[new_start:new_stop])
        old_start = old_stop
        new_start = new_stop


def _blend(values: np.ndarray, viewport: Viewport, out: np.ndarray) -> None:
    """Resize one axis after another, as floats. Integers are rounded."""
    if not out.size:
        return
    if values.dtype.kind == "c":  # The two parts of a complex number are like two channels.
        values = values.view(values.real.dtype)
        out = out.view(values.dtype)
    axes = np.ascontiguousarray(viewport.axes)
    channels = out.size // int(viewport.sizes.prod(axis=1).sum())
    floats = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    blend_axis = native.blend_floats if floats.dtype == np.float32 else native.blend_doubles
    sizes = axes["size"].copy()
    for number in range(sizes.shape[1]):
        sizes[:, number] = viewport.sizes[:, number]
        blended = np.empty(int(sizes.prod(axis=1).sum()) * channels, floats.dtype)
        blend_axis(address(floats), address(axes), *axes.shape, number, channels, address(blended))
        floats = blended
    out[...] = floats if out.dtype.kind == "f" else np.rint(floats, out=floats)


def can_blend_pixels(axes: list[Axis], channels: int) -> bool:
    """Whether `blend_pixels` can make an image of 8 bits and these channels, and is the fastest way to."""
    height, width = axes
    if channels not in (1, 3) or (math.isclose(height.step, 1) and math.isclose(width.step, 1)):
        return False
    pixel_bytes = 1 if channels == 1 else 4
    return width.size * pixel_bytes >= STRIP_BYTES and max(height.step, width.step) <= _GREATEST_SHRINK


def blend_pixels(pixels: np.ndarray, axes: list[Axis], out: np.ndarray) -> None:
    """Resize one image as `resample` does, several times faster. Its pixels are grey, or RGB with a fourth byte."""
    height, width = axes
    is_grey = out.shape[-1] == 1
    assert pixels.shape == (height.size, width.size, 1 if is_grey else 4)
    assert out.shape[:2] == (height.new_size, width.new_size) and out.dtype == np.uint8
    scratch = pa.allocate_buffer(width.new_size * TAPS_BYTES + width.size * STRIP_BYTES)
    native_axes = one_row(axes).axes
    native.blend_pixels(address(pixels), is_grey, address(native_axes), scratch.address, address(out))
