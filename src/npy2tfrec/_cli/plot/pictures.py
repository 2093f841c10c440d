"""Pictures, and the masks and boxes that are drawn over them. Of a volume, one slice is drawn."""

from typing import Any

import numpy as np

from ..._integers import ceil_div, int64s
from ..terminal import shortened
from .previews import RowPreview

_MOST_BOXES = 50
#: Of a longer side, only every nth pixel is drawn.
_LONGEST_SIDE = 256
_RGB_CHANNELS = 3
_BRIGHTEST = 255
#: Matplotlib's default cycle has this many colours.
_BOX_COLOURS = 10
#: These are the positions in Matplotlib's map "tab20", the dark colours first. Its greys would hide on a grey picture.
_CLASS_COLOURS = (0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11, 13, 17, 19)
_OVERLAY_OPACITY = 0.6
_CLASSES_IN_A_LEGEND = 12

#: The value of a mask's pixel in each of its channels.
PixelValue = tuple[float, ...]


def telling_depth(mask: RowPreview | None) -> float:
    """Return where to slice a volume, as a share of its first axis.

    That is where its mask has the most classes, and then the most marked pixels. Without a mask it is the middle.
    """
    if mask is None or len(mask.sizes) == 2 or not mask.values.any():
        return 0.5
    slices = [_thinned(plane) for plane in mask.values]
    scores = [(len(np.unique(plane)), np.count_nonzero(plane)) for plane in slices]
    return (scores.index(max(scores)) + 0.5) / len(slices)


def plane_of(row: RowPreview, depth: float) -> np.ndarray:
    """Return a picture, or a volume's slice at a share of its depth, with few enough pixels to draw."""
    values = row.values if len(row.sizes) == 2 else row.values[int(depth * len(row.values))]
    return _thinned(values)


def _thinned(plane: np.ndarray) -> np.ndarray:
    row_step = ceil_div(plane.shape[0], _LONGEST_SIDE)
    column_step = ceil_div(plane.shape[1], _LONGEST_SIDE)
    return np.nan_to_num(plane[::row_step, ::column_step].astype(np.float64), posinf=0, neginf=0)


def extent_of(row: RowPreview) -> tuple[int, int, int, int]:
    """Return a picture's left, right, bottom and top. They count in the pixels of the full picture, as boxes do."""
    height, width = row.sizes[-2:]
    return 0, width, height, 0


def draw_picture(axes: Any, row: RowPreview, depth: float) -> None:
    """Draw a picture in colour if it has three channels, and else its first channel in grey."""
    plane = plane_of(row, depth)
    is_rgb = plane.shape[-1] == _RGB_CHANNELS
    if not is_rgb:
        plane = plane[..., 0]
    if is_rgb and row.values.dtype == np.uint8:
        shades = plane / _BRIGHTEST
    else:
        shades = (plane - plane.min()) / (np.ptp(plane) or 1)
    axes.imshow(shades, cmap="gray", vmin=0, vmax=1, extent=extent_of(row))
    axes.autoscale(False)


class ClassColours:
    """A colour for each value in some planes of masks. The background, 0, has none."""

    def __init__(self, planes: list[np.ndarray]) -> None:
        values = sorted({value for plane in planes for value in _distinct_pixels(plane)[0] if any(value)})
        # Three channels of only 0 and 1 are three classes, and no colour.
        self._are_colours = bool(values) and len(values[0]) == _RGB_CHANNELS and np.max(values) > 1
        colours = np.clip(np.divide(values, _BRIGHTEST), 0, 1) if self._are_colours else _distinct_colours(len(values))
        self._colours = dict(zip(values, colours, strict=True))

    def draw(self, axes: Any, plane: np.ndarray, extent: tuple[int, ...], *, over_picture: bool) -> None:
        """Draw one of the planes. A picture below it shows through, and without one the background is black."""
        opacity = _OVERLAY_OPACITY if over_picture else 1
        background = (0, 0, 0, 0 if over_picture else 1)
        values, positions = _distinct_pixels(plane)
        colours = [(*self._colours[value], opacity) if any(value) else background for value in values]
        axes.imshow(np.array(colours, np.float64)[positions], extent=extent, interpolation="nearest")

    def draw_legend(self, strip: Any) -> None:
        """Name the first few classes, at the upper right of a subfigure."""
        from matplotlib.patches import Patch

        shown = list(self._colours)[:_CLASSES_IN_A_LEGEND]
        patches = [Patch(color=self._colours[value], label=self._name(value)) for value in shown]
        if patches:
            style = {"frameon": False, "handlelength": 1, "borderaxespad": 0, "columnspacing": 1, "fontsize": 7}
            strip.legend(handles=patches, loc="upper right", ncol=len(patches), **style)

    def _name(self, value: PixelValue) -> str:
        if self._are_colours:
            return "#" + "".join(f"{int(shade):02x}" for shade in value)
        return ", ".join(f"{number:g}" for number in value)


def _distinct_pixels(plane: np.ndarray) -> tuple[list[PixelValue], np.ndarray]:
    """Return the distinct values of a plane's pixels, and each pixel's position among them."""
    values, positions = np.unique(plane.reshape(-1, plane.shape[-1]), axis=0, return_inverse=True)
    return list(map(tuple, values.tolist())), positions.reshape(plane.shape[:2])


def _distinct_colours(count: int) -> np.ndarray:
    """Return so many colours as red, green and blue from 0 to 1."""
    from matplotlib import colormaps

    if count <= len(_CLASS_COLOURS):
        return colormaps["tab20"](int64s(_CLASS_COLOURS[:count]))[:, :_RGB_CHANNELS]
    return colormaps["turbo"](np.linspace(0, 1, count))[:, :_RGB_CHANNELS]


def draw_boxes(axes: Any, boxes: np.ndarray, classes: list[bytes], colours: dict[bytes, int]) -> None:
    """Draw boxes with the names of their classes. A new class is added to `colours`, so that it keeps its colour."""
    for number, (left, top, right, bottom) in enumerate(boxes[:_MOST_BOXES].tolist()):
        name = classes[number] if number < len(classes) else b""
        colour_number = colours.setdefault(name, len(colours))
        colour = f"C{colour_number % _BOX_COLOURS}"
        axes.plot([left, right, right, left, left], [top, top, bottom, bottom, top], colour, linewidth=0.8)
        text = shortened(name.decode(errors="replace"), 12)
        background = {"fc": colour, "lw": 0, "pad": 0.3}
        axes.text(left, top, text, color="white", fontsize=4, va="top", clip_on=True, bbox=background)
