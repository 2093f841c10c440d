"""Rows as small pictures: previews of media with their labels drawn over them, and arrays that look like pictures."""

from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._integers import ceil_div
from ..._media.media_type import Picture
from ..._store.row_store import Columns
from ..terminal import shortened
from ..text.values import cell_text

#: A strip is a line of thumbnails of one feature.
_MOST_STRIPS = 3
_THUMBNAILS_IN_A_STRIP = 8
_MOST_BOXES = 50
#: An array looks like a picture if two of its axes are at least this long.
_SHORTEST_SIDE = 8
#: Of a longer side, only every nth pixel is drawn.
_LONGEST_SIDE = 256
_RGB_CHANNELS = 3
_MOST_CHANNELS = 4
#: Matplotlib's default cycle has this many colours, and so has its map "tab10".
_COLOURS = 10


def features_with_thumbnails(profile: DataProfile, features: list[Feature]) -> list[Feature]:
    """Return the first few features whose rows can be shown as pictures."""
    has_media_input = any(feature.media and feature.name not in profile.labels for feature in features)
    pictured = []
    for feature in features:
        if feature.media:
            is_drawn_over_an_input = has_media_input and feature.name in profile.labels
            if not is_drawn_over_an_input:
                pictured.append(feature)
        elif _looks_like_pictures(feature):
            pictured.append(feature)
    return pictured[:_MOST_STRIPS]


def _looks_like_pictures(feature: Feature) -> bool:
    """Return whether each row is an array of real numbers with the shape of a picture or a volume."""
    if feature.is_text or feature.classes or feature.is_complex or not 2 <= len(feature.shape) <= 4:
        return False
    long_axes = [size for size in feature.shape if size is None or size >= _SHORTEST_SIDE]
    return len(long_axes) >= 2


def draw_thumbnails(strip: Any, profile: DataProfile, feature: Feature, sample: Columns) -> None:
    """Draw a feature's first rows side by side in a subfigure. `sample` must have the labels too."""
    strip.suptitle(shortened(feature.name, 60), x=0.005, ha="left")
    box_colours: dict[bytes, int] = {}
    for number, axes in enumerate(strip.subplots(1, _THUMBNAILS_IN_A_STRIP)):
        axes.set_axis_off()
        axes.set_anchor("N")
        if number >= len(sample[feature.name]):
            continue
        row = {name: sample[name].slice(number, number + 1) for name in (feature.name, *profile.labels)}
        axes.set_title(_caption(profile, row), fontsize=7)
        if feature.media:
            _draw_media(axes, profile, feature, row, box_colours)
        else:
            _draw_array(axes, row[feature.name])


def _caption(profile: DataProfile, row: Columns) -> str:
    """Return the values of a row's labels, apart from those that are arrays or media."""
    scalar_labels = [label for label in map(profile.feature, profile.labels) if not label.shape and not label.media]
    texts = [cell_text(label, row[label.name]).strip('"') for label in scalar_labels]
    return shortened(", ".join(texts), 22)


def _draw_media(axes: Any, profile: DataProfile, feature: Feature, row: Columns, box_colours: dict[bytes, int]) -> None:
    """Draw the preview of a row's file, and over it the labels that are masks or boxes."""
    preview = _preview(feature, row, is_target=feature.name in profile.labels)
    # A preview may be smaller than its image. The axes count in the pixels of the full image, as boxes do.
    extent = (0, preview.width, preview.height, 0)
    is_rgb = preview.pixels.dtype == np.uint8 and preview.pixels.shape[-1] == _RGB_CHANNELS
    axes.imshow(preview.pixels if is_rgb else preview.pixels[..., 0], cmap="gray", extent=extent)
    axes.autoscale(False)
    for label in map(profile.feature, profile.labels):
        if label.name == feature.name:
            continue
        if label.media:
            # The label is a mask. Each class gets a colour, and the background, 0, stays transparent.
            classes = _preview(label, row, is_target=True).pixels.sum(axis=-1)
            colours = np.ma.masked_equal(classes, 0) % _COLOURS
            axes.imshow(colours, cmap="tab10", vmin=0, vmax=_COLOURS - 1, alpha=0.5, extent=extent)
        elif label.boxes_of == feature.name:
            _draw_boxes(axes, row[label.name].values, _box_classes(row), box_colours)


def _preview(feature: Feature, row: Columns, *, is_target: bool) -> Picture:
    assert feature.media_type
    preview = feature.media_type.preview(row[feature.name].values[0].as_py(), is_mask=is_target)
    assert isinstance(preview, Picture)
    return preview


def _box_classes(row: Columns) -> list[bytes]:
    """Return the name of each box's class, or nothing if the row has no such names."""
    # `convert` gives this name to the classes of COCO and Pascal VOC annotations.
    if "classes" in row and row["classes"].is_text:
        return row["classes"].values.to_pylist()
    return []


def _draw_boxes(axes: Any, boxes: np.ndarray, classes: list[bytes], colours: dict[bytes, int]) -> None:
    """Draw boxes with the names of their classes. A new class is added to `colours`, so that it keeps its colour."""
    for number, (left, top, right, bottom) in enumerate(boxes[:_MOST_BOXES].tolist()):
        name = classes[number] if number < len(classes) else b""
        colour_number = colours.setdefault(name, len(colours))
        colour = f"C{colour_number % _COLOURS}"
        axes.plot([left, right, right, left, left], [top, top, bottom, bottom, top], colour, linewidth=0.8)
        text = shortened(name.decode(errors="replace"), 12)
        background = {"fc": colour, "lw": 0, "pad": 0.3}
        axes.text(left, top, text, color="white", fontsize=4, va="top", clip_on=True, bbox=background)


def _draw_array(axes: Any, row: Column) -> None:
    """Draw the array in a column of one row, unless it is empty or its lines differ in length."""
    if any(not len(lengths) or lengths.min() != lengths.max() for lengths in row.lengths):
        return
    ragged_shape = [int(lengths[0]) for lengths in row.lengths]
    array = row.values.reshape(*ragged_shape, *row.values.shape[1:])
    picture = _one_plane(array.squeeze())
    if picture.ndim >= 2 and picture.size:
        axes.imshow(_thumbnail(picture), cmap="gray", vmin=0, vmax=1)


def _one_plane(array: np.ndarray) -> np.ndarray:
    """Return an array as height, width and maybe RGB.

    Of channels that are not RGB, the first is kept. Of a volume, the middle slice is kept.
    """
    has_colours_first = array.ndim == 3 and array.shape[0] == _RGB_CHANNELS and array.shape[-1] > _MOST_CHANNELS
    if has_colours_first:
        return array.transpose(1, 2, 0)
    while array.ndim > 2:
        if array.ndim == 3 and array.shape[-1] == _RGB_CHANNELS:
            break
        ends_in_channels = array.shape[-1] <= _MOST_CHANNELS
        array = array[..., 0] if ends_in_channels else array[len(array) // 2]
    return array


def _thumbnail(picture: np.ndarray) -> np.ndarray:
    """Return a picture with few enough pixels, and with its values scaled to lie from 0 to 1."""
    row_step = ceil_div(picture.shape[0], _LONGEST_SIDE)
    column_step = ceil_div(picture.shape[1], _LONGEST_SIDE)
    values = np.nan_to_num(picture[::row_step, ::column_step].astype(np.float64), posinf=0, neginf=0)
    return (values - values.min()) / (np.ptp(values) or 1)
